"""The eight benchmark networks. Each is written once, and built from either `pyneural.nn` or `torch.nn`."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def dense(nn: Any, *widths: int) -> list[Any]:
    return [layer for sizes in itertools.pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())][:-1]


def pooled(nn: Any, before: int, after: int, kernel: int, padding: int = 0) -> list[Any]:
    return [nn.Conv2d(before, after, kernel, padding=padding), nn.ReLU(), nn.MaxPool2d(2)]


def normed(nn: Any, before: int, after: int, kernel: int, stride: int = 1, bias: bool = False) -> list[Any]:
    return [nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=bias), nn.BatchNorm2d(after)]


def mean_over(nn: Any, *axes: int) -> Any:
    class Mean(nn.Module):
        dim = axes

        def forward(self, x: Any) -> Any:
            return x.mean(self.dim)

    return Mean()


def lenet(nn: Any) -> list[Any]:
    return [*pooled(nn, 1, 6, 5, padding=2), *pooled(nn, 6, 16, 5), nn.Flatten(), *dense(nn, 400, 120, 84, 10)]


def cnn(nn: Any) -> list[Any]:
    return [*pooled(nn, 1, 32, 3), *pooled(nn, 32, 64, 3), nn.Flatten(), nn.Linear(1600, 10)]


def resnet(nn: Any) -> list[Any]:
    class Block(nn.Module):
        def __init__(self, before: int, after: int) -> None:
            super().__init__()
            stride = after // before
            self.body = nn.Sequential(*normed(nn, before, after, 3, stride), nn.ReLU(), *normed(nn, after, after, 3))
            self.skip = nn.Sequential(*normed(nn, before, after, 1, stride)) if stride > 1 else nn.Identity()

        def forward(self, x: Any) -> Any:
            return (self.body(x) + self.skip(x)).relu()

    stem = [*normed(nn, 3, 16, 3, bias=True), nn.ReLU()]
    return [*stem, Block(16, 16), Block(16, 32), Block(32, 64), mean_over(nn, 2, 3), nn.Linear(64, 10)]


def lstm(nn: Any) -> list[Any]:
    class FinalState(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm = nn.LSTM(32, 128, batch_first=True)

        def forward(self, x: Any) -> Any:
            _, (hidden, _) = self.lstm(x)
            return hidden[0]

    return [FinalState(), nn.Linear(128, 10)]


def transformer(nn: Any) -> list[Any]:
    options = {"dropout": 0.0, "activation": "gelu", "batch_first": True, "norm_first": True}
    return [
        *(nn.TransformerEncoderLayer(128, 4, 512, **options) for _ in range(2)),
        mean_over(nn, 1),
        nn.Linear(128, 10),
    ]


@dataclass(frozen=True)
class Network:
    layers: Callable[[Any], list[Any]]
    row: tuple[int, ...]
    batch: int
    steps: int  # in an epoch
    is_regression: bool = False

    @property
    def is_dense(self) -> bool:
        return len(self.row) == 1

    def build(self, nn: Any) -> Any:
        return nn.Sequential(*self.layers(nn))

    def loss(self, nn: Any) -> Any:
        return nn.MSELoss() if self.is_regression else nn.CrossEntropyLoss()

    def inputs(self, rows: int) -> np.ndarray:
        return np.random.default_rng(1).standard_normal((rows, *self.row), np.float32)

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rows, rng = self.batch * self.steps, np.random.default_rng(2)
        y = rng.standard_normal((rows, 1), np.float32) if self.is_regression else rng.integers(10, size=rows)
        return self.inputs(rows), y

    def batches(self) -> np.ndarray:
        """The rows of each step of a shuffled epoch."""
        return np.random.permutation(self.steps * self.batch).reshape(self.steps, self.batch)

    def flops(self, training: bool) -> float:
        """For one row, of the matrix products and of convolutions by the direct method."""
        import pyneural

        model = self.build(pyneural.nn).eval()
        counts = multiplies(model, pyneural.zeros(1, *self.row))
        # Backward costs twice the forward, but the first layer needs no gradient for the data.
        return 2 * (3 * sum(counts) - counts[0] if training else sum(counts))


def multiplies(layer: Any, x: Any) -> list[int]:
    """In each product that the layer does on one row."""
    match type(layer).__name__:
        case "Sequential":
            counts = []
            for child in layer.children():
                counts += multiplies(child, x)
                x = child(x)
            return counts
        case "Block":
            return multiplies(layer.body, x) + multiplies(layer.skip, x)
        case "Linear" | "Conv2d":
            return [layer(x).numel() * math.prod(layer.weight.shape[1:])]
        case "FinalState" | "TransformerEncoderLayer" as kind:
            _, length, width = x.shape
            counts = [length * weight.numel() for weight in layer.parameters() if weight.ndim == 2]
            # The encoder starts with a norm, which has no product but needs the next one's gradient.
            return counts if kind == "FinalState" else [0, *counts, 2 * length * length * width]
    return []


NETWORKS = {
    "tabular": Network(lambda nn: dense(nn, 20, 64, 64, 1), (20,), batch=32, steps=2000, is_regression=True),
    "mnist": Network(lambda nn: dense(nn, 784, 100, 100, 10), (784,), batch=100, steps=600),
    "wide": Network(lambda nn: dense(nn, 784, 1024, 1024, 10), (784,), batch=256, steps=20),
    "lenet": Network(lenet, (1, 28, 28), batch=64, steps=40),
    "cnn": Network(cnn, (1, 28, 28), batch=128, steps=12),
    "resnet": Network(resnet, (3, 32, 32), batch=64, steps=5),
    "lstm": Network(lstm, (50, 32), batch=64, steps=20),
    "transformer": Network(transformer, (64, 128), batch=32, steps=5),
}
