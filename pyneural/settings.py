"""What holds for the whole process: the random state, the threads and the kernels."""

import contextlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyneural import _core
from pyneural._checks import checked_size
from pyneural._core import get_num_threads, set_num_threads

__all__ = ["get_num_threads", "get_rng_state", "manual_seed", "set_num_threads", "set_rng_state", "show_config"]


def manual_seed(seed: int) -> None:
    """Makes initial weights, shuffling and dropout repeat."""
    _core.set_random_state((checked_size("manual_seed", "seed", seed, -(2**63)) % 2**64, 0))


def get_rng_state() -> NDArray[np.uint8]:
    """The random state, as 16 bytes."""
    return np.array(_core.random_state(), "<u8").view(np.uint8)


def set_rng_state(state: ArrayLike) -> None:
    """Goes back to a state that `get_rng_state` gave."""
    array = np.asarray(state)
    if array.dtype != np.uint8 or array.shape != (16,):
        raise ValueError(f"set_rng_state: expected get_rng_state()'s 16 bytes, got {array.dtype} {array.shape}")
    seed, draws = np.frombuffer(array.tobytes(), "<u8").tolist()
    _core.set_random_state((seed, draws))


@contextlib.contextmanager
def own_generator(seed: int) -> Iterator[None]:
    """Draws on this thread come from the seed, and leave the process's generator as it was."""
    before = _core.exchange_own_generator((seed, 0))
    try:
        yield
    finally:
        _core.exchange_own_generator(before)


def show_config() -> None:
    """Prints the version, the instruction set in use, the threads and the compiler."""
    print(
        f"pyneural {_core.version}",
        f"instruction set: {_core.isa}",
        f"threads: {get_num_threads()} ({'OpenMP' if _core.has_openmp else 'built without OpenMP'})",
        f"compiler: {_core.compiler}",
        sep="\n",
    )
