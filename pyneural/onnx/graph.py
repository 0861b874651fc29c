"""Builds an ONNX model from a program, with one converter for each op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from pyneural._core import version
from pyneural.onnx.program import Op, Program, Size, Value
from pyneural.onnx.recording import Array, ExportError

OPSET, IR_VERSION = 18, 8

# A name in the graph, a Value, a constant array, a list of whole numbers or Sizes, or None for one that is left out.
Operand: TypeAlias = Any
Converter: TypeAlias = Callable[..., "str | Sequence[str]"]

CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[Converter], Converter]:
    """Registers `converter(graph, op, *inputs)`, which adds nodes and returns its outputs' names."""

    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


class Graph:
    """Calling it adds a node: `graph("Add", x, y)`."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._names: dict[Value, str] = {}

    def __call__(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: Operand, **attributes: Any) -> list[str]:
        names = [self.name_of(operand) for operand in inputs]
        while not names[-1]:  # ONNX Runtime crashes on some nodes that end in an empty name
            names.pop()
        outputs = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, Value):
            if operand not in self._names and operand.maker:  # which only a size or a copy refers to
                self._convert(operand.maker)
            elif operand not in self._names:
                self._names[operand] = self.name_of(operand.arrays[0])
            return self._names[operand]
        if isinstance(operand, Size):
            return self._computed(operand)
        if isinstance(operand, list | tuple):
            items = [item.offset if isinstance(item, Size) and not item.sources else item for item in operand]
            if any(isinstance(item, Size | str) for item in items):
                return self("Concat", *(item if isinstance(item, Size | str) else [item] for item in items), axis=0)
            operand = np.array(items, np.int64)
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(operand)
        return name

    def cast(self, x: Operand, dtype: DTypeLike) -> str:
        if isinstance(x, Value) and x.dtype == dtype:
            return self.name_of(x)
        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size(self, x: Value, axis: int) -> str:
        """As a list of one number."""
        return self("Shape", x, start=axis % x.rank, end=axis % x.rank + 1)

    def positions(self, count: Operand) -> str:
        """0, 1, 2... for a count that is a list of one number."""
        return self("Range", np.int64(0), self("Squeeze", count), np.int64(1))

    def offsets(self, rows: Operand, columns: Operand) -> str:
        """A matrix of each element's column less its row."""
        return self("Sub", self.positions(columns), self("Unsqueeze", self.positions(rows), [1]))

    def _computed(self, size: Size) -> str:
        if not size.sources:
            return self.name_of([size.offset])
        result, *others = [self.size(*source) for source in size.sources]
        for other in others + [[size.factor]] * (size.factor != 1):
            result = self("Mul", result, other)
        return self("Add", result, [size.offset]) if size.offset else result

    def model(
        self, name: str, input_dtypes: list[np.dtype[Any]], free: Mapping[tuple[int, int], str]
    ) -> onnx.ModelProto:
        """`free` names the inputs' free axes."""
        ops, count = self._program.ops, len(input_dtypes)
        given, results = [op.outputs[0] for op in ops[:count]], ops[-1].inputs
        dimensions = {given[index].sizes(axis): label for (index, axis), label in free.items()}

        def declared(role: str, index: int, values: list[Value], dtype: np.dtype[Any]) -> onnx.ValueInfoProto:
            axes = [values[index].sizes(axis) for axis in range(values[index].rank)]
            shape = [sizes[0] if len(set(sizes)) == 1 else dimensions.get(sizes) for sizes in axes]
            label = role if len(values) == 1 else f"{role}_{index}"
            return helper.make_tensor_value_info(label, helper.np_dtype_to_tensor_dtype(dtype.newbyteorder("=")), shape)

        inputs = [declared("input", index, given, dtype) for index, dtype in enumerate(input_dtypes)]
        outputs = [declared("output", index, results, value.dtype) for index, value in enumerate(results)]
        for value, entry, dtype in zip(given, inputs, input_dtypes, strict=True):
            self._names[value] = entry.name if dtype == value.dtype else self.cast(entry.name, value.dtype)
        for op in ops[count:-1]:
            self._convert(op)
        for value, entry in zip(results, outputs, strict=True):
            self._nodes.append(helper.make_node("Identity", [self.name_of(value)], [entry.name]))
        nodes, constants = self._needed_for({entry.name for entry in outputs})
        graph = helper.make_graph(nodes, name, inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="pyneural", producer_version=version
        )

    def _convert(self, op: Op) -> None:
        if op.name not in CONVERTERS:
            raise ExportError(
                f"'{op.name}' has no ONNX form; build the model from pyneural's own layers and tensor ops"
            )
        names = CONVERTERS[op.name](self, op, *op.inputs)
        self._names.update(zip(op.outputs, [names] if isinstance(names, str) else names, strict=False))

    def _needed_for(self, needed: set[str]) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        nodes = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = {name: array for name, array in self._constants.items() if name in needed}
        if (size := sum(array.nbytes for array in constants.values())) >= onnx.checker.MAXIMUM_PROTOBUF:
            raise ExportError(f"the weights take {size / 1e9:.1f} GB, and one ONNX file holds 2 GB")
        return nodes[::-1], [numpy_helper.from_array(array, name) for name, array in constants.items()]


def number(value: float, like: Value) -> Array:
    with np.errstate(over="ignore"):
        return np.array(value, like.dtype)
