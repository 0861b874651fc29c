from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural._core.layers import Optimizer, Step
from pyneural._core.tensor import Tensor

def flatten_like(parameters: Sequence[Tensor], pieces: Sequence[Tensor | None], /) -> Tensor: ...
def unflatten_into(parameters: Sequence[Tensor], vector: Tensor, /) -> None: ...
def combine(a: float, x: Tensor, b: float, y: Tensor, /) -> Tensor: ...
def dot(x: Tensor, y: Tensor, /) -> float: ...
def peak(x: Tensor, /) -> float: ...
def quasi_newton_direction(
    gradient: Tensor, steps: Sequence[Tensor], changes: Sequence[Tensor], products: Sequence[float], scale: float, /
) -> Tensor: ...

class PerceptronLoss:
    def __init__(self, name: str, setting: float, /) -> None: ...
    def __call__(self, scores: Tensor, target: Any, row_weights: Any, /) -> Tensor: ...

def python_step(function: Callable[[Tensor], Tensor], /) -> Step: ...
def perceptron_epoch(
    model: Step,
    loss: PerceptronLoss,
    optimizer: Optimizer,
    alpha: float,
    epsilon: float,
    x: NDArray[Any],
    y: NDArray[Any],
    row_weights: NDArray[Any] | None,
    order: NDArray[np.int64],
    batch_size: int,
    /,
) -> tuple[float, float]: ...
