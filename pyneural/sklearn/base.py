"""What the classifier and the regressor share: from the checked data to a solver, and from rows to raw scores."""

import copy
import operator
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from pyneural import _core, nn, optim
from pyneural.sklearn import inputs, network
from pyneural.sklearn.full_batch import fit_by_lbfgs
from pyneural.sklearn.inputs import Samples
from pyneural.sklearn.network import Array
from pyneural.sklearn.options import Options
from pyneural.sklearn.stochastic import Epochs, diverged

Self = TypeVar("Self", bound="Perceptron")


class Perceptron(Options, BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: int | Iterable[int]
    activation: str | nn.Module

    model_: nn.Sequential
    coefs_: list[Array]
    intercepts_: list[Array]
    loss_: float
    loss_curve_: list[float]
    best_loss_: float | None
    validation_scores_: list[float] | None
    best_validation_score_: float | None
    n_features_in_: int
    n_iter_: int
    n_layers_: int
    n_outputs_: int
    out_activation_: str
    t_: int

    _fitted_dtype: Any  # None until the first data has settled it
    _optimizer: optim.Optimizer | None = None  # which partial_fit goes on with
    _epochs_without_gain = 0

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Trains afresh, or with `warm_start` further. `X_val` and `y_val` replace the validation split."""
        self._validate_params()
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            self._forget()
        self._optimizer = None
        self._train(X, y, sample_weight, (X_val, y_val, sample_weight_val), incremental=False)
        return self

    def hidden_features(self, X: Any) -> Array:
        """The last hidden layer's activations, with a row for each of X's."""
        x = self._checked_x(X)
        if self.n_layers_ < 3:
            raise ValueError("hidden_features needs a hidden layer, but hidden_layer_sizes is empty")
        return self._as_input(network.output_of(self.model_[:-1], x), X)

    # What a subclass gives

    def _samples(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, is_training: bool) -> Samples:
        """With `reset`, it also sets `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def _loss(self) -> tuple[_core.PerceptronLoss, float]:
        """The loss, and what `loss_` multiplies it by."""
        raise NotImplementedError

    def _score_of(self, scores: Array, samples: Samples) -> float:
        raise NotImplementedError

    def _class_weights(self, samples: Samples, incremental: bool) -> Array | None:
        return None

    def _strata(self, samples: Samples) -> Array | None:
        return None

    # Training

    def _forget(self) -> None:
        """Drops what the next training would otherwise go on from, or leave standing."""
        records = "loss_curve_", "best_loss_", "validation_scores_", "best_validation_score_"
        for name in ("model_", "feature_names_in_", "_announced", *records):
            self.__dict__.pop(name, None)

    def _check_partial_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            self._validate_params()
            self._forget()
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True, since a call is only one epoch")

    def _has_partial_fit(self) -> bool:
        if self.solver not in ("sgd", "adam"):
            raise AttributeError(f"partial_fit needs a stochastic solver, 'sgd' or 'adam', but it is {self.solver!r}")
        return True

    def _train(self, X: Any, y: Any, weights: Any, validation: Sequence[Any] = (), *, incremental: bool) -> None:
        hidden, is_new = self._hidden_widths(), not self.__sklearn_is_fitted__()
        if self.solver == "lbfgs" and (self.dropout or any(each is not None for each in validation)):
            raise ValueError("dropout and X_val need a stochastic solver, 'sgd' or 'adam', but it is 'lbfgs'")
        if is_new:
            self._fitted_dtype = inputs.checked_dtype(self.dtype)
        samples = self._samples(X, y, weights, reset=is_new, is_training=True)
        self._fitted_dtype = samples.x.dtype
        held_out = self._given_validation(*validation)
        by_class = self._class_weights(samples, incremental)

        random = check_random_state(self.random_state)
        self._prepare_model([self.n_features_in_, *hidden, self.n_outputs_], random)
        if self.solver == "lbfgs":
            fit_by_lbfgs(self, samples.scaled(by_class))
        else:
            Epochs(self, samples, by_class, held_out, random).run(incremental)
        if not all(inputs.is_finite(view) or np.isfinite(view).all() for view in self._views):
            raise diverged("a weight has overflowed")

    def _hidden_widths(self) -> list[int]:
        sizes = self.hidden_layer_sizes
        widths: list[Any] = list(sizes) if isinstance(sizes, Iterable) else [sizes]
        if not all(isinstance(width, Integral) and int(width) > 0 for width in widths):
            raise ValueError(f"hidden_layer_sizes must be > 0 and whole, got {widths}")
        return [int(width) for width in widths]

    def _given_validation(self, x: Any = None, y: Any = None, weights: Any = None) -> Samples | None:
        if x is None and y is None and weights is None:
            return None
        if x is None or y is None:
            raise ValueError("a validation set needs both X_val and y_val")
        return self._samples(x, y, weights, reset=False, is_training=False)

    def _prepare_model(self, widths: list[int], random: np.random.RandomState) -> None:
        form = self.activation, self.dropout
        if not self.__sklearn_is_fitted__():
            self.model_ = network.assemble(network.new_layers(widths, form[0], self._fitted_dtype, random), *form)
            self.n_layers_, self.n_iter_, self.t_, self._epochs_without_gain = len(widths), 0, 0, 0
        else:
            if (before := [len(bias) for bias in self.intercepts_[:-1]]) != widths[1:-1]:
                raise ValueError(f"cannot go on from hidden layers of {before} with hidden_layer_sizes={widths[1:-1]}")
            if form != self._form:
                self.model_ = network.assemble(network.layers_of(self.model_), *form)
            # Into new memory: as in scikit-learn, training spares arrays that were replaced, and "lbfgs" spares all.
            if self._take_assigned_weights() or self.solver == "lbfgs":
                for parameter in self.model_.parameters():
                    parameter.data = parameter.numpy()
        self._form: tuple[str | nn.Module, float] = form
        self._show_weights()

    # The weights: `coefs_` and `intercepts_` share the model's memory, until a user assigns other arrays to them

    def _show_weights(self) -> None:
        self._views = network.views_of(network.layers_of(self.model_))
        self.coefs_, self.intercepts_ = self._views[: self.n_layers_ - 1], self._views[self.n_layers_ - 1 :]

    def _take_assigned_weights(self) -> bool:
        """Whether any is a user's array."""
        shown = [*self.coefs_, *self.intercepts_]
        if len(shown) == len(self._views) and all(map(operator.is_, shown, self._views)):
            return False
        network.follow(network.layers_of(self.model_), self._views, shown)
        return True

    def __copy__(self: Self) -> Self:
        return copy.deepcopy(self)  # with one `model_`, weights assigned to either would reach both

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._take_assigned_weights()
        return {name: value for name, value in vars(self).items() if name not in ("coefs_", "intercepts_", "_views")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.__sklearn_is_fitted__():
            self._show_weights()

    # Prediction

    def _checked_x(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        self._take_assigned_weights()
        return inputs.checked_x(self, X, self._fitted_dtype)

    def _scores(self, X: Any) -> Array:
        x = self._checked_x(X)
        return network.output_of(self.model_, x)

    def _as_input(self, output: Array, X: Any) -> Array:
        """float64 input gives float64 output, even from float32 weights."""
        if output.dtype == np.float64 or self.dtype is not None:
            return output
        dtypes = X.dtypes if hasattr(X, "dtypes") else [getattr(X, "dtype", np.float64)]
        return output.astype(np.float64) if any(dtype == np.float64 for dtype in dtypes) else output

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
