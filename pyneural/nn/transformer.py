"""The transformer's encoder."""

import copy
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_layer_count, checked_size
from pyneural._core import Tensor
from pyneural.functional.activations import gelu, relu
from pyneural.nn.attention import MultiheadAttention
from pyneural.nn.batch_first import checked_batch_first
from pyneural.nn.containers import ModuleList
from pyneural.nn.dropout import Dropout
from pyneural.nn.layer_norm import LayerNorm
from pyneural.nn.linear import Linear
from pyneural.nn.module import Module

__all__ = ["TransformerEncoder", "TransformerEncoderLayer"]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": relu, "gelu": gelu}


class TransformerEncoderLayer(Module):
    """Self-attention and a feed-forward block, each with a residual connection and a layer norm.

    `batch_first` must be given: True for (batch, length, features), False for (length, batch, features).
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool | None = None,
        norm_first: bool = False,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name = "TransformerEncoderLayer"
        if not callable(activation) and activation not in _ACTIVATIONS:
            raise ValueError(f"{name}: activation must be 'relu', 'gelu', a layer or a function, got {activation!r}")
        batch_first = checked_batch_first(name, batch_first)
        width = checked_size(name, "dim_feedforward", dim_feedforward)
        self.self_attn = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype)
        self.linear1 = Linear(d_model, width, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(width, d_model, bias, dtype=dtype)
        self.norm_first = bool(norm_first)
        self.norm1 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype)
        self.dropout1 = Dropout(dropout)
        self.dropout2 = Dropout(dropout)
        self.activation = activation if callable(activation) else _ACTIVATIONS[activation]

    def forward(
        self,
        src: TensorLike,
        src_mask: TensorLike = None,
        src_key_padding_mask: TensorLike = None,
        is_causal: bool = False,
    ) -> Tensor:
        """True in a boolean mask *blocks* a key. `is_causal=True` needs no mask."""
        if step := self._native():
            return _core.encode([step], src, src_mask, src_key_padding_mask, is_causal)

        # A part is the user's own.
        def attend(x: TensorLike) -> Any:
            masks = {"attn_mask": src_mask, "key_padding_mask": src_key_padding_mask, "is_causal": is_causal}
            return self.dropout1(self.self_attn(x, x, x, need_weights=False, **masks)[0])

        def feed_forward(x: Tensor) -> Any:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x: Tensor = src
        for block, norm in (attend, self.norm1), (feed_forward, self.norm2):
            x = block(norm(x)) + x if self.norm_first else norm(block(x) + x)
        return x

    def _activation_name(self) -> str | None:
        return next((name for name, function in _ACTIVATIONS.items() if function is self.activation), None)

    def _step(self) -> _core.Step | None:
        name, attention = self._activation_name(), self.self_attn._native()
        parts = [
            self.linear1,
            self.linear2,
            self.norm1,
            self.norm2,
            self.dropout,
            self.dropout1,
            self.dropout2,
            self.activation,
        ]
        steps = [part._native() if isinstance(part, Module) else None for part in parts]
        if name:
            steps[-1] = _core.activation_step(name)
        if not isinstance(attention, _core.MultiheadLayer) or not all(isinstance(step, _core.Step) for step in steps):
            return None
        return _core.encoder_step(attention, steps, self.norm_first)  # type: ignore[arg-type]

    def _arguments(self) -> dict[str, Any]:
        # The parts carry the other options, and the user may have replaced any of them.
        arguments = {
            "d_model": getattr(self.self_attn, "embed_dim", None),
            "nhead": getattr(self.self_attn, "num_heads", None),
            "dim_feedforward": getattr(self.linear1, "out_features", None),
            "activation": None if isinstance(self.activation, Module) else self._activation_name() or self.activation,
            "batch_first": getattr(self.self_attn, "batch_first", None),
            "norm_first": self.norm_first,
        }
        return {name: value for name, value in arguments.items() if value is not None}


class TransformerEncoder(Module):
    """`num_layers` copies of a layer, then `norm` if there is one.

    `enable_nested_tensor` and `mask_check` tune a fast path of PyTorch's, and change no result here.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        self.num_layers = checked_layer_count("TransformerEncoder", num_layers)
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.norm: Module | None = None
        if norm is not None:
            self.add_module("norm", norm)

    def forward(
        self,
        src: TensorLike,
        mask: TensorLike = None,
        src_key_padding_mask: TensorLike = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        """True in a boolean mask *blocks* a key. `is_causal=True` needs no mask."""
        x: Tensor = src
        if steps := self._layer_steps():
            x = _core.encode(steps, x, mask, src_key_padding_mask, bool(is_causal))
        else:
            for layer in self.layers:
                x = layer(x, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal))
        return x if self.norm is None else self.norm(x)

    def _layer_steps(self) -> list[_core.Step]:
        """Empty unless every layer has one."""
        steps: list[Any] = [isinstance(layer, TransformerEncoderLayer) and layer._native() for layer in self.layers]
        return steps if all(steps) else []

    def _step(self) -> _core.Step | None:
        steps, norm = self._layer_steps(), _core.chain([]) if self.norm is None else self.norm._native()
        return _core.chain([*steps, norm]) if steps and isinstance(norm, _core.Step) else None
