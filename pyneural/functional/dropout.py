"""Dropout."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_number
from pyneural._core import Tensor

__all__ = ["dropout"]


def dropout(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each value with probability `p`, and divides the others by 1 - `p`. The input is never changed."""
    rate = checked_number("dropout", "p", p, 0, 1)
    return _core.dropout(input, rate if training else 0.0)
