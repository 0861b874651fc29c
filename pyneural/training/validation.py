"""Turns `fit`'s validation argument into a set of samples."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from pyneural import _core
from pyneural.training.criterion import Criterion
from pyneural.training.data import Dataset, Table, dataset_of
from pyneural.training.sources import Array, is_array_like


def is_fraction(validation: Any) -> bool:
    return isinstance(validation, Real)


def validation_set(validation: Any, training: Dataset) -> Dataset:
    held_out = _dataset_of(validation)
    if isinstance(training, Table) and isinstance(held_out, Table):
        held_out.check_column_order(training.column_names(), "the training set")
    return held_out


def _dataset_of(validation: Any) -> Dataset:
    """From (x, y), (x, y, sample_weight) or an iterable of batches."""
    is_list_of_arrays = isinstance(validation, list) and any(map(is_array_like, validation))
    if isinstance(validation, tuple) or is_list_of_arrays:
        if len(validation) not in (2, 3):
            raise ValueError(f"fit: validation must be (x, y), but it has {len(validation)} members")
        return dataset_of(*validation, label="validation ")
    if is_array_like(validation) or isinstance(validation, str) or not hasattr(validation, "__iter__"):
        raise TypeError(
            f"fit: validation must be (x, y), a fraction or an iterable of batches, got {type(validation).__name__}"
        )
    return dataset_of(validation, None, label="validation ")


def split(data: Dataset, fraction: float, key: int | None, criterion: Criterion) -> tuple[Table, Table]:
    """The training and the held-out rows: drawn with the random key, or with none the last rows."""
    if not 0 < fraction < 1:
        raise ValueError(f"fit: a validation fraction must lie between 0 and 1, got {fraction}")
    if not isinstance(data, Table):
        raise ValueError("fit: a validation fraction needs x and y as arrays, but x is an iterable of batches")
    rows = len(data)
    held = min(max(round(rows * fraction), 1), max(rows - 1, 0))
    if key is None or not held:
        return data.subset(range(rows - held)), data.subset(range(rows - held, rows))

    order = _core.permutation(rows, key)
    classes = _classes(data, criterion, held)
    order = order[np.argsort(classes[order], kind="stable")]
    sizes = np.bincount(classes)
    place_in_class = np.arange(rows) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    is_held = np.empty(rows, bool)
    is_held[order] = place_in_class < np.repeat(_shares(sizes, held), sizes)
    return data.subset(np.flatnonzero(~is_held)), data.subset(np.flatnonzero(is_held))


def _classes(data: Table, criterion: Criterion, held: int) -> Array:
    """Each row's class, numbered from 0. Where y does not hold labels, all rows are of one class."""
    y, one_class = data.targets[0], np.zeros(len(data), np.intp)
    if y.shape[1:] in [(), (1,)]:
        labels = y.read(slice(None)).reshape(-1)
    elif criterion.compares_classes and len(y.shape) == 2 and y.dtype.kind == "f":  # one-hot rows or probabilities
        step = y.inference_batch_size()
        labels = np.concatenate([y.read(slice(row, row + step)).argmax(1) for row in range(0, len(y), step)])
    else:
        return one_class
    if y.dtype.kind == "f" and np.any(labels != np.round(labels)):
        return one_class
    values, classes = np.unique(labels, return_inverse=True)
    is_plausible = criterion.compares_classes or criterion.compares_flags or len(values) <= max(2, held // 2)
    return classes if is_plausible and len(values) < len(labels) else one_class


def _shares(sizes: Array, held: int) -> Array:
    """How many rows each class gives: in proportion, but so that a class of two rows or more is in both parts."""
    exact = sizes * (held / sizes.sum())
    least, most = np.minimum(1, sizes - 1), sizes - 1
    shares: Array = np.clip(np.floor(exact).astype(np.intp), least, most)
    while missing := held - shares.sum():
        change = np.sign(missing)
        movable = np.flatnonzero(shares < most if change > 0 else shares > least)
        if not len(movable):
            break
        furthest_first = np.argsort(change * (shares - exact)[movable], kind="stable")
        shares[movable[furthest_first[: abs(missing)]]] += change
    return shares
