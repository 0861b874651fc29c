"""Keeps the ranks' copies of a model the same."""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pyneural.distributed.ranks import Ranks
from pyneural.nn import Module


def is_lazy(model: Module) -> bool:
    return any(parameter.is_unsized for parameter in model.parameters())


def check_alike(ranks: Ranks, what: str, lines: list[str]) -> None:
    everyones = ranks.gather(lines)
    for rank, theirs in enumerate(everyones):
        for first, other in itertools.zip_longest(everyones[0], theirs, fillvalue="nothing"):
            if first != other:
                raise ValueError(f"{what} differs on rank {rank}: it has {other}, where rank 0 has {first}")


def copy_model(ranks: Ranks, model: Module) -> None:
    """From rank 0. If that has seen no row to size its lazy layers by, from the first rank that has."""
    is_sized = ranks.gather(not is_lazy(model))
    if not any(is_sized):
        raise ValueError("the model has a layer without an input size; run a batch through it on some rank first")
    root = is_sized.index(True)
    state = ranks.share(model.state_dict() if ranks.rank == root else {}, root)
    if is_lazy(model):
        model.load_state_dict(state)
    check_alike(ranks, "the model", _description(model))
    if ranks.rank != root:
        model.load_state_dict(state)


def _description(model: Module) -> list[str]:
    lines = [
        f"{name}: {parameter.dtype} {tuple(parameter.shape)}" + ("" if parameter.requires_grad else ", frozen")
        for name, parameter in model.named_parameters()
    ]
    text = re.sub(r" at 0x\w+", "", repr(model))
    return lines + [line.strip() for line in text.splitlines()]


def reconcile(ranks: Ranks, model: Module, rows: int) -> None:
    """After an epoch: checks that the weights are the same, and makes the buffers so."""
    checksum = 0
    for parameter in model.parameters():
        checksum = zlib.crc32(parameter.detach().numpy().ravel("K").data, checksum)
    buffers = {name: np.asarray(buffer) for name, buffer in model.named_buffers()}
    checksums, counts, everyones = zip(*ranks.gather((checksum, rows, buffers)), strict=True)
    for rank, theirs in enumerate(checksums):
        if theirs != checksums[0]:
            raise RuntimeError(
                f"the weights on rank {rank} differ from rank 0's; whatever changes the model or the optimizer "
                "during fit must do so on every rank, and all must use one instruction set (PYNEURAL_ISA)"
            )
    if merged := _merged(everyones, counts):
        model.load_state_dict(merged, strict=False)


def _merged(everyones: tuple[Mapping[str, Any], ...], rows: tuple[int, ...]) -> dict[str, Any]:
    """The buffers that differ: statistics averaged by rows, and of counters the highest."""
    merged = {}
    for name in everyones[0]:
        values = np.stack([buffers[name] for buffers in everyones])
        if (values != values[0]).any():
            merged[name] = np.average(values, 0, rows) if values.dtype.kind == "f" else values.max(0)
    return merged
