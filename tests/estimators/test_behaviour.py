"""What the estimators add to scikit-learn's, and how they meet mistakes."""

import _thread
import copy
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracle import assert_close, normal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import mean_absolute_error, mean_pinball_loss

import pyneural as pn
from pyneural import nn
from pyneural.sklearn import MLPClassifier, MLPRegressor
from pyneural.sklearn.network import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = normal(300, 4)
Y = (X[:, 0] * X[:, 1] > 0).astype(int)


def quick(kind=MLPClassifier, **options):
    return kind(**dict(hidden_layer_sizes=(16,), learning_rate_init=0.03, max_iter=60, random_state=0) | options)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_solver_reads_digits(solver, dtype):
    x, y = load_digits(return_X_y=True)
    estimator = quick(solver=solver, dtype=dtype, hidden_layer_sizes=40, learning_rate_init=0.02)
    assert estimator.fit(x[::2] / 16, y[::2]).score(x[1::2] / 16, y[1::2]) > 0.92
    assert estimator.coefs_[0].dtype == estimator.predict_proba(x[:1]).dtype == dtype


@pytest.mark.parametrize(
    "activation",
    [*sorted(set(ACTIVATIONS) - {"identity"}), nn.LeakyReLU(0.2), nn.Activation(np.abs, np.sign)],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array], ids=["dense", "sparse"])
def test_activations(activation, form):
    assert quick(activation=activation, batch_size=50, learning_rate_init=0.05).fit(form(X), Y).score(X, Y) > 0.9


def test_dropout_acts_in_training_only_and_follows_random_state():
    before = pn.get_rng_state()
    plain, first, second = (quick(dropout=rate).fit(X, Y) for rate in (0, 0.5, 0.5))
    np.testing.assert_equal(pn.get_rng_state(), before)
    assert first.loss_curve_ == second.loss_curve_ and first.loss_ > 1.5 * plain.loss_
    np.testing.assert_equal(first.predict_proba(X), first.predict_proba(X))
    assert_close(first.model_(X).sigmoid(), first.predict_proba(X)[:, 1:], 1e-12)


def test_each_partial_fit_drops_other_units():
    estimator = quick(MLPRegressor, dropout=0.5, learning_rate_init=1e-30)
    assert len({estimator.partial_fit(X, Y).loss_ for _ in range(3)}) == 3


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_class_weights_are_sample_weights(solver):
    y = np.where(X[:, 0] > 1, "rare", "common")
    balanced = {label: len(y) / 2 / (y == label).sum() for label in ("rare", "common")}
    expected = quick(solver=solver, max_iter=9).fit(X, y, [balanced[label] for label in y])
    for class_weight in ("balanced", balanced):
        assert_close(
            quick(solver=solver, max_iter=9, class_weight=class_weight).fit(X, y).coefs_[0], expected.coefs_[0], 1e-9
        )


def test_class_weights_for_several_labels():
    y, weights = X[:, :2] > 0, [{0: 1, 1: 3}, {0: 2, 1: 1}]
    expected = quick().fit(X, y, np.where(y[:, 0], 3, 1) * np.where(y[:, 1], 1, 2))
    assert quick(class_weight=weights).fit(X, y).loss_curve_ == expected.loss_curve_


@pytest.mark.parametrize(
    ("options", "measure"),
    [
        ({"loss": "absolute_error"}, mean_absolute_error),
        ({"loss": "huber", "delta": 0.3}, lambda y, out: pn.functional.huber_loss(out, y, delta=0.3).item()),
        ({"loss": "quantile", "quantile": 0.9}, lambda y, out: mean_pinball_loss(y, out, alpha=0.9)),
    ],
)
def test_more_losses(options, measure):
    y = X[:, :2] + normal(300, 2) ** 3
    estimator = quick(MLPRegressor, solver="lbfgs", alpha=0, hidden_layer_sizes=(), **options).fit(X, y)
    assert estimator.loss_ == pytest.approx(measure(y, estimator.predict(X)))
    assert (y < estimator.predict(X)).mean() == pytest.approx(options.get("quantile", 0.5), abs=0.06)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_a_given_validation_set(kind):
    held_out = dict(X_val=X[200:], y_val=Y[200:], sample_weight_val=np.arange(100))
    stopped = quick(kind, early_stopping=True, max_iter=999).fit(X[:200], Y[:200], **held_out)
    assert stopped.t_ == 200 * stopped.n_iter_ < 200 * 999
    assert stopped.score(*held_out.values()) == pytest.approx(max(stopped.validation_scores_))
    watched = quick(kind).fit(X[:200], Y[:200], **held_out)
    assert watched.loss_curve_ == quick(kind).fit(X[:200], Y[:200]).loss_curve_
    assert watched.score(*held_out.values()) == pytest.approx(watched.validation_scores_[-1])


