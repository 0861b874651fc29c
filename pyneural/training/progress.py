from __future__ import annotations

import sys
from collections.abc import Mapping

from pyneural.distributed.ranks import Ranks
from pyneural.training.checks import checked_flag


class Progress:
    """Shows nothing."""

    def show_steps(self, steps: int, loss: float) -> None:
        """Of the current epoch, so far."""

    def end_epoch(self, scores: Mapping[str, float]) -> None:
        pass

    def close(self) -> None:
        pass


class ProgressBar(Progress):
    """One tqdm bar for the whole run."""

    def __init__(self, epochs: range, batches: int | None) -> None:
        from tqdm import tqdm

        self._epoch, self._epochs, self._steps = epochs.start, epochs.stop, 0
        self._scores: Mapping[str, float] = {}
        total = None if batches is None else batches * len(epochs)
        self._bar = tqdm(desc=self._title(), total=total, unit="batch", dynamic_ncols=True, miniters=0)

    def show_steps(self, steps: int, loss: float) -> None:
        self._show({**self._scores, "loss": loss}, steps - self._steps)
        self._steps = steps

    def end_epoch(self, scores: Mapping[str, float]) -> None:
        self._show(scores, 0)
        self._epoch, self._steps, self._scores = self._epoch + 1, 0, scores

    def close(self) -> None:
        self._bar.close()

    def _title(self) -> str:
        return f"epoch {self._epoch + 1}/{self._epochs}"

    def _show(self, scores: Mapping[str, float], new_steps: int) -> None:
        self._bar.set_description_str(self._title(), refresh=False)
        self._bar.set_postfix_str(" ".join(f"{name}={value:.4g}" for name, value in scores.items()), refresh=False)
        self._bar.update(new_steps)


def progress_for(wish: bool | None, ranks: Ranks, epochs: range, batches: int | None) -> Progress:
    is_wanted = _is_watched() if wish is None else checked_flag("fit", "progress", wish)
    return ProgressBar(epochs, batches) if is_wanted and ranks.rank == 0 and epochs else Progress()


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook."""
    stream = sys.stderr
    return type(stream).__module__.startswith("ipykernel") or (hasattr(stream, "isatty") and stream.isatty())
