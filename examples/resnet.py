"""Trains a ResNet of eight layers on Fashion-MNIST: python examples/resnet.py [FOLDER with the four IDX files]"""

import math
import sys

import pyneural as pn
from pyneural import nn, optim

BATCH = 64


def normalised_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


def block(inputs: int, outputs: int, stride: int) -> nn.Module:
    body = nn.Sequential(normalised_conv(inputs, outputs, 3, stride), nn.ReLU(), normalised_conv(outputs, outputs, 3))
    skip = None if inputs == outputs and stride == 1 else normalised_conv(inputs, outputs, 1, stride)
    return nn.Sequential(nn.Residual(body, skip), nn.ReLU())


def main(root: str | None = None, epochs: int = 4, images: int = 60_000) -> float:
    (x, y), test = pn.datasets.fashion_mnist(root)

    pn.manual_seed(0)
    stem = normalised_conv(1, 16, 3), nn.ReLU()
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    model = nn.Sequential(*stem, block(16, 16, 1), block(16, 32, 2), block(32, 64, 2), *head)

    rate = optim.schedules.cosine_decay(0.01, epochs * math.ceil(images / BATCH))
    optimizer = optim.AdamW(model.parameters(), lr=rate)
    pn.fit(
        model, x[:images], y[:images], loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=epochs, batch_size=BATCH
    )

    accuracy = pn.evaluate(model, *test, metrics=["accuracy"])["accuracy"]
    print(f"Test accuracy: {accuracy:.2%}")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:2])
