"""Loss layers. None broadcasts: the target has the output's shape, or holds one label for each row of scores."""

from typing import Any, ClassVar

import numpy as np

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor
from pyneural.nn.module import Module

__all__ = ["BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "L1Loss", "MSELoss", "NLLLoss"]

_WEIGHTS = ("weight", "pos_weight")
_OPTIONS = (*_WEIGHTS, "ignore_index", "label_smoothing", "delta")


class Loss(Module):
    """The base of the built-in losses."""

    _kind: ClassVar[str]

    def __init__(self, *, reduction: str = "mean", **options: Any) -> None:
        self.reduction = reduction
        for name, value in options.items():
            if name in _WEIGHTS:
                self.register_buffer(name, None)
            setattr(self, name, value)
        self._step()  # which checks the options

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _WEIGHTS and name in self._buffers and not (value is None or isinstance(value, Tensor)):
            value = _core.copy_of(value, np.float32 if getattr(value, "dtype", None) == np.float32 else np.float64)
        super().__setattr__(name, value)

    def _step(self) -> _core.Loss:
        return _core.Loss(
            self._kind, self.reduction, **{name: getattr(self, name) for name in _OPTIONS if hasattr(self, name)}
        )

    def forward(self, input: TensorLike, target: TensorLike) -> Tensor:
        loss: _core.Loss = self._native() or self._step()
        return loss(input, target)


class MSELoss(Loss):
    """The squared error."""

    _kind = "mse"

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class L1Loss(Loss):
    """The absolute error."""

    _kind = "l1"

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class HuberLoss(Loss):
    """Half the squared error up to `delta`, and linear beyond."""

    _kind = "huber"

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class BCELoss(Loss):
    """Binary cross-entropy of probabilities."""

    _kind = "bce"

    def __init__(self, weight: TensorLike = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction, weight=weight)


class BCEWithLogitsLoss(Loss):
    """Binary cross-entropy of raw scores. `pos_weight` scales the positive targets' part."""

    _kind = "bce_with_logits"

    def __init__(self, weight: TensorLike = None, *, reduction: str = "mean", pos_weight: TensorLike = None) -> None:
        super().__init__(reduction=reduction, weight=weight, pos_weight=pos_weight)


class NLLLoss(Loss):
    """The negative of the label's log-probability."""

    _kind = "nll"

    def __init__(self, weight: TensorLike = None, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction, weight=weight, ignore_index=ignore_index)


class CrossEntropyLoss(Loss):
    """Softmax and cross-entropy of raw scores, with the classes in dim 1, against labels or probabilities."""

    _kind = "cross_entropy"

    def __init__(
        self,
        weight: TensorLike = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction=reduction, weight=weight, ignore_index=ignore_index, label_smoothing=label_smoothing)
