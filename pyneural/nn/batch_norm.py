"""Batch normalisation."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pyneural import _core
from pyneural._checks import checked_number, checked_size
from pyneural._core import Tensor
from pyneural.nn import init
from pyneural.nn.layer import Layer
from pyneural.nn.parameter import Parameter
from pyneural.tensors import ones, zeros

__all__ = ["BatchNorm1d", "BatchNorm2d"]


class _BatchNorm(Layer):
    _dims: ClassVar[int]
    _step_reads_mode = True
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: NDArray[np.int64] | None

    def __init__(
        self,
        num_features: int | None,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        bias: bool = True,
        dtype: DTypeLike | None = None,
    ) -> None:
        if num_features is None and not affine:
            raise ValueError(f"{type(self).__name__}: with affine=False, num_features must be given")
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = Parameter.unsized(dtype) if affine else None
        self.bias = Parameter.unsized(dtype) if affine and bias else None
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, zeros(0, dtype=dtype) if track_running_stats else None)
        self.register_buffer("num_batches_tracked", np.zeros((), np.int64) if track_running_stats else None)
        self._numbers()
        if num_features is not None:
            self._complete((num_features,))

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        if self.running_mean is not None and self.running_var is not None:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
        if self.num_batches_tracked is not None:
            self.num_batches_tracked[...] = 0

    def reset_parameters(self) -> None:
        """Forgets the batches seen so far, and sets the weight to 1 and the bias to 0."""
        self.reset_running_stats()
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def _weight_shape_for(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(input_shape) not in ((2, 3), (4,))[self._dims - 1]:
            raise ValueError(
                f"{type(self).__name__}: an input of shape {input_shape} has the wrong number of dimensions"
            )
        return (input_shape[1],)

    def _complete(self, weight_shape: tuple[int, ...]) -> None:
        self.num_features = checked_size(type(self).__name__, "num_features", weight_shape[0])
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                parameter.allocate((self.num_features,))
        for buffer in (self.running_mean, self.running_var):
            if buffer is not None:
                buffer.data = ones(self.num_features, dtype=buffer.dtype)
        self.reset_parameters()

    def _numbers(self) -> tuple[float | None, float]:
        owner = type(self).__name__
        momentum = None if self.momentum is None else checked_number(owner, "momentum", self.momentum, 0, 1)
        return momentum, checked_number(owner, "eps", self.eps, 0)

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        if self.bias is not None or not self.affine:
            arguments.pop("bias", None)
        return arguments

    def _step(self) -> _core.Step:
        return _core.batch_norm_step(
            self._dims,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self._training,
            *self._numbers(),
            self.num_batches_tracked,
            bool(self.track_running_stats),
        )


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of `(batch, channels)` or `(batch, channels, length)`.

    Inside `fit`, one that is frozen by `requires_grad_(False)` keeps and uses its running statistics.
    """

    _dims = 1


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of `(batch, channels, height, width)`.

    Inside `fit`, one that is frozen by `requires_grad_(False)` keeps and uses its running statistics.
    """

    _dims = 2
