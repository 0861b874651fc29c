"""What stays the same from epoch to epoch: the model, its data, and how it is trained."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping

from pyneural import _core, nn, optim
from pyneural.distributed.ranks import Ranks
from pyneural.distributed.replicas import copy_model, reconcile
from pyneural.settings import own_generator
from pyneural.training.checks import ALL_ROWS, check_has_features, check_rows_come_first
from pyneural.training.criterion import Criterion, reading_of
from pyneural.training.data import Batching, Dataset, Table
from pyneural.training.epoch import Epoch
from pyneural.training.inference import measure
from pyneural.training.metrics import Metric, Tally
from pyneural.training.progress import Progress


@contextlib.contextmanager
def _in_training_mode(model: nn.Module) -> Iterator[None]:
    """A model that is in training mode already is left alone, so that a part which was put in `eval()` stays so."""
    evaluating = [] if model.training else [module for module in model.modules() if not module.training]
    if evaluating:
        model.train()
    try:
        yield
    finally:
        for module in evaluating:
            module.training = False


def _is_finite(parameter: nn.Parameter) -> bool:
    """A finite gradient can still overflow a weight. The next step would notice, but an epoch's last has none."""
    if parameter.is_unsized or not parameter.requires_grad:
        return True
    values = parameter.detach()
    return math.isfinite(values.sum().item()) or (values * 0).sum().item() == 0


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        criterion: Criterion,
        optimizer: optim.Optimizer | None,
        clip_norm: float | None,
        metrics: Mapping[str, Metric],
        ranks: Ranks,
    ) -> None:
        self._model, self._criterion, self._clip_norm = model, criterion, clip_norm
        self._metrics, self._reading, self._ranks = metrics, reading_of(model, criterion), ranks
        parameters = list(model.parameters())
        if optimizer is None and not parameters:
            raise ValueError(f"fit: the model, a {type(model).__name__}, has no parameters to train")
        self.optimizer = optim.Adam(parameters) if optimizer is None else optimizer
        self._check_optimizer(parameters)
        trained = set(map(id, self.optimizer.parameters()))
        self._parameters, self._untrained = parameters, [each for each in parameters if id(each) not in trained]

    def _check_optimizer(self, parameters: list[nn.Parameter]) -> None:
        if not isinstance(self.optimizer, optim.Optimizer):
            example = "optim.Adam(model.parameters())"
            raise TypeError(
                f"fit: optimizer must be one of pyneural.optim's, such as {example}, got {self.optimizer!r}"
            )
        trained, name = self.optimizer.parameters(), type(self.optimizer).__name__
        if parameters and set(map(id, trained)).isdisjoint(map(id, parameters)):
            raise ValueError("fit: the optimizer holds none of the model's parameters; was it built for another model?")
        if not any(parameter.requires_grad for parameter in trained):
            raise ValueError("fit: all of the optimizer's parameters are frozen, so there is nothing to train")
        if self._clip_norm is not None and isinstance(self.optimizer, optim.ClosureOptimizer):
            raise ValueError(f"fit: {name} needs true gradients, so it cannot be used with clip_norm")
        if self._ranks.size > 1 and not self.optimizer.closure_calls_backward:
            raise ValueError(f"fit: {name} cannot be used with comm: ranks exchange first derivatives only")

    def _check_nothing_was_replaced(self) -> None:
        """The last step's gradients show an optimizer that holds a layer's old parameters in place of its new ones."""
        if not any(each.grad is not None for each in self._untrained):
            return
        trained, inside = set(self.optimizer.parameters()), set(self._parameters)
        in_use = {each for each in trained | inside if each.grad is not None}
        if trained - inside and trained & in_use and in_use <= inside and in_use - trained:
            names = [name for name, each in self._model.named_parameters() if each in in_use - trained]
            raise ValueError(
                f"fit: the optimizer lacks the model's {', '.join(names[:4])}, and holds parameters that nothing uses; "
                "build it again after replacing a layer, or freeze these with requires_grad_(False)"
            )

    def prepare(self, data: Dataset, held_out: Dataset | None, batch_size: int | None, shuffle: bool) -> None:
        """Settles the batches, sizes lazy layers, and gives all ranks the same model."""
        self._data, self._held_out = data, held_out
        for name, samples in [("x", data), ("validation", held_out)]:
            if not any(self._ranks.gather(not isinstance(samples, Table) or len(samples) > 0)):
                raise ValueError(f"fit: {name} has 0 rows")
            if all(self._ranks.gather(isinstance(samples, Table) and samples.has_no_weight())):
                raise ValueError(f"fit: sample_weight is 0 for every row of {name}")

        if isinstance(data, Table) and len(data):
            check_has_features(self._model, data.inputs[0].shape)

        size = batch_size or ALL_ROWS
        leaves_one_row = isinstance(data, Table) and len(data) % size == 1
        joins = leaves_one_row and any(hasattr(module, "running_mean") for module in self._model.modules())
        self._batching = Batching(
            self._model,
            size,
            shuffle=shuffle,
            joins_last_row=joins,
            keeps_outputs=bool(self._metrics),
            needs_any_order=not self.optimizer.closure_calls_backward,
        )
        self.batch_count = data.batch_count(self._batching)
        if isinstance(data, Table) and (self.batch_count or 0) > 1:
            check_rows_come_first("fit", self._model)
        if any(each.is_unsized for each in self._parameters) and (chunk := data.first_chunk(self._batching)):
            with _core.Evaluating():
                chunk.output(chunk.all_rows)
        if self._ranks.size > 1:
            copy_model(self._ranks, self._model)

    def train(self, epoch: int, progress: Progress) -> dict[str, float]:
        ranks, tally = self._ranks, Tally(self._metrics, self._reading)
        steps = Epoch(self._criterion, self.optimizer, self._clip_norm, ranks, progress, tally)
        # Each rank's draws follow from rank 0's generator, so that is all that a checkpoint needs.
        key = ranks.share(_core.next_random_key()) ^ ranks.rank if ranks.size > 1 else None
        with _in_training_mode(self._model), contextlib.nullcontext() if key is None else own_generator(key):
            steps.run(self._data, self._batching, self._untrained, epoch)
        if not all(map(_is_finite, self._parameters)):
            raise FloatingPointError(f"fit: a weight is not finite after epoch {epoch}; try a lower learning rate")
        self._check_nothing_was_replaced()
        if ranks.size > 1:
            reconcile(ranks, self._model, tally.rows)
        return tally.scores(ranks, f"fit: in epoch {epoch}, x", self._criterion)

    def validate(self, epoch: int) -> dict[str, float]:
        if self._held_out is None:
            return {}
        tally, batching = Tally(self._metrics, self._reading), Batching(self._model)
        measure(self._held_out, batching, self._criterion, tally)
        if not math.isfinite(tally.loss_sum):
            causes = (chunk.blame(rows) for chunk in self._held_out.chunks(batching) for rows in chunk.batches())
            cause = next(filter(None, causes), "its data is finite, so try a lower learning rate")
            raise FloatingPointError(f"fit: the validation loss is {tally.loss_sum} in epoch {epoch}: {cause}")
        scores = tally.scores(self._ranks, f"fit: in epoch {epoch}, validation", self._criterion)
        return {f"val_{name}": value for name, value in scores.items()}
