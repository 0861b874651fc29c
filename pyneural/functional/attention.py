"""Attention."""

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.T + attn_mask) @ value` over the last two dimensions, in linear memory.

    True in a boolean mask *allows* a key. A query that may see no key gives zeros.
    Inside `predict` and `evaluate` nothing is dropped.
    """
    if dropout_p and _core.is_evaluating():
        dropout_p = 0.0
    return _core.scaled_dot_product_attention(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
