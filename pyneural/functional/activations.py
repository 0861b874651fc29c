"""Activations. `inplace` is accepted and changes no result."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_number
from pyneural._core import Tensor, sigmoid, tanh

__all__ = ["elu", "gelu", "leaky_relu", "log_softmax", "relu", "sigmoid", "silu", "softmax", "softplus", "tanh"]


def gelu_name(approximate: str) -> str:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return "gelu" if approximate == "none" else "gelu_tanh"


def softplus_settings(beta: float, threshold: float) -> tuple[float, float]:
    if checked_number("softplus", "beta", beta) == 0:
        raise ValueError("softplus: beta must not be 0")
    return float(beta), float(threshold)


def relu(input: TensorLike, inplace: bool = False) -> Tensor:
    """max(x, 0)"""
    return _core.relu(input)


def silu(input: TensorLike, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)"""
    return _core.activate("silu", input)


def leaky_relu(input: TensorLike, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope` * x elsewhere."""
    return _core.activate("leaky_relu", input, negative_slope)


def elu(input: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and `alpha` * (exp(x) - 1) elsewhere."""
    return _core.activate("elu", input, alpha)


def gelu(input: TensorLike, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, exact or with `approximate="tanh"`."""
    return _core.activate(gelu_name(approximate), input)


def softplus(input: TensorLike, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(`beta` * x)) / `beta`, and x itself where `beta` * x passes `threshold`."""
    return _core.activate("softplus", input, *softplus_settings(beta, threshold))


def softmax(input: TensorLike, dim: int | None = None) -> Tensor:
    """Probabilities along `dim`, which may be left out for inputs of one or two dimensions."""
    return _core.softmax(input, dim)


def log_softmax(input: TensorLike, dim: int | None = None) -> Tensor:
    """The logarithm of `softmax`, computed without overflow."""
    return _core.log_softmax(input, dim)
