"""Arrays, memory maps, DataFrames and sparse matrices behind one interface: read some rows."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._core import Tensor

Array = NDArray[Any]
Rows = slice | NDArray[np.int64]

NATIVE_DTYPES = frozenset(map(np.dtype, ["float32", "float64", "int64", "uint8", "bool"]))
_NUMERIC_KINDS = "fiub"
_SMALL = 1 << 16  # a table of so few values takes less memory than a chunk
_SHORT = 8192  # pandas takes as long to hand out a column as to convert so many of its values


class Column:
    """Rows that are ready to be cut into batches: `values[picks]`, or with no picks `values` itself."""

    def __init__(self, values: Array, picks: Array | None = None) -> None:
        self._values, self._picks = values, picks
        self.native = _core.Column(values, picks)

    def is_ready(self, dtype: np.dtype[Any]) -> bool:
        """Whether `array` gives views that are in this dtype."""
        return self._picks is None and self._values.dtype == dtype

    def array(self, rows: slice) -> Array:
        return self._values[rows] if self._picks is None else self._values.take(self._picks[rows], axis=0)

    def argument(self, rows: slice, dtype: np.dtype[Any]) -> Tensor | Array:
        """Floats as a Tensor, and integers and booleans as they are."""
        return self.native.gather(rows.start, rows.stop, dtype) if self._values.dtype.kind == "f" else self.array(rows)


class Source(ABC):
    is_direct = False  # whether native code can pick its rows from where they lie
    column_names: Sequence[Any] = ()

    def __init__(self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        if dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"{name} must hold real numbers or booleans, but its dtype is {dtype}")
        if not shape:
            raise ValueError(f"{name} must have one row for each sample, but it is a single number")
        self.name, self.shape = name, shape
        is_odd_float = dtype.kind == "f" and dtype.itemsize != 4
        self.dtype = np.dtype("f4" if dtype.itemsize < 4 else "f8") if is_odd_float else dtype.newbyteorder("=")

    def __len__(self) -> int:
        return self.shape[0]

    def inference_batch_size(self) -> int:
        holds_ids = self.dtype.kind in "iu" and self.dtype != np.uint8
        return _core.inference_batch_size(self.shape, holds_ids)

    def read(self, rows: Rows) -> Array:
        return np.require(self._read(rows), self.dtype, ["C_CONTIGUOUS", "ALIGNED"])

    def column(self, rows: Rows, dtype: np.dtype[Any]) -> Column:
        """Floats may come as `dtype`, if that saves a pass."""
        return Column(self.read(rows))

    @abstractmethod
    def _read(self, rows: Rows) -> Any: ...


class _ArraySource(Source):
    def __init__(self, name: str, array: Array) -> None:
        super().__init__(name, array.shape, array.dtype)
        self._array, self._is_native = array, array.dtype in NATIVE_DTYPES and array.flags.aligned
        has_contiguous_rows = array[:1].flags.c_contiguous
        self.is_direct = self._is_native and has_contiguous_rows
        is_table = array.ndim == 2 and array.size > _SMALL and _ColumnarSource.can_read(array.dtype)
        self._is_columnar = is_table and not has_contiguous_rows

    def column(self, rows: Rows, dtype: np.dtype[Any]) -> Column:
        if isinstance(rows, slice) and self._is_native:
            if self._is_columnar and self.dtype.kind == "f":  # the core transposes quickly within one dtype only
                with np.errstate(over="ignore"):
                    return Column(self._array[rows].astype(dtype, copy=False))
            return Column(self._array[rows])
        if self._is_columnar:
            return _ColumnarSource(self.name, list(self._array.T), self.dtype).column(rows, dtype)
        if self.is_direct and not isinstance(rows, slice):
            return Column(self._array, rows)
        return super().column(rows, dtype)

    def _read(self, rows: Rows) -> Array:
        return self._array[rows]


class _ColumnarSource(Source):
    """A table that is stored column by column."""

    def __init__(self, name: str, columns: list[Array], dtype: np.dtype[Any]) -> None:
        super().__init__(name, (len(columns[0]), len(columns)), dtype)
        self._columns = columns

    @staticmethod
    def can_read(dtype: object) -> bool:
        return isinstance(dtype, np.dtype) and dtype.isnative and (dtype.kind in "iub" or dtype.char in "fd")

    def column(self, rows: Rows, dtype: np.dtype[Any]) -> Column:
        return Column(self._gather(rows, dtype)) if self.dtype.kind == "f" else super().column(rows, dtype)

    def _read(self, rows: Rows) -> Array:
        return self._gather(rows, self.dtype if self.dtype.kind == "f" else None)

    def _gather(self, rows: Rows, dtype: np.dtype[Any] | None) -> Array:
        picks = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return _core.gather_columns(self._columns, picks, dtype)


class _FrameSource(Source):
    """A pandas DataFrame or Series that is not one array. A missing value becomes NaN."""

    def __init__(self, name: str, frame: Any, dtype: np.dtype[Any], has_plain_columns: bool) -> None:
        super().__init__(name, frame.shape, dtype)
        self._frame, self._has_plain_columns = frame, has_plain_columns

    @functools.cached_property
    def _columnar(self) -> _ColumnarSource:
        return _ColumnarSource(self.name, [column.to_numpy() for _, column in self._frame.items()], self.dtype)

    def column(self, rows: Rows, dtype: np.dtype[Any]) -> Column:
        if self._has_plain_columns and (len(self) > _SHORT or not isinstance(rows, slice)):
            return self._columnar.column(rows, dtype)
        if self.dtype.kind != "f":
            return super().column(rows, dtype)
        with np.errstate(over="ignore"):
            return Column(self._frame.iloc[rows].to_numpy(dtype))

    def _read(self, rows: Rows) -> Any:
        return self._frame.iloc[rows].to_numpy(self.dtype)


class SparseSource(Source):
    def __init__(self, name: str, matrix: Any) -> None:
        super().__init__(name, matrix.shape, np.dtype(np.float32) if matrix.dtype.kind in "iub" else matrix.dtype)
        self.matrix = matrix.tocsr()

    def select(self, rows: Rows) -> Any:
        is_all = isinstance(rows, slice) and rows == slice(0, len(self))
        return self.matrix if is_all else self.matrix[rows]

    def _read(self, rows: Rows) -> Any:
        return self.select(rows).astype(self.dtype, copy=False).toarray()


def is_array_like(data: object) -> bool:
    return hasattr(data, "__array__") or hasattr(data, "tocsr")


def is_several(data: object) -> bool:
    """A tuple stands for several arrays, unless it is one of plain numbers."""
    return isinstance(data, tuple) and not all(map(np.isscalar, data))


def _frame_source(name: str, frame: Any) -> Source:
    dtypes = frame.dtypes.tolist() if frame.ndim == 2 else [frame.dtype]
    kinds = set(dtypes)
    if any(kind.kind not in _NUMERIC_KINDS for kind in kinds):
        place = next(place for place, kind in enumerate(dtypes) if kind.kind not in _NUMERIC_KINDS)
        what = f"column {frame.columns[place]!r} of {name}" if frame.ndim == 2 else name
        raise TypeError(f"{what} has dtype {dtypes[place]}; encode it as numbers first")
    dtype = np.result_type(bool, *(kind if isinstance(kind, np.dtype) else np.float64 for kind in kinds))
    if frame.size <= _SMALL:
        return _ArraySource(name, np.ascontiguousarray(frame.to_numpy(dtype)))
    is_plain = all(map(_ColumnarSource.can_read, kinds))
    if is_plain and len(kinds) == 1 and np.may_share_memory((top := frame.iloc[:1]).to_numpy(), top.to_numpy()):
        return _ArraySource(name, frame.to_numpy())  # it is one block, so this is a view
    return _FrameSource(name, frame, dtype, is_plain)


def source_of(name: str, data: Any) -> Source:
    if type(data) is np.ndarray:
        return _ArraySource(name, data)
    if hasattr(data, "iloc"):
        source = _frame_source(name, data)
        source.column_names = data.columns if data.ndim == 2 else ()
        return source
    if hasattr(data, "tocsr"):
        return SparseSource(name, data)
    if isinstance(data, np.ndarray) and np.any(getattr(data, "mask", False)):
        raise ValueError(f"{name} has masked values; fill them or drop their rows first")
    try:
        array = data.detach().numpy() if isinstance(data, Tensor) else np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"the rows of {name} differ in length; pad them, and pass their lengths as a second input"
        ) from error
    return _ArraySource(name, array)


def sources_of(name: str, data: Any) -> list[Source]:
    """One source for each member of a tuple, or one for anything else."""
    if not is_several(data):
        return [source_of(name, data)]
    return [source_of(f"{name}[{index}]", member) for index, member in enumerate(data)]
