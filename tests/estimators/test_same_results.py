"""From one random_state, training follows scikit-learn's to rounding."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from oracle import assert_close, normal
from sklearn import neural_network

import pyneural.sklearn

X, MIX = normal(230, 6), normal(6, 3)
TARGETS = {
    "binary": np.where(X @ MIX[:, 0] > 0, 7, 3),
    "multi-class": np.array(["b", "a", "c"])[(X @ MIX).argmax(1)],
    "multi-label": (X @ MIX > 0).astype(int),
    "one output": X @ MIX[:, 0],
    "three outputs": X @ MIX,
    "counts": np.exp(X @ MIX / 3).round(),
}
WEIGHTS = np.abs(normal(230))


def pair(target, **options):
    name = "MLPClassifier" if target in ("binary", "multi-class", "multi-label") else "MLPRegressor"
    defaults = dict(hidden_layer_sizes=(9, 5), alpha=0.3, max_iter=8, learning_rate_init=0.01, random_state=0)
    defaults |= {"loss": "poisson"} if target == "counts" else {}
    return [getattr(package, name)(**defaults | options) for package in (pyneural.sklearn, neural_network)]


def assert_same(target, train, x=X, tolerance=1e-9, **options):
    estimators, heard = pair(target, **options), []
    for estimator in estimators:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            train(estimator, x, TARGETS[target])
        heard.append([warning.category for warning in caught])
    assert heard[0] == heard[1]
    ours, theirs = estimators
    fitted = [{name for name in vars(each) if name.endswith("_")} for each in estimators]
    assert fitted[0] == fitted[1] | {"model_"}
    results = [(name, getattr(ours, name), getattr(theirs, name)) for name in fitted[1] - {"coefs_", "intercepts_"}]
    results += zip("w" * 9, ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=False)
    for method in ("predict", "predict_proba", "predict_log_proba"):
        if hasattr(theirs, method):
            results.append((method, getattr(ours, method)(x), getattr(theirs, method)(x)))
    for name, own, other in results:
        if isinstance(other, np.ndarray):
            assert own.dtype == other.dtype, name
        if np.asarray(other).dtype.kind == "f":
            assert_close(own, other, tolerance, name)
        else:
            assert np.array_equal(own, other), name


def fit(estimator, x, y):
    estimator.fit(x, y)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_targets(target, solver, weights):
    assert_same(target, lambda estimator, x, y: estimator.fit(x, y, weights), solver=solver)


@pytest.mark.parametrize(
    "options",
    [
        *({"activation": name} for name in ("identity", "logistic", "tanh")),
        *({"hidden_layer_sizes": sizes} for sizes in ((), 4, np.array([3, 3, 3]))),
        *({"batch_size": size} for size in (1, 32, 1000)),
        {"shuffle": False, "batch_size": 50, "alpha": 0},
        {"epsilon": 0.1, "beta_1": 0.5, "beta_2": 0.9},
        {"tol": 0.1, "n_iter_no_change": 2, "max_iter": 50},
        {"tol": 10, "n_iter_no_change": np.inf},
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "momentum": 1, "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.3},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.05, "n_iter_no_change": 1, "max_iter": 100},
    ],
    ids=str,
)
def test_options(options):
    assert_same("multi-class", fit, **options)


@pytest.mark.parametrize("target", ["binary", "multi-label", "three outputs", "counts"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_early_stopping(target, weights):
    options = dict(early_stopping=True, validation_fraction=0.2, n_iter_no_change=3, max_iter=100, tol=0.01)
    assert_same(target, lambda estimator, x, y: estimator.fit(x, y, weights), **options)


@pytest.mark.parametrize("options", [{}, {"warm_start": True}, {"warm_start": True, "early_stopping": True}], ids=str)
def test_a_second_fit(options):
    assert_same("binary", lambda estimator, x, y: estimator.fit(x[:99], y[:99]).fit(x, y), **options)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("options", [{}, {"solver": "sgd", "learning_rate": "invscaling"}], ids=str)
def test_partial_fit(target, options):
    def stream(estimator, x, y):
        classes = {"classes": np.unique(y) if y.ndim == 1 else range(3)} if hasattr(estimator, "predict_proba") else {}
        estimator.partial_fit(x[:2], y[:2], **classes)
        for start in range(2, len(x), 57):
            estimator.partial_fit(x[start : start + 57], y[start : start + 57], WEIGHTS[start : start + 57])

    assert_same(target, stream, **options)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1],
        X.astype(">f8"),
        X.round().astype(int),
        X.tolist(),
        scipy.sparse.csr_matrix(X * (X > 0)),
        scipy.sparse.csc_array(X * (X > 0)),
    ],
    ids=["Fortran", "reversed", "big-endian", "integers", "lists", "CSR", "CSC"],
)
def test_inputs(x):
    assert_same("binary", fit, x, early_stopping=True)


@pytest.mark.parametrize("target", ["binary", "multi-class"])
def test_float32_stays(target):
    assert_same(target, fit, X.astype(np.float32), 1e-4)


@pytest.mark.parametrize("target", ["binary", "multi-class", "multi-label", "one output", "counts"])
@pytest.mark.parametrize("x", [X, scipy.sparse.csr_array(X)], ids=["dense", "sparse"])
def test_lbfgs_finds_the_same_minimum_of_a_convex_loss(target, x):
    ours, theirs = (
        each.fit(x, TARGETS[target], WEIGHTS)
        for each in pair(target, solver="lbfgs", hidden_layer_sizes=(), alpha=3, max_iter=200, tol=1e-7)
    )
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-6)
    assert_close(ours.coefs_[0], theirs.coefs_[0], 2e-3)
    assert {name for name in vars(ours) if name.endswith("_")} - set(vars(theirs)) == {"model_"}
