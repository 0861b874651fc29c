"""Early stopping."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from pyneural._checks import checked_size
from pyneural.nn import Module
from pyneural.training.history import History
from pyneural.training.metrics import Metric


class EarlyStopping:
    def __init__(
        self, model: Module, patience: int, monitor: str, metrics: Mapping[str, Metric], score_names: list[str]
    ) -> None:
        patience = checked_size("fit", "patience", patience, least=0)
        directions = {"loss": False, **{name: metric.higher_is_better for name, metric in metrics.items()}}
        if monitor not in score_names:
            fix = "" if "val_loss" in score_names else "; pass validation=, or monitor='loss'"
            raise ValueError(f"fit: patience watches monitor={monitor!r}, but only {score_names} are kept{fix}")
        higher_is_better = directions[monitor.removeprefix("val_")]
        if higher_is_better is None:
            raise ValueError(
                f"fit: cannot tell whether a higher {monitor!r} is better; "
                "set higher_is_better = True or False on its function"
            )
        self._model, self._patience, self._monitor = model, max(patience, 1), monitor
        self._sign = -1 if higher_is_better else 1
        self._best: dict[str, Any] | None = None

    def is_out_of_patience(self, epoch: int, history: History) -> bool:
        """Takes note of an epoch that has just ended."""
        values = history[self._monitor]
        best_value = self._sign * values[self._best["epoch"]] if self._best else math.inf
        if self._sign * values[epoch] < best_value:
            self._best = {"epoch": epoch, "weights": self._model.state_dict()}
        return epoch - (self._best["epoch"] if self._best else -1) >= self._patience

    def restore_best(self, history: History) -> None:
        if self._best:
            self._model.load_state_dict(self._best["weights"])
            history.best_epoch = self._best["epoch"]

    def state_dict(self) -> dict[str, Any]:
        return {"monitor": self._monitor, "best": self._best}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state["monitor"] != self._monitor:
            raise ValueError(f"it was made with monitor={state['monitor']!r}, not {self._monitor!r}")
        self._best = state["best"]
