"""Arrays that the model's Python made and that change with the input: copies, fills, ranges and triangles."""

import numpy as np

from pyneural.onnx.graph import Graph, converts
from pyneural.onnx.program import Op, Value
from pyneural.onnx.recording import Array, ExportError


@converts("constant")
def _made_array(graph: Graph, op: Op) -> str:
    made = op.outputs[0]
    if not all(array.size for array in made.arrays):
        raise _frozen(made)
    copied = [
        source for source in op.earlier() if source.is_from_input and all(map(_is_copy, made.arrays, source.arrays))
    ]
    if made.rank and (pattern := _fill(graph, made) or _range(graph, op, made) or _triangle(graph, op, made)):
        if any(source.dtype.kind != "f" for source in copied):  # a mask that was never true, or zeros()?
            raise _frozen(made)
        return graph("Expand", pattern, [op.fitted(made.sizes(axis)) for axis in range(made.rank)])
    if copied:
        return graph.cast(copied[0], made.dtype)
    raise op.frozen("a number", made.arrays) if made.rank == 0 else _frozen(made)


def _frozen(made: Value) -> ExportError:
    return ExportError(
        f"the model's Python makes an array of {made.dtype} with shape {made.arrays[0].shape} that changes from call "
        "to call, and the graph would freeze it; it may be random, index by a mask, or come from NumPy code that "
        "cannot be recorded. Compute it with tensor ops"
    )


def _is_copy(made: Array, source: Array) -> bool:
    is_exact = made.dtype.kind == "f" or np.can_cast(source.dtype, made.dtype)
    return is_exact and made.shape == source.shape and np.array_equal(made, source.astype(made.dtype), equal_nan=True)


def _fill(graph: Graph, made: Value) -> str | None:
    value = made.arrays[0].flat[0]
    return graph.name_of(value) if all((array == value).all() for array in made.arrays) else None


def _range(graph: Graph, op: Op, made: Value) -> str | None:
    """Whole numbers at even steps along one axis."""
    largest = max(made.arrays, key=np.size)
    for axis in range(made.rank if made.dtype != bool else 0):
        line = np.moveaxis(largest, axis, -1).reshape(-1, largest.shape[axis])[0]
        if len(line) < 2 or not np.isfinite(line).all():
            continue
        step = int(line[1]) - int(line[0])
        starts = [int(np.nan_to_num(array.flat[0])) for array in made.arrays]
        lines = [start + step * np.arange(size) for start, size in zip(starts, made.sizes(axis), strict=True)]
        if step and all(
            (np.moveaxis(array, axis, -1) == own).all() for array, own in zip(made.arrays, lines, strict=True)
        ):
            steps = graph("Mul", graph.positions(op.fitted(made.sizes(axis))), [step])
            values = graph("Reshape", graph("Add", steps, op.fitted(starts)), [-1] + [1] * (made.rank - 1 - axis))
            return graph.cast(values, made.dtype)
    return None


def _triangle(graph: Graph, op: Op, made: Value) -> str | None:
    """One value below the diagonal, one on it and one above: a causal mask, or an identity matrix."""
    if made.rank < 2 or min(*made.sizes(-2), *made.sizes(-1)) < 2:
        return None
    corner = made.arrays[0][(0,) * (made.rank - 2)]
    values = np.array([corner[1, 0], corner[0, 0], corner[0, 1]])
    for array in made.arrays:
        rows, columns = np.arange(array.shape[-2])[:, None], np.arange(array.shape[-1])
        if not (array == values[np.sign(columns - rows) + 1]).all():
            return None
    offsets = graph.offsets(op.fitted(made.sizes(-2)), op.fitted(made.sizes(-1)))
    return graph("Gather", values, graph("Add", graph("Sign", offsets), [1]))
