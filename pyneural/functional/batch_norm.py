"""Batch normalisation."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_number
from pyneural._core import Tensor

__all__ = ["batch_norm"]


def batch_norm(
    input: TensorLike,
    running_mean: TensorLike,
    running_var: TensorLike,
    weight: TensorLike = None,
    bias: TensorLike = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel (dimension 1): in `training` by the batch's moments, which the running ones follow."""
    if training and not all(each is None or isinstance(each, Tensor) for each in (running_mean, running_var)):
        raise TypeError("batch_norm: training changes running_mean and running_var, so they must be Tensors or None")
    if training and _core.is_evaluating():
        running_mean = running_var = None  # predict and evaluate leave the model as it was
    momentum = checked_number("batch_norm", "momentum", momentum, 0, 1)
    eps = checked_number("batch_norm", "eps", eps, 0)
    return _core.batch_norm(input, running_mean, running_var, weight, bias, bool(training), momentum, eps)
