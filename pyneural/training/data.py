"""A set of samples as a run of chunks, each a few batches that native code can loop over."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from pyneural import _core, nn
from pyneural._core import Tensor
from pyneural.training.sources import Array, Column, Rows, Source, is_array_like, is_several, source_of, sources_of
from pyneural.training.sparse import sparse_model


def dtype_of(model: nn.Module) -> np.dtype[Any]:
    """What float inputs are converted to: the dtype of the first parameter or, with none, of a buffer."""
    # It usually lies straight down the first members, which is many times quicker than a walk of the tree.
    module = model
    for _ in range(4):
        for member in vars(module).values():
            if isinstance(member, nn.Parameter):
                return member.dtype
            if isinstance(member, nn.Module):
                module = member
                break
    members = itertools.chain(model.parameters(), model.buffers())
    return next((member.dtype for member in members if isinstance(member, Tensor)), np.dtype(np.float32))


class Batching:
    """How rows are fed to a model."""

    def __init__(
        self,
        model: nn.Module,
        size: int | None = None,  # None: as many rows as suit inference
        *,
        shuffle: bool = False,
        joins_last_row: bool = False,  # BatchNorm cannot train on a batch of one
        keeps_outputs: bool = False,
        needs_any_order: bool = False,  # of derivative, which the sparse product does not have
    ) -> None:
        self.needs_any_order = needs_any_order
        self.model, self.size, self.shuffle = model, size, shuffle
        self.joins_last_row, self.keeps_outputs = joins_last_row, keeps_outputs
        self.dtype = dtype_of(model)

    def batch_count(self, rows: int, size: int) -> int:
        return -(-rows // size) - (self.joins_last_row and rows > size and rows % size == 1)


class Chunk:
    """Some of a table's rows, cut into `batch_count` batches, of which the last has all that remain."""

    def __init__(self, table: Table, rows: Array | range, batching: Batching, size: int, batch_count: int) -> None:
        self.table, self._rows, self.dtype = table, rows, batching.dtype
        self.row_count, self.batch_size, self.batch_count = len(rows), min(size, len(rows)), batch_count
        self.all_rows = slice(0, len(rows))
        selection = _selection(rows)
        sparse = None if batching.needs_any_order else sparse_model(batching.model, table.inputs)
        step = sparse.step_for(selection) if sparse else batching.model._native()
        self.step = step if isinstance(step, _core.Step) else None  # the model as a native function of `inputs`
        self._model = step if sparse else batching.model
        self.inputs = (
            [Column(np.arange(len(rows)))] if sparse else [each.column(selection, self.dtype) for each in table.inputs]
        )
        self.targets = [source.column(selection, source.dtype) for source in table.targets]
        self.row_weights = None if table.weights is None else table.weights.column(selection, self.dtype)

    def batches(self) -> Iterator[slice]:
        return map(self.rows_of, range(self.batch_count))

    def rows_of(self, batch: int) -> slice:
        start = batch * self.batch_size
        return slice(start, start + self.batch_size if batch + 1 < self.batch_count else self.row_count)

    def output(self, rows: slice) -> Any:
        first = self.inputs[0]
        if len(self.inputs) == 1 and first.is_ready(self.dtype) and self.step is not None:
            return self.step(first.array(rows))  # built-in layers read it where it lies
        return self._model(*[column.argument(rows, self.dtype) for column in self.inputs])

    def target(self, rows: slice) -> Any:
        return self._like_y([column.argument(rows, self.dtype) for column in self.targets])

    def weights(self, rows: slice) -> Tensor | None:
        return None if self.row_weights is None else self.row_weights.native.gather(rows.start, rows.stop, self.dtype)

    def y_true(self, rows: slice) -> Any:
        return self._like_y([column.array(rows) for column in self.targets])

    def _like_y(self, members: list[Any]) -> Any:
        return tuple(members) if self.table.has_tuple_target else members[0]

    def blame(self, rows: slice) -> str | None:
        """Names the first of these rows that is not finite in the dtype that the model computes in."""
        for source in self.table.inputs + self.table.targets:
            values = source.read(_selection(self._rows[rows]))
            for place in np.argwhere(~(np.abs(values, dtype=np.float64) <= np.finfo(self.dtype).max))[:1]:
                row, value = self._rows[rows.start + place[0]], values[tuple(place)]
                excess = f", too large for {self.dtype}" if np.isfinite(value) else ""
                return f"row {row} of {source.name} holds {value}{excess}"
        return None


