"""The ONNX forms of pointwise functions, products and reductions."""

import math

import numpy as np

from pyneural.onnx.graph import Graph, converts, number
from pyneural.onnx.program import Op, Value
from pyneural.onnx.recording import ExportError

_SAME = {
    "abs": "Abs",
    "add": "Add",
    "cos": "Cos",
    "divide": "Div",
    "exp": "Exp",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "power": "Pow",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
}
_NUMPY = {f"numpy.{name}": kind for name, kind in _SAME.items() if name not in ("abs", "relu", "sigmoid")}
_NUMPY |= {"numpy.absolute": "Abs", "numpy.negative": "Neg"}
_COMPARISONS = {
    "numpy.equal": "Equal",
    "numpy.not_equal": "Equal",
    "numpy.less": "Less",
    "numpy.less_equal": "LessOrEqual",
    "numpy.greater": "Greater",
    "numpy.greater_equal": "GreaterOrEqual",
}
_LOGIC = {f"numpy.logical_{kind.lower()}": kind for kind in ("And", "Or", "Xor", "Not")}
_BITWISE = {"numpy.bitwise_and": "And", "numpy.bitwise_or": "Or", "numpy.bitwise_xor": "Xor", "numpy.invert": "Not"}
_REDUCTIONS = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "max": "ReduceMax",
    "min": "ReduceMin",
    "sum_of_squares": "ReduceSumSquare",
    "numpy.add.reduce": "ReduceSum",
    "numpy.maximum.reduce": "ReduceMax",
    "numpy.minimum.reduce": "ReduceMin",
    "numpy.logical_or.reduce": "ReduceMax",
    "numpy.logical_and.reduce": "ReduceMin",
}


def _widened(graph: Graph, x: Value, dtype: np.dtype[np.generic]) -> str:
    """ONNX has little arithmetic on booleans and bytes."""
    return graph.cast(x, dtype if dtype.kind == "f" else np.int64)


def _narrowed(graph: Graph, x: str, dtype: np.dtype[np.generic]) -> str:
    return graph.cast(x, dtype) if dtype.itemsize == 1 else x


@converts(*_SAME, *_NUMPY)
def _same(graph: Graph, op: Op, *inputs: Value) -> str:
    dtype = op.outputs[0].dtype
    return _narrowed(graph, graph((_SAME | _NUMPY)[op.name], *(_widened(graph, x, dtype) for x in inputs)), dtype)


@converts(*_COMPARISONS)
def _compare(graph: Graph, op: Op, x: Value, y: Value) -> str:
    # As in NumPy, a single number takes the precision of the floats that it meets.
    floats = [
        value.dtype for value in (x, y) if value.dtype.kind == "f" and not (value.is_constant and value.rank == 0)
    ]
    dtype = np.result_type(*floats or (x.dtype, y.dtype))
    result = graph(_COMPARISONS[op.name], _widened(graph, x, dtype), _widened(graph, y, dtype))
    return graph("Not", result) if op.name == "numpy.not_equal" else result


@converts(*_LOGIC, *_BITWISE)
def _logic(graph: Graph, op: Op, *inputs: Value) -> str:
    dtype = op.outputs[0].dtype
    return graph(
        ("" if dtype.kind == "b" else "Bitwise") + (_LOGIC | _BITWISE)[op.name], *(graph.cast(x, dtype) for x in inputs)
    )


@converts("numpy.remainder", "numpy.floor_divide")
def _divide_whole(graph: Graph, op: Op, x: Value, y: Value) -> str:
    dtype = op.outputs[0].dtype
    if dtype.kind == "f":
        raise ExportError(f"'{op.name}' has an ONNX form for integers only")
    top, bottom = _widened(graph, x, dtype), _widened(graph, y, dtype)
    rest = graph("Mod", top, bottom)
    return _narrowed(
        graph, rest if op.name == "numpy.remainder" else graph("Div", graph("Sub", top, rest), bottom), dtype
    )


