"""Layers that pool or resize signals and images."""

from typing import Any, ClassVar

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural.functional.conv import Sizes
from pyneural.functional.pooling import OutputSizes, Scales, adaptive_step, avg_pool_step, interpolate_step, pooling
from pyneural.nn.layer import Layer

__all__ = ["AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "MaxPool1d", "MaxPool2d", "Upsample"]


class _Pool(Layer):
    _dims: ClassVar[int]
    dilation: Sizes = 1

    def __init__(self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool) -> None:
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self._windows()  # which checks the options

    def _windows(self) -> _core.Pooling:
        return pooling(
            type(self).__name__, self._dims, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        )


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        self.dilation, self.return_indices = dilation, return_indices
        super().__init__(kernel_size, stride, padding, ceil_mode)

    def forward(self, input: TensorLike) -> Any:
        return _core.max_pool_with_indices(input, self._windows()) if self.return_indices else super().forward(input)

    def _step(self) -> Any:
        return None if self.return_indices else _core.max_pool_step(self._windows())


class MaxPool1d(_MaxPool):
    """The largest value in each window of a signal."""

    _dims = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of an image."""

    _dims = 2


class AvgPool1d(_Pool):
    """The mean of each window of a signal."""

    _dims = 1

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        self.count_include_pad = count_include_pad
        super().__init__(kernel_size, stride, padding, ceil_mode)

    def _step(self) -> _core.Step:
        return avg_pool_step("AvgPool1d", self._windows(), self.count_include_pad, None)


class AvgPool2d(_Pool):
    """The mean of each window of an image."""

    _dims = 2

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override
        super().__init__(kernel_size, stride, padding, ceil_mode)

    def _step(self) -> _core.Step:
        return avg_pool_step("AvgPool2d", self._windows(), self.count_include_pad, self.divisor_override)


class _AdaptiveAvgPool(Layer):
    _dims: ClassVar[int]

    def __init__(self, output_size: OutputSizes) -> None:
        self.output_size = output_size
        _AdaptiveAvgPool._step(self)  # which checks the size

    def _step(self) -> _core.Step:
        return adaptive_step(type(self).__name__, self._dims, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """The means of `output_size` windows that cover a signal."""

    _dims = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """The means of a grid of `output_size` windows that cover an image. A size of None keeps the input's."""

    _dims = 2


class Upsample(Layer):
    """Resizes signals or images. `mode` is nearest, nearest-exact, linear, bilinear, bicubic or area."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor
        Upsample._step(self)  # which checks the options

    def _step(self) -> _core.Step:
        return interpolate_step(
            "Upsample", self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor
        )
