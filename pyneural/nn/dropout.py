"""Dropout."""

from pyneural import _core
from pyneural._checks import checked_number
from pyneural.nn.layer import Layer

__all__ = ["Dropout"]


class Dropout(Layer):
    """In training, zeroes each value with probability `p` and divides the others by 1 - `p`."""

    _step_reads_mode = True

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = checked_number("Dropout", "p", p, 0, 1)

    def _step(self) -> _core.Step:
        return _core.dropout_step(self.p if self._training else 0.0)
