"""The solver "lbfgs", with the history and the stopping rules of the SciPy routine that scikit-learn calls."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING

from sklearn.exceptions import ConvergenceWarning

from pyneural import _core
from pyneural._core import Tensor
from pyneural.autograd import enable_grad, grad
from pyneural.optim.lbfgs import Memory, moves
from pyneural.optim.line_search import Point, Surface
from pyneural.sklearn import network
from pyneural.sklearn.inputs import Samples
from pyneural.sklearn.stochastic import diverged

if TYPE_CHECKING:
    from pyneural.sklearn.base import Perceptron

_HISTORY = 10
_LEAST_GAIN = 1e7 * math.ulp(1)  # as a share of the loss


class _Objective:
    """The loss on all rows, with the L2 term."""

    def __init__(self, estimator: Perceptron, samples: Samples) -> None:
        self.parameters = network.parameters_of(network.layers_of(estimator.model_))
        self._step, x = network.step_and_input(estimator.model_, samples.x)
        (self._loss, self._factor), self._y, self._weights = estimator._loss(), samples.y, samples.weights
        self._x = x if x.ndim == 1 else _core.copy_of(x, x.dtype)  # or each backward pass would need its own copy
        decay = estimator.alpha / (len(x) if samples.weights is None else samples.weights.sum(dtype=float))
        pieces = [_core.empty(each.shape, each.dtype).fill_(decay * (each.ndim == 2)) for each in self.parameters]
        self._decays = _core.flatten_like(self.parameters, pieces)

    def __call__(self, position: Tensor) -> Point:
        misfit = self._loss(self._step(self._x), self._y, self._weights)
        gradient, pull = _core.flatten_like(self.parameters, grad(misfit, self.parameters)), self._decays * position
        return Point(position, misfit.item() + _core.dot(pull, position) / 2, gradient + pull)

    def as_reported(self, point: Point) -> float:
        penalty = _core.dot(self._decays * point.position, point.position) / 2
        return self._factor * (point.loss - penalty) + penalty


def fit_by_lbfgs(estimator: Perceptron, samples: Samples) -> None:
    objective = _Objective(estimator, samples)
    surface, has_converged = Surface(objective.parameters, objective), False
    with enable_grad():
        point = objective(_core.flatten_like(objective.parameters, objective.parameters))
        if not math.isfinite(point.loss + _core.peak(point.gradient)):
            raise diverged(f"the first loss is {point.loss}")
        estimator.n_iter_, memory = 0, Memory(_HISTORY, {}, point.gradient)
        limits = dict(max_eval=estimator.max_fun, tolerance_grad=estimator.tol, tolerance_change=0)
        for reached in moves(surface, point, memory, lr=1, **limits):  # type: ignore[arg-type]
            has_converged = point.loss - reached.loss <= _LEAST_GAIN * max(abs(point.loss), 1)
            estimator.n_iter_, point = estimator.n_iter_ + 1, reached
            if estimator.verbose:
                print(f"Iteration {estimator.n_iter_}, loss = {objective.as_reported(point):.8f}")
            if has_converged or estimator.n_iter_ == estimator.max_iter:
                break
    estimator.loss_ = objective.as_reported(point)
    limit = "max_iter" if estimator.n_iter_ == estimator.max_iter else "max_fun"
    is_cut_short = limit == "max_iter" or surface.evaluations >= estimator.max_fun
    if is_cut_short and not has_converged and _core.peak(point.gradient) > estimator.tol:
        message = (
            f"lbfgs failed to converge within {limit}={getattr(estimator, limit)}; raise it, or scale the features"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
