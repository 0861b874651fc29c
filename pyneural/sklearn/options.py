"""The keyword parameters that both estimators take."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn import neural_network
from sklearn.utils._param_validation import Interval, StrOptions

from pyneural import nn
from pyneural.sklearn.network import ACTIVATIONS

CONSTRAINTS: dict[str, Any] = {
    **neural_network.MLPClassifier._parameter_constraints,
    "activation": [StrOptions(set(ACTIVATIONS)), nn.Module],
    "dropout": [Interval(Real, 0, 1, closed="left")],
    "dtype": [None, str, type, np.dtype],
}


@dataclass(kw_only=True, repr=False, eq=False)
class Options:
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    dtype: DTypeLike | None = None
