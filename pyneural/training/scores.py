"""The built-in metrics. Each boils a batch down to a digest, so that a whole set's outputs need not be kept."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyneural.training.sources import Array


class Reading(NamedTuple):
    """What the loss and the model's last layer say about the meaning of its outputs."""

    holds_probabilities: bool
    compares_classes: bool  # one class among those of axis 1
    compares_flags: bool  # each output is a yes or no of its own
    ignore_index: int

    def meanings(self, y: Array, output: Array) -> list[tuple[Array, Array]]:
        """Flags and margins that are positive for yes, both (n, k); or labels (n,) and scores (n, classes).

        Rows that sum to 1 are one-hot only if the whole set's do. Unless the loss settles that, both come: flags first.
        """
        if y.squeeze().shape != output.squeeze().shape or y.ndim > output.ndim + 1:
            return [self._classes(y, output)]
        y = y.reshape(output.shape)
        if y.shape[1:2] in [(), (1,)] or self.compares_flags:
            return [self._flags(y, output)]
        if self.compares_classes:
            return [self._classes(y.argmax(1), output)]
        flags = self._flags(y, output)
        return [flags, self._classes(y.argmax(1), output)] if np.allclose(y.sum(1), 1) else [flags]

    def _classes(self, y: Array, output: Array) -> tuple[Array, Array]:
        labels, scores = self._labels(y, output)
        if scores.shape[1] == 2:
            return labels[:, None] == 1, np.subtract(scores[:, 1:], scores[:, :1], dtype=np.float64)
        return labels, scores

    def _flags(self, y: Array, output: Array) -> tuple[Array, Array]:
        for value in y[~(np.abs(y, dtype=np.float64) <= 1)][:1]:
            raise ValueError(f"with one output for each label, a class metric needs labels 0 and 1, got {value}")
        columns = output.shape[1] if output.ndim == 2 else 1
        margins = np.subtract(output, 0.5 if self.holds_probabilities else 0, dtype=np.float64)
        return y.reshape(-1, columns) > 0.5, margins.reshape(-1, columns)

    def _labels(self, y: Array, output: Array) -> tuple[Array, Array]:
        if output.ndim == 2 and y.shape == (len(output), 1):
            y = y[:, 0]
        fits_last = y.shape == output.shape[:-1]
        if y.shape == output.shape[:1] + output.shape[2:] and (self.compares_classes or not fits_last):
            output = np.moveaxis(output, 1, -1)
        elif not fits_last:
            raise ValueError(f"a class metric cannot match labels of shape {y.shape} to outputs of {output.shape}")
        labels, scores = y.reshape(-1), output.reshape(-1, output.shape[-1])
        if not (counts := labels != self.ignore_index).all():
            labels, scores = labels[counts], scores[counts]
        for value in labels[(labels < 0) | (labels >= scores.shape[1]) | (labels != labels // 1)][:1]:
            raise ValueError(f"label {value} is not one of the classes 0 to {scores.shape[1] - 1}")
        return labels.astype(np.intp, copy=False), scores


def _unless_broken(counts: Array, scores: Array) -> Array:
    """A NaN output picks no class, and must not pass for one."""
    return counts * np.nan if np.isnan(scores).any() else counts


def _ratio(above: float, below: float) -> float:
    return float(above / below) if below else float("nan")


def count_hits(truth: Array, scores: Array, reading: Reading) -> Array:
    guesses = scores > 0 if truth.ndim == 2 else scores.argmax(1)
    return _unless_broken(np.array([np.count_nonzero(guesses == truth), truth.size]), scores)


def mean_of_counts(digests: list[Array]) -> float:
    return _ratio(*np.sum(digests, axis=0))


def count_by_class(truth: Array, scores: Array, reading: Reading) -> Array:
    """Right guesses, and guesses plus true members."""
    if truth.ndim == 2:
        guesses = scores > 0
        counts = [(truth & guesses).sum(0), guesses.sum(0) + truth.sum(0)]
    else:
        guesses = scores.argmax(1)
        groups = [truth[truth == guesses], np.concatenate([guesses, truth])]
        counts = [np.bincount(group, minlength=scores.shape[1]) for group in groups]
    return _unless_broken(np.array(counts), scores)


def f1(digests: list[Array]) -> float:
    hits, total = np.sum(digests, axis=0)
    occurs = total != 0
    return float(np.mean(2 * hits[occurs] / total[occurs])) if occurs.any() else 0.0


def keep_scores(truth: Array, scores: Array, reading: Reading) -> tuple[Array, Array]:
    if truth.ndim == 2:
        return truth, scores
    if not reading.holds_probabilities:
        scores = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True, dtype=np.float64)
    return truth[:, None] == np.arange(scores.shape[1]), scores


def auc(digests: list[tuple[Array, Array]]) -> float:
    truth, scores = (np.concatenate(part) for part in zip(*digests, strict=True))
    areas = []
    for is_member, score in zip(truth.T, scores.T, strict=True):
        members, others = score[is_member], np.sort(score[~is_member])
        if len(members) and len(others):
            twice_beaten = others.searchsorted(members, "left") + others.searchsorted(members, "right")
            areas.append(twice_beaten.mean() / (2 * len(others)))
    return float(_unless_broken(np.array(_ratio(sum(areas), len(areas))), scores))


def _as_columns(y: Array, output: Array) -> tuple[Array, Array]:
    if y.shape != output.shape and (*y.shape, 1) != output.shape and y.shape != (*output.shape, 1):
        raise ValueError(f"a regression metric cannot match y of shape {y.shape} to outputs of {output.shape}")
    columns = output.shape[1] if output.ndim == 2 else 1
    return y.reshape(-1, columns).astype(np.float64), output.reshape(-1, columns)


def sum_errors(y: Array, output: Array, reading: Reading) -> Array:
    y, output = _as_columns(y, output)
    return np.array([np.abs(y - output).sum(), y.size])


def sum_squares(y: Array, output: Array, reading: Reading) -> Array:
    """For each column: the count, the mean, the squares about that mean, and the squared errors."""
    y, output = _as_columns(y, output)
    mean = y.mean(0)
    return np.array([np.full_like(mean, len(y)), mean, np.square(y - mean).sum(0), np.square(y - output).sum(0)])


def r2(digests: list[Array]) -> float:
    counts, means, squares, errors = np.moveaxis(np.array(digests), 1, 0)
    mean = (counts * means).sum(0) / counts.sum(0)
    spread, error = (squares + counts * np.square(means - mean)).sum(0), errors.sum(0)
    # A constant column scores 1 if it is met exactly, and else 0.
    return float(1 - np.divide(error, spread, out=np.sign(error), where=spread != 0).mean())
