"""Activation layers. `inplace` is accepted and changes no result: a `Sequential` fuses them anyway."""

from typing import ClassVar

from pyneural import _core
from pyneural._checks import checked_number
from pyneural.functional.activations import gelu_name, softplus_settings
from pyneural.nn.layer import Layer

__all__ = ["ELU", "GELU", "LeakyReLU", "LogSoftmax", "ReLU", "SiLU", "Sigmoid", "Softmax", "Softplus", "Tanh"]


class _Pointwise(Layer):
    _function: ClassVar[str]  # its name in csrc/kernels/pointwise.cpp

    def __init__(self, inplace: bool = False) -> None:
        pass

    def _step(self) -> _core.Step:
        return _core.activation_step(self._function)


class ReLU(_Pointwise):
    """max(x, 0)"""

    _function = "relu"


class Sigmoid(_Pointwise):
    """1 / (1 + exp(-x))"""

    _function = "sigmoid"


class Tanh(_Pointwise):
    """tanh(x)"""

    _function = "tanh"


class SiLU(_Pointwise):
    """x * sigmoid(x)"""

    _function = "silu"


class LeakyReLU(Layer):
    """x where it is positive, and `negative_slope` * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = checked_number("LeakyReLU", "negative_slope", negative_slope)

    def _step(self) -> _core.Step:
        return _core.activation_step("leaky_relu", self.negative_slope)


class ELU(Layer):
    """x where it is positive, and `alpha` * (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = checked_number("ELU", "alpha", alpha)

    def _step(self) -> _core.Step:
        return _core.activation_step("elu", self.alpha)


class GELU(Layer):
    """x times the normal distribution function of x, exact or with `approximate="tanh"`."""

    def __init__(self, approximate: str = "none", inplace: bool = False) -> None:
        gelu_name(approximate)
        self.approximate = approximate

    def _step(self) -> _core.Step:
        return _core.activation_step(gelu_name(self.approximate))


class Softplus(Layer):
    """log(1 + exp(`beta` * x)) / `beta`, and x itself where `beta` * x passes `threshold`."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0, inplace: bool = False) -> None:
        self.beta, self.threshold = softplus_settings(beta, threshold)

    def _step(self) -> _core.Step:
        return _core.activation_step("softplus", *softplus_settings(self.beta, self.threshold))


class Softmax(Layer):
    """Probabilities along `dim`, which may be left out for inputs of one or two dimensions."""

    def __init__(self, dim: int | None = None, inplace: bool = False) -> None:
        self.dim = dim

    def _step(self) -> _core.Step:
        return _core.softmax_step(self.dim, False)


class LogSoftmax(Layer):
    """The logarithm of `Softmax`, computed without overflow."""

    def __init__(self, dim: int | None = None, inplace: bool = False) -> None:
        self.dim = dim

    def _step(self) -> _core.Step:
        return _core.softmax_step(self.dim, True)