def test_the_validation_split_has_each_class_in_its_share_where_it_can():
    x, y = np.zeros((100, 1)), np.repeat([0, 1, 2], [60, 30, 10])
    for seed in range(5):
        assert (
            quick(early_stopping=True, random_state=seed, learning_rate_init=0.3).fit(x, y).best_validation_score_
            == 0.6
        )
    assert quick(early_stopping=True).fit(x[:91], y[:91]).n_outputs_ == 3


def test_hidden_features_feed_the_last_layer():
    estimator = quick(MLPRegressor, hidden_layer_sizes=(8, 5), dropout=0.1).fit(X, Y)
    features = estimator.hidden_features(X)
    assert features.shape == (300, 5)
    assert_close(features @ estimator.coefs_[-1][:, 0] + estimator.intercepts_[-1], estimator.predict(X), 1e-12)


def test_weights_may_be_changed_in_any_way():
    estimator = quick(MLPRegressor, hidden_layer_sizes=(), learning_rate_init=1e-30).fit(X, Y)
    estimator.coefs_[0][:], estimator.intercepts_[0] = 0, np.array([2.0])
    assert set(estimator.predict(X)) == {2}
    estimator.intercepts_[0] += 1
    estimator.coefs_ = [np.eye(4)[:, :1]]
    assert_close(estimator.predict(X), X[:, 0] + 3, 1e-12)
    assert_close(estimator.partial_fit(X, Y).predict(X), X[:, 0] + 3, 1e-12)
    nn.init.zeros_(estimator.model_[0].weight)
    assert not estimator.coefs_[0].any() and set(estimator.predict(X)) == {3}
    estimator.coefs_ = [np.zeros((1, 4))]
    with pytest.raises(ValueError, match="must keep their shapes"):
        estimator.predict(X)


@pytest.mark.parametrize("labels", [["yes", "no"], [3, 7], [False, True], [1.0, 2.0], np.array(["a", "b"], object)])
def test_labels_come_back_as_given(labels):
    y = np.asarray(labels)[Y]
    predicted = quick().fit(X, y).predict(X)
    assert predicted.dtype == np.asarray(list(labels)).dtype and (predicted == y).mean() > 0.9


def test_one_class_and_sparse_labels():
    assert set(quick(max_iter=1).fit(X, ["only"] * 300).predict(X)) == {"only"}
    y = scipy.sparse.csr_matrix(X > 0, dtype=int)
    assert (quick().fit(X, y).predict(X) != y).mean() < 0.05


def test_a_second_fit_starts_afresh():
    reused = quick().fit(pd.DataFrame(X[:, :3], columns=list("abc")), np.arange(300) % 5)
    reused.set_params(solver="lbfgs").fit(X, Y)
    np.testing.assert_equal(reused.coefs_, quick(solver="lbfgs").fit(X, Y).coefs_)
    assert not hasattr(reused, "loss_curve_") and not hasattr(reused, "feature_names_in_")


def test_a_subclass_keeps_fitted_attributes_of_its_own():
    class Centred(MLPClassifier):
        def fit(self, X, y):
            self.mean_ = X.mean(0)
            return super().fit(X - self.mean_, y)

    np.testing.assert_equal(quick(Centred, max_iter=1).fit(X, Y).mean_, X.mean(0))


