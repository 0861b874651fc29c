"""The base of the built-in layers that map one tensor to another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor
from pyneural.nn import native
from pyneural.nn.module import Module

_SIZES = ("kernel_size", "stride", "padding", "dilation", "output_padding", "output_size", "size", "scale_factor")


def complete_once(module: Module, weight_shape: Callable[[], tuple[int, ...]]) -> None:
    """Sizes a module that still waits for its size, even if several threads bring their first batch at once."""
    with native.sizing:
        if module._first_unsized():
            module._complete(weight_shape())


class Layer(Module):
    """Its `forward` is its native step, so that it gives the same bits alone and fused into a `Sequential`."""

    def __setattr__(self, name: str, value: Any) -> None:
        # The cached step would miss a change inside a list of sizes.
        is_sizes = type(value) is list and name in _SIZES
        super().__setattr__(name, tuple(value) if is_sizes else value)

    def _step(self) -> _core.Step:
        raise NotImplementedError

    def _weight_shape_for(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        """For a layer whose input size may be None: what to pass to `_complete`."""
        raise NotImplementedError

    def forward(self, input: TensorLike) -> Tensor:
        step: _core.Step | None = self._native()
        if step is None:
            complete_once(self, lambda: self._weight_shape_for(tuple(np.shape(input))))
            step = self._step()
        return step(input)
