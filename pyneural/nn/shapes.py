"""Layers that only rearrange."""

from collections.abc import Sequence
from typing import Any

from pyneural import _core
from pyneural.nn.layer import Layer

__all__ = ["Flatten", "Identity", "Unflatten"]


class Identity(Layer):
    """Returns its input. Like PyTorch's, it takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input

    def _step(self) -> _core.Step:
        return _core.chain([])


class Flatten(Layer):
    """Merges the dimensions from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def _step(self) -> _core.Step:
        return _core.flatten_step(self.start_dim, self.end_dim)


class Unflatten(Layer):
    """Splits one dimension into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim, self.unflattened_size = dim, _core.load_sizes("Unflatten", unflattened_size)

    def _step(self) -> _core.Step:
        return _core.unflatten_step(self.dim, self.unflattened_size)
