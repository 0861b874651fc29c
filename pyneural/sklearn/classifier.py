"""The classifier."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.metaestimators import available_if

from pyneural import _core, nn
from pyneural.sklearn import inputs, network
from pyneural.sklearn.base import Perceptron
from pyneural.sklearn.inputs import Samples
from pyneural.sklearn.labels import Labels
from pyneural.sklearn.network import Array
from pyneural.sklearn.options import CONSTRAINTS

Self = TypeVar("Self", bound="MLPClassifier")


class _Classifying(Perceptron):
    classes_: Array
    _labels: Labels
    _announced: Array | None = None  # the classes that the first call of partial_fit named


@dataclass(repr=False, eq=False)
class MLPClassifier(ClassifierMixin, _Classifying):  # type: ignore[misc]
    """A multi-layer perceptron for binary, multi-class and multi-label targets.

    It has the parameters, methods and fitted attributes of `sklearn.neural_network.MLPClassifier`, and these too.

    Args:
        activation: Also "leaky_relu", "gelu", "silu", "elu", "softplus", or a layer such as `nn.LeakyReLU(0.2)`.
        dropout: The share of each hidden layer's units that a training step leaves out.
        class_weight: "balanced", or a weight for each class, as in scikit-learn's other classifiers.
        dtype: float32 or float64. If left out, float32 for float32 input and float64 for all else.

    Attributes:
        model_: The `nn.Sequential` inside, which gives the scores before the softmax or sigmoid.
    """

    hidden_layer_sizes: int | Iterable[int] = (100,)
    activation: str | nn.Module = "relu"
    _: KW_ONLY
    class_weight: Mapping[Any, float] | Sequence[Mapping[Any, float]] | str | None = None

    loss: ClassVar[str] = "log_loss"
    _parameter_constraints: ClassVar = {**CONSTRAINTS, "class_weight": [None, StrOptions({"balanced"}), dict, list]}

    @available_if(Perceptron._has_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self: Self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Trains for one more epoch, on these rows. The first call must name all `classes`."""
        self._check_partial_fit()
        named = None if classes is None else Labels(np.asarray(classes)).classes
        if not self.__sklearn_is_fitted__():
            if named is None:
                raise ValueError("the first call of partial_fit needs classes=, with every class that will come")
            self._announced = named
        elif named is not None and not np.array_equal(named, self.classes_):
            raise ValueError(f"classes={named} is not the same as the model was first given, {self.classes_}")
        self._train(X, y, sample_weight, incremental=True)
        return self

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class, or for a multi-label target a 0 or 1 for each label."""
        scores = self._scores(X)
        if not inputs.is_finite(scores) and np.isnan(scores).any():
            raise ValueError("a score is NaN, and picks no class: a weight is not finite, or X is too large")
        labels: Array = self._labels.decode(self._labels.choose(scores))
        return labels

    def predict_proba(self, X: Any) -> Array:
        """Each row's probabilities, in the order of `classes_`."""
        scores = self._scores(X)
        if self.n_outputs_ == 1:
            scores = np.concatenate([-scores, scores], axis=1)
        return self._as_input(network.activated(self.out_activation_, scores), X)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def _samples(self, X: Any, y: Any, sample_weight: Any, *, reset: bool, is_training: bool) -> Samples:
        x, y = inputs.checked_x_and_y(self, X, y, self._fitted_dtype, reset=reset, y_numeric=False)
        if reset:
            self._labels = labels = Labels(y if self._announced is None or y.ndim == 2 else self._announced)
            self.classes_ = labels.classes if self._announced is None else self._announced
            if len(self.classes_) != len(labels.classes):
                raise ValueError(f"classes={self.classes_} must name each of the {labels.outputs} columns of `y`")
            self.n_outputs_, self.out_activation_ = labels.outputs, "softmax" if labels.is_multiclass else "logistic"
        encoded = self._labels.encode(y, needs_all=self.warm_start and is_training and not reset)
        return Samples(x, encoded, inputs.checked_weights(sample_weight, x))

    def _class_weights(self, samples: Samples, incremental: bool) -> Array | None:
        if self.class_weight is None:
            return None
        if incremental and self.class_weight == "balanced":
            raise ValueError("partial_fit cannot know the counts that class_weight='balanced' needs; pass the weights")
        if self._labels.is_multilabel:
            weights = compute_sample_weight(self.class_weight, samples.y.astype(int))
        elif isinstance(self.class_weight, list):
            raise ValueError("class_weight may be a list only for a multi-label target, with a dict for each label")
        else:
            known = dict(classes=self.classes_, y=self.classes_[samples.y], sample_weight=samples.weights)
            weights = np.nan_to_num(compute_class_weight(self.class_weight, **known), nan=np.nan, posinf=0)[samples.y]
        if not (weights >= 0).all() or not weights.any():
            raise ValueError(f"class_weight must not be negative, nor zero for every row, got {self.class_weight}")
        return np.asarray(weights)

    def _strata(self, samples: Samples) -> Array | None:
        return None if self._labels.is_multilabel else samples.y

    def _loss(self) -> tuple[_core.PerceptronLoss, float]:
        return _core.PerceptronLoss(self.out_activation_, 0), 1

    def _score_of(self, scores: Array, samples: Samples) -> float:
        hits = self._labels.choose(scores) == samples.y
        return float(np.average(hits.all(1) if hits.ndim == 2 else hits, weights=samples.weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
