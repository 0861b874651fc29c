"""Making tensors, and the ops on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32, float64
from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import (
    Tensor,
    abs,
    add,
    amax,
    amin,
    argmax,
    argmin,
    cat,
    chunk,
    clamp,
    clone,
    cos,
    div,
    exp,
    flatten,
    flip,
    from_numpy,
    gather,
    log,
    log_softmax,
    logsumexp,
    masked_fill,
    matmul,
    max,
    maximum,
    mean,
    min,
    minimum,
    mul,
    neg,
    permute,
    pow,
    relu,
    reshape,
    rsqrt,
    sigmoid,
    sin,
    softmax,
    split,
    sqrt,
    square,
    squeeze,
    stack,
    std,
    sub,
    sum,
    t,
    tanh,
    transpose,
    unbind,
    unflatten,
    unsqueeze,
    var,
    where,
)

__all__ = [
    "Tensor",
    "abs",
    "add",
    "amax",
    "amin",
    "arange",
    "argmax",
    "argmin",
    "cat",
    "chunk",
    "clamp",
    "clone",
    "cos",
    "div",
    "exp",
    "eye",
    "flatten",
    "flip",
    "float32",
    "float64",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "gather",
    "linspace",
    "log",
    "log_softmax",
    "logsumexp",
    "masked_fill",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "mul",
    "neg",
    "ones",
    "ones_like",
    "permute",
    "pow",
    "rand",
    "rand_like",
    "randn",
    "randn_like",
    "relu",
    "reshape",
    "rsqrt",
    "sigmoid",
    "sin",
    "softmax",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sub",
    "sum",
    "t",
    "tanh",
    "tensor",
    "transpose",
    "unbind",
    "unflatten",
    "unsqueeze",
    "var",
    "where",
    "zeros",
    "zeros_like",
]


def tensor(data: TensorLike, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A copy of the data, as float32 unless `dtype` says float64."""
    values = np.asarray(data) if isinstance(data, list | tuple) else data  # which may hold tensors on the tape
    return _core.copy_of(values, dtype).requires_grad_(requires_grad)


def from_dlpack(source: Any) -> Tensor:
    """A tensor that shares memory with another library's."""
    return from_numpy(np.from_dlpack(source))


def full(
    size: int | Sequence[int], fill_value: float, *, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """A tensor that holds one value."""
    return _core.full("full", (size,), fill_value, dtype, requires_grad)


def zeros(*size: int | Sequence[int], dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of zeros."""
    return _core.full("zeros", size, 0.0, dtype, requires_grad)


def ones(*size: int | Sequence[int], dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A tensor of ones."""
    return _core.full("ones", size, 1.0, dtype, requires_grad)


def rand(*size: int | Sequence[int], dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """Uniform random values on [0, 1)."""
    return _core.empty(_core.load_sizes("rand", *size), dtype).uniform_().requires_grad_(requires_grad)


def randn(*size: int | Sequence[int], dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """Standard normal random values."""
    return _core.empty(_core.load_sizes("randn", *size), dtype).normal_().requires_grad_(requires_grad)


def _empty_like(other: TensorLike, dtype: DTypeLike | None) -> Tensor:
    if isinstance(other, Tensor):
        return _core.empty(other.shape, other.dtype if dtype is None else dtype, _core.memory_order(other))
    return _core.empty(np.shape(other), dtype)


def full_like(
    input: TensorLike, fill_value: float, *, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """`full` with another tensor's shape and dtype."""
    return _empty_like(input, dtype).fill_(fill_value).requires_grad_(requires_grad)


def zeros_like(input: TensorLike, *, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """`zeros` with another tensor's shape and dtype."""
    return full_like(input, 0, dtype=dtype, requires_grad=requires_grad)


def ones_like(input: TensorLike, *, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """`ones` with another tensor's shape and dtype."""
    return full_like(input, 1, dtype=dtype, requires_grad=requires_grad)


def rand_like(input: TensorLike, *, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """`rand` with another tensor's shape and dtype."""
    return _empty_like(input, dtype).uniform_().requires_grad_(requires_grad)


def randn_like(input: TensorLike, *, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """`randn` with another tensor's shape and dtype."""
    return _empty_like(input, dtype).normal_().requires_grad_(requires_grad)


def linspace(
    start: float, end: float, steps: int, *, dtype: DTypeLike | None = None, requires_grad: bool = False
) -> Tensor:
    """`steps` evenly spaced values, with both ends."""
    return tensor(np.linspace(start, end, steps), dtype, requires_grad)


def arange(
    start: float,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Floats from `start` up to `end`. For ids, use NumPy's."""
    return tensor(np.arange(0, start, step) if end is None else np.arange(start, end, step), dtype, requires_grad)


def eye(n: int, m: int | None = None, *, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """Ones on the diagonal, and zeros elsewhere."""
    return tensor(np.eye(n, m, dtype=bool), dtype, requires_grad)
