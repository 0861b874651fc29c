from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyneural._core.layers import Loss, Optimizer, Step
from pyneural._core.tensor import Tensor

class NotFinite(Exception): ...

class Column:
    def __init__(self, values: NDArray[Any], picks: NDArray[np.int64] | None, /) -> None: ...
    def gather(self, begin: int, end: int, dtype: np.dtype[Any], /) -> Tensor: ...

class JoinedRows:
    def __init__(self, rows: int, axis: int, /) -> None: ...
    def put(self, begin: int, end: int, output: NDArray[Any], /) -> None: ...
    def array(self) -> NDArray[Any]: ...

class NativeObjective:
    def __init__(
        self,
        model: Step,
        loss: Loss,
        x: Column,
        y: Column,
        row_weights: Column | None,
        batch_size: int,
        batch_count: int,
        dtype: np.dtype[Any],
        keeps_outputs: bool,
        /,
    ) -> None: ...
    @property
    def outputs(self) -> NDArray[Any]: ...

class Loop:
    def __init__(
        self,
        trained: Sequence[Tensor],
        untrained: Sequence[Tensor],
        optimizer: Optimizer | None,
        update: Callable[[], None],
        clip_norm: float | None,
        exchange: Callable[[float], bool] | None,
        /,
    ) -> None: ...
    def run(
        self,
        objective: NativeObjective | Callable[[int], tuple[Tensor | None, float]],
        batches: int,
        rates: NDArray[np.float64] | None,
        show: Callable[[], None],
        /,
    ) -> bool: ...
    @property
    def steps(self) -> int: ...
    @property
    def loss_sum(self) -> float: ...
    @property
    def weight_sum(self) -> float: ...

class GradientBuffers:
    def __init__(self, parameters: Sequence[Tensor], /) -> None: ...
    @property
    def fingerprint(self) -> int: ...
    def pack(self, scale: float, /) -> list[NDArray[Any]]: ...
    def unpack(self) -> None: ...

class Evaluating:
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

def batch_loss(
    loss: Loss, output: Tensor | ArrayLike, target: Tensor | ArrayLike, row_weights: Tensor | None, /
) -> tuple[Tensor, float]: ...
def gather_columns(
    columns: Sequence[NDArray[Any]], rows: NDArray[np.int64], float_dtype: np.dtype[Any] | None, /
) -> NDArray[Any]: ...
def predict_one_batch(
    model: Any,
    step: Step | None,
    x: object,
    dtype_of: Callable[[Any], np.dtype[Any]],
    own_arrays: Callable[[Any], Any],
    /,
) -> Any: ...
def sparse_linear_step(
    offsets: ArrayLike, columns: ArrayLike, values: ArrayLike, width: int, weight: Tensor, bias: Tensor | None, /
) -> Step: ...
def inference_batch_size(shape: Sequence[int], holds_ids: bool, /) -> int: ...
def permutation(count: int, key: int, /) -> NDArray[np.int64]: ...
def exchange_own_generator(state: tuple[int, int] | None, /) -> tuple[int, int] | None: ...
def cpu_count() -> int: ...
def cpu_quota() -> int: ...
