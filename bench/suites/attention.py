"""Attention and transformer layers against PyTorch's, forward and backward unless the name says evaluation."""

from functools import partial
from typing import Any

import numpy as np

from bench.case import Case
from bench.versus_torch import Input, layer, op


def functional(m: Any) -> Any:
    return m.nn.functional if m.__name__ == "torch" else m.functional


def attention(
    name: str,
    batch: int,
    heads: int,
    queries: int,
    keys: int,
    size: int,
    *mask: Input,
    backward: bool = True,
    **options: Any,
) -> Case:
    """The heads are cut from (batch, length, features), as in a model."""

    def attend(m: Any, *inputs: Any) -> Any:
        by_head = [x.view(batch, -1, heads, size).transpose(1, 2) for x in inputs[:3]]
        return functional(m).scaled_dot_product_attention(*by_head, *inputs[3:], **options)

    shapes = [(batch, length, heads * size) for length in (queries, keys, keys)]
    return op(name, attend, *shapes, *mask, backward=backward)


def padding(batch: int, length: int) -> Input:
    """True past the end of each sequence."""
    return Input(lambda rng: np.arange(length) >= rng.integers(length // 4, length + 1, (batch, 1)))


def multihead(size: int, heads: int, need_weights: bool, nn: Any) -> Any:
    class Attend(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.inner = nn.MultiheadAttention(size, heads, batch_first=True)

        def forward(self, x: Any, other: Any = None) -> Any:
            keys = x if other is None else other
            return self.inner(x, keys, keys, need_weights=need_weights)

    return Attend()


def encoder(size: int, heads: int, dropout: float, nn: Any, **options: Any) -> Any:
    class Encode(nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.inner = nn.TransformerEncoderLayer(size, heads, 4 * size, dropout, batch_first=True, **options)

        def forward(self, x: Any, is_padding: Any = None) -> Any:
            return self.inner(x, src_key_padding_mask=is_padding)

    return Encode()


CASES = [
    attention("short", 32, 4, 16, 16, 16),
    attention("plain", 16, 4, 128, 128, 32),
    attention("causal", 8, 4, 256, 256, 64, is_causal=True),
    attention("dropout", 8, 4, 256, 256, 64, dropout_p=0.1),
    attention("boolean-mask", 8, 4, 200, 200, 48, Input(lambda rng: rng.random((200, 200)) < 0.7)),
    attention("one-query-evaluation", 1, 12, 1, 512, 64, backward=False),
    attention("length-1024/large", 1, 8, 1024, 1024, 64),
    attention("length-4096/large", 1, 2, 4096, 4096, 64),
    attention("length-4096-causal/large", 1, 2, 4096, 4096, 64, is_causal=True),
    layer("multihead-self", partial(multihead, 256, 8, False), (16, 100, 256)),
    layer("multihead-cross", partial(multihead, 128, 4, False), (16, 20, 128), (16, 150, 128)),
    layer("multihead-weights", partial(multihead, 128, 4, True), (16, 100, 128)),
    layer("encoder-tiny", partial(encoder, 32, 2, 0.0), (8, 10, 32)),
    layer("encoder-dropout", partial(encoder, 128, 4, 0.1), (32, 64, 128)),
    layer("encoder-padded", partial(encoder, 96, 6, 0.0, activation="gelu"), (16, 150, 96), padding(16, 150)),
    layer("encoder-batch-1", partial(encoder, 256, 4, 0.0), (1, 50, 256)),
    layer("encoder-batch-1-evaluation", partial(encoder, 256, 4, 0.0), (1, 50, 256), backward=False),
    layer("encoder-evaluation", partial(encoder, 192, 3, 0.0), (20, 77, 192), backward=False),
    layer("encoder-wide/large", partial(encoder, 768, 12, 0.0, activation="gelu"), (4, 128, 768)),
    layer("encoder-length-2048/large", partial(encoder, 128, 4, 0.0, norm_first=True), (1, 2048, 128)),
]
