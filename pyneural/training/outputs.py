"""What a model returns: a tensor, or tuples or dicts of them nested to any depth."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pyneural import _core
from pyneural._core import Tensor


def map_members(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies the function to the members that stand in the same place in each structure."""
    first = structures[0]
    if isinstance(first, dict):
        return {key: map_members(function, *(structure[key] for structure in structures)) for key in first}
    if not isinstance(first, tuple | list):
        return None if first is None else function(*structures)
    members = [map_members(function, *group) for group in zip(*structures, strict=True)]
    return getattr(first, "_make", tuple)(members)  # a named tuple stays one


def members_of(structure: Any) -> list[Any]:
    members: list[Any] = []
    map_members(members.append, structure)
    return members


def as_arrays(output: Any) -> Any:
    if isinstance(output, Tensor | np.ndarray):
        return output.detach().numpy() if isinstance(output, Tensor) else output
    if not isinstance(output, tuple | list | dict):
        raise TypeError(f"a model must return a Tensor, an array or a tuple of them, got {type(output).__name__}")
    return map_members(as_arrays, output)


def own_arrays(output: Any) -> Any:
    """Copies, which share nothing with the model or its input."""
    return map_members(np.ndarray.copy, as_arrays(output))


def element_count(output: Any) -> int:
    return sum(math.prod(member.shape) for member in members_of(output))


def is_by_rows(output: Any, rows: int) -> bool:
    """Whether the first axis of each member surely follows the rows. That of a recurrent layer's state does not."""
    shapes = [tuple(getattr(member, "shape", ())) for member in members_of(output)]
    return all(shape[:1] == (rows,) and (len(shapes) == 1 or len(shape) != 3 or shape[1] != rows) for shape in shapes)


def joined(batches: Sequence[Any]) -> Any:
    def join(*parts: Any) -> Any:
        return _core.cat(parts) if isinstance(parts[0], Tensor) else np.concatenate(parts)

    return batches[0] if len(batches) == 1 else map_members(join, *batches)


class JoinedOutputs:
    """The outputs of consecutive batches, each written to its place in the whole."""

    def __init__(self, rows: int, output_for: Callable[[int], Any]) -> None:
        """`output_for` runs the model on some number of rows, in case that must show which axis follows them."""
        self._rows, self._output_for, self._done = rows, output_for, 0
        self._wholes: Any = None
        self._dtypes: Any = None

    def append(self, output: Any, count: int) -> None:
        arrays = as_arrays(output)
        if not self._done:
            axes = self._row_axes(arrays, count)
            self._wholes = map_members(functools.partial(_core.JoinedRows, self._rows), axes)
            self._dtypes = map_members(lambda array: array.dtype, arrays)
        map_members(lambda whole, array: whole.put(self._done, self._done + count, array), self._wholes, arrays)
        self._done += count

    def arrays(self) -> Any:
        return map_members(lambda whole, dtype: whole.array().astype(dtype, copy=False), self._wholes, self._dtypes)

    def _row_axes(self, arrays: Any, count: int) -> Any:
        def axis_that_changed(array: Any, other: Any) -> int:
            changes = [size != other_size for size, other_size in zip(array.shape, other.shape, strict=False)]
            if sum(changes) != 1:
                raise ValueError(
                    f"predict: cannot join the batches' outputs of shape {array.shape}, since no one axis follows the "
                    f"rows; pass batch_size={self._rows} to run them all at once"
                )
            return changes.index(True)

        if is_by_rows(arrays, count):
            return map_members(lambda _: 0, arrays)
        return map_members(axis_that_changed, arrays, as_arrays(self._output_for(3 if count == 2 else 2)))
