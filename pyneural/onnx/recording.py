"""One forward pass as a list of calls: the core's ops, and NumPy's on ids and masks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._arrays import as_numbers
from pyneural._core import Tensor
from pyneural.training.outputs import as_arrays, members_of

Array: TypeAlias = NDArray[Any]
Described: TypeAlias = tuple[int, Array]  # a tensor's identity and its values


class ExportError(ValueError):
    """The graph would not compute what the model does."""

    def __str__(self) -> str:
        return f"export_onnx: {super().__str__()}"


@dataclass
class Call:
    """Its inputs and outputs are places in the recording's `arrays`."""

    name: str
    attributes: dict[str, Any]
    inputs: list[int | None]
    outputs: list[int]


def _address(array: Array) -> tuple[Any, ...]:
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype


class Recording:
    """Runs a model once. It keeps every array alive, so that none takes another's address."""

    def __init__(self, model: Callable[..., Any], arguments: Sequence[Tensor | Array]) -> None:
        self.arrays: list[Array] = []
        self.calls: list[Call] = []
        self.from_input: set[int] = set()  # the places whose values depend on the input's
        self._by_tensor: dict[tuple[Any, ...], int] = {}
        self._by_address: dict[tuple[Any, ...], int | None] = {}
        given = [self._enter(argument) for argument in arguments]
        with _core.Evaluating():
            output = _core.call_recorded(self, lambda: model(*given))
        as_arrays(output)  # which refuses what predict would
        self.calls.append(Call("output", {}, [self._place_of(member) for member in members_of(output)], []))

    def on_op(
        self, name: str, attributes: dict[str, Any], inputs: list[Described | None], outputs: list[Described]
    ) -> None:
        places = [described and self._find(*described) for described in inputs]
        sizes = [self.arrays[place].size for place in places if place is not None]
        if name == "assign" and sizes[-1] == sizes[0] and not self.from_input.intersection(places):
            name, attributes, places = "constant", {}, []  # such as ones(), which fills memory that held anything
        self._add(name, attributes, places, outputs)

    def on_array(self, name: str, attributes: dict[str, Any], tensor: Described, result: Array) -> Array:
        place = self._find(*tensor)
        return self._add_array(name, attributes, [place], result) if place in self.from_input else result

    def on_numpy(self, name: str, attributes: dict[str, Any], inputs: Sequence[Any], result: Any) -> Traced:
        return self._add_array(name, attributes, [self._place_of(operand) for operand in inputs], result)

    def _enter(self, argument: Tensor | Array) -> Tensor | Array:
        if not isinstance(argument, Tensor):
            return self._add_array("input", {}, [], argument)
        self._add("input", {}, [], [_core.describe(argument)])
        return argument

    def _add(self, name: str, attributes: dict[str, Any], inputs: list[int | None], outputs: list[Described]) -> int:
        places = list(range(len(self.arrays), len(self.arrays) + len(outputs)))
        self.calls.append(Call(name, attributes, inputs, places))
        if name == "input" or self.from_input.intersection(inputs):
            self.from_input.update(places)
        for place, (identity, array) in zip(places, outputs, strict=True):
            self.arrays.append(array)
            address = _address(array)
            self._by_tensor[identity, address] = place
            # Two slices that are the same at this size need not be at another.
            self._by_address[address] = None if name == "slice" and address in self._by_address else place
        return len(self.arrays) - 1

    def _add_array(self, name: str, attributes: dict[str, Any], inputs: list[int | None], result: Any) -> Traced:
        array = as_numbers(np.array(result))
        array.flags.writeable = False
        self._add(name, attributes, inputs, [(0, array)])
        traced = array.view(Traced)
        traced.recording = self
        return traced

    def _place_of(self, operand: Any) -> int:
        return self._find(*(_core.describe(operand) if isinstance(operand, Tensor) else (0, as_numbers(operand))))

    def _find(self, identity: int, array: Array) -> int:
        address = _address(array)
        if (identity, address) in self._by_tensor:
            return self._by_tensor[identity, address]
        if address not in self._by_address:
            return self._add("constant", {}, [], [(identity, array)])
        place = self._by_address[address]
        if place is None:
            raise ExportError("a tensor's .data was read after a slice took all of it; call detach() in its place")
        return place


