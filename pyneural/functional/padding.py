"""Padding."""

from collections.abc import Sequence

import numpy as np

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor

__all__ = ["pad"]


def pad(input: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pads the last dimension by `pad[0]` before and `pad[1]` after, the one before it by the next two, and so on.

    `mode` is "constant", "reflect", "replicate" or "circular". A negative width crops.
    """
    if mode == "constant":
        return _core.pad(input, pad, value or 0.0)
    if mode not in ("reflect", "replicate", "circular"):
        raise ValueError(f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', got {mode!r}")
    if value:
        raise ValueError(f"pad: mode {mode!r} takes no value, got {value}")
    shape = np.shape(input)
    if len(pad) % 2 or len(pad) > 2 * len(shape):
        raise ValueError(f"pad: expected a pair of widths for each of at most {len(shape)} dimensions, got {pad}")
    x = _core.pad(input, [min(width, 0) for width in pad], 0.0)
    for pair in range(len(pad) // 2):
        x = _extend(x, x.ndim - 1 - pair, max(pad[2 * pair], 0), max(pad[2 * pair + 1], 0), mode)
    return x


def _extend(x: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    size, widest = x.shape[axis], max(before, after)
    if widest == 0:
        return x
    if size == 0 or (mode != "replicate" and widest > size - (mode == "reflect")):
        raise ValueError(f"pad: {mode} padding of {widest} is too wide for dim {axis} of shape {x.shape}")

    def part(start: int | None, stop: int | None, step: int = 1) -> Tensor:
        return x[(slice(None),) * axis + (slice(start, stop, step),)]

    def repeated(edge: Tensor, count: int) -> Tensor:
        return edge.expand([count if other == axis else -1 for other in range(x.ndim)])

    if mode == "reflect":
        head, tail = part(before, 0, -1), part(-2, -2 - after, -1)
    elif mode == "circular":
        head, tail = part(-before, None) if before else part(0, 0), part(0, after)
    else:
        head, tail = repeated(part(0, 1), before), repeated(part(-1, None), after)
    return _core.cat([head, x, tail], axis)
