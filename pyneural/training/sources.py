"""Arrays, memory maps, DataFrames and sparse matrices behind one interface: read some rows."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._core import Tensor

Array = NDArray[Any]
Rows = slice | NDArray[np.int64]

NATIVE_DTYPES = frozenset(map(np.dtype, ["float32", "float64", "int64", "uint8", "bool"]))
_NUMERIC_KINDS = "fiub"


class Column:
    """Rows that are ready to be cut into batches: `values[picks]`, or with no picks `values` itself."""

    def __init__(self, values: Array, picks: Array | None = None) -> None:
        self._values, self._picks = values, picks

    @functools.cached_property
    def native(self) -> _core.Column:
        return _core.Column(self._values, self._picks)

    def array(self, rows: slice) -> Array:
        return self._values[rows] if self._picks is None else self._values.take(self._picks[rows], axis=0)

    def argument(self, rows: slice, dtype: np.dtype[Any]) -> Tensor | Array:
        """Floats as a Tensor, and integers and booleans as they are."""
        return self.native.gather(rows.start, rows.stop, dtype) if self._values.dtype.kind == "f" else self.array(rows)


class Source(ABC):
    is_direct = False  # whether native code can pick its rows from where they lie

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

    def column(self, rows: Rows) -> Column:
        return Column(self.read(rows))

    @abstractmethod
    def _read(self, rows: Rows) -> Any: ...


class _ArraySource(Source):
    def __init__(self, name: str, array: Array) -> None:
        super().__init__(name, array.shape, array.dtype)
        self._array = array
        self.is_direct = array.dtype in NATIVE_DTYPES and array.flags.aligned and array[:1].flags.c_contiguous

    def column(self, rows: Rows) -> Column:
        if not self.is_direct:
            return super().column(rows)
        return Column(self._array[rows]) if isinstance(rows, slice) else Column(self._array, rows)

    def _read(self, rows: Rows) -> Array:
        return self._array[rows]


class _FrameSource(Source):
    """A pandas DataFrame or Series. A missing value becomes NaN."""

    def __init__(self, name: str, frame: Any) -> None:
        dtypes = frame.dtypes.items() if frame.ndim == 2 else [(frame.name, frame.dtype)]
        plain = set()
        for column, dtype in dtypes:
            if dtype.kind not in _NUMERIC_KINDS:
                raise TypeError(f"column {column!r} of {name} has dtype {dtype}; encode it as numbers first")
            plain.add(dtype if isinstance(dtype, np.dtype) else np.dtype(np.float64))
        super().__init__(name, frame.shape, np.result_type(bool, *plain))
        self._frame = frame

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


def source_of(name: str, data: Any) -> Source:
    if type(data) is np.ndarray:
        return _ArraySource(name, data)
    if hasattr(data, "iloc"):
        return _FrameSource(name, data)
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
