"""Metrics by name or as functions, and their tally over a set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from pyneural.distributed.ranks import Ranks
from pyneural.training import scores
from pyneural.training.criterion import Criterion
from pyneural.training.data import Chunk
from pyneural.training.outputs import as_arrays, joined, own_arrays
from pyneural.training.scores import Reading

MetricLike = str | Callable[[Any, Any], float]
MetricsLike = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]


class Metric(NamedTuple):
    digest: Callable[[Any, Any, Reading], Any]
    score: Callable[[list[Any]], float]
    higher_is_better: bool | None
    takes_tuples: bool = False


def _of_classes(digest: Callable[[Any, Any, Reading], Any], score: Callable[[list[Any]], float]) -> Metric:
    """Digests each meaning that a batch may have, and scores the last that all batches share."""

    def digest_each(y: Any, output: Any, reading: Reading) -> list[Any]:
        return [digest(*meaning, reading) for meaning in reading.meanings(y, output)]

    def score_shared(batches: list[list[Any]]) -> float:
        last = min(map(len, batches)) - 1
        return score([digests[last] for digests in batches])

    return Metric(digest_each, score_shared, True)


_BUILT_IN = {
    "accuracy": _of_classes(scores.count_hits, scores.mean_of_counts),
    "f1": _of_classes(scores.count_by_class, scores.f1),
    "auc": _of_classes(scores.keep_scores, scores.auc),
    "mae": Metric(scores.sum_errors, scores.mean_of_counts, False),
    "r2": Metric(scores.sum_squares, scores.r2, True),
}


def metrics_of(metrics: MetricsLike | None) -> dict[str, Metric]:
    if metrics is None:
        return {}
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        members = [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else metrics
        named, counts = [], Counter[str]()
        for metric in members:
            counts[name := _name_of(metric)] += 1
            named.append((name if counts[name] == 1 else f"{name}_{counts[name]}", metric))  # such as two lambdas
    result: dict[str, Metric] = {}
    for name, metric in named:
        if not isinstance(name, str) or name in result or name == "loss" or name.startswith("val_"):
            raise ValueError(f"metrics: the name {name!r} is not free; name them yourself, as in {{'name': function}}")
        if isinstance(metric, str) and metric in _BUILT_IN:
            result[name] = _BUILT_IN[metric]
        elif callable(metric):
            result[name] = _custom(name, metric)
        else:
            raise ValueError(f"metrics: {metric!r} is neither a function nor one of {', '.join(_BUILT_IN)}")
    return result


def _name_of(metric: Any) -> str:
    function = getattr(metric, "func", metric)  # of a functools.partial
    return metric if isinstance(metric, str) else getattr(function, "__name__", type(function).__name__)


def _custom(name: str, function: Callable[[Any, Any], float]) -> Metric:
    def score(digests: list[Any]) -> float:
        y, output = zip(*digests, strict=True)
        return float(function(joined(y), joined(output)))

    by_name = True if name.endswith("score") else False if name.endswith(("error", "loss")) else None
    higher_is_better = getattr(function, "higher_is_better", by_name)
    # An iterable may refill its arrays for the next batch, so they are copied.
    return Metric(lambda y, output, _: own_arrays((y, output)), score, higher_is_better, takes_tuples=True)


class Tally:
    """What one process has seen of a set: enough to give the loss and the metrics of the whole."""

    def __init__(self, metrics: Mapping[str, Metric], reading: Reading) -> None:
        self._metrics, self._reading, self.has_metrics = metrics, reading, bool(metrics)
        self._digests: dict[str, list[Any]] = {name: [] for name in metrics}
        self.rows, self.loss_sum, self.weight_sum = 0, 0.0, 0.0

    def add_outputs(self, chunk: Chunk, rows: slice, output: Any) -> None:
        if not self.has_metrics:
            return
        y, output = chunk.y_true(rows), as_arrays(output)
        for name, metric in self._metrics.items():
            if not metric.takes_tuples and (isinstance(y, tuple) or isinstance(output, tuple | dict)):
                raise TypeError(f"metric {name!r} needs one target and one output, not a tuple; pass a function")
            self._digests[name].append(metric.digest(y, output, self._reading))

    def scores(self, ranks: Ranks, what: str, criterion: Criterion | None) -> dict[str, float]:
        """Over the rows of all the ranks."""
        rows, losses, weights, digests = zip(
            *ranks.gather((self.rows, self.loss_sum, self.weight_sum, self._digests)), strict=True
        )
        if not any(rows):
            raise ValueError(f"{what} has 0 rows")
        result = {} if criterion is None else {"loss": criterion.of_whole_set(sum(losses), sum(weights))}
        for name, metric in self._metrics.items():
            result[name] = metric.score([digest for theirs in digests for digest in theirs[name]])
        return result
