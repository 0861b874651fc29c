"""An activation of a user's own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural._arrays import TensorLike
from pyneural._core import Tensor
from pyneural.autograd import Function
from pyneural.nn.module import Module

__all__ = ["Activation"]


def _elementwise(function: Any, x: NDArray[Any]) -> NDArray[Any]:
    result = np.asarray(function(x.copy()))
    if result.shape not in (x.shape, ()):
        raise ValueError(f"Activation: {function!r} turned shape {x.shape} into {result.shape}")
    return np.broadcast_to(result, x.shape)


class _OnNumPy(Function):
    @staticmethod
    def forward(ctx: Any, x: NDArray[Any], f: Any, derivative: Any) -> NDArray[Any]:
        ctx.x, ctx.derivative = x, derivative
        return _elementwise(f, x)

    @staticmethod
    def backward(ctx: Any, gradient: NDArray[Any]) -> tuple[NDArray[Any], None, None]:
        return gradient * _elementwise(ctx.derivative, ctx.x), None, None


_OnNumPy.__name__ = "Activation"  # as errors name it


class Activation(Module):
    """Applies `f` element by element. `f` and its `derivative` are NumPy functions of the input."""

    def __init__(self, f: Any, derivative: Any) -> None:
        if not (callable(f) and callable(derivative)):
            raise TypeError(f"Activation: expected two functions, got {f!r} and {derivative!r}")
        self.f, self.derivative = f, derivative

    def forward(self, input: TensorLike) -> Tensor:
        output: Tensor = _OnNumPy.apply(input if isinstance(input, Tensor) else Tensor(input), self.f, self.derivative)
        return output
