"""Padding."""

from collections.abc import Sequence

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
    if value:
        raise ValueError(f"pad: mode {mode!r} takes no value, got {value}")
    if len(pad) % 2:
        raise ValueError(f"pad: expected pairs of widths, got {pad}")
    if min(pad, default=0) < 0:
        input = _core.pad(input, [min(width, 0) for width in pad], 0.0)
    widths = [max(width, 0) for width in reversed(pad)]
    return _core.pad_edges(input, widths[1::2], widths[::2], mode)
