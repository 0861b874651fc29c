"""Data-parallel training on MPI, for a hand-written loop. `fit` needs only `comm=`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pyneural import _core
from pyneural.distributed.ranks import MpiRanks
from pyneural.distributed.replicas import copy_model
from pyneural.nn import Module

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

__all__ = ["average_gradients", "broadcast"]


def broadcast(model: Module, comm: Intracomm) -> None:
    """Gives every rank the weights and buffers of rank 0, and limits it to its share of its host's cores."""
    ranks = MpiRanks(comm)
    with ranks.together():
        copy_model(ranks, model)
        _core.set_num_threads(ranks.fair_thread_count())


def average_gradients(model: Module, comm: Intracomm, *, rows: float = 1) -> None:
    """Replaces each gradient with its mean over the ranks. Where batches differ in size, pass each one's `rows`."""
    ranks = MpiRanks(comm)
    with ranks.together():
        if not 0 <= rows < math.inf:
            raise ValueError(f"average_gradients: rows must be finite and not negative, got {rows}")
        ranks.sum_gradients(list(model.parameters()), rows)
