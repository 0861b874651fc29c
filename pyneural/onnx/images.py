"""The ONNX forms of convolution, pooling, resizing and batch norm."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyneural.onnx.graph import Converter, Graph, Operand, converts, number
from pyneural.onnx.program import Op, Size, Value


def _batched(converter: Callable[..., str]) -> Converter:
    """Gives an image that comes alone a batch of one."""

    @functools.wraps(converter)
    def convert(graph: Graph, op: Op, x: Value, *others: Value | None) -> str:
        if x.rank == 2 + int(op.name[-2]):
            return converter(graph, op, x, *others)
        return graph("Squeeze", converter(graph, op, graph("Unsqueeze", x, [0]), *others), [0])

    return convert


@converts("conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d")
@_batched
def _convolve(graph: Graph, op: Op, x: Operand, weight: Value, bias: Value | None) -> str:
    options = {
        "strides": op["stride"],
        "pads": op["before"] + op["after"],
        "dilations": op["dilation"],
        "group": op["groups"],
    }
    if "transpose" in op.name:
        return graph("ConvTranspose", x, weight, bias, output_padding=op["output_padding"], **options)
    return graph("Conv", x, weight, bias, **options)


def _padding_after(op: Op, dilation: tuple[int, ...]) -> list[int]:
    """Runtimes disagree on ceil_mode's last window. More padding gives PyTorch's windows at any size."""
    axes = zip(op["padding"], op["stride"], op["kernel"], dilation, strict=True)
    return [min(pad + stride - 1, (taps - 1) * gap) if op["ceil_mode"] else pad for pad, stride, taps, gap in axes]


@converts("max_pool1d", "max_pool2d")
@_batched
def _max_pool(graph: Graph, op: Op, x: Operand) -> str:
    before, after = list(op["padding"]), _padding_after(op, op["dilation"])
    options = {"kernel_shape": op["kernel"], "strides": op["stride"], "dilations": op["dilation"]}
    if all(pad < taps for pad, taps in zip(after, op["kernel"], strict=True)):
        return graph("MaxPool", x, pads=before + after, **options)
    return graph("MaxPool", graph("Pad", x, [0, 0, *before, 0, 0, *after], number(-math.inf, op.outputs[0])), **options)


@converts("avg_pool1d", "avg_pool2d")
@_batched
def _avg_pool(graph: Graph, op: Op, x: Operand) -> str:
    before, after = list(op["padding"]), _padding_after(op, (1,) * len(op["kernel"]))

    def averaged(x: Operand, pads: list[int], counts_them: bool) -> str:
        return graph(
            "AveragePool",
            x,
            kernel_shape=op["kernel"],
            strides=op["stride"],
            pads=pads,
            count_include_pad=int(counts_them),
        )

    if op["divisor"]:
        return graph(
            "Mul", averaged(x, before + after, True), number(math.prod(op["kernel"]) / op["divisor"], op.outputs[0])
        )
    if before == after or not op["count_include_pad"]:
        return averaged(x, before + after, op["count_include_pad"])
    beyond = [end - start for start, end in zip(before, after, strict=True)]  # which never counts
    return averaged(graph("Pad", x, [0, 0, *before] * 2), [0] * len(before) + beyond, False)


@converts("adaptive_avg_pool1d", "adaptive_avg_pool2d")
def _adaptive_avg_pool(graph: Graph, op: Op, x: Value) -> str:
    result, sizes = graph.name_of(x), op.shape("sizes")
    if all(size == Size(1) for size in sizes):
        return graph("ReduceMean", x, list(range(x.rank - len(sizes), x.rank)))
    for axis, count in enumerate(sizes, x.rank - len(sizes)):
        if count == Size(-1):
            continue
        # Input i is in window w if the stretches [i, i + 1) / inputs and [w, w + 1) / windows overlap.
        size = graph.size(x, axis)
        starts = graph("Unsqueeze", graph("Mul", graph.positions(size), count), [1])
        lead = graph("Sub", starts, graph("Mul", graph.positions(count), size))
        is_inside = graph.cast(
            graph("And", graph("Less", lead, size), graph("Greater", lead, graph("Neg", count))), x.dtype
        )
        weights = graph("Div", is_inside, graph("ReduceSum", is_inside, [0]))
        order = [*range(axis), *reversed(range(axis, x.rank))]
        result = graph("Transpose", graph("MatMul", graph("Transpose", result, perm=order), weights), perm=order)
    return result


@converts("interpolate")
def _interpolate(graph: Graph, op: Op, x: Value) -> str:
    scales = [op["first_scale"], op["last_scale"]][: x.rank - 2]
    inputs = graph.cast(graph("Shape", x, start=2), np.float64)
    sizes = (
        graph.cast(graph("Floor", graph("Mul", inputs, np.array(scales))), np.int64)
        if scales[0]
        else graph.name_of(op.shape("sizes"))
    )
    uses_scales = scales[0] and not op["recompute_scale_factor"] and not op["align_corners"]
    options: dict[str, Any]
    if not op["mode"].startswith("nearest"):
        centres = "align_corners" if op["align_corners"] else "half_pixel"
        options = {"mode": "cubic" if op["mode"] == "bicubic" else "linear", "coordinate_transformation_mode": centres}
    elif uses_scales and all(scale.is_integer() for scale in scales):
        options = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    else:
        steps = 1 / np.array(scales) if uses_scales else graph("Div", inputs, graph.cast(sizes, np.float64))
        return _nearest(graph, x, sizes, graph.cast(steps, np.float32), 0.5 if op["mode"] == "nearest-exact" else 0)
    if not uses_scales:
        return graph("Resize", x, None, None, [graph("Shape", x, end=2), sizes], **options)
    # Rounded up, or a size such as 10 × 0.7 would fall short of 7.
    single = np.array([1, 1, *scales], np.float32)
    return graph("Resize", x, None, np.where(single < [1, 1, *scales], np.nextafter(single, np.inf), single), **options)


def _nearest(graph: Graph, x: Value, sizes: str, steps: str, shift: float) -> str:
    """Resize rounds in another way where an output falls on the border of two inputs."""
    result = graph.name_of(x)
    for dim in range(x.rank - 2):
        outputs = graph(
            "Add", graph.cast(graph.positions(graph("Gather", sizes, [dim])), np.float32), np.float32(shift)
        )
        sources = graph.cast(graph("Mul", outputs, graph("Gather", steps, [dim])), np.int64)
        result = graph("Gather", result, graph("Min", sources, graph("Sub", graph.size(x, 2 + dim), [1])), axis=2 + dim)
    return result


@converts("pad_edges")
def _pad_edges(graph: Graph, op: Op, x: Value) -> str:
    before, after = op.shape("before"), op.shape("after")
    axes = list(range(x.rank - len(before), x.rank))
    if op["mode"] != "circular":
        return graph("Pad", x, before + after, None, axes, mode="edge" if op["mode"] == "replicate" else "reflect")
    result = graph.name_of(x)
    for axis, lead, trail in zip(axes, before, after, strict=True):
        size = graph.size(x, axis)
        tail = graph("Slice", result, graph("Sub", size, lead), size, [axis])
        result = graph("Concat", tail, result, graph("Slice", result, [0], trail, [axis]), axis=axis)
    return result


@converts("batch_norm")
def _batch_norm(
    graph: Graph, op: Op, x: Value, weight: Value | None, bias: Value | None, mean: Operand, variance: Operand
) -> str:
    if op["training"]:  # it keeps no running statistics
        axes = [0, *range(2, x.rank)]
        centred = graph("Sub", x, graph("ReduceMean", x, axes))
        mean, variance = (graph("ReduceMean", each, axes, keepdims=0) for each in (x, graph("Mul", centred, centred)))
    ones, zeros = (graph("Expand", number(value, x), graph.size(x, 1)) for value in (1, 0))
    return graph("BatchNormalization", x, weight or ones, bias or zeros, mean, variance, epsilon=op["eps"])
