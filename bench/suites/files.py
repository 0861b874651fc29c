"""Saving and loading, beside PyTorch with safetensors for a model and torch.save for a checkpoint.

pyneural flushes each file to the disk before it replaces the old one. PyTorch does neither.
"""

import itertools
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.case import OURS, Case, Work

WIDTHS = {"small": [13, 50, 3], "deep": [37] * 101, "large": [901, 2003, 2003, 11]}


@cache
def folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory()


def network(nn: Any, widths: list[int]) -> Any:
    return nn.Sequential(*(each for pair in itertools.pairwise(widths) for each in (nn.Linear(*pair), nn.ReLU())))


def trained(library: Any, x: Any, widths: list[int]) -> tuple[Any, Any]:
    model = network(library.nn, widths)
    optimizer = library.optim.Adam(model.parameters())
    model(x).sum().backward()
    optimizer.step()
    return model, optimizer


def checkpoint_tasks(
    model: Any, optimizer: Any, save: Callable[[Any], None], load: Callable[[], Any]
) -> dict[str, Work]:
    def resume() -> None:
        state = load()
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])

    return {
        "save_state": lambda: save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}),
        "load_state": resume,
    }


def ours(widths: list[int], path: Path) -> dict[str, Work]:
    import pyneural as pn

    model, optimizer = trained(pn, np.ones(widths[0]), widths)
    return {
        "save": partial(pn.save, model, path),
        "load": partial(pn.load, path),
        "load-into": partial(pn.load, path, into=model),
        **checkpoint_tasks(model, optimizer, partial(pn.save_state, path=path), partial(pn.load_state, path)),
    }


def theirs(widths: list[int], path: Path) -> dict[str, Work]:
    import torch
    from safetensors.torch import load_file, save_file

    model, optimizer = trained(torch, torch.ones(widths[0]), widths)
    return {
        "save": lambda: save_file(model.state_dict(), path),
        "load": lambda: network(torch.nn, widths).load_state_dict(load_file(path)),
        "load-into": lambda: model.load_state_dict(load_file(path)),
        **checkpoint_tasks(model, optimizer, partial(torch.save, f=path), partial(torch.load, path)),
    }


def set_up(tasks_for: Callable[[list[int], Path], dict[str, Work]], task: str, widths: list[int]) -> Work:
    tasks = tasks_for(widths, Path(folder().name, "file"))
    tasks["save_state" if task.endswith("state") else "save"]()
    return tasks[task]


CASES = [
    Case(f"{task}/{size}", {OURS: partial(set_up, ours, task, widths), "torch": partial(set_up, theirs, task, widths)})
    for task in ("save", "load", "load-into", "save_state", "load_state")
    for size, widths in WIDTHS.items()
]
