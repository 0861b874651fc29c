"""The ONNX forms of recurrent layers, attention and layer norm."""

import math

import numpy as np

from pyneural.onnx.graph import Graph, converts, number
from pyneural.onnx.program import Op, Value

# Which of PyTorch's gates each of ONNX's is.
_GATES = {"rnn": [0], "gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}


@converts("rnn", "gru", "lstm")
def _recurrent(
    graph: Graph, op: Op, x: Value, lengths: Value | None, h: Value | None, c: Value | None, *weights: Value
) -> list[str]:
    directions, units = len(weights) // 4, weights[1].sizes(1)[0]
    rows = np.arange(len(_GATES[op.name]) * units).reshape(-1, units)[_GATES[op.name]].ravel()

    def joined(parts: tuple[Value, ...]) -> str:
        if all(part.is_constant for part in parts):
            return graph.name_of(np.stack([part.arrays[0][rows] for part in parts]))
        return graph("Concat", *(graph("Gather", part, rows[None]) for part in parts), axis=0)

    options: dict[str, object] = {"hidden_size": units, "direction": "bidirectional" if directions == 2 else "forward"}
    options |= (
        {"linear_before_reset": 1} if op.name == "gru" else {"activations": ["Relu"] * directions} if op["relu"] else {}
    )
    steps, *states = graph.several(
        len(op.outputs),
        op.name.upper(),
        graph("Transpose", x, perm=[1, 0, 2]) if op["batch_first"] else x,
        joined(weights[0::4]),
        joined(weights[1::4]),
        weights[2] and graph("Concat", joined(weights[2::4]), joined(weights[3::4]), axis=1),
        lengths and graph.cast(lengths, np.int32),
        *([h, c] if op.name == "lstm" else [h]),
        **options,
    )
    by_rows = graph("Transpose", steps, perm=[2, 0, 1, 3] if op["batch_first"] else [0, 2, 1, 3])
    return [graph("Reshape", by_rows, [0, 0, directions * units]), *states]


@converts("attention")
def _attention(graph: Graph, op: Op, query: Value, key: Value, value: Value, *masks: Value | None) -> list[str]:
    blocked = number(-math.inf, query)
    keys = graph("Transpose", key, perm=[*range(key.rank - 2), key.rank - 1, key.rank - 2])
    scores = graph("Mul", graph("MatMul", query, keys), number(op["scale"], query))
    for mask in filter(None, masks):
        if mask.dtype != bool:
            scores = graph("Add", scores, mask)
        else:
            scores = graph("Where", mask, *((blocked, scores) if op["true_blocks"] else (scores, blocked)))
    if op["is_causal"]:
        is_later = graph("Greater", graph.offsets(graph.size(query, -2), graph.size(key, -2)), np.int64(0))
        scores = graph("Where", is_later, blocked, scores)
    weights = graph("Softmax", scores, axis=-1)
    if any(masks):  # a row with every key blocked attends to nothing
        is_empty = graph("Equal", scores, blocked)
        is_empty = graph.cast(graph("ReduceMin", graph.cast(is_empty, np.float32), [-1]), bool)
        weights = graph("Where", is_empty, number(0, query), weights)
    return [graph("MatMul", weights, value), weights]


@converts("layer_norm")
def _layer_norm(graph: Graph, op: Op, x: Value, weight: Value | None, bias: Value | None) -> str:
    scale = weight or graph("Expand", number(1, x), op.shape("shape"))
    return graph("LayerNormalization", x, scale, bias, axis=op["axis"], epsilon=op["eps"])
