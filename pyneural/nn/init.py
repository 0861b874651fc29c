"""Fills a tensor in place with initial values, unseen by the tape. Each function returns the tensor."""

import math
from typing import TypeVar

import numpy as np

from pyneural import _core
from pyneural._core import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

Filled = TypeVar("Filled", bound=Tensor)

_LINEAR = ("linear", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "sigmoid")
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def _values(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"nn.init fills a Tensor, got {type(tensor).__name__}")
    return tensor.detach()


def _fans(tensor: Tensor) -> dict[str, int]:
    shape = _values(tensor).shape
    if len(shape) < 2:
        raise ValueError(f"nn.init: a weight needs two dimensions or more to have a fan-in, got shape {shape}")
    window = math.prod(shape[2:])
    return {"fan_in": max(shape[1] * window, 1), "fan_out": max(shape[0] * window, 1)}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through an activation. `param` is leaky_relu's slope."""
    gains = {**_GAINS, "leaky_relu": math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))}
    if nonlinearity not in gains:
        raise ValueError(f"nonlinearity must be one of {', '.join(gains)}; got {nonlinearity!r}")
    return gains[nonlinearity]


def uniform_(tensor: Filled, a: float = 0.0, b: float = 1.0) -> Filled:
    """Uniform between `a` and `b`."""
    _values(tensor).uniform_(a, b)
    return tensor


def normal_(tensor: Filled, mean: float = 0.0, std: float = 1.0) -> Filled:
    """Normal."""
    _values(tensor).normal_(mean, std)
    return tensor


def constant_(tensor: Filled, val: float) -> Filled:
    """One value."""
    _values(tensor).fill_(val)
    return tensor


def zeros_(tensor: Filled) -> Filled:
    """Zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Filled) -> Filled:
    """Ones."""
    return constant_(tensor, 1)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode])


def _uniform_with_std(tensor: Filled, std: float) -> Filled:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: Filled, gain: float = 1.0) -> Filled:
    """Glorot's: uniform, with variance gain² × 2 / (fan_in + fan_out)."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Filled, gain: float = 1.0) -> Filled:
    """Glorot's: normal, with variance gain² × 2 / (fan_in + fan_out)."""
    return normal_(tensor, std=_xavier_std(tensor, gain))


def kaiming_uniform_(tensor: Filled, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Filled:
    """He's: uniform, with variance gain² / fan."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(tensor: Filled, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Filled:
    """He's: normal, with variance gain² / fan."""
    return normal_(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Filled, gain: float = 1.0) -> Filled:
    """A random matrix with orthonormal rows or columns. Dimensions after the first count as one."""
    _fans(tensor)
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    q, r = np.linalg.qr(_core.empty((max(rows, columns), min(rows, columns)), np.float64).normal_().numpy())
    q *= gain * np.sign(np.diagonal(r))  # without the signs, QR favours some matrices
    _values(tensor).copy_((q.T if rows < columns else q).reshape(tensor.shape))
    return tensor