class Table:
    """Inputs, targets and weights with a row for each sample."""

    def __init__(self, x: Any, y: Any = None, sample_weight: Any = None, *, label: str = "") -> None:
        self.inputs = sources_of(f"{label}x", x)
        self.targets = [] if y is None else sources_of(f"{label}y", y)
        self.has_tuple_target = is_several(y)
        self.weights = None if sample_weight is None else _weights_of(f"{label}sample_weight", sample_weight)
        self._sources = self.inputs + self.targets + ([] if self.weights is None else [self.weights])
        self._subset: Array | range = range(len(self.inputs[0]))
        for source in self._sources:
            if len(source) != len(self):
                raise ValueError(f"{self.inputs[0].name} has {len(self)} rows, but {source.name} has {len(source)}")

    def __len__(self) -> int:
        return len(self._subset)

    def has_no_weight(self) -> bool:
        return not len(self) or (self.weights is not None and not self.weights.read(_selection(self._subset)).any())

    def column_names(self) -> list[list[Any]]:
        return [list(source.column_names) for source in self.inputs + self.targets]

    def check_column_order(self, expected: list[list[Any]], origin: str) -> None:
        """A model reads a DataFrame's columns by place."""
        for source, own, theirs in zip(self._sources, self.column_names(), expected, strict=False):
            if own != theirs and set(own) == set(theirs):
                raise ValueError(f"{source.name} has the columns of {origin} in another order")

    def subset(self, rows: Array | range) -> Table:
        part = copy.copy(self)
        part._subset = rows
        return part

    def batch_count(self, batching: Batching) -> int:
        return batching.batch_count(len(self), batching.size or self._inference_batch_size(batching.model))

    def chunks(self, batching: Batching) -> Iterator[Chunk]:
        size = batching.size or self._inference_batch_size(batching.model)
        count = batching.batch_count(len(self), size)
        order = self._subset
        if batching.shuffle and count > 1:
            order = _pick(order, _core.permutation(len(order), _core.next_random_key()))
        if count > 1 and (batching.keeps_outputs or not all(source.is_direct for source in self._sources)):
            stride = max(1, 4 * self._inference_batch_size(batching.model) // size)
        else:
            stride = max(1, count)
        for first in range(0, count, stride):
            rows = order[first * size : (first + stride) * size if first + stride < count else None]
            yield Chunk(self, rows, batching, size, min(stride, count - first))

    def whole(self, batching: Batching) -> Chunk:
        return Chunk(self, self._subset, batching, len(self), 1)

    def first_chunk(self, batching: Batching) -> Chunk | None:
        return self.subset(self._subset[:2]).whole(batching) if len(self) else None

    def _inference_batch_size(self, model: nn.Module) -> int:
        sparse = sparse_model(model, self.inputs)
        return sparse.inference_batch_size() if sparse else min(each.inference_batch_size() for each in self.inputs)


class Stream:
    """An iterable of (x, y) batches, which are used as they come."""

    def __init__(self, batches: Iterable[Any], label: str) -> None:
        self._batches, self._label = batches, label
        self.can_repeat = not isinstance(batches, Iterator)
        self._column_names: list[list[Any]] = []  # of the first batch

    def batch_count(self, batching: Batching) -> int | None:
        try:
            return len(self._batches) if isinstance(self._batches, Sized) else None
        except TypeError:  # a loader has __len__ even where its dataset has none
            return None

    def chunks(self, batching: Batching) -> Iterator[Chunk]:
        return (table.whole(batching) for table in map(self._table, self._batches) if len(table))

    def first_chunk(self, batching: Batching) -> Chunk | None:
        for batch in self._batches:
            if len(table := self._table(batch)):
                if not self.can_repeat:
                    self._batches = itertools.chain([batch], self._batches)
                return table.whole(batching)
        return None

    def _table(self, batch: Any) -> Table:
        if not (isinstance(batch, tuple | list) and len(batch) == 2 and batch[1] is not None):
            raise TypeError(f"with y left out, {self._label}x must yield (x, y) batches, but it gave {batch!r:.80}")
        table = Table(*batch, label=f"the batch's {self._label}")
        self._column_names = self._column_names or table.column_names()
        table.check_column_order(self._column_names, "the first batch")
        return table


Dataset = Table | Stream


def dataset_of(x: Any, y: Any, sample_weight: Any = None, *, label: str = "") -> Dataset:
    if y is not None:
        return Table(x, y, sample_weight, label=label)
    if is_array_like(x) or not isinstance(x, Iterable) or (isinstance(x, tuple) and any(map(is_array_like, x))):
        raise ValueError(
            f"{label}y is missing: pass the targets (for an autoencoder, x again), "
            f"or make {label}x an iterable of (x, y) batches"
        )
    if sample_weight is not None:
        raise ValueError("sample_weight needs x and y as arrays, but x is an iterable of batches")
    return Stream(x, label)


def _selection(rows: Array | range) -> Rows:
    return slice(rows.start, rows.stop) if isinstance(rows, range) else rows


def _pick(rows: Array | range, places: Array) -> Array:
    if isinstance(rows, range):
        return places + rows.start if rows.start else places
    return rows.take(places)


def _weights_of(name: str, data: Any) -> Source:
    weights = source_of(name, data).read(slice(None)).astype(np.float64, copy=False)
    if weights.shape[1:] not in [(), (1,)]:
        raise ValueError(f"{name} must have one number for each row, but its shape is {weights.shape}")
    weights = weights.reshape(-1)
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(f"{name} must be finite and not negative, but row {row} holds {weights[row]}")
    return source_of(name, weights)
