"""Checks of the arguments that `fit`, `evaluate` and `predict` have in common."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from pyneural import nn, optim
from pyneural._checks import checked_size
from pyneural.nn.native import is_built_in

ALL_ROWS = 2**62  # as a batch size


def check_model(caller: str, model: Any) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"{caller}: the model must be an nn.Module, got {type(model).__name__}")


def check_rows_come_first(caller: str, model: nn.Module) -> None:
    """Batches are cut along axis 0. A sequence layer that reads that axis as time would get pieces of sequences."""
    for layer in layers_in_order(model):
        if not is_built_in(type(layer)):
            return  # a user's layer may swap the axes
        if any(getattr(part, "batch_first", True) is False for part in layer.modules()):
            raise ValueError(
                f"{caller}: batches are cut along the first axis, which {type(layer).__name__}(batch_first=False) "
                "reads as time; use batch_first=True, or a batch_size that covers all of it"
            )


def check_has_features(model: nn.Module, shape: tuple[int, ...]) -> None:
    """A first Linear would take a batch cut from a vector for one sample, and a lazy one would be sized by it."""
    if len(shape) == 1 and any(type(layer) is nn.Linear for layer in layers_in_order(model)[:1]):
        raise ValueError(
            f"fit: x has shape {shape}, but Linear needs (rows, features); for one feature, pass x[:, None]"
        )


def layers_in_order(model: nn.Module) -> list[nn.Module]:
    """With each plain Sequential opened up."""
    if type(model) is not nn.Sequential:
        return [model]
    return [layer for child in model for layer in layers_in_order(child)]


def checked_batch_size(caller: str, value: Any) -> int | None:
    return None if value is None else min(checked_size(caller, "batch_size", value), ALL_ROWS)


def checked_flag(caller: str, name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise TypeError(f"{caller}: {name} must be True or False, got {value!r:.80}")
    return bool(value)


def checked_clip_norm(value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"fit: clip_norm must be a number, got {value!r}")
    if not float(value) > 0:
        raise ValueError(f"fit: clip_norm must be above 0, got {value}")
    return float(value)


def checked_callbacks(callbacks: Any, optimizer: optim.Optimizer) -> list[Any]:
    members = list(callbacks) if isinstance(callbacks, Iterable) else [] if callbacks is None else [callbacks]
    for callback in members:
        if not callable(callback) or isinstance(callback, type):
            raise TypeError(f"fit: callbacks must be functions of (epoch, history), got {callback!r}")
        if isinstance(callback, optim.ReduceLROnPlateau) and callback.optimizer is not optimizer:
            raise ValueError("fit: ReduceLROnPlateau watches an optimizer that fit does not use; pass it as optimizer=")
    return members