def test_a_warm_start_may_change_the_solver_and_the_regularisation():
    estimator = quick(solver="lbfgs", warm_start=True).fit(X, Y)
    estimator.set_params(solver="sgd", dropout=0.1, early_stopping=True, max_iter=2).fit(X, Y)
    estimator.set_params(early_stopping=False).partial_fit(X, Y)
    assert len(estimator.loss_curve_) == 3 and estimator.score(X, Y) > 0.9
    assert isinstance(estimator.model_[2], nn.Dropout)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_float32_weights_answer_in_the_inputs_dtype(form):
    estimator = quick(MLPRegressor, max_iter=1).fit(X.astype("float32"), Y)
    assert [estimator.predict(form(X[:2].astype(dtype))).dtype for dtype in ("f4", "f8")] == ["f4", "f8"]


def test_training_leaves_no_gradients_in_the_model():
    for solver in ("adam", "lbfgs"):
        assert all(each.grad is None for each in quick(solver=solver, max_iter=1).fit(X, Y).model_.parameters())


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(X, columns=list("abcd"))
    estimator = quick(max_iter=1).fit(frame, Y)
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(frame[list("bacd")])
    with pytest.warns(UserWarning, match="valid feature names"):
        estimator.predict(X)


def test_a_batch_without_weight_changes_nothing():
    options = dict(solver="sgd", momentum=0, shuffle=False, batch_size=100, max_iter=3)
    weighted = quick(**options).fit(X, Y, np.arange(300) < 200)
    assert_close(weighted.coefs_[0], quick(**options).fit(X[:200], Y[:200]).coefs_[0], 1e-12)


def test_it_trains_under_no_grad():
    with pn.no_grad():
        assert all(quick(solver=solver).fit(X, Y).score(X, Y) > 0.9 for solver in ("adam", "lbfgs"))


def test_verbose(capsys):
    quick(verbose=True, early_stopping=True, tol=1, n_iter_no_change=1).fit(X, Y)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Iteration 1, loss = 0.") and lines[1].startswith("Validation score: 0.")
    assert lines[-1].endswith("Stopping.")


@pytest.mark.parametrize(
    "options", [{"max_iter": 2}, {"solver": "lbfgs", "max_iter": 2}, {"solver": "lbfgs", "max_fun": 3}]
)
def test_running_out_of_iterations_warns_at_the_callers_line(options):
    with pytest.warns(ConvergenceWarning, match=list(options)[-1]) as caught:
        assert quick(**options).fit(X, Y).n_iter_ <= 2
    assert caught[0].filename == __file__


def test_ctrl_c_keeps_what_was_learned():
    estimator = quick(max_iter=10**9, n_iter_no_change=np.inf)
    with pytest.warns(UserWarning, match="interrupted"):
        threading.Timer(0.5, _thread.interrupt_main).start()
        estimator.fit(X, Y)
    assert estimator.loss_curve_[-1] < estimator.loss_curve_[0]


