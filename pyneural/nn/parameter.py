"""Tensors that a model trains."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A tensor that `Module.parameters()` lists. It shares a Tensor's memory, and copies anything else."""

    is_unsized = False

    def __init__(self, data: TensorLike, requires_grad: bool = True) -> None:
        super().__init__(data)
        self.requires_grad = requires_grad

    @classmethod
    def unsized(cls, dtype: DTypeLike | None = None) -> "Parameter":
        """One that has no shape until `allocate`. An optimizer can hold it already."""
        parameter = cls(_core.empty(0, dtype))
        parameter.is_unsized = True
        return parameter

    def allocate(self, shape: Sequence[int], memory_order: Sequence[int] | None = None) -> None:
        """Gives it zeros of this shape. `memory_order` lists the axes from the outermost in memory."""
        self.data = _core.empty(shape, self.dtype, memory_order).zero_()
        self.is_unsized = False

    def __repr__(self) -> str:
        return "Parameter without a size yet" if self.is_unsized else f"Parameter containing:\n{super().__repr__()}"
