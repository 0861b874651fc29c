"""A table of learned vectors."""

import numpy as np
from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_size
from pyneural._core import Tensor
from pyneural.nn import init
from pyneural.nn.layer import Layer
from pyneural.nn.parameter import Parameter

__all__ = ["Embedding"]


class Embedding(Layer):
    """Replaces each id by its row of `weight`. Row `padding_idx` starts as zeros and gets no gradient."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, dtype: DTypeLike | None = None
    ) -> None:
        self.num_embeddings = count = checked_size("Embedding", "num_embeddings", num_embeddings, 0)
        self.embedding_dim = checked_size("Embedding", "embedding_dim", embedding_dim, 0)
        if padding_idx is not None and checked_size("Embedding", "padding_idx", padding_idx, -count) >= count:
            raise ValueError(f"Embedding: padding_idx {padding_idx} is out of range for {count} embeddings")
        self.padding_idx = None if padding_idx is None else int(padding_idx) % count
        self.weight = Parameter(_core.empty((count, self.embedding_dim), dtype))
        self.reset_parameters()

    @classmethod
    def from_pretrained(
        cls, embeddings: TensorLike, freeze: bool = True, padding_idx: int | None = None
    ) -> "Embedding":
        """A layer with a copy of these rows, which is not trained unless `freeze` is False."""
        shape = np.shape(embeddings)
        if len(shape) != 2:
            raise ValueError(f"Embedding: the embeddings must have shape (num_embeddings, embedding_dim), got {shape}")
        layer = cls(shape[0], shape[1], padding_idx, dtype=embeddings.dtype if isinstance(embeddings, Tensor) else None)
        layer.weight.data.copy_(embeddings.detach() if isinstance(embeddings, Tensor) else embeddings)
        return layer.requires_grad_(not freeze)

    def reset_parameters(self) -> None:
        """Draws new rows from the standard normal distribution."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.data[self.padding_idx] = 0

    def _step(self) -> _core.Step:
        return _core.embedding_step(self.weight, self.padding_idx)
