"""What several recordings of a model have in common, and how the rest follows from the sizes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyneural.onnx.recording import Array, ExportError, Recording


@dataclass(eq=False)
class Value:
    """One array in each recording."""

    arrays: list[Array]
    is_from_input: bool
    is_needed: bool = False  # by the outputs
    maker: Op | None = field(default=None, repr=False)  # a constant has none

    @property
    def is_constant(self) -> bool:
        return self.maker is None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.arrays[0].dtype

    @property
    def rank(self) -> int:
        return self.arrays[0].ndim

    def sizes(self, axis: int) -> tuple[int, ...]:
        return tuple(array.shape[axis] for array in self.arrays)


@dataclass
class Size:
    """factor times the product of some earlier values' sizes, plus offset."""

    offset: int
    factor: int = 0
    sources: tuple[tuple[Value, int], ...] = ()


@dataclass(eq=False)
class Op:
    name: str
    attributes: list[dict[str, Any]]  # in each recording
    inputs: list[Any]  # Values, and None for those that were left out
    outputs: list[Value]
    known: list[Value] = field(repr=False)  # the ops' outputs, of which `position` come before this one
    position: int

    def __getitem__(self, name: str) -> Any:
        """An attribute that must be the same in all recordings."""
        values = [attributes[name] for attributes in self.attributes]
        if any(repr(value) != repr(values[0]) for value in values):
            raise self.frozen(f"an argument of '{self.name}'", values)
        return values[0]

    def size(self, name: str) -> Size:
        return self.fitted([attributes[name] for attributes in self.attributes])

    def shape(self, name: str) -> list[Size]:
        return [self.fitted(sizes) for sizes in zip(*(attributes[name] for attributes in self.attributes), strict=True)]

    def earlier(self) -> Iterator[Value]:
        """The likeliest sources first."""
        before = [value for value in reversed(self.known[: self.position]) if value.is_needed or value.is_from_input]
        return itertools.chain(filter(None, self.inputs), sorted(before, key=lambda value: not value.is_needed))

    def fitted(self, numbers: Sequence[int]) -> Size:
        """How a whole number that Python computed, one in each recording, follows from the shapes."""
        if len(set(numbers)) == 1:
            return Size(numbers[0])
        axes: dict[tuple[int, ...], tuple[Value, int]] = {}
        for value in self.earlier():
            for axis in range(value.rank):
                if len(set(value.sizes(axis))) > 1:
                    axes.setdefault(value.sizes(axis), (value, axis))
        groups = [group for count in (1, 2, 3) for group in itertools.combinations_with_replacement(axes, count)]
        for allows_offset, group in itertools.product((False, True), groups):
            products = [math.prod(sizes) for sizes in zip(*group, strict=True)]
            low, high = products.index(min(products)), products.index(max(products))
            factor = (numbers[high] - numbers[low]) // max(products[high] - products[low], 1)
            offset = numbers[low] - factor * products[low]
            # Any two points lie on a line.
            is_trusted = offset == 0 or (allows_offset and len(set(products)) > 2)
            if is_trusted and all(
                number == factor * product + offset for number, product in zip(numbers, products, strict=True)
            ):
                return Size(offset, factor, tuple(axes[sizes] for sizes in group))
        raise self.frozen(f"a size in '{self.name}'", numbers)

    def frozen(self, what: str, values: Sequence[Any]) -> ExportError:
        return ExportError(
            f"the model's Python computes {what} from the input's size or values (it was "
            f"{', '.join(list(dict.fromkeys(map(str, values)))[:3])} on different inputs), and the graph would "
            "freeze it; compute it with tensor ops, such as mean() in place of dividing by a length"
        )


class Program:
    """The ops that every recording ran and that the outputs need, from the inputs to the output."""

    def __init__(self, recordings: list[Recording]) -> None:
        first = recordings[0]
        for other in recordings[1:]:
            _check_same_calls(first, other)
        values = [
            Value(list(arrays), place in first.from_input)
            for place, arrays in enumerate(zip(*(recording.arrays for recording in recordings), strict=True))
        ]
        ops, known = [], list[Value]()
        for calls in zip(*(recording.calls for recording in recordings), strict=True):
            inputs = [None if place is None else values[place] for place in calls[0].inputs]
            outputs = [values[place] for place in calls[0].outputs]
            op = Op(calls[0].name, [call.attributes for call in calls], inputs, outputs, known, len(known))
            if not _is_constant(op):
                ops.append(op)
                known += outputs
                for value in outputs:
                    value.maker = op
        self.ops: list[Op] = []
        for op in reversed(ops):
            if op.name in ("input", "output") or any(value.is_needed for value in op.outputs):
                self.ops.append(op)
                for value in filter(None, op.inputs):
                    value.is_needed = True
        self.ops.reverse()


def _is_constant(op: Op) -> bool:
    return (
        op.name not in ("input", "output")
        and all(value.is_constant for value in op.inputs if value)
        and all(attributes == op.attributes[0] for attributes in op.attributes)
        and all(_are_equal(value.arrays) for value in op.outputs)
    )


def _are_equal(arrays: list[Array]) -> bool:
    first = arrays[0]
    return all(
        other.__array_interface__ == first.__array_interface__ or np.array_equal(first, other, equal_nan=True)
        for other in arrays[1:]
    )


def _check_same_calls(first: Recording, other: Recording) -> None:
    def outline(recording: Recording) -> Iterator[tuple[Any, ...]]:
        for call in recording.calls:
            yield (
                call.name,
                call.inputs,
                [(recording.arrays[place].ndim, recording.arrays[place].dtype) for place in call.outputs],
            )

    for one, two in zip(outline(first), outline(other), strict=False):  # each ends with its output
        if one != two:
            shapes = [
                [recording.arrays[call.outputs[0]].shape for call in recording.calls if call.name == "input"]
                for recording in (first, other)
            ]
            raise ExportError(
                f"the model's Python runs other ops on inputs of shapes {shapes[0]} than on {shapes[1]}, from "
                f"'{one[0]}' on, and the graph would freeze one way; it cannot loop or branch on a size or a value"
            )