@converts("numpy.clip")
def _clip(graph: Graph, op: Op, *inputs: Value) -> str:
    x, low, high = (_widened(graph, each, op.outputs[0].dtype) for each in inputs)
    return _narrowed(graph, graph("Min", graph("Max", x, low), high), op.outputs[0].dtype)


@converts("numpy.isnan")
def _is_nan(graph: Graph, op: Op, x: Value) -> str:
    return graph("IsNaN", x if x.dtype.kind == "f" else graph.cast(x, np.float32))


@converts("where")
def _where(graph: Graph, op: Op, condition: Value, x: Value, y: Value) -> str:
    dtype = op.outputs[0].dtype
    return _narrowed(
        graph, graph("Where", graph.cast(condition, bool), _widened(graph, x, dtype), _widened(graph, y, dtype)), dtype
    )


@converts("scale")
def _scale(graph: Graph, op: Op, x: Value) -> str:
    return graph("Mul", x, number(op["a"], x))


@converts("square")
def _square(graph: Graph, op: Op, x: Value) -> str:
    return graph("Mul", x, x)


@converts("clamp")
def _clamp(graph: Graph, op: Op, x: Value) -> str:
    return graph("Min", graph("Max", x, number(op["a"], x)), number(op["b"], x))


@converts("leaky_relu", "elu")
def _with_slope(graph: Graph, op: Op, x: Value) -> str:
    return graph("Elu" if op.name == "elu" else "LeakyRelu", x, alpha=op["a"])


@converts("silu")
def _silu(graph: Graph, op: Op, x: Value) -> str:
    return graph("Mul", x, graph("Sigmoid", x))


@converts("gelu", "gelu_tanh")
def _gelu(graph: Graph, op: Op, x: Value) -> str:
    if op.name == "gelu":
        odd = graph("Erf", graph("Div", x, number(math.sqrt(2), x)))
    else:
        cubic = graph("Add", x, graph("Mul", graph("Pow", x, number(3, x)), number(0.044715, x)))
        odd = graph("Tanh", graph("Mul", cubic, number(math.sqrt(2 / math.pi), x)))
    return graph("Mul", graph("Mul", x, graph("Add", odd, number(1, x))), number(0.5, x))


@converts("softplus")
def _softplus(graph: Graph, op: Op, x: Value) -> str:
    beta = number(op["a"], x)
    scaled = graph("Mul", x, beta)
    return graph(
        "Where", graph("Greater", scaled, number(op["b"], x)), x, graph("Div", graph("Softplus", scaled), beta)
    )


@converts("softmax", "log_softmax")
def _softmax(graph: Graph, op: Op, x: Value) -> str:
    return graph("Softmax" if op.name == "softmax" else "LogSoftmax", x, axis=op["axis"])


@converts(*_REDUCTIONS)
def _reduce(graph: Graph, op: Op, x: Value) -> str:
    dtype = op.outputs[0].dtype
    values = graph.cast(graph.cast(x, bool), np.int64) if dtype.kind == "b" else _widened(graph, x, dtype)
    result = graph(
        _REDUCTIONS[op.name], values, op["axes"], keepdims=int(op["keepdim"]), noop_with_empty_axes=int(x.rank > 0)
    )
    return _narrowed(graph, result, dtype)


@converts("argmax", "argmin")
def _place_of_extreme(graph: Graph, op: Op, x: Value) -> str:
    kind, result = "ArgMax" if op.name == "argmax" else "ArgMin", op.outputs[0]
    if op["axes"] and x.rank:
        return graph(kind, x, axis=op["axes"][0], keepdims=int(result.rank == x.rank))
    return graph("Reshape", graph(kind, graph("Reshape", x, [-1])), [1] * result.rank)


@converts("divide_by_count")
def _divide_by_count(graph: Graph, op: Op, total: Value, x: Value) -> str:
    count = graph("ReduceProd", graph("Gather", graph("Shape", x), op["axes"]), keepdims=0)
    freedom = graph("Sub", graph.cast(count, x.dtype), number(op["correction"], x))
    return graph("Div", total, graph("Max", freedom, number(0, x)))
