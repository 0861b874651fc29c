"""Lowers the learning rate when a score stops improving."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, SupportsFloat

from pyneural._checks import checked_number
from pyneural.optim.optimizer import Optimizer

__all__ = ["ReduceLROnPlateau"]


class ReduceLROnPlateau:
    """Multiplies each group's rate by `factor` once a score has not improved for more than `patience` epochs.

    It is a callback for `fit`, where it watches `monitor`: by default "val_loss", or without validation "loss".
    In a hand-written loop, call `step(score)` after each epoch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: Literal["rel", "abs"] = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
        *,
        monitor: str | None = None,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"ReduceLROnPlateau: expected an optimizer, got {type(optimizer).__name__}")
        for name, value, is_valid, wanted in [
            ("mode", mode, mode in ("min", "max"), "'min' or 'max'"),
            ("threshold_mode", threshold_mode, threshold_mode in ("rel", "abs"), "'rel' or 'abs'"),
            ("factor", factor, 0 <= factor < 1, "at least 0 and below 1"),
            ("patience", patience, patience >= 0, "at least 0"),
            ("threshold", threshold, threshold >= 0, "at least 0"),
            ("cooldown", cooldown, cooldown >= 0, "at least 0"),
        ]:
            if not is_valid:
                raise ValueError(f"ReduceLROnPlateau: {name} must be {wanted}, got {value!r}")
        if mode == "min" and monitor and monitor.removeprefix("val_") in ("accuracy", "f1", "auc", "r2"):
            raise ValueError(f"ReduceLROnPlateau: a higher {monitor!r} is better, so pass mode='max'")
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.cooldown = threshold, threshold_mode, cooldown
        self.min_lr, self.eps, self.monitor = min_lr, checked_number("ReduceLROnPlateau", "eps", eps, 0), monitor
        self.best = math.inf if mode == "min" else -math.inf
        self.num_bad_epochs = self.cooldown_counter = 0
        self._groups_and_floors()

    def __call__(self, epoch: int, history: Mapping[str, Sequence[float]]) -> None:
        monitor = self.monitor or ("val_loss" if "val_loss" in history else "loss")
        if monitor not in history:
            raise ValueError(f"ReduceLROnPlateau: monitor={monitor!r} is not among {list(history)}")
        if self.mode == "max" and monitor.removeprefix("val_") in ("loss", "mae"):
            raise ValueError(f"ReduceLROnPlateau: a lower {monitor!r} is better; with mode='max', name a monitor")
        self.step(history[monitor][-1])

    def step(self, metrics: SupportsFloat) -> None:
        score, groups = float(metrics), self._groups_and_floors()
        if self._is_better(score):
            self.best, self.num_bad_epochs = score, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for group, floor in groups:
                lower = max(group["lr"] * self.factor, floor)
                if group["lr"] - lower > self.eps:
                    group["lr"] = lower

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("best", "num_bad_epochs", "cooldown_counter")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.best = float(state["best"])
        self.num_bad_epochs, self.cooldown_counter = int(state["num_bad_epochs"]), int(state["cooldown_counter"])

    def _is_better(self, score: float) -> bool:
        sign = 1 if self.mode == "max" else -1
        is_relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        return sign * (score - self.best) > self.threshold * (abs(self.best) if is_relative else 1)

    def _groups_and_floors(self) -> list[tuple[Any, float]]:
        groups = self.optimizer.param_groups
        floors = list(self.min_lr) if isinstance(self.min_lr, Sequence) else [self.min_lr] * len(groups)
        if len(floors) != len(groups):
            raise ValueError(f"ReduceLROnPlateau: min_lr has {len(floors)} rates, but there are {len(groups)} groups")
        if any(group.is_scheduled for group in groups):
            raise ValueError("ReduceLROnPlateau: the optimizer's rate follows a schedule; give it a number")
        floors = [checked_number("ReduceLROnPlateau", "min_lr", floor, 0) for floor in floors]
        return list(zip(groups, floors, strict=True))
