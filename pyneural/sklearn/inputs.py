"""Checks of an estimator's data. scikit-learn's own cost more than a small batch, so plainly good data skips them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import column_or_1d
from sklearn.utils.validation import _check_sample_weight, validate_data

from pyneural import _core
from pyneural._arrays import row_major_copy
from pyneural.sklearn.network import Array

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class Samples(NamedTuple):
    x: Any  # an array with contiguous rows, or a CSR matrix
    y: Array  # class numbers, or a row of numbers for each sample
    weights: Array | None

    def take(self, rows: Array) -> "Samples":
        return Samples(self.x[rows], self.y[rows], None if self.weights is None else self.weights[rows])

    def scaled(self, factors: Array | None) -> "Samples":
        if factors is None:
            return self
        return self._replace(weights=factors if self.weights is None else self.weights * factors)


def checked_dtype(dtype: Any) -> np.dtype[Any] | None:
    if dtype is not None and np.dtype(dtype) not in _FLOATS:
        raise ValueError(f"dtype must be float32, float64 or None, got {dtype!r}")
    return None if dtype is None else np.dtype(dtype)


def checked_x(estimator: Any, x: Any, dtype: np.dtype[Any]) -> Any:
    """For a fitted estimator."""
    if hasattr(estimator, "feature_names_in_"):
        values = x.to_numpy(dtype) if _is_frame_of(x, estimator.feature_names_in_) else None
    else:
        values = x
    if _is_plain(values, dtype, estimator.n_features_in_):
        return values
    return validate_data(estimator, x, accept_sparse="csr", dtype=dtype, reset=False)


def checked_x_and_y(
    estimator: Any, x: Any, y: Any, dtype: np.dtype[Any] | None, *, reset: bool, y_numeric: bool
) -> tuple[Any, Any]:
    """Without a `dtype`, float32 stays and the rest becomes float64. A single column of targets becomes a vector."""
    is_plain = not hasattr(estimator, "feature_names_in_") and _is_plain(
        x, dtype, None if reset else estimator.n_features_in_
    )
    if is_plain and _is_plain_target(y, x.shape[0]):
        estimator.n_features_in_ = x.shape[1]
    else:
        options = dict(accept_sparse="csr", dtype=_FLOATS if dtype is None else dtype, multi_output=True)
        x, y = validate_data(estimator, x, y, y_numeric=y_numeric, reset=reset, **options)
    if isinstance(x, np.ndarray) and not x.flags.c_contiguous:
        x = row_major_copy(x)
    return x, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y


def checked_weights(sample_weight: Any, x: Any) -> Array | None:
    if sample_weight is None:
        return None
    weights: Array = _check_sample_weight(sample_weight, x, dtype=x.dtype, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("sample_weight is zero for every row")
    return weights


def is_finite(array: Array) -> bool:
    """For contiguous floats. It may also say no to values whose squares overflow."""
    flat: Any = array.ravel("K")
    return _core.dot(flat, flat) < np.inf


def _is_frame_of(x: Any, names: Array) -> bool:
    """Whether it is a pandas DataFrame with these columns, of NumPy's real dtypes."""
    if not (hasattr(x, "iloc") and x.ndim == 2 and x.columns.tolist() == names.tolist()):
        return False
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in set(x.dtypes.tolist()))


def _is_plain(x: Any, dtype: np.dtype[Any] | None, features: int | None) -> bool:
    values = x.data if type(x) in (csr_matrix, csr_array) else x
    if type(values) is not np.ndarray or x.ndim != 2 or not values.size or not values.flags.forc:
        return False
    return features in (None, x.shape[1]) and x.dtype in (_FLOATS if dtype is None else (dtype,)) and is_finite(values)


def _is_plain_target(y: Any, rows: int) -> bool:
    if type(y) is not np.ndarray or y.shape != (rows,):
        return False
    return y.dtype.kind in "iub" or (y.dtype.kind == "f" and bool(np.isfinite(y).all()))
