"""Running a model without training it."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyneural import _core
from pyneural.distributed.ranks import Ranks
from pyneural.nn import Module
from pyneural.training.checks import check_model, check_rows_come_first, checked_batch_size
from pyneural.training.criterion import Criterion, LossLike, reading_of
from pyneural.training.data import Batching, Dataset, Table, dataset_of, dtype_of
from pyneural.training.metrics import MetricsLike, Tally, metrics_of
from pyneural.training.outputs import JoinedOutputs, element_count, is_by_rows, joined, own_arrays

# How many values of outputs may be held, so that a loss function can be called on the whole set at once.
_MOST_HELD = 1 << 24


def predict(model: Module, x: Any, *, batch_size: int | None = None) -> Any:
    """The model's output for each row of `x`, as a NumPy array, or a tuple of them if the model returns a tuple.

    It runs in evaluation mode, for this thread only, and a batch at a time so that memory stays bounded.
    """
    if batch_size is None and isinstance(model, Module):
        output = _core.predict_one_batch(model, model._native(), x, dtype_of, own_arrays)
        if output is not None:
            return output
    check_model("predict", model)
    table, batching = Table(x), Batching(model, checked_batch_size("predict", batch_size))
    with _core.Evaluating():
        if table.batch_count(batching) > 1:
            return _predict_in_batches(model, table, batching)
        chunk = table.whole(batching)
        return own_arrays(chunk.output(chunk.all_rows))


def _predict_in_batches(model: Module, table: Table, batching: Batching) -> Any:
    def output_for(count: int) -> Any:
        chunk = table.subset(np.arange(count) % len(table)).whole(batching)
        return chunk.output(chunk.all_rows)

    check_rows_come_first("predict", model)
    outputs = JoinedOutputs(len(table), output_for)
    for chunk in table.chunks(batching):
        for rows in chunk.batches():
            outputs.append(chunk.output(rows), rows.stop - rows.start)
    return outputs.arrays()


def evaluate(
    model: Module,
    x: Any,
    y: Any = None,
    *,
    loss: LossLike | None = None,
    metrics: MetricsLike = (),
    batch_size: int | None = None,
) -> dict[str, float]:
    """The loss and the metrics that the whole set would give as one batch, in evaluation mode."""
    check_model("evaluate", model)
    criterion, named = None if loss is None else Criterion(loss), metrics_of(metrics)
    if criterion is None and not named:
        raise ValueError("evaluate: there is nothing to measure; pass loss= or metrics=")
    data, batching = dataset_of(x, y), Batching(model, checked_batch_size("evaluate", batch_size))
    tally = Tally(named, reading_of(model, criterion))
    measure(data, batching, criterion, tally)
    return tally.scores(Ranks(), "evaluate: x", criterion)


def measure(data: Dataset, batching: Batching, criterion: Criterion | None, tally: Tally) -> None:
    """Adds the set to the tally."""
    is_cut = isinstance(data, Table) and data.batch_count(batching) > 1
    if is_cut:
        check_rows_come_first("evaluate", batching.model)
    # How a user's function averages is unknown, so it gets the outputs of many batches at once.
    joins = is_cut and criterion is not None and criterion.native() is None
    held: list[tuple[Any, ...]] = []
    held_rows = held_size = 0
    with _core.Evaluating():
        for chunk in data.chunks(batching):
            for rows in chunk.batches():
                output, count = chunk.output(rows), rows.stop - rows.start
                if criterion is not None:
                    held.append((output, chunk.target(rows), chunk.weights(rows)))
                    joins = joins and (held_rows > 0 or is_by_rows(output, count))
                    held_rows, held_size = held_rows + count, held_size + (element_count(output) if joins else 0)
                    if not joins or held_size > _MOST_HELD:
                        _add_loss(tally, criterion, held, held_rows)
                        held, held_rows, held_size = [], 0, 0
                tally.add_outputs(chunk, rows, output)
            tally.rows += chunk.row_count
        if criterion is not None and held:
            _add_loss(tally, criterion, held, held_rows)


def _add_loss(tally: Tally, criterion: Criterion, batches: list[tuple[Any, ...]], rows: int) -> None:
    output, target, row_weights = joined(batches)
    loss, weight = criterion(output, target, row_weights, rows)
    tally.loss_sum += loss.item() * (weight or 1)  # with no weight, a mean is left as a sum
    tally.weight_sum += weight
