"""Layer normalisation."""

from collections.abc import Iterable, Sequence

from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._checks import checked_number, checked_size
from pyneural.nn import init
from pyneural.nn.layer import Layer
from pyneural.nn.parameter import Parameter

__all__ = ["LayerNorm"]


class LayerNorm(Layer):
    """Gives the last dimensions, those of `normalized_shape`, mean 0 and variance 1; then scales and shifts."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        sizes = normalized_shape if isinstance(normalized_shape, Iterable) else [normalized_shape]
        self.normalized_shape = tuple(checked_size("LayerNorm", "normalized_shape", size, 0) for size in sizes)
        if not self.normalized_shape:
            raise ValueError("LayerNorm: normalized_shape must have at least one dimension, got ()")
        self.eps = checked_number("LayerNorm", "eps", eps, 0)
        self.elementwise_affine = bool(elementwise_affine)
        self.weight = Parameter(_core.empty(self.normalized_shape, dtype)) if elementwise_affine else None
        self.bias = Parameter(_core.empty(self.normalized_shape, dtype)) if elementwise_affine and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Sets the weight to ones and the bias to zeros."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def _step(self) -> _core.Step:
        return _core.layer_norm_step(self.normalized_shape, self.weight, self.bias, self.eps)
