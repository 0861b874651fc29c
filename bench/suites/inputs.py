"""An epoch of training, and a prediction, on DataFrames and sparse matrices, beside scikit-learn."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.case import OURS, Case, Work

BATCH, HIDDEN, CLASSES = 200, 100, 10


def table(kind: str, rows: int, features: int) -> Any:
    values = np.random.default_rng(0).standard_normal((rows, features), np.float32)
    if kind == "array":
        return values
    import pandas

    frame = pandas.DataFrame(values)
    return frame if kind == "frame" else frame.astype(dict.fromkeys(range(0, features, 2), np.int16))


def sparse(rows: int, features: int, entries_in_row: int) -> Any:
    import scipy.sparse

    return scipy.sparse.random(rows, features, entries_in_row / features, "csr", np.float32, np.random.default_rng(0))


def set_up(system: str, data: Callable[[], Any], predicts: bool) -> Work:
    x = data()
    y = np.arange(x.shape[0]) % CLASSES
    if system == OURS:
        import pyneural as pn
        from pyneural import nn

        model = nn.Sequential(nn.Linear(x.shape[1], HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, CLASSES))
        options = {"loss": nn.CrossEntropyLoss(), "optimizer": pn.optim.Adam(model.parameters()), "progress": False}
        return partial(pn.predict, model, x) if predicts else partial(pn.fit, model, x, y, batch_size=BATCH, **options)

    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    theirs = MLPClassifier([HIDDEN], alpha=0, batch_size=BATCH).partial_fit(x[:BATCH], y[:BATCH], classes=y[:CLASSES])
    return partial(theirs.predict, x) if predicts else partial(theirs.partial_fit, x, y)


DATA = {
    **{f"{kind}/small": partial(table, kind, 20000, 20) for kind in ("array", "frame", "mixed-frame")},
    **{f"{kind}/large": partial(table, kind, 20000, 784) for kind in ("array", "frame", "mixed-frame")},
    "sparse/small": partial(sparse, 4000, 300, 10),
    "sparse/large": partial(sparse, 2000, 30000, 100),
}
CASES = [
    Case(f"{task}/{name}", {system: partial(set_up, system, data, task == "predict") for system in (OURS, "sklearn")})
    for task in ("fit", "predict")
    for name, data in DATA.items()
]
