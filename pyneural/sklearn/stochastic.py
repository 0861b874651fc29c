"""The solvers "adam" and "sgd". An epoch is one call of the native loop; what happens between epochs is here."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from pyneural import _core, optim
from pyneural.settings import own_generator
from pyneural.sklearn import network
from pyneural.sklearn.inputs import Samples
from pyneural.sklearn.network import Array

if TYPE_CHECKING:
    from pyneural.sklearn.base import Perceptron

_CALLER = 4  # the stack level of the user's call, from a method that `Perceptron._train` calls


def diverged(cause: object) -> ValueError:
    return ValueError(
        f"training ran into non-finite parameter weights or losses ({cause}); "
        "scale the features and targets, or lower learning_rate_init"
    )


class Epochs:
    """One call of `fit` or `partial_fit`. It draws from `random` as scikit-learn does, to take the same batches."""

    def __init__(
        self,
        estimator: Perceptron,
        samples: Samples,
        class_weights: Array | None,
        held_out: Samples | None,
        random: np.random.RandomState,
    ) -> None:
        self._estimator, self._random, self._held_out = estimator, random, held_out
        self._samples, self._order = samples.scaled(class_weights), np.arange(len(samples.y), dtype=np.int64)
        if estimator.early_stopping and held_out is None:
            self._order, rows = self._split(estimator._strata(samples))
            self._held_out = samples.take(rows)
        if self._held_out is not None and len(self._held_out.y) < 2:
            raise ValueError("The validation set is too small: it has 1 row. Raise validation_fraction, or add data")
        self._optimizer = estimator._optimizer = estimator._optimizer or _new_optimizer(estimator)
        self._best: list[Array] = []
        self._open_records()

    def _split(self, strata: Array | None) -> list[Array]:
        fraction = self._estimator.validation_fraction
        if strata is not None:
            counts, held = np.unique(strata, return_counts=True)[1], math.ceil(fraction * len(strata))
            if len(counts) > 2 and (counts.min() < 2 or len(counts) > min(held, len(strata) - held)):
                strata = None  # not every class can be in both parts
        return list(train_test_split(self._order, test_size=fraction, random_state=self._random, stratify=strata))

    def _open_records(self) -> None:
        """A call that goes on from another adds to its records."""
        estimator = self._estimator
        fitted = vars(estimator)
        estimator.n_iter_, estimator.loss_curve_ = 0, fitted.get("loss_curve_", [])
        estimator.best_loss_ = None if estimator.early_stopping else _or_else(fitted.get("best_loss_"), math.inf)
        estimator.validation_scores_ = fitted.get("validation_scores_")
        estimator.best_validation_score_ = fitted.get("best_validation_score_")
        if self._held_out is not None and estimator.validation_scores_ is None:
            estimator.validation_scores_, estimator.best_validation_score_ = [], -math.inf
        if estimator.early_stopping and estimator.validation_scores_:
            self._keep_best()

    def run(self, incremental: bool) -> None:
        estimator, rows = self._estimator, len(self._order)
        size = min(200, rows) if isinstance(estimator.batch_size, str) else int(estimator.batch_size)
        if size > rows:
            warnings.warn(f"batch_size={size} is clipped to the number of rows, {rows}", stacklevel=_CALLER)
        try:
            with self._dropping_out():
                has_converged = self._run_epochs(1 if incremental else estimator.max_iter, min(size, rows))
            if not (has_converged or incremental):
                limit = f"Stochastic Optimizer: Maximum iterations ({estimator.max_iter}) reached"
                warnings.warn(f"{limit} before convergence; raise max_iter", ConvergenceWarning, stacklevel=_CALLER)
        except KeyboardInterrupt:
            warnings.warn("Training interrupted; the model keeps what it has learned", stacklevel=_CALLER)
        except _core.NotFinite as error:
            if not self._best:
                raise diverged(error) from None
            warnings.warn(f"{diverged(error)}. The best epoch is kept", ConvergenceWarning, stacklevel=_CALLER)
        finally:  # a warning may have been turned into an error
            self._optimizer.zero_grad()
            for view, best in zip(estimator._views, self._best, strict=False):
                view[...] = best

    @contextlib.contextmanager
    def _dropping_out(self) -> Iterator[None]:
        estimator = self._estimator
        if not estimator.dropout:
            yield
            return
        # With a fixed random_state each call of partial_fit draws the same number, but must not drop the same units.
        with own_generator((int(self._random.randint(2**31)) << 32) ^ estimator.t_):
            estimator.model_.train()
            try:
                yield
            finally:
                estimator.model_.eval()

    def _run_epochs(self, count: int, batch_size: int) -> bool:
        estimator, order, (x, y, weights) = self._estimator, self._order, self._samples
        (step, x), (loss, factor) = network.step_and_input(estimator.model_, x), estimator._loss()
        settings = self._optimizer._native, estimator.alpha, self._optimizer.defaults.get("eps", 0)
        for _ in range(count):
            if estimator.shuffle:
                self._random.shuffle(order)
            misfit, penalty = _core.perceptron_epoch(step, loss, *settings, x, y, weights, order, batch_size)
            self._record(factor * misfit + penalty)
            if estimator.solver == "sgd" and estimator.learning_rate == "invscaling":
                self._set_rate(estimator.learning_rate_init * (estimator.t_ + 1.0) ** -estimator.power_t)
            if estimator._epochs_without_gain > estimator.n_iter_no_change and not self._slow_down():
                return True
        return False

    def _record(self, loss: float) -> None:
        estimator = self._estimator
        estimator.loss_ = loss
        estimator.loss_curve_.append(loss)
        estimator.n_iter_ += 1
        estimator.t_ += len(self._order)
        if estimator.verbose:
            print(f"Iteration {estimator.n_iter_}, loss = {loss:.8f}")
        has_gained = self._held_out is not None and self._validate(self._held_out)
        if estimator.best_loss_ is not None:
            has_gained = loss <= estimator.best_loss_ - estimator.tol
            estimator.best_loss_ = min(estimator.best_loss_, loss)
        estimator._epochs_without_gain = 0 if has_gained else estimator._epochs_without_gain + 1

    def _validate(self, held_out: Samples) -> bool:
        estimator = self._estimator
        assert estimator.validation_scores_ is not None and estimator.best_validation_score_ is not None
        score = estimator._score_of(network.output_of(estimator.model_, held_out.x), held_out)
        best = estimator.best_validation_score_
        estimator.validation_scores_.append(score)
        if estimator.verbose:
            print(f"Validation score: {score:f}")
        if score > best:
            estimator.best_validation_score_ = score
            if estimator.early_stopping:
                self._keep_best()
        return score >= best + estimator.tol

    def _keep_best(self) -> None:
        self._best = [view.copy() for view in self._estimator._views]

    def _slow_down(self) -> bool:
        """Answers a plateau. False if that means stopping."""
        estimator, rate = self._estimator, self._optimizer.lr
        goes_on = estimator.solver == "sgd" and estimator.learning_rate == "adaptive" and rate > 1e-6
        if goes_on:
            self._set_rate(rate / 5)
            estimator._epochs_without_gain = 0
        if estimator.verbose:
            watched = "validation score" if estimator.early_stopping else "training loss"
            answer = f"The learning rate is now {rate / 5:g}." if goes_on else "Stopping."
            print(f"The {watched} gained under tol={estimator.tol:g} for {estimator.n_iter_no_change} epochs. {answer}")
        return bool(goes_on)

    def _set_rate(self, rate: float) -> None:
        """scikit-learn's velocity includes the rate, so a new rate must not shrink the speed that has been built up."""
        rate = max(rate, 1e-30)
        factor, self._optimizer.lr = self._optimizer.lr / rate, rate
        for state in self._optimizer.state.values():
            if "momentum_buffer" in state:
                _core.from_numpy(state["momentum_buffer"]).mul_(factor)


def _new_optimizer(estimator: Perceptron) -> optim.Optimizer:
    parameters, count = network.parameters_of(network.layers_of(estimator.model_)), estimator.n_layers_ - 1
    groups, rate = [{"params": parameters[:count]}, {"params": parameters[count:]}], estimator.learning_rate_init
    if estimator.solver == "adam":
        return optim.Adam(groups, rate, (estimator.beta_1, estimator.beta_2), estimator.epsilon)
    return optim.SGD(groups, rate, estimator.momentum, nesterov=estimator.nesterovs_momentum and estimator.momentum > 0)


def _or_else(value: float | None, default: float) -> float:
    return default if value is None else value
