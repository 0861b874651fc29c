"""Trains the 784-100-100-10 classifier on 60,000 images: python examples/mnist.py [mnist | fashion | FOLDER]"""

import argparse
import time

import pyneural as pn
from pyneural import nn

DOWNLOADS = {"mnist": pn.datasets.mnist, "fashion": pn.datasets.fashion_mnist}


def main(data: str = "mnist", epochs: int = 10) -> float:
    (x, y), test = DOWNLOADS[data]() if data in DOWNLOADS else pn.datasets.mnist(root=data)

    pn.manual_seed(0)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(784, 100), nn.ReLU(), nn.Linear(100, 100), nn.ReLU(), nn.Linear(100, 10)
    )
    start = time.perf_counter()
    pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), epochs=epochs, batch_size=100)
    seconds = time.perf_counter() - start

    accuracy = pn.evaluate(model, *test, metrics=["accuracy"])["accuracy"]
    print(f"{epochs} epochs of {len(x):,} images in {seconds:.2f} s on {pn.get_num_threads()} threads")
    print(f"Test accuracy: {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="mnist", help="mnist, fashion, or a folder with the four IDX files")
    parser.add_argument("--epochs", type=int, default=10)
    main(**vars(parser.parse_args()))
