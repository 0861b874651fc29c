"""The regressor."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from pyneural import _core, nn
from pyneural.sklearn import inputs, network
from pyneural.sklearn.base import Perceptron
from pyneural.sklearn.inputs import Samples
from pyneural.sklearn.network import Array
from pyneural.sklearn.options import CONSTRAINTS

Self = TypeVar("Self", bound="MLPRegressor")


@dataclass(repr=False, eq=False)
class MLPRegressor(RegressorMixin, Perceptron):  # type: ignore[misc]
    """A multi-layer perceptron for one or several numeric targets.

    It has the parameters, methods and fitted attributes of `sklearn.neural_network.MLPRegressor`, and these too.

    Args:
        loss: Also "absolute_error", "huber" and "quantile".
        activation: Also "leaky_relu", "gelu", "silu", "elu", "softplus", or a layer such as `nn.LeakyReLU(0.2)`.
        delta: The error at which "huber" turns from a square into a line.
        quantile: The share of targets that "quantile" aims to leave below the prediction.
        dropout: The share of each hidden layer's units that a training step leaves out.
        dtype: float32 or float64. If left out, float32 for float32 input and float64 for all else.

    Attributes:
        model_: The `nn.Sequential` inside. Under "poisson" it gives the logarithm of the prediction.
    """

    loss: str = "squared_error"
    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str | nn.Module = "relu"
    _: KW_ONLY
    delta: float = 1.0
    quantile: float = 0.5

    _parameter_constraints: ClassVar = {
        **CONSTRAINTS,
        "loss": [StrOptions({"squared_error", "poisson", "absolute_error", "huber", "quantile"})],
        "delta": [Interval(Real, 0, None, closed="neither")],
        "quantile": [Interval(Real, 0, 1, closed="neither")],
    }

    @available_if(Perceptron._has_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self: Self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains for one more epoch, on these rows."""
        self._check_partial_fit()
        self._train(X, y, sample_weight, incremental=True)
        return self

    def predict(self, X: Any) -> Array:
        """A number for each row, or with several targets a row of them."""
        scores = self._scores(X)
        values = self._as_input(network.activated(self.out_activation_, scores), X)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _samples(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, is_training: bool) -> Samples:
        x, y = inputs.checked_x_and_y(self, X, y, self._fitted_dtype, reset=reset, y_numeric=True)
        y = np.ascontiguousarray(y.toarray() if hasattr(y, "toarray") else y, x.dtype).reshape(x.shape[0], -1)
        link = "exp" if self.loss == "poisson" else "identity"
        if reset:
            self.n_outputs_, self.out_activation_ = y.shape[1], link
        if y.shape[1] != self.n_outputs_:
            raise ValueError(f"`y` must have {self.n_outputs_} columns, as it had before, but it has {y.shape[1]}")
        if link != self.out_activation_:
            raise ValueError(f"loss={self.loss!r} cannot go on from a model whose output is {self.out_activation_!r}")
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs targets of at least 0, but `y` holds {y.min()}")
        return Samples(x, y, inputs.checked_weights(sample_weight, x))

    def _loss(self) -> tuple[_core.PerceptronLoss, float]:
        # scikit-learn follows the gradient of the sum over the outputs, but of squared errors it reports the mean.
        loss = _core.PerceptronLoss(self.loss, self.quantile if self.loss == "quantile" else self.delta)
        return loss, 1 if self.loss == "poisson" else 1 / self.n_outputs_

    def _score_of(self, scores: Array, samples: Samples) -> float:
        """R², as `score` gives it, without the checks that would cost more than a small epoch."""
        y, weights = samples.y.astype(np.float64), samples.weights
        with np.errstate(all="ignore"):
            error = np.average((y - network.activated(self.out_activation_, scores)) ** 2, 0, weights)
            spread = np.average((y - np.average(y, 0, weights)) ** 2, 0, weights)
            return float(np.where(spread > 0, 1 - error / spread, error == 0).mean())
