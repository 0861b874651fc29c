"""Looking rows up by id."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["embedding"]


def embedding(input: TensorLike, weight: TensorLike, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that the ids in `input` name. Row `padding_idx` gets no gradient."""
    return _core.embedding(input, weight, padding_idx)
