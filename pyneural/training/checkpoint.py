"""Everything that a run needs to go on, and the file that keeps it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pyneural import _core, nn, optim
from pyneural.distributed.ranks import Ranks
from pyneural.distributed.replicas import is_lazy
from pyneural.io.state import load_state, save_state
from pyneural.training.history import History
from pyneural.training.stopping import EarlyStopping

Callback = Callable[[int, History], object]

_KIND = "fit checkpoint"


class Run:
    def __init__(
        self,
        model: nn.Module,
        optimizer: optim.Optimizer,
        callbacks: Sequence[Callback],
        stopping: EarlyStopping | None,
        score_names: list[str],
    ) -> None:
        self._model, self._optimizer, self.callbacks, self.stopping = model, optimizer, callbacks, stopping
        self.history = History({name: [] for name in score_names})
        self.split_key: int | None = None  # what a validation fraction is drawn with
        self.has_stopped = False

    @property
    def epochs_done(self) -> int:
        return len(self.history["loss"])

    def open(self, path: Path | None, resume: bool, ranks: Ranks) -> Path | None:
        """Goes on from the file, if there is one. Returns the path that this rank is to write, if any."""
        own = path if ranks.rank == 0 else None
        if (state := ranks.share(None if own is None else _read(own, resume))) is not None:
            self._resume(state, path)
        return own

    def save(self, path: Path) -> None:
        state = {
            "kind": _KIND,
            "model": self._model.state_dict(),
            "outside_model": self._outside_model(),
            "optimizer_type": type(self._optimizer).__name__,
            "optimizer": self._optimizer.state_dict(),
            "random": list(_core.random_state()),
            "split_key": self.split_key,
            "history": {name: np.array(values, np.float64) for name, values in self.history.items()},
            "stopping": self.stopping and self.stopping.state_dict(),
            "callbacks": [callback.state_dict() for callback in self._stateful_callbacks()],
            "has_stopped": self.has_stopped,
        }
        save_state(state, path)

    def _resume(self, state: Mapping[str, Any], path: Path | None) -> None:
        """A file that does not fit leaves the model and the optimizer as they were."""
        weights, moments = None if is_lazy(self._model) else self._model.state_dict(), self._optimizer.state_dict()
        try:
            self._load(state)
        except (LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
            if weights is not None:
                self._model.load_state_dict(weights)
            self._optimizer.load_state_dict(moments)
            raise ValueError(f"fit: cannot resume from {path}: {error}") from error

    def _load(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state.get("kind"), str) or state["kind"] != _KIND:
            raise ValueError("it is not a checkpoint that fit wrote")
        callbacks, outside = self._stateful_callbacks(), self._outside_model()
        missing = [name for name in self.history if name not in state["history"]]
        if missing:
            raise ValueError(f"its history has {list(state['history'])}, but not {missing}")
        for what, theirs, ours in [
            ("use of validation", "val_loss" in state["history"], "val_loss" in self.history),
            ("optimizer", state["optimizer_type"], type(self._optimizer).__name__),
            ("number of callbacks with a state", len(state["callbacks"]), len(callbacks)),
            ("number of parameters outside the model", len(state["outside_model"]), len(outside)),
        ]:
            if theirs != ours:
                raise ValueError(f"its {what} is {theirs}, but this run's is {ours}")
        if self.stopping and state["stopping"]:
            self.stopping.load_state_dict(state["stopping"])
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        for parameter, values in zip(outside, state["outside_model"], strict=True):
            parameter.detach().copy_(values)
        for callback, theirs in zip(callbacks, state["callbacks"], strict=True):
            callback.load_state_dict(theirs)
        self.history.update({name: values.tolist() for name, values in state["history"].items()})
        self.split_key, self.has_stopped = state["split_key"], bool(state["has_stopped"])
        _core.set_random_state(tuple(state["random"]))

    def _stateful_callbacks(self) -> list[Any]:
        return [callback for callback in self.callbacks if hasattr(callback, "state_dict")]

    def _outside_model(self) -> list[_core.Tensor]:
        """What the optimizer trains beside the model, such as a loss's own parameters."""
        inside = set(map(id, self._model.parameters()))
        return [parameter for parameter in self._optimizer.parameters() if id(parameter) not in inside]


def _read(path: Path, resume: bool) -> Mapping[str, Any] | None:
    """None for a fresh start. Finds out now, not after the first epoch, if nothing could be written there."""
    if path.is_dir():
        raise IsADirectoryError(f"fit: the checkpoint must be a file, but {path} is a folder")
    if path.exists() and not resume:
        raise FileExistsError(f"fit: the checkpoint {path} exists; pass resume=True to go on from it, or remove it")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise PermissionError(f"fit: cannot write a checkpoint in {path.parent}")
    return load_state(path) if path.exists() else None
