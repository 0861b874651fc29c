"""The dense layer."""

from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._checks import checked_size
from pyneural.nn import init
from pyneural.nn.layer import Layer
from pyneural.nn.parameter import Parameter

__all__ = ["Linear"]


class Linear(Layer):
    """`input @ weight.T + bias`. With `in_features=None`, the first batch or a loaded state gives the size."""

    def __init__(
        self, in_features: int | None, out_features: int, bias: bool = True, *, dtype: DTypeLike | None = None
    ) -> None:
        self.in_features = in_features
        self.out_features = checked_size("Linear", "out_features", out_features, 0)
        self.weight = Parameter.unsized(dtype)
        self.bias = Parameter.unsized(dtype) if bias else None
        if in_features is not None:
            self._complete((out_features, in_features))

    def reset_parameters(self) -> None:
        """Draws new weights and biases, uniform within 1 / sqrt(in_features)."""
        bound = self.in_features**-0.5 if self.in_features else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def _weight_shape_for(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        if not input_shape:
            raise ValueError("Linear: the input needs a dimension of features, got shape ()")
        return self.out_features, input_shape[-1]

    def _complete(self, weight_shape: tuple[int, ...]) -> None:
        self.in_features = checked_size("Linear", "in_features", weight_shape[1], 0)
        # (in, out) in memory is what the forward product reads without packing.
        self.weight.allocate((self.out_features, self.in_features), memory_order=(1, 0))
        if self.bias is not None:
            self.bias.allocate((self.out_features,))
        self.reset_parameters()

    def _step(self) -> _core.Step:
        return _core.linear_step(self.weight, self.bias)
