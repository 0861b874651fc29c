"""The dense layer."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["linear"]


def linear(input: TensorLike, weight: TensorLike, bias: TensorLike = None) -> Tensor:
    """`input @ weight.T + bias`"""
    return _core.linear(input, weight, bias)
