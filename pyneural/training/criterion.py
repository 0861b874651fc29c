"""A loss layer or function, as something that gives one number for a batch and that number's weight in the set."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from pyneural import _core, functional, nn
from pyneural._core import Tensor
from pyneural.training.scores import Reading

LossLike = Callable[[Any, Any], Tensor]

_LAYER_OF_FUNCTION: list[tuple[object, Callable[..., nn.Module]]] = [
    (functional.mse_loss, nn.MSELoss),
    (functional.l1_loss, nn.L1Loss),
    (functional.huber_loss, nn.HuberLoss),
    (functional.binary_cross_entropy, nn.BCELoss),
    (functional.binary_cross_entropy_with_logits, nn.BCEWithLogitsLoss),
    (functional.nll_loss, nn.NLLLoss),
    (functional.cross_entropy, nn.CrossEntropyLoss),
]


def _as_layer(loss: LossLike) -> LossLike:
    """A built-in loss function, bare or with its options bound, as the layer that says how it weights its rows."""
    is_bound = isinstance(loss, functools.partial) and not loss.args
    function, options = (loss.func, loss.keywords) if is_bound else (loss, {})  # type: ignore[attr-defined]
    return next((layer(**options) for known, layer in _LAYER_OF_FUNCTION if known is function), loss)


class Criterion:
    def __init__(self, loss: LossLike) -> None:
        if isinstance(loss, type) or not callable(loss):
            raise TypeError(f"loss must be a loss layer, such as nn.MSELoss(), or a function, got {loss!r}")
        self.loss = _as_layer(loss)
        self.sums = getattr(self.loss, "reduction", None) == "sum"
        self.compares_classes = isinstance(self.loss, nn.CrossEntropyLoss | nn.NLLLoss)
        self.compares_flags = isinstance(self.loss, nn.BCELoss | nn.BCEWithLogitsLoss)

    def native(self) -> _core.Loss | None:
        if not isinstance(self.loss, nn.Module) or getattr(self.loss, "reduction", "none") == "none":
            return None
        native = self.loss._native()
        return native if isinstance(native, _core.Loss) else None

    def __call__(self, output: Any, target: Any, row_weights: Tensor | None, rows: int) -> tuple[Tensor, float]:
        if (native := self.native()) is not None:
            if isinstance(output, tuple) or isinstance(target, tuple):
                raise TypeError(f"{type(self.loss).__name__} cannot compare tuples; pass a function as the loss")
            return _core.batch_loss(native, output, target, row_weights)

        value = self.loss(output, target)
        if not isinstance(value, Tensor):
            raise TypeError(f"the loss function must return a Tensor, got {type(value).__name__}")
        if row_weights is None:
            return value.mean() if value.ndim else value, 1.0 if self.sums else rows
        if value.shape[:1] != (rows,):
            raise ValueError(
                f"sample_weight needs one loss for each row, but for {rows} rows the loss has shape {value.shape}"
            )
        weight = float(row_weights.numpy().sum(dtype=float))
        return (value.reshape(rows, -1).mean(1) * row_weights).sum() / (weight or 1), weight

    def of_whole_set(self, loss_sum: float, weight_sum: float) -> float:
        """From the batches' Σ loss × weight and Σ weight."""
        return loss_sum if self.sums or not weight_sum else loss_sum / weight_sum


def reading_of(model: nn.Module, criterion: Criterion | None) -> Reading:
    last = model
    while isinstance(last, nn.Sequential) and len(last):
        last = last[-1]
    loss = criterion and criterion.loss
    return Reading(
        holds_probabilities=isinstance(loss, nn.BCELoss) or isinstance(last, nn.Sigmoid | nn.Softmax),
        compares_classes=criterion is not None and criterion.compares_classes,
        compares_flags=criterion is not None and criterion.compares_flags,
        ignore_index=getattr(loss, "ignore_index", -100),
    )
