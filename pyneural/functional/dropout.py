"""Dropout."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_number
from pyneural._core import Tensor

__all__ = ["dropout"]


def dropout(input: TensorLike, p: float = 0.5, training: bool | None = None, inplace: bool = False) -> Tensor:
    """Zeroes each value with probability `p`, and divides the others by 1 - `p`. The input is never changed.

    With `training` left out it drops everywhere but inside `predict` and `evaluate`.
    """
    rate = checked_number("dropout", "p", p, 0, 1)
    drops = not _core.is_evaluating() if training is None else training
    return _core.dropout(input, rate if drops else 0.0)