def _refuse_reading(*_: Any, **__: Any) -> NoReturn:
    raise ExportError(
        "the model's Python reads a value that depends on the input, with `if`, item() or the like, and the graph "
        "would freeze it; use pyneural.where() and tensor ops in its place"
    )


class Traced(np.ndarray[Any, np.dtype[Any]]):
    """An array that depends on the input. What NumPy makes of it by other ways than these looks like a constant."""

    recording: Recording | None = None

    __bool__ = __int__ = __float__ = __index__ = __contains__ = item = tolist = _refuse_reading

    def _record(self, name: str, inputs: Sequence[Any], result: Any, **attributes: Any) -> Any:
        return self.recording.on_numpy(name, attributes, inputs, result) if self.recording else result

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if options.get("out") or options.get("where", True) is not True:
            raise ExportError(f"numpy.{ufunc.__name__} works in place here, as in `+=` or mean(); use tensor ops")
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if method == "__call__":
            return self._record(f"numpy.{ufunc.__name__}", inputs, result)
        axis = options.get("axis", 0)
        axes = tuple(range(self.ndim)) if axis is None else tuple(np.atleast_1d(axis).tolist())
        name = f"numpy.{ufunc.__name__}.{method}{'' if 'initial' not in options else ' with initial='}"
        return self._record(name, inputs, result, axes=axes, keepdim=options.get("keepdims", False))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where and len(args) == 3:
            return self._record("where", args, np.where(*map(_plain, args)))
        return super().__array_function__(function, types, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        items = list(key) if isinstance(key, tuple) else [key]
        expected = _plain(self)[tuple(map(_plain, items))]
        arrays = [item for item in items if isinstance(item, np.ndarray | list)]
        if any(np.asarray(item).dtype == bool for item in arrays):
            raise ExportError("indexing by a mask gives a shape that depends on the values; use numpy.where()")
        if arrays and len(arrays) == len(items):
            return self._record("index", [self, *items], expected, axis=0)
        if (
            not self.recording
            or len(arrays) > 1
            or (arrays and any(isinstance(item, int | np.integer) for item in items))
        ):
            return expected
        result, axis = self, 0
        for item in items:
            if item is Ellipsis:
                axis += self.ndim - sum(other is not None and other is not Ellipsis for other in items)
                continue
            before, result = result.ndim, result._subscript(axis, item)
            axis += result.ndim - before + (item is not None)
        return result

    def _subscript(self, axis: int, item: Any) -> Any:
        result = _plain(self)[(*[slice(None)] * axis, _plain(item))]
        if item is None:
            return self._record("unsqueeze", [self], result, axis=axis)
        if isinstance(item, np.ndarray | list):
            return self._record("index", [self, item], result, axis=axis)
        if not isinstance(item, slice):
            return self._record("select", [self], result, axis=axis, index=operator.index(item))
        step, far = operator.index(item.step or 1), np.iinfo(np.int64).max
        ends = (0, far) if step > 0 else (far, -far)
        start, stop = (
            end if bound is None else operator.index(bound)
            for bound, end in zip((item.start, item.stop), ends, strict=True)
        )
        return self._record("slice", [self], result, axis=axis, start=start, stop=stop, step=step)

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        result = _plain(self).astype(dtype, *args, **options)
        is_exact = as_numbers(result).dtype == result.dtype or result.dtype == np.int32
        return self._record("cast" if is_exact else f"astype({result.dtype})", [self], result)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        result = _plain(self).reshape(*shape, **options)
        name = "reshape" if options.get("order", "C") == "C" else "reshape in Fortran's order"
        return self._record(name, [self], result, shape=tuple(np.ravel(shape).tolist()))

    def transpose(self, *axes: Any) -> Any:
        order = range(self.ndim)[::-1] if axes in ((), (None,)) else (np.ravel(axes) % self.ndim).tolist()
        return self._record("permute", [self], _plain(self).transpose(order), axes=tuple(order))

    T = property(transpose)


def _plain(operand: Any) -> Any:
    return np.asarray(operand) if isinstance(operand, Traced) else operand
