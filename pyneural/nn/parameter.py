"""Tensors that a model trains."""

from collections.abc import Sequence
from typing import Any, NoReturn

from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["Parameter"]

SIZING_ADVICE = "run the model on a batch first, or give the layer's input size"
_READS = ("detach", "numpy", "numel", "tolist", "__array__")
_WRITES = (
    *(name for name in vars(Tensor) if name.endswith("_") and name[0] != "_" and name != "requires_grad_"),
    *("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__"),
)


class Parameter(Tensor):
    """A tensor that `Module.parameters()` lists. It shares a Tensor's memory, and copies anything else."""

    is_unsized = False

    def __init__(self, data: TensorLike, requires_grad: bool = True) -> None:
        super().__init__(data)
        self.requires_grad = requires_grad

    @staticmethod
    def unsized(dtype: DTypeLike | None = None) -> "Parameter":
        """One that has no shape until `allocate`. An optimizer can hold it already."""
        parameter = _Unsized(_core.empty(0, dtype))
        parameter.is_unsized = True
        return parameter

    def allocate(self, shape: Sequence[int], memory_order: Sequence[int] | None = None) -> None:
        """Gives it zeros of this shape. `memory_order` lists the axes from the outermost in memory."""
        _set_values(self, _core.empty(shape, self.dtype, memory_order).zero_())
        if self.is_unsized:
            self.__class__, self.is_unsized = Parameter, False

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise ValueError(f"this parameter has no size yet; {SIZING_ADVICE}")


class _Unsized(Parameter):
    """It refuses to be read or written: it holds nothing, and what was put in it would be lost at the first batch."""

    def __repr__(self) -> str:
        return "Parameter without a size yet"


_Unsized.data = property(_refuse, _refuse)  # type: ignore[assignment,method-assign]
for _name in (*_READS, *_WRITES):
    setattr(_Unsized, _name, _refuse)


def is_unsized(tensor: object) -> bool:
    return getattr(tensor, "is_unsized", False)


def convert(tensor: Tensor, dtype: DTypeLike) -> None:
    """Changes a parameter's or a buffer's dtype in place, whether or not it has a size."""
    _set_values(tensor, Tensor.detach(tensor).to(dtype))


def _set_values(tensor: Tensor, values: Tensor) -> None:
    vars(Tensor)["data"].fset(tensor, values)
