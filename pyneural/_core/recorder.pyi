from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from pyneural._core.tensor import Tensor

def describe(tensor: Tensor, /) -> tuple[int, NDArray[Any]]: ...
def call_recorded(listener: object, call: Callable[[], Any], /) -> Any: ...
