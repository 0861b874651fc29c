"""The ONNX forms of the ops that rearrange and pick values."""

import functools
from collections.abc import Sequence

import numpy as np

from pyneural.onnx.graph import Graph, converts, number
from pyneural.onnx.program import Op, Size, Value


@converts("alias", "clone", "cast", "detach", "values")
def _same_values(graph: Graph, op: Op, x: Value, *_: Value) -> str:
    return graph.cast(x, op.outputs[0].dtype)


@converts("reshape")
def _reshape(graph: Graph, op: Op, x: Value) -> str:
    return graph("Reshape", x, op.shape("shape"))


def _with_axes_replaced(graph: Graph, x: Value, first: int, last: int, sizes: Sequence[Size | int]) -> str:
    # A size of 0 keeps the input's, which is how runtimes best follow a free one.
    after = [graph("Shape", x, start=last + 1)] if last + 1 < x.rank else []
    return graph("Reshape", x, [*[0] * first, *sizes, *after])


@converts("flatten")
def _flatten(graph: Graph, op: Op, x: Value) -> str:
    return _with_axes_replaced(graph, x, op["first"], op["last"], [-1])


@converts("unflatten")
def _unflatten(graph: Graph, op: Op, x: Value) -> str:
    return _with_axes_replaced(graph, x, op["axis"], op["axis"], op.shape("sizes"))


@converts("squeeze")
def _squeeze(graph: Graph, op: Op, x: Value) -> str:
    return graph("Squeeze", x, op["axes"]) if op["axes"] else graph.name_of(x)


@converts("unsqueeze")
def _unsqueeze(graph: Graph, op: Op, x: Value) -> str:
    return graph("Unsqueeze", x, [op["axis"]])


@converts("permute")
def _permute(graph: Graph, op: Op, x: Value) -> str:
    return graph("Transpose", x, perm=op["axes"]) if x.rank > 1 else graph.name_of(x)


@converts("expand")
def _expand(graph: Graph, op: Op, x: Value) -> str:
    return graph("Expand", x, [1 if size == Size(-1) else size for size in op.shape("sizes")])


@converts("cat")
def _cat(graph: Graph, op: Op, *pieces: Value) -> str:
    return graph("Concat", *pieces, axis=op["axis"])


@converts("split")
def _split(graph: Graph, op: Op, x: Value) -> list[str]:
    sizes = [op.fitted(piece.sizes(op["axis"])) for piece in op.outputs]
    return graph.several(len(sizes), "Split", x, sizes, axis=op["axis"])


@converts("slice")
def _slice(graph: Graph, op: Op, x: Value) -> str:
    return graph("Slice", x, op.size("start"), op.size("stop"), [op["axis"]], op.size("step"))


@converts("select")
def _select(graph: Graph, op: Op, x: Value) -> str:
    return graph("Gather", x, graph("Squeeze", op.size("index")), axis=op["axis"])


@converts("pad")
def _pad(graph: Graph, op: Op, x: Value) -> str:
    return graph("Pad", x, op.shape("before") + op.shape("after"), number(op["value"], x))


@converts("embedding")
def _embedding(graph: Graph, op: Op, table: Value, ids: Value) -> str:
    return graph("Gather", table, graph.cast(ids, np.int64))


@converts("gather")
def _gather(graph: Graph, op: Op, x: Value, ids: Value) -> str:
    return graph("GatherElements", x, graph.cast(ids, np.int64), axis=op["axis"])


@converts("index")
def _index(graph: Graph, op: Op, x: Value, *given: Value) -> str:
    axis, ids = op["axis"], [graph.cast(each, np.int64) for each in given]
    if len(ids) == 1:
        return graph("Gather", x, ids[0], axis=axis)
    # GatherND picks along the first axes, with ids that are stacked along their last.
    shape = graph("Shape", functools.reduce(lambda a, b: graph("Add", a, b), ids))
    stacked = graph("Concat", *(graph("Unsqueeze", graph("Expand", each, shape), [-1]) for each in ids), axis=-1)
    end, rank = axis + len(ids), max(each.rank for each in given)
    picked = graph(
        "GatherND", graph("Transpose", x, perm=[*range(axis, end), *range(axis), *range(end, x.rank)]), stacked
    )
    order = [*range(rank, rank + axis), *range(rank), *range(rank + axis, op.outputs[0].rank)]
    return graph("Transpose", picked, perm=order) if axis else picked


@converts("places")
def _places(graph: Graph, op: Op, x: Value) -> str:
    return graph("Reshape", graph.positions(graph("Size", x)), graph("Shape", x))


@converts("assign")
def _assign(graph: Graph, op: Op, x: Value, values: Value, places: Value) -> str:
    flat = [graph("Reshape", each, [-1]) for each in (x, places, graph("Expand", values, graph("Shape", places)))]
    return graph("Reshape", graph("ScatterElements", *flat), graph("Shape", x))
