"""Pooling and resizing of signals and images."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_number, checked_size
from pyneural._core import Tensor
from pyneural.functional.conv import Sizes, per_axis

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "interpolate",
    "max_pool1d",
    "max_pool2d",
]

# None keeps the input's size.
OutputSizes: TypeAlias = int | Sequence[int | None] | None
Scales: TypeAlias = float | Sequence[float]

_MODES = ("nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic")


def pooling(
    owner: str, dims: int, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> _core.Pooling:
    kernel = per_axis(owner, "kernel_size", kernel_size, dims)
    strides = kernel if stride is None else per_axis(owner, "stride", stride, dims)
    margins = per_axis(owner, "padding", padding, dims, 0)
    return _core.Pooling(kernel, strides, margins, per_axis(owner, "dilation", dilation, dims), bool(ceil_mode))


def avg_pool_step(owner: str, windows: _core.Pooling, count_include_pad: bool, divisor: int | None) -> _core.Step:
    divisor = None if divisor is None else checked_size(owner, "divisor_override", divisor)
    return _core.avg_pool_step(windows, bool(count_include_pad), divisor)


def adaptive_step(owner: str, dims: int, output_size: OutputSizes) -> _core.Step:
    given = _listed(output_size)
    sizes = per_axis(owner, "output_size", [1 if size is None else size for size in given], dims)
    return _core.adaptive_avg_pool_step(
        [-1 if given[axis % len(given)] is None else size for axis, size in enumerate(sizes)]
    )


def interpolate_step(
    owner: str,
    size: Sizes | None,
    scale_factor: Scales | None,
    mode: str,
    align_corners: bool | None,
    recompute: bool | None,
) -> _core.Step:
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{owner}: give either size or scale_factor, got {size} and {scale_factor}")
    if mode not in _MODES:
        raise ValueError(f"{owner}: mode must be one of {', '.join(_MODES)}; got {mode!r}")
    sizes = [] if size is None else [checked_size(owner, "size", each) for each in _listed(size)]
    scales = (
        []
        if scale_factor is None
        else [checked_number(owner, "scale_factor", each, 0) for each in _listed(scale_factor)]
    )
    return _core.interpolate_step(sizes, scales, mode, bool(align_corners), bool(recompute))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list | np.ndarray) else [value]


def _max_pool(input: TensorLike, windows: _core.Pooling, return_indices: bool) -> Any:
    return _core.max_pool_with_indices(input, windows) if return_indices else _core.max_pool_step(windows)(input)


def max_pool1d(
    input: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window; with `return_indices`, also its place in the signal, as a NumPy array."""
    return _max_pool(input, pooling("max_pool1d", 1, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def max_pool2d(
    input: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value in each window; with `return_indices`, also its `row * width + column`, as a NumPy array."""
    return _max_pool(input, pooling("max_pool2d", 2, kernel_size, stride, padding, dilation, ceil_mode), return_indices)


def avg_pool1d(
    input: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window."""
    windows = pooling("avg_pool1d", 1, kernel_size, stride, padding, 1, ceil_mode)
    return avg_pool_step("avg_pool1d", windows, count_include_pad, None)(input)


def avg_pool2d(
    input: TensorLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window, or its sum over `divisor_override`."""
    windows = pooling("avg_pool2d", 2, kernel_size, stride, padding, 1, ceil_mode)
    return avg_pool_step("avg_pool2d", windows, count_include_pad, divisor_override)(input)


def adaptive_avg_pool1d(input: TensorLike, output_size: OutputSizes) -> Tensor:
    """The means of `output_size` windows that cover the signal."""
    return adaptive_step("adaptive_avg_pool1d", 1, output_size)(input)


def adaptive_avg_pool2d(input: TensorLike, output_size: OutputSizes) -> Tensor:
    """The means of a grid of `output_size` windows that cover the image. A size of None keeps the input's."""
    return adaptive_step("adaptive_avg_pool2d", 2, output_size)(input)


def interpolate(
    input: TensorLike,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes signals or images. `mode` is nearest, nearest-exact, linear, bilinear, bicubic or area."""
    if antialias:
        raise ValueError("interpolate: antialias=True is not supported; mode='area' shrinks without aliasing")
    return interpolate_step("interpolate", size, scale_factor, mode, align_corners, recompute_scale_factor)(input)
