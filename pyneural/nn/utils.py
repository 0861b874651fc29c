"""Clipping gradients, between `backward` and the optimizer's step."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from pyneural import _core
from pyneural._core import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_"]


def _with_gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    distinct = dict.fromkeys([parameters] if isinstance(parameters, Tensor) else parameters)
    if not distinct and isinstance(parameters, Iterator):
        raise ValueError("there are no gradients to clip: the iterator is empty or used up; call parameters() anew")
    return [parameter for parameter in distinct if parameter.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`. Returns the norm that they had."""
    if not (max_norm >= 0 and float(norm_type) > 0):
        raise ValueError(
            f"clip_grad_norm_: max_norm must be at least 0 and norm_type above 0, got {max_norm} and {norm_type}"
        )
    tensors = _with_gradients(parameters)
    norm = _core.gradient_norm(tensors) if norm_type == 2 else _other_norm(tensors, float(norm_type))
    if error_if_nonfinite and not math.isfinite(norm):
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {norm}")
    scale = max_norm / (norm + 1e-6)
    if not scale >= 1:
        for tensor in tensors:
            tensor.grad.detach().mul_(scale)
    return _core.copy_of(norm, tensors[0].dtype if tensors else None)


def _other_norm(tensors: list[Tensor], power: float) -> float:
    sizes = [tensor.grad.detach().double().abs() for tensor in tensors if tensor.numel()]
    if power == math.inf:
        return float(np.max([size.max().item() for size in sizes], initial=0))
    return float(sum((size**power).sum().item() for size in sizes) ** (1 / power))


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits each element of the gradients to ±`clip_value`."""
    if not clip_value >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must not be negative, got {clip_value}")
    for tensor in _with_gradients(parameters):
        tensor.grad.detach().clamp_(-clip_value, clip_value)
