from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pyneural._extras import import_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(dict[str, list[float]]):
    """Maps "loss", "val_loss", "accuracy", "val_accuracy" and so on to one value for each epoch."""

    best_epoch: int | None = None
    """With `patience`, the epoch whose weights the model was left with, counted from 0."""

    def record(self, scores: Mapping[str, float]) -> None:
        for name, value in scores.items():
            self.setdefault(name, []).append(value)

    def plot(self) -> Figure:
        """A matplotlib figure with a panel for the loss and for each metric."""
        pyplot, ticker = (import_extra(f"matplotlib.{part}", "plot", "History.plot") for part in ("pyplot", "ticker"))
        names = [name for name in self if not (name.startswith("val_") and name[4:] in self)]
        if not any(self.values()):
            raise ValueError("History.plot: no epoch has been run")
        figure: Figure = pyplot.figure(figsize=(4.5 * len(names), 3.5), layout="constrained")
        panels = figure.subplots(1, len(names), squeeze=False)
        for name, panel in zip(names, panels[0], strict=True):
            for key, label in [(name, "training"), (f"val_{name}", "validation")]:
                if values := self.get(key):
                    panel.plot(range(1, len(values) + 1), values, label=label, marker="." if len(values) < 30 else "")
            if self.best_epoch is not None:
                panel.axvline(self.best_epoch + 1, color="gray", linestyle=":", label="best epoch")
            panel.set_title(name, parse_math=False)
            panel.set_xlabel("epoch")
            panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
            panel.legend()
        return figure
