"""scikit-learn's own checks, and its tools."""

import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from pyneural import nn
from pyneural.sklearn import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
both = pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
X, Y = load_iris(return_X_y=True)


@estimator_checks.parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@both
def test_checks_that_are_not_run_by_default(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())
    estimator_checks.check_param_validation(kind.__name__, kind())


@both
def test_parameters_come_in_the_same_order_with_the_same_defaults(kind):
    theirs = getattr(neural_network, kind.__name__)
    for method in ("__init__", "fit", "partial_fit"):
        own, other = (
            [
                (each.name, each.kind, each.default)
                for each in inspect.signature(getattr(cls, method)).parameters.values()
            ]
            for cls in (kind, theirs)
        )
        assert own[: len(other)] == other


@pytest.mark.slow
def test_a_parallel_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(random_state=0))
    grid = {"mlpclassifier__activation": ["relu", nn.LeakyReLU(0.2)], "mlpclassifier__alpha": [1e-4, 1e3]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2).fit(X, Y)
    assert search.best_params_["mlpclassifier__alpha"] == 1e-4 and search.best_score_ > 0.9


@both
@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_restored_estimator_trains_on_as_the_first_does(kind, solver, duplicate):
    first = kind(solver=solver, max_iter=3, random_state=0).fit(X, Y)
    second, before = duplicate(first), copy.deepcopy(first.coefs_)
    second.partial_fit(X, Y)
    np.testing.assert_equal(first.coefs_, before)
    assert not np.array_equal(second.coefs_[0], before[0])
    np.testing.assert_equal(second.coefs_, first.partial_fit(X, Y).coefs_)
    assert not hasattr(clone(first), "coefs_")


def test_a_missing_scikit_learn_is_named_with_its_install_command():
    script = "import sys; sys.modules['sklearn'] = None; import pyneural.sklearn"
    assert (
        "pip install scikit-learn"
        in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
    )
