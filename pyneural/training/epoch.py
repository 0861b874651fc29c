"""One pass over the training set."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pyneural import _core, nn, optim
from pyneural._core import Tensor
from pyneural.distributed.ranks import MpiRanks, Ranks
from pyneural.tensors import tensor
from pyneural.training.criterion import Criterion
from pyneural.training.data import Batching, Chunk, Dataset
from pyneural.training.metrics import Tally
from pyneural.training.progress import Progress


class Epoch:
    """Feeds chunks to the native loop, which runs Python only for those parts of a step that are not built in."""

    def __init__(
        self,
        criterion: Criterion,
        optimizer: optim.Optimizer,
        clip_norm: float | None,
        ranks: Ranks,
        progress: Progress,
        tally: Tally,
    ) -> None:
        self._criterion, self._optimizer, self._clip_norm = criterion, optimizer, clip_norm
        self._ranks, self._progress, self._tally = ranks, progress, tally
        self._trained, self._native_optimizer = optimizer.parameters(), optimizer._native_step()
        self._takes_closure = isinstance(optimizer, optim.ClosureOptimizer)
        self._chunk: Chunk | None = None  # None while this rank only follows the others' steps
        self._batch, self._random_state = 0, (0, 0)  # of the step that a closure repeats

    def run(self, data: Dataset, batching: Batching, untrained: Sequence[Tensor], number: int) -> None:
        has_others = self._ranks.size > 1
        exchange = (lambda weight: self._exchange(weight) is not None) if has_others else None
        loop = _core.Loop(self._trained, untrained, self._native_optimizer, self._update, self._clip_norm, exchange)
        for chunk in data.chunks(batching):
            self._run_chunk(loop, chunk, number)
        self._chunk = None
        try:
            while has_others and loop.run(self._objective, 1, self._rates(1), lambda: None):
                pass
        except _core.NotFinite as error:
            raise FloatingPointError(f"fit: {error} in epoch {number}, batch {loop.steps}") from None
        self._tally.loss_sum, self._tally.weight_sum = loop.loss_sum, loop.weight_sum

    def _run_chunk(self, loop: _core.Loop, chunk: Chunk, epoch: int) -> None:
        def show() -> None:
            self._progress.show_steps(loop.steps, self._criterion.of_whole_set(loop.loss_sum, loop.weight_sum))

        self._chunk, first, native = chunk, loop.steps, self._native_objective(chunk)
        try:
            loop.run(native or self._objective, chunk.batch_count, self._rates(chunk.batch_count), show)
        except _core.NotFinite as error:
            cause = chunk.blame(chunk.rows_of(loop.steps - first))
            cause = cause or "its data is finite, so try a lower learning rate, clip_norm or scaled inputs"
            raise FloatingPointError(f"fit: {error} in epoch {epoch}, batch {loop.steps}: {cause}") from None
        if native and self._tally.has_metrics:
            self._tally.add_outputs(chunk, chunk.all_rows, native.outputs)
        self._tally.rows += chunk.row_count
        show()

    def _native_objective(self, chunk: Chunk) -> _core.NativeObjective | None:
        step, loss = chunk.step, self._criterion.native()
        if step is None or loss is None or self._takes_closure or len(chunk.inputs) > 1 or chunk.table.has_tuple_target:
            return None
        weights = None if chunk.row_weights is None else chunk.row_weights.native
        columns = chunk.inputs[0].native, chunk.targets[0].native, weights
        cuts = chunk.batch_size, chunk.batch_count
        return _core.NativeObjective(step, loss, *columns, *cuts, chunk.dtype, self._tally.has_metrics)

    def _rates(self, count: int) -> Any:
        return self._optimizer._upcoming_rates(count) if self._native_optimizer else None

    def _objective(self, batch: int) -> tuple[Tensor | None, float]:
        self._batch = batch
        if self._takes_closure:
            self._random_state = _core.random_state()
        return self._loss(counts=True)

    def _loss(self, *, counts: bool) -> tuple[Tensor | None, float]:
        if (chunk := self._chunk) is None:
            return None, 0.0
        rows = chunk.rows_of(self._batch)
        output = chunk.output(rows)
        loss, weight = self._criterion(output, chunk.target(rows), chunk.weights(rows), rows.stop - rows.start)
        if not loss.requires_grad:
            raise ValueError("fit: the loss depends on no trainable parameter; was it detached, or made with NumPy?")
        if counts:
            self._tally.add_outputs(chunk, rows, output)
        return loss, weight

    def _exchange(self, weight: float, loss: float = 0.0) -> float | None:
        """Combines the ranks' gradients. Returns their joint loss, or None if no rank had a batch."""
        assert isinstance(self._ranks, MpiRanks)
        own_weight = None if self._chunk is None else weight
        totals = self._ranks.sum_gradients(self._trained, own_weight, loss, averages=not self._criterion.sums)
        return self._criterion.of_whole_set(totals.weighted_loss, totals.weight) if totals.batches else None

    def _update(self) -> None:
        if self._takes_closure:
            self._optimizer.step(self._closure)
            return
        if self._clip_norm is not None:
            nn.utils.clip_grad_norm_(self._trained, self._clip_norm)
        self._optimizer.step()

    def _closure(self) -> Tensor:
        _core.set_random_state(self._random_state)  # a line search needs the same dropout masks each time
        self._optimizer.zero_grad()
        loss, weight = self._loss(counts=False)
        if loss is not None and self._optimizer.closure_calls_backward:
            loss.backward()
        if loss is None or self._ranks.size > 1:
            return tensor(self._exchange(weight, 0.0 if loss is None else loss.item()), "float64")
        return loss
