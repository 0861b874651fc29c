"""Trains LeNet on Fashion-MNIST: python examples/lenet.py [FOLDER with the four IDX files]"""

import sys
import time

import pyneural as pn
from pyneural import nn


def main(root: str | None = None, epochs: int = 5) -> float:
    (x, y), test = pn.datasets.fashion_mnist(root)

    pn.manual_seed(0)
    # fmt: off
    model = nn.Sequential(
        nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(None, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10),
    )
    # fmt: on
    start = time.perf_counter()
    pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), epochs=epochs, batch_size=64)
    seconds = time.perf_counter() - start

    accuracy = pn.evaluate(model, *test, metrics=["accuracy"])["accuracy"]
    print(f"Test accuracy: {accuracy:.2%} after {epochs} epochs in {seconds:.1f} s")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:2])
