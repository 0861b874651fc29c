"""Convolutions of signals `(batch, channels, length)` and images `(batch, channels, height, width)`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_size
from pyneural._core import Tensor

__all__ = ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"]

# One value for every axis, or one for each.
Sizes: TypeAlias = int | Sequence[int]


def per_axis(owner: str, name: str, value: Any, dims: int, least: int = 1) -> tuple[int, ...]:
    if type(value) is int and value >= least:
        return (value,) * dims
    values = tuple(value) if isinstance(value, tuple | list | np.ndarray) else (value,)
    if len(values) not in (1, dims):
        raise ValueError(f"{owner}: {name} must be one integer{' or two' * (dims == 2)}, got {value!r}")
    return tuple(checked_size(owner, name, each, least) for each in values) * (dims // len(values))


def conv_step(
    owner: str,
    dims: int,
    weight: TensorLike,
    bias: TensorLike,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
    padding_mode: str = "zeros",
    output_padding: Sizes | None = None,
) -> _core.Step:
    """With an `output_padding`, the convolution is transposed."""
    strides, margins = per_axis(owner, "stride", stride, dims), None
    if not isinstance(padding, str) or output_padding is not None:
        margins = per_axis(owner, "padding", padding, dims, 0)
    elif padding == "valid":
        margins = (0,) * dims
    elif padding != "same":
        raise ValueError(f"{owner}: padding must be 'same', 'valid' or integers, got {padding!r}")
    elif max(strides) > 1:
        raise ValueError(f"{owner}: padding='same' needs a stride of 1, got {stride}")
    modes = ("zeros", "reflect", "replicate", "circular") if output_padding is None else ("zeros",)
    if padding_mode not in modes:
        raise ValueError(f"{owner}: padding_mode must be {' or '.join(map(repr, modes))}, got {padding_mode!r}")
    extra = None if output_padding is None else per_axis(owner, "output_padding", output_padding, dims, 0)
    dilations, (count,) = per_axis(owner, "dilation", dilation, dims), per_axis(owner, "groups", groups, 1)
    return _core.conv_step(weight, bias, strides, margins, dilations, count, padding_mode, extra)


def conv1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides a weight of shape `(out, in / groups, length)` along signals."""
    return conv_step("conv1d", 1, weight, bias, stride, padding, dilation, groups)(input)


def conv2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slides a weight of shape `(out, in / groups, height, width)` over images."""
    return conv_step("conv2d", 2, weight, bias, stride, padding, dilation, groups)(input)


def conv_transpose1d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv1d` as a layer. The weight has shape `(in, out / groups, length)`."""
    return conv_step("conv_transpose1d", 1, weight, bias, stride, padding, dilation, groups, "zeros", output_padding)(
        input
    )


def conv_transpose2d(
    input: TensorLike,
    weight: TensorLike,
    bias: TensorLike = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The gradient of `conv2d` as a layer. The weight has shape `(in, out / groups, height, width)`."""
    return conv_step("conv_transpose2d", 2, weight, bias, stride, padding, dilation, groups, "zeros", output_padding)(
        input
    )
