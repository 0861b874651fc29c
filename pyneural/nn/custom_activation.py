"""An activation of a user's own."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor
from pyneural.autograd import Function, no_grad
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


class CompiledFunction:
    """What `pyneural.capi.compiled` returns. Called on an array, it is a NumPy function like any other."""

    def __init__(self, name: str, *loops: object) -> None:
        self.name, self.loops = name, loops  # capsules, for float32 and for float64

    def __call__(self, x: TensorLike) -> NDArray[Any]:
        with no_grad():
            return _core.compiled_activation_step(self.loops * 2)(x).numpy()

    def __deepcopy__(self, memo: object) -> "CompiledFunction":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _imported, (self.name,)

    def __repr__(self) -> str:
        return f"<compiled {self.name}>"


def _imported(name: str) -> Any:
    module, _, variable = name.rpartition(".")
    return getattr(importlib.import_module(module), variable)


class Activation(Module):
    """Applies `f` element by element. `f` and its `derivative` are NumPy functions of the input.

    If both come from `pyneural.capi.compiled`, they run inside the native loop, on all threads and without the GIL.
    """

    def __init__(self, f: Any, derivative: Any) -> None:
        if not (callable(f) and callable(derivative)):
            raise TypeError(f"Activation: expected two functions, got {f!r} and {derivative!r}")
        self.f, self.derivative = f, derivative

    def forward(self, input: TensorLike) -> Tensor:
        step: _core.Step | None = self._native() or self._step()
        if step is not None:
            return step(input)
        output: Tensor = _OnNumPy.apply(input if isinstance(input, Tensor) else Tensor(input), self.f, self.derivative)
        return output

    def _step(self) -> _core.Step | None:
        if isinstance(self.f, CompiledFunction) and isinstance(self.derivative, CompiledFunction):
            return _core.compiled_activation_step((*self.f.loops, *self.derivative.loops))
        return None
