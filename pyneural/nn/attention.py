"""Attention with several heads."""

from typing import Any

from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_number, checked_size
from pyneural._core import Tensor
from pyneural.nn import init
from pyneural.nn.batch_first import checked_batch_first
from pyneural.nn.linear import Linear
from pyneural.nn.module import Module
from pyneural.nn.parameter import Parameter

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` heads, and projects the result.

    `batch_first` must be given: True for (batch, length, features), False for (length, batch, features).
    """

    _step_reads_mode = True

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name = "MultiheadAttention"
        self.embed_dim = size = checked_size(name, "embed_dim", embed_dim)
        self.num_heads = checked_size(name, "num_heads", num_heads)
        if size % self.num_heads:
            raise ValueError(f"{name}: embed_dim {size} must be a multiple of num_heads {num_heads}")
        self.head_dim = size // self.num_heads
        self.kdim = size if kdim is None else checked_size(name, "kdim", kdim)
        self.vdim = size if vdim is None else checked_size(name, "vdim", vdim)
        self.dropout = checked_number(name, "dropout", dropout, 0, 1)
        self.add_zero_attn = bool(add_zero_attn)
        self.batch_first = checked_batch_first(name, batch_first)

        def parameter(is_used: bool, *shape: int) -> Parameter | None:
            memory_order = (1, 0) if len(shape) == 2 else None  # as in Linear
            return Parameter(_core.empty(shape, dtype, memory_order)) if is_used else None

        is_packed = self.kdim == self.vdim == size
        self.in_proj_weight = parameter(is_packed, 3 * size, size)
        self.q_proj_weight = parameter(not is_packed, size, size)
        self.k_proj_weight = parameter(not is_packed, size, self.kdim)
        self.v_proj_weight = parameter(not is_packed, size, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * size)
        self.bias_k = parameter(add_bias_kv, 1, 1, size)
        self.bias_v = parameter(add_bias_kv, 1, 1, size)
        self.out_proj = Linear(size, size, bias, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws new input projections by Xavier's rule, and zeroes the biases. `out_proj` keeps its weight."""
        for initialise, parameters in [
            (init.xavier_uniform_, [self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]),
            (init.zeros_, [self.in_proj_bias, self.out_proj.bias]),
            (init.xavier_normal_, [self.bias_k, self.bias_v]),
        ]:
            for parameter in parameters:
                if parameter is not None:
                    initialise(parameter)

    def forward(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike = None,
        need_weights: bool = True,
        attn_mask: TensorLike = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output and the attention weights. True in a boolean mask *blocks* a key.

        The weights take memory in the square of the length; with `need_weights=False` nothing does.
        """
        if key is None or value is None:
            raise TypeError(
                "MultiheadAttention: the key and the value must be given; for self-attention, pass the query"
            )
        layer: _core.MultiheadLayer = self._native() or self._layer()
        own_key, own_value = None if key is query else key, None if value is key else value
        return layer(
            query, own_key, own_value, attn_mask, key_padding_mask, is_causal, need_weights, average_attn_weights
        )

    def _layer(self) -> _core.MultiheadLayer:
        return _core.MultiheadLayer(
            self.num_heads,
            self.batch_first,
            self.in_proj_weight,
            (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            self.in_proj_bias,
            self.out_proj.weight,
            self.out_proj.bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout if self._training else 0.0,
        )

    def _step(self) -> _core.MultiheadLayer | None:
        return self._layer() if self.out_proj._native() else None

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"bias": self.in_proj_bias is not None, "add_bias_kv": self.bias_k is not None}
