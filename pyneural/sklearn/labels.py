"""A classifier's labels, as the numbers that a loss reads and back."""

from typing import Any

import numpy as np
import scipy.sparse
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.multiclass import unique_labels

from pyneural.sklearn.network import Array


class Labels:
    """Several classes have an output each. Two share one output, and each label of a multi-label target has its own."""

    def __init__(self, y: Any) -> None:
        self._is_sparse = scipy.sparse.issparse(y)
        self.is_multilabel = False
        if _is_discrete(y):
            self.classes: Array = np.unique(y)
        else:
            binarizer = LabelBinarizer().fit(y)  # which refuses continuous and mixed targets
            self.classes, self.is_multilabel = binarizer.classes_, binarizer.y_type_.startswith("multilabel")
        self.is_multiclass = len(self.classes) > 2 and not self.is_multilabel
        self.outputs = len(self.classes) if self.is_multilabel or self.is_multiclass else 1

    def encode(self, y: Any, *, needs_all: bool = False) -> Array:
        """Class numbers, or for a multi-label target a flag for each label."""
        if y.shape[1:] != ((self.outputs,) if self.is_multilabel else ()):
            form = f"a column for each of {self.outputs} labels" if self.is_multilabel else "one label for each row"
            raise ValueError(f"`y` must have {form}, as it had before, but its shape is {y.shape}")
        if self.is_multilabel:
            return np.ascontiguousarray(LabelBinarizer().fit_transform(y), dtype=bool)
        seen = np.unique(y) if _is_discrete(y) else unique_labels(y)
        known = {label: number for number, label in enumerate(self.classes.tolist())}
        if needs_all and set(seen.tolist()) != set(known):
            raise ValueError(f"warm_start needs the same classes as before, {self.classes}, but `y` has {seen}")
        if not set(seen.tolist()) <= set(known):
            raise ValueError(f"`y` has classes not in `classes_`: it has {seen}, and the model knows {self.classes}")
        return np.array([known[label] for label in seen.tolist()], np.int64).take(seen.searchsorted(np.asarray(y)))

    def choose(self, scores: Array) -> Array:
        """The encoded labels that raw scores stand for."""
        if self.is_multilabel:
            return scores > 0
        if self.is_multiclass:
            return np.asarray(scores.argmax(1))
        return np.minimum(scores[:, 0] > 0, len(self.classes) - 1)  # there may be a single class

    def decode(self, encoded: Array) -> Any:
        if not self.is_multilabel:
            return self.classes[encoded]
        return scipy.sparse.csr_matrix(encoded, dtype=int) if self._is_sparse else encoded.astype(int)


def _is_discrete(y: Any) -> bool:
    return isinstance(y, np.ndarray) and y.ndim == 1 and y.size > 0 and y.dtype.kind in "iubU"
