from collections.abc import Sequence
from typing import Any

from pyneural._core.layers import Step
from pyneural._core.tensor import Tensor

def dropout(input: Any, rate: float, /) -> Tensor: ...
def dropout_step(rate: float, /) -> Step: ...
def embedding(ids: Any, weight: Any, padding_idx: int | None, /) -> Tensor: ...
def embedding_step(weight: Tensor, padding_idx: int | None, /) -> Step: ...
def layer_norm(input: Any, shape: int | Sequence[int], weight: Any, bias: Any, eps: float, /) -> Tensor: ...
def layer_norm_step(shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float, /) -> Step: ...
def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    rate: float,
    is_causal: bool,
    scale: float | None,
    groups_queries: bool,
    /,
) -> Tensor: ...

class MultiheadLayer:
    def __init__(
        self,
        heads: int,
        batch_first: bool,
        in_weight: Tensor | None,
        weights: Sequence[Tensor | None],
        in_bias: Tensor | None,
        out_weight: Tensor,
        out_bias: Tensor | None,
        extra_key: Tensor | None,
        extra_value: Tensor | None,
        appends_zeros: bool,
        rate: float,
        /,
    ) -> None: ...
    # A key of None is the query, and a value of None the key.
    def __call__(
        self,
        query: Any,
        key: Any,
        value: Any,
        mask: Any,
        padding: Any,
        is_causal: bool,
        gives_weights: bool,
        averages: bool,
        /,
    ) -> tuple[Tensor, Tensor | None]: ...

# The parts are linear1, linear2, norm1, norm2, dropout, dropout1, dropout2 and the activation.
def encoder_step(attention: MultiheadLayer, parts: Sequence[Step], norm_first: bool, /) -> Step | None: ...
def encode(layers: Sequence[Step], input: Any, mask: Any, padding: Any, is_causal: bool, /) -> Tensor: ...
