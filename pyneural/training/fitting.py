"""`fit`: the loop over epochs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pyneural import _core, nn, optim
from pyneural._checks import checked_size
from pyneural.distributed.ranks import MpiRanks, Ranks
from pyneural.distributed.replicas import check_alike
from pyneural.settings import own_generator
from pyneural.training.checkpoint import Callback, Run
from pyneural.training.checks import check_model, checked_batch_size, checked_callbacks, checked_clip_norm, checked_flag
from pyneural.training.criterion import Criterion, LossLike
from pyneural.training.data import Stream, dataset_of
from pyneural.training.history import History
from pyneural.training.metrics import MetricsLike, metrics_of
from pyneural.training.progress import Progress, progress_for
from pyneural.training.stopping import EarlyStopping
from pyneural.training.trainer import Trainer
from pyneural.training.validation import is_fraction, split, validation_set

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def fit(
    model: nn.Module,
    x: Any,
    y: Any = None,
    *,
    loss: LossLike,
    optimizer: optim.Optimizer | None = None,
    epochs: int = 1,
    batch_size: int | None = 32,
    shuffle: bool = True,
    sample_weight: Any = None,
    validation: Any = None,
    metrics: MetricsLike = (),
    clip_norm: float | None = None,
    patience: int | None = None,
    monitor: str = "val_loss",
    callbacks: Iterable[Callback] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool | None = None,
    seed: int | None = None,
    comm: Intracomm | None = None,
) -> History:
    """Trains the model in place, and returns the loss and the metrics of each epoch.

    Args:
        x: An array, memory map, DataFrame or sparse matrix, or a tuple of those for `model(*x)`. With `y` left out,
            a re-iterable of `(x, y)` batches.
        loss: A loss layer, or a function `(output, target) -> Tensor`.
        optimizer: Adam, if left out.
        batch_size: None for the full batch.
        sample_weight: One weight for each row. The loss is then Σwℓ/Σw.
        validation: `(x, y)`, `(x, y, sample_weight)`, an iterable of batches, or a fraction of the rows to hold out.
        metrics: "accuracy", "f1", "auc", "mae", "r2", or functions `(y_true, raw_output) -> float` of the whole set.
        clip_norm: The largest norm that the gradients, taken together, may have.
        patience: Stops after this many epochs without a better `monitor`, and restores the best epoch's weights.
        callbacks: Functions `(epoch, history)`, called after each epoch. One that returns True stops the run.
        checkpoint: A file that is given all that is needed to go on after each epoch, and that `resume` goes on from.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
        seed: Gives the run a random generator of its own, for shuffling, dropout and the validation split.
        comm: An mpi4py communicator. Each rank passes its own rows, and `batch_size` is per rank.
    """
    ranks = Ranks() if comm is None else MpiRanks(comm)
    with ranks.together(), ranks.sharing_cores(), contextlib.ExitStack() as stack:
        check_model("fit", model)
        epochs, batch_size = checked_size("fit", "epochs", epochs, least=0), checked_batch_size("fit", batch_size)
        shuffle, resume = checked_flag("fit", "shuffle", shuffle), checked_flag("fit", "resume", resume)
        if resume and checkpoint is None:
            raise ValueError("fit: resume=True needs the file to resume from, as checkpoint=")
        if seed is not None:
            stack.enter_context(own_generator(checked_size("fit", "seed", seed, least=0) % 2**64))

        criterion, named = Criterion(loss), metrics_of(metrics)
        trainer = Trainer(model, criterion, optimizer, checked_clip_norm(clip_norm), named, ranks)
        names = ["loss", *named]
        names += [] if validation is None else [f"val_{name}" for name in names]
        if patience is None and monitor not in (*names, "val_loss"):
            raise ValueError(f"fit: monitor={monitor!r} is not among {names}")
        stopping = None if patience is None else EarlyStopping(model, patience, monitor, named, names)
        run = Run(model, trainer.optimizer, checked_callbacks(callbacks, trainer.optimizer), stopping, names)
        if ranks.size > 1:
            options = {"epochs": epochs, "history": names, "patience": patience, "monitor": monitor, "resume": resume}
            options |= {"clip_norm": clip_norm, "optimizer": type(trainer.optimizer).__name__}
            options |= {"shuffle": shuffle, "validation fraction": is_fraction(validation)}
            check_alike(ranks, "the call to fit", [f"{name}={value}" for name, value in options.items()])

        data = dataset_of(x, y, sample_weight)
        held_out = None if validation is None or is_fraction(validation) else validation_set(validation, data)
        for name, batches in [("x", data), ("validation", held_out)]:
            if epochs > 1 and isinstance(batches, Stream) and not batches.can_repeat:
                raise ValueError(f"fit: {name} is an iterator, which the first epoch would use up; pass a re-iterable")

        path = run.open(None if checkpoint is None else Path(checkpoint), resume, ranks)
        if is_fraction(validation):
            if shuffle and run.split_key is None:
                run.split_key = ranks.share(_core.next_random_key())  # a checkpoint keeps only one
            data, held_out = split(data, validation, run.split_key if shuffle else None, criterion)

        trainer.prepare(data, held_out, batch_size, shuffle)
        remaining = range(run.epochs_done, 0 if run.has_stopped else epochs)
        bar = stack.enter_context(contextlib.closing(progress_for(progress, ranks, remaining, trainer.batch_count)))
        if stopping:
            stack.callback(stopping.restore_best, run.history)
        for epoch in remaining:
            _run_epoch(run, trainer, epoch, bar, ranks)
            if path:
                run.save(path)
            if run.has_stopped:
                break
    return run.history


def _run_epoch(run: Run, trainer: Trainer, epoch: int, progress: Progress, ranks: Ranks) -> None:
    scores = trainer.train(epoch, progress) | trainer.validate(epoch)
    run.history.record(scores)
    progress.end_epoch(scores)
    answers: list[object] = [run.stopping and run.stopping.is_out_of_patience(epoch, run.history)]
    answers += [callback(epoch, run.history) for callback in run.callbacks]
    # Only True counts: `lambda epoch, history: file.write(...)` returns a number.
    run.has_stopped = any(ranks.gather(any(answer is True or answer is np.True_ for answer in answers)))
