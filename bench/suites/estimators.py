"""The estimators against scikit-learn's, on the same data, dtype and number of epochs. A step is an epoch."""

import importlib
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench.case import OURS, Case, Work

PACKAGES = {OURS: "pyneural.sklearn", "sklearn": "sklearn.neural_network"}


class Table(NamedTuple):
    rows: int
    features: int
    classes: int  # 0 for a regression
    dtype: str = "float64"
    density: float = 1

    def draw(self) -> tuple[Any, np.ndarray]:
        import scipy.sparse

        rng, shape = np.random.default_rng(0), (self.rows, self.features)
        x = (
            rng.standard_normal(shape)
            if self.density == 1
            else scipy.sparse.random(*shape, self.density, "csr", None, rng)
        )
        scores = x @ rng.standard_normal((self.features, max(self.classes, 1))) / self.features**0.5
        return x.astype(self.dtype), scores.argmax(1) if self.classes else np.sin(scores[:, 0]).astype(self.dtype)


def case(name: str, table: Table, work: Callable[..., Work], epochs: int = 1, **options: Any) -> Case:
    def set_up(package: str) -> Work:
        warnings.simplefilter("ignore")
        kind = getattr(importlib.import_module(package), "MLPClassifier" if table.classes else "MLPRegressor")
        return work(kind(max_iter=epochs, n_iter_no_change=epochs, tol=0, random_state=0, **options), *table.draw())

    return Case(name, {system: partial(set_up, package) for system, package in PACKAGES.items()}, steps=epochs)


def fit(estimator: Any, x: Any, y: np.ndarray) -> Work:
    return partial(estimator.fit, x, y)


def partial_fit(estimator: Any, x: Any, y: np.ndarray) -> Work:
    return partial(estimator.fit(x, y).partial_fit, x, y)


def predict(estimator: Any, x: Any, y: np.ndarray, rows: int = 1) -> Work:
    return partial(estimator.fit(x[:1000], y[:1000]).predict, x[:rows])


def fits(dtype: str) -> list[Case]:
    return [
        case(f"fit/150x4/{dtype}", Table(150, 4, 3, dtype), fit, 100),
        case(f"fit/442x10-regression/{dtype}", Table(442, 10, 0, dtype), fit, 50),
        case(f"fit/569x30/{dtype}", Table(569, 30, 2, dtype), fit, 50),
        case(f"fit/1797x64/{dtype}", Table(1797, 64, 10, dtype), fit, 15),
        case(f"fit/20000x8-regression/{dtype}", Table(20_000, 8, 0, dtype), fit, 2, hidden_layer_sizes=(64, 64)),
        case(f"fit/50000x54/{dtype}/large", Table(50_000, 54, 7, dtype), fit, hidden_layer_sizes=(100, 50)),
        case(f"fit/10000x784/{dtype}/large", Table(10_000, 784, 10, dtype), fit, 2),
        case(f"fit/5000x300-wide/{dtype}/large", Table(5000, 300, 10, dtype), fit, hidden_layer_sizes=(512, 256)),
    ]


DIGITS = Table(1797, 64, 10)
CASES = [
    *fits("float64"),
    *fits("float32"),
    case("options/sgd", DIGITS, fit, 15, solver="sgd", learning_rate="invscaling"),
    case("options/lbfgs-150x4", Table(150, 4, 0), fit, 50, solver="lbfgs"),
    case("options/lbfgs-1797x64", DIGITS, fit, 15, solver="lbfgs"),
    case("options/batch-16", DIGITS, fit, 3, batch_size=16),
    case("options/early-stopping", DIGITS, fit, 15, early_stopping=True),
    case("options/logistic", DIGITS, fit, 15, activation="logistic"),
    case("options/tanh", DIGITS, fit, 15, activation="tanh"),
    case("options/sparse/large", Table(2000, 10_000, 5, density=0.005), fit),
    case("options/partial_fit", Table(32, 20, 3), partial_fit),
    case("predict/1-row", DIGITS, predict),
    case("predict/1-row-regression", Table(442, 10, 0), predict),
    case("predict/1-row-sparse", Table(200, 10_000, 0, density=0.005), predict),
    case("predict/20000-rows", Table(20_000, 64, 10), partial(predict, rows=20_000)),
]
