from collections.abc import Callable, Sequence
from typing import TypeVar

from pyneural._core.layers import Step

_Result = TypeVar("_Result")

sgemm: object
dgemm: object

def compiled_activation_step(loops: Sequence[object]) -> Step: ...
def call_within_memory(bytes: int, function: Callable[[], _Result]) -> _Result: ...
