from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural._core.layers import Step
from pyneural._core.tensor import Tensor

def conv_step(
    weight: Any,
    bias: Any,
    stride: Sequence[int],
    padding: Sequence[int] | None,  # None: "same"
    dilation: Sequence[int],
    groups: int,
    padding_mode: str,
    output_padding: Sequence[int] | None,  # None: not transposed
    /,
) -> Step: ...
def pad_edges(input: Any, before: Sequence[int], after: Sequence[int], mode: str, /) -> Tensor: ...

class Pooling:
    def __init__(
        self,
        kernel: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        ceil_mode: bool,
        /,
    ) -> None: ...

def max_pool_step(pooling: Pooling, /) -> Step: ...
def max_pool_with_indices(input: Any, pooling: Pooling, /) -> tuple[Tensor, NDArray[np.int64]]: ...
def avg_pool_step(pooling: Pooling, count_include_pad: bool, divisor: int | None, /) -> Step: ...
def adaptive_avg_pool_step(sizes: Sequence[int], /) -> Step: ...
def interpolate_step(
    sizes: Sequence[int], scales: Sequence[float], mode: str, align_corners: bool, recompute_scales: bool, /
) -> Step: ...
def batch_norm(
    input: Any, mean: Any, variance: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float, /
) -> Tensor: ...
def batch_norm_step(
    dims: int,
    mean: Any,
    variance: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: float | None,
    eps: float,
    batches_seen: NDArray[np.int64] | None,
    tracks: bool,
    /,
) -> Step: ...
