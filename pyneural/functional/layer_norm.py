"""Layer normalisation."""

from collections.abc import Sequence

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["layer_norm"]


def layer_norm(
    input: TensorLike,
    normalized_shape: int | Sequence[int],
    weight: TensorLike = None,
    bias: TensorLike = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last dimensions, those of `normalized_shape`, mean 0 and variance 1; then scales and shifts."""
    return _core.layer_norm(input, normalized_shape, weight, bias, eps)