def test_divergence_raises_unless_there_is_a_best_epoch_to_keep():
    options = dict(solver="sgd", activation="identity", learning_rate_init=5)
    with pytest.raises(ValueError, match=r"non-finite.*learning_rate_init"):
        quick(MLPRegressor, **options).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="best epoch is kept"):
        assert np.isfinite(quick(MLPRegressor, early_stopping=True, **options).fit(X, Y).predict(X)).all()


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: quick().predict(X), NotFittedError, "not fitted"),
        (lambda: quick().hidden_features(X), NotFittedError, "not fitted"),
        (lambda: quick(hidden_layer_sizes=()).fit(X, Y).hidden_features(X), ValueError, "needs a hidden layer"),
        (lambda: quick(hidden_layer_sizes=(3, 0)).fit(X, Y), ValueError, "hidden_layer_sizes must be > 0"),
        (lambda: quick(hidden_layer_sizes=(2.5,)).fit(X, Y), ValueError, "whole"),
        (lambda: quick(activation=nn.Linear(16, 16)).fit(X, Y), ValueError, "no parameters"),
        (lambda: quick(dtype="int32").fit(X, Y), ValueError, "dtype must be"),
        (lambda: quick(dtype="float32").fit(X, Y).predict(X * 1e60), ValueError, "too large"),
        (lambda: quick(solver="lbfgs", dropout=0.5).fit(X, Y), ValueError, "stochastic solver"),
        (lambda: quick(solver="lbfgs").fit(X, Y, X_val=X, y_val=Y), ValueError, "stochastic solver"),
        (lambda: quick(solver="lbfgs").partial_fit, AttributeError, "partial_fit"),
        (lambda: quick().fit(X, Y).predict(scipy.sparse.csr_array(X * np.nan)), ValueError, "NaN"),
        (lambda: quick().fit(X, X[:, 0]), ValueError, "Unknown label type"),
        (lambda: quick().fit(X, Y, -np.ones(300)), ValueError, "Negative"),
        (lambda: quick().fit(X, Y, X_val=X), ValueError, "both X_val and y_val"),
        (lambda: quick().fit(X, Y, X_val=X, y_val=Y + 1), ValueError, "classes not in"),
        (lambda: quick().fit(X, Y, X_val=X[:, :3], y_val=Y), ValueError, "3 features"),
        (lambda: quick(class_weight={0: -1, 1: 1}).fit(X, Y), ValueError, "class_weight must"),
        (lambda: quick(class_weight="balanced").partial_fit(X, Y, classes=[0, 1]), ValueError, "cannot know"),
        (lambda: quick().partial_fit(X, X > 0, classes=[0, 1]), ValueError, "each of the 4 columns"),
        (lambda: quick().partial_fit(X, Y), ValueError, "needs classes="),
        (lambda: quick().partial_fit(X, Y, classes=[0, 2]), ValueError, "classes not in"),
        (lambda: quick().fit(X, Y).partial_fit(X, Y, classes=[0, 1, 2]), ValueError, "not the same"),
        (lambda: quick().fit(X, Y).partial_fit(X, X > 0), ValueError, "one label for each row"),
        (lambda: quick(early_stopping=True).partial_fit(X, Y, classes=[0, 1]), ValueError, "early_stopping=True"),
        (lambda: quick(warm_start=True).fit(X, Y).fit(X, Y * 0), ValueError, "same classes"),
        (lambda: quick(warm_start=True).fit(X, Y).set_params(hidden_layer_sizes=3).fit(X, Y), ValueError, r"\[16\]"),
        (lambda: quick(MLPRegressor, early_stopping=True).fit(X[:9], Y[:9]), ValueError, "set is too small"),
        (lambda: quick(MLPRegressor, loss="poisson").fit(X, Y - 1), ValueError, "at least 0"),
        (lambda: quick(MLPRegressor).fit(X, Y).partial_fit(X, X), ValueError, "1 columns"),
        (lambda: quick(MLPRegressor, solver="lbfgs").fit(X * 1e200, Y), ValueError, "non-finite"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mistakes_are_named(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_a_frame_and_an_array_stored_by_columns_give_what_a_plain_array_does():
    x = np.random.default_rng(0).integers(5, size=(50, 3)).astype(float)
    frame = pd.DataFrame(x, columns=list("abc")).astype({"b": int})
    plain, by_columns, named = (
        MLPRegressor(random_state=0).partial_fit(each, x[:, 0]) for each in (x, np.asfortranarray(x), frame)
    )
    assert np.array_equal(by_columns.predict(np.asfortranarray(x)), plain.predict(x))
    assert np.array_equal(named.predict(frame), plain.predict(x))
    with pytest.raises(ValueError, match="NaN"):
        named.predict(frame.assign(c=np.nan))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_weights_that_were_put_aside_stay_as_they_were(solver):
    estimator = quick(MLPRegressor, solver=solver, warm_start=True).fit(X, Y)
    expected, kept, twin = estimator.predict(X), (estimator.coefs_, estimator.intercepts_), copy.copy(estimator)
    estimator.coefs_ = [0 * each for each in estimator.coefs_]
    assert len(set(estimator.predict(X))) == 1 and np.array_equal(twin.predict(X), expected)
    estimator.fit(X, 1 - Y)
    estimator.coefs_, estimator.intercepts_ = kept
    assert np.array_equal(estimator.predict(X), expected)


def test_the_output_follows_out_activation_and_hides_no_nan():
    estimator = quick().fit(X, np.arange(300) % 3)
    estimator.out_activation_ = "identity"
    assert np.array_equal(estimator.predict_proba(X), pn.predict(estimator.model_, X))
    estimator.coefs_[0][0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        estimator.predict(X)
