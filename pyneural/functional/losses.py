"""Losses. None broadcasts: the target has the output's shape, or holds one label for each row of scores."""

from pyneural._arrays import TensorLike
from pyneural._core import Loss, Tensor

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "nll_loss",
]


def mse_loss(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return Loss("mse", reduction)(input, target)


def l1_loss(input: TensorLike, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return Loss("l1", reduction)(input, target)


def huber_loss(input: TensorLike, target: TensorLike, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond."""
    return Loss("huber", reduction, delta=delta)(input, target)


def binary_cross_entropy(
    input: TensorLike, target: TensorLike, weight: TensorLike = None, *, reduction: str = "mean"
) -> Tensor:
    """Binary cross-entropy of probabilities."""
    return Loss("bce", reduction, weight)(input, target)


def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike = None,
    *,
    reduction: str = "mean",
    pos_weight: TensorLike = None,
) -> Tensor:
    """Binary cross-entropy of raw scores. `pos_weight` scales the positive targets' part."""
    return Loss("bce_with_logits", reduction, weight, pos_weight)(input, target)


def nll_loss(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """The negative of the label's log-probability."""
    return Loss("nll", reduction, weight, None, ignore_index)(input, target)


def cross_entropy(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Softmax and cross-entropy of raw scores, with the classes in dim 1, against labels or probabilities."""
    return Loss("cross_entropy", reduction, weight, None, ignore_index, label_smoothing)(input, target)
