"""Turns whatever a user passes for an array into one that the core can read."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyneural._core import Tensor, copy_of, is_grad_enabled

# A Tensor, a NumPy array, a number, or anything that NumPy converts.
TensorLike: TypeAlias = Any


def as_numbers(data: Any) -> NDArray[Any]:
    """An aligned, native array of float32, float64, int64, uint8 or bool. It copies only if it must."""
    if type(data).__module__.startswith("numpy.ma") and np.ma.is_masked(data):
        raise ValueError("the array has masked values; choose what they stand for with its filled() method")
    if isinstance(data, list | tuple) and is_grad_enabled() and _holds_a_graph(data):
        raise TypeError("a list of tensors would lose their gradients; join them with pyneural.stack()")
    array = np.asarray(data)
    return array.astype(_usable_dtype(array, data), copy=not array.flags.aligned)


def row_major_copy(values: Tensor | NDArray[Any]) -> NDArray[Any]:
    """Weights and their moments lie transposed in memory, which the core undoes many times faster than NumPy."""
    is_for_core = isinstance(values, Tensor) or (values.dtype in (np.float32, np.float64) and 1 < values.ndim <= 4)
    return copy_of(values, values.dtype).numpy() if is_for_core else np.array(values, order="C")


def _holds_a_graph(items: Any) -> bool:
    if isinstance(items, list | tuple):
        return any(_holds_a_graph(item) for item in items if type(item) not in (float, int))
    return isinstance(items, Tensor) and items.requires_grad


def _usable_dtype(array: NDArray[Any], data: Any) -> type:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "b":
        return np.bool_
    if kind == "u" and size == 1:
        return np.uint8
    if kind == "i" or (kind == "u" and (size < 8 or array.max(initial=0) <= np.iinfo(np.int64).max)):
        return np.int64
    if np.can_cast(array.dtype, np.float32):  # which covers bfloat16 and its like
        return np.float32
    if kind in "fu":
        return np.float64
    what = f"dtype {array.dtype}" if array.ndim else type(data).__name__
    raise TypeError(f"expected a tensor or an array of real numbers, got {what}")
