"""Convolution layers."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_size
from pyneural._core import Tensor
from pyneural.functional.conv import Sizes, conv_step, per_axis
from pyneural.nn import init
from pyneural.nn.layer import Layer, complete_once
from pyneural.nn.parameter import Parameter

__all__ = ["Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d"]


class _Conv(Layer):
    _dims: ClassVar[int]
    transposed: ClassVar[bool] = False
    output_padding: tuple[int, ...] | None = None

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        owner, dims = type(self).__name__, self._dims
        self.groups = checked_size(owner, "groups", groups)
        self.in_channels, self.out_channels = in_channels, self._checked_channels("out_channels", out_channels)
        self.kernel_size = per_axis(owner, "kernel_size", kernel_size, dims)
        self.stride, self.dilation = (
            per_axis(owner, "stride", stride, dims),
            per_axis(owner, "dilation", dilation, dims),
        )
        self.padding = padding if isinstance(padding, str) else per_axis(owner, "padding", padding, dims, 0)
        self.padding_mode = padding_mode
        self.weight = Parameter.unsized(dtype)
        self.bias = Parameter.unsized(dtype) if bias else None
        self._step_with(self.output_padding)  # which checks the options
        if in_channels is not None:
            self._complete(self._weight_shape(in_channels))

    def reset_parameters(self) -> None:
        """Draws new weights and biases, uniform within 1 / sqrt(the size of `weight[0]`)."""
        bound = math.prod(self.weight.shape[1:]) ** -0.5
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def _checked_channels(self, name: str, count: int) -> int:
        count = checked_size(type(self).__name__, name, count)
        if count % self.groups:
            raise ValueError(f"{type(self).__name__}: {name}={count} is not a multiple of groups={self.groups}")
        return count

    def _weight_shape(self, in_channels: int) -> tuple[int, ...]:
        channels = self._checked_channels("in_channels", in_channels), self.out_channels
        whole, grouped = channels if self.transposed else channels[::-1]
        return whole, grouped // self.groups, *self.kernel_size

    def _weight_shape_for(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(input_shape) - self._dims not in (1, 2):
            sizes = "length" if self._dims == 1 else "height, width"
            raise ValueError(f"{type(self).__name__}: expected shape (batch, channels, {sizes}), got {input_shape}")
        return self._weight_shape(input_shape[-1 - self._dims])

    def _complete(self, weight_shape: tuple[int, ...]) -> None:
        in_channels = weight_shape[0] if self.transposed else weight_shape[1] * self.groups
        # The kernels run their vectors along the first axis, and make the gradient in this order.
        self.weight.allocate(self._weight_shape(in_channels), memory_order=(*range(2, 2 + self._dims), 1, 0))
        self.in_channels = int(in_channels)
        if self.bias is not None:
            self.bias.allocate((self.out_channels,))
        self.reset_parameters()

    def _step_with(self, output_padding: Sizes | None) -> _core.Step:
        options = self.stride, self.padding, self.dilation, self.groups, self.padding_mode, output_padding
        return conv_step(type(self).__name__, self._dims, self.weight, self.bias, *options)

    def _step(self) -> _core.Step:
        return self._step_with(self.output_padding)


class _ConvTranspose(_Conv):
    transposed = True

    def __init__(
        self,
        in_channels: int | None,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.output_padding = per_axis(type(self).__name__, "output_padding", output_padding, self._dims, 0)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, dtype=dtype
        )

    def forward(self, input: TensorLike, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size`, with or without the batch and channels, takes the place of `output_padding`."""
        if output_size is None:
            return super().forward(input)
        owner, dims, shape = type(self).__name__, self._dims, tuple(np.shape(input))
        weight_shape = self._weight_shape_for(shape)
        complete_once(self, lambda: weight_shape)
        if len(output_size) not in (dims, len(shape)):
            raise ValueError(f"{owner}: output_size {output_size} does not fit an input of shape {shape}")
        stride, padding, dilation = (np.broadcast_to(each, dims) for each in (self.stride, self.padding, self.dilation))
        least = (np.array(shape[-dims:]) - 1) * stride - 2 * padding + dilation * (np.array(self.kernel_size) - 1) + 1
        extra = np.array(output_size[-dims:]) - least
        if np.any((extra < 0) | (extra >= stride)):
            raise ValueError(
                f"{owner}: output_size must be from {least.tolist()} to {(least + stride - 1).tolist()} "
                f"for an input of shape {shape}, got {output_size}"
            )
        return self._step_with(extra.tolist())(input)


class Conv1d(_Conv):
    """Convolves `(batch, channels, length)`. With `in_channels=None`, the first batch gives the count."""

    _dims = 1


class Conv2d(_Conv):
    """Convolves `(batch, channels, height, width)`. With `in_channels=None`, the first batch gives the count."""

    _dims = 2


class ConvTranspose1d(_ConvTranspose):
    """The gradient of `Conv1d` as a layer: a stride lengthens the signal."""

    _dims = 1


class ConvTranspose2d(_ConvTranspose):
    """The gradient of `Conv2d` as a layer: a stride enlarges the image."""

    _dims = 2
