from collections.abc import Sequence
from typing import Any

from pyneural._core.tensor import Tensor

def recurrent(
    cell: str,
    weights: Sequence[Tensor | None],
    is_bidirectional: bool,
    is_batch_first: bool,
    dropout: float,
    x: Any,
    h: Any,
    c: Any,
    lengths: Any,
    /,
) -> tuple[Tensor, Tensor, Any]: ...
def recurrent_step(cell: str, weights: Sequence[Tensor | None], x: Any, h: Any, c: Any, /) -> tuple[Tensor, Any]: ...
