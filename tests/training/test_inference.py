import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import metrics as reference
from toy_training import InPython, Spy, assert_same, classification, mlp, regression

import pyneural as pn
from pyneural import functional as F
from pyneural import nn


@pytest.mark.parametrize("wrap", [lambda model: model, InPython], ids=["native", "python"])
def test_predict_is_in_evaluation_mode_and_the_same_in_any_batch(wrap):
    x, model = regression(2500)[0], wrap(mlp(3, nn.BatchNorm1d(8), nn.Dropout()))
    before = model.state_dict()
    outputs = [pn.predict(model, x, batch_size=size) for size in (None, None, 2, 7, 10**6)]
    outputs.append(np.concatenate([pn.predict(model, x[:1]), pn.predict(model, x[1:900]), pn.predict(model, x[900:])]))
    assert all(module.training for module in model.modules())
    assert_same(model, before)
    wanted = model.eval()(x).detach().numpy()
    assert all(type(output) is np.ndarray and np.array_equal(output, wanted) for output in outputs)
    assert pn.predict(model, x[:0]).shape == (0, 3)


@pytest.mark.parametrize("wrap", [lambda model: model, InPython], ids=["native", "python"])
@pytest.mark.parametrize("rows", [3, 3000])
def test_a_prediction_is_the_callers_own(wrap, rows):
    x = np.ones((rows, 2, 2), np.float32)
    pn.predict(wrap(nn.Sequential(nn.Flatten())), x)[:] = 0
    assert x.all()
    assert pn.predict(wrap(nn.Tanh()), x.astype(float)).dtype == np.float32
    assert pn.predict(wrap(nn.Linear(2, 1).double()), x).dtype == np.float64


def test_evaluation_mode_holds_for_one_thread_only():
    class Waiting(nn.Module):
        def forward(self, x):
            seen.append((self.training, pn.is_grad_enabled()))
            other = threading.Thread(target=lambda: seen.append((self.training, pn.is_grad_enabled())))
            other.start(), other.join()
            raise LookupError

    seen, model = [], Waiting()
    with pytest.raises(LookupError):
        pn.predict(model, np.ones((2, 2)))
    assert seen == [(False, False), (True, True)] and model.training and pn.is_grad_enabled()


@pytest.mark.parametrize("wrap", [lambda model: model, InPython], ids=["native", "python"])
def test_many_threads_predict_at_once(wrap):
    model = wrap(mlp(300, nn.Dropout(), features=200))
    inputs = [regression(rows, 200, seed=rows)[0] for rows in (1, 2, 5, 30, 100, 400, 1000, 1500)] * 10
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda x: pn.predict(model, x), inputs))
    assert all(np.array_equal(output, pn.predict(model, x)) for x, output in zip(inputs, outputs, strict=True))


@pytest.mark.parametrize("batch_size", [1, 2, 4])
def test_a_recurrent_state_is_joined_along_its_batch_axis(batch_size):
    model, x = nn.LSTM(3, 4, 2, batch_first=True), np.random.default_rng(0).random((6, 4, 3))
    (output, state), (wanted, wanted_state) = pn.predict(model, x, batch_size=batch_size), pn.predict(model, x)
    assert np.array_equal(output, wanted) and np.array_equal(state, wanted_state) and state[0].shape == (2, 6, 4)


def test_time_is_never_cut_into_batches():
    model, x = nn.Sequential(nn.TransformerEncoderLayer(4, 1, 4, batch_first=False)), np.ones((40, 2, 4))
    assert pn.predict(model, x).shape == x.shape
    for call in (lambda: pn.predict(model, x, batch_size=8), lambda: pn.fit(model, x, x, loss=nn.MSELoss())):
        with pytest.raises(ValueError, match="batch_first"):
            call()


def test_outputs_that_are_not_one_row_for_each_row():
    class Apply(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.forward = function

    x = regression(7)[0]
    assert np.array_equal(pn.predict(Apply(lambda x: x.reshape(-1)), x, batch_size=2), x.ravel())
    assert np.array_equal(pn.predict(Apply(lambda x: {"best": x.argmax(1)}), x, batch_size=2)["best"], x.argmax(1))
    for function in (lambda x: x.sum(), lambda x: x.sum(0)):
        with pytest.raises(ValueError, match="batch_size=7"):
            pn.predict(Apply(function), x, batch_size=2)


def test_a_large_set_is_run_in_bounded_batches():
    model = Spy(nn.Identity())
    (
        pn.predict(model, np.ones((5000, 2))),
        pn.evaluate(model, np.ones((50, 2**16)), np.ones((50, 2**16)), metrics=["mae"]),
    )
    assert max(len(batch) for batch in model.batches(False)) <= 1024
    assert max(batch.size for batch in model.batches(False)) <= 2**20


@pytest.mark.parametrize("batch_size", [None, 1, 4])
@pytest.mark.parametrize(
    ("loss", "wanted"),
    [
        (nn.L1Loss(), 2),
        (nn.L1Loss(reduction="sum"), 10),
        (nn.L1Loss(reduction="none"), 2),
        (lambda a, b: (a - b).amax(), 10),
    ],
)
def test_the_loss_is_what_one_batch_would_give(batch_size, loss, wanted):
    scores = pn.evaluate(
        nn.Identity(), np.array([[0.0], [0], [0], [0], [10]]), np.zeros((5, 1)), loss=loss, batch_size=batch_size
    )
    assert scores == {"loss": wanted} and type(scores["loss"]) is float


@pytest.mark.parametrize("as_function", [False, True])
def test_class_weights_and_ignored_labels_count_as_in_one_batch(as_function):
    (x, y), layer = classification(features=3), nn.CrossEntropyLoss(weight=np.array([0.1, 1, 7]))
    y[:9] = -100
    scores = pn.evaluate(nn.Identity(), x, y, loss=(lambda a, b: layer(a, b)) if as_function else layer, batch_size=4)
    assert scores["loss"] == pytest.approx(layer(x, y).item())


RNG = np.random.default_rng(0)
SCORES, LABELS = RNG.standard_normal((90, 3)).round(1).astype(np.float32), RNG.integers(0, 3, 90)
FLAGS, CHANCES = RNG.random((90, 3)) < 0.4, 1 / (1 + np.exp(-SCORES))
SOFTMAX = np.exp(SCORES, dtype=float) / np.exp(SCORES, dtype=float).sum(1, keepdims=True)


def binary(flags, scores):
    return [
        reference.accuracy_score(flags, scores > 0),
        reference.f1_score(flags, scores > 0),
        reference.roc_auc_score(flags, scores),
    ]


def multi_class(labels):
    guesses, area = SCORES.argmax(1), reference.roc_auc_score(labels, SOFTMAX, multi_class="ovr")
    return [reference.accuracy_score(labels, guesses), reference.f1_score(labels, guesses, average="macro"), area]


@pytest.mark.parametrize(
    ("output", "y", "loss", "wanted"),
    [
        (SCORES, LABELS, None, multi_class(LABELS)),
        (SCORES, np.eye(3)[LABELS], nn.CrossEntropyLoss(), multi_class(LABELS)),
        (
            SCORES.reshape(30, 3, 3).transpose(0, 2, 1),
            LABELS.reshape(30, 3),
            nn.CrossEntropyLoss(),
            multi_class(LABELS),
        ),
        (SCORES.reshape(18, 5, 3), LABELS.reshape(18, 5), None, multi_class(LABELS)),
        (np.r_[SCORES, SCORES], np.r_[LABELS, [-100] * 90], None, multi_class(LABELS)),
        (SCORES[:, :1], FLAGS[:, 0], nn.BCEWithLogitsLoss(), binary(FLAGS[:, 0], SCORES[:, 0])),
        (CHANCES[:, :1], FLAGS[:, :1].astype(float), nn.BCELoss(), binary(FLAGS[:, 0], SCORES[:, 0])),
        (np.c_[np.zeros(90), SCORES[:, 0]], FLAGS[:, 0].astype(int), None, binary(FLAGS[:, 0], SCORES[:, 0])),
        (
            SCORES,
            FLAGS,
            nn.BCEWithLogitsLoss(),
            np.mean([binary(*pair) for pair in zip(FLAGS.T, SCORES.T, strict=True)], 0),
        ),
    ],
)
def test_class_metrics_agree_with_scikit_learn(output, y, loss, wanted):
    scores = pn.evaluate(nn.Identity(), output, y, loss=loss, metrics=["accuracy", "f1", "auc"], batch_size=7)
    assert [scores["accuracy"], scores["f1"], scores["auc"]] == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize(("output", "y"), [(SCORES, SOFTMAX), (SCORES[:, :1] + 10000, SOFTMAX[:, 0] + 10000)])
def test_regression_metrics_agree_with_scikit_learn(output, y):
    scores = pn.evaluate(nn.Identity(), output, y, metrics=["mae", "r2", reference.mean_squared_error], batch_size=7)
    wanted = [reference.mean_absolute_error, reference.r2_score, reference.mean_squared_error]
    assert list(scores.values()) == pytest.approx([function(y, output) for function in wanted])
    assert list(scores) == ["mae", "r2", "mean_squared_error"]


def test_functions_of_one_name_are_numbered_or_named():
    functions = [lambda y, output: len(y), lambda y, output: output.size]
    assert pn.evaluate(nn.Identity(), SCORES, LABELS, metrics=functions) == {"<lambda>": 90, "<lambda>_2": 270}
    assert pn.evaluate(nn.Identity(), SCORES, LABELS, metrics={"rows": functions[0]}, batch_size=7) == {"rows": 90}


def test_metrics_hide_no_fault():
    assert np.isnan(pn.evaluate(nn.Identity(), SCORES * np.nan, LABELS, metrics=["accuracy"])["accuracy"])
    for output, y, message in [
        (SCORES, LABELS + 1, "label 3"),
        (SCORES[:, :1], LABELS, "labels 0 and 1"),
        (SCORES, FLAGS[:, :2], "cannot match"),
    ]:
        with pytest.raises(ValueError, match=message):
            pn.evaluate(nn.Identity(), output, y, metrics=["accuracy"])
    with pytest.raises(ValueError, match="nothing to measure"):
        pn.evaluate(nn.Identity(), SCORES, LABELS)
    with pytest.raises(ValueError, match="0 rows"):
        pn.evaluate(nn.Identity(), SCORES[:0], LABELS[:0], metrics=["accuracy"])


def test_summary():
    shared = nn.Linear(4, 4).requires_grad_(False)
    model = nn.Sequential(nn.Linear(None, 4), nn.ReLU(), InPython(nn.Sequential(shared, shared)), nn.Linear(4, 300))
    assert [line.split() for line in pn.summary(model, np.ones((2, 5))).splitlines() if line[0] != "-"] == [
        line.split()
        for line in [
            "Layer Output shape Parameters",
            "Sequential (2, 300) 1,544",
            "0: Linear (2, 4) 24",
            "1: ReLU (2, 4) 0",
            "2: InPython (2, 4) 20",
            "body: Sequential (2, 4) 20",
            "0: Linear (2, 4) 20",
            "3: Linear (2, 300) 1,500",
            "1,544 parameters, 1,524 trainable",
        ]
    ]
    assert not any("forward" in vars(module) for module in model.modules()) and shared._native() is not None


@pytest.mark.parametrize("labels", [2, 3])
def test_flags_are_not_read_as_one_hot_in_a_batch_whose_rows_have_one_each(labels):
    x, model = regression()[0], mlp(labels)
    y, output = x[:, :labels] > 0.3, pn.predict(model, x)
    expected = {
        "accuracy": ((output > 0) == y).mean(),
        "f1": reference.f1_score(y, output > 0, average="macro"),
        "auc": reference.roc_auc_score(y, output),
    }
    assert pn.evaluate(model, x, y, metrics=list(expected), batch_size=1) == pytest.approx(expected)


def test_a_class_metric_refuses_targets_with_swapped_axes():
    with pytest.raises(ValueError, match="cannot match"):
        pn.evaluate(nn.Identity(), np.ones((4, 2, 3)), np.ones((4, 3, 2)), metrics=["accuracy"])


def test_a_model_with_only_buffers_computes_in_their_dtype():
    model = nn.BatchNorm1d(1, affine=False).double()
    assert pn.predict(model, np.ones((2, 1))).dtype == np.float64


def test_functions_that_default_to_training_follow_predict():
    class Careless(nn.Module):
        def __init__(self):
            self.register_buffer("moments", pn.ones(2, 5))

        def forward(self, x):
            F.batch_norm(x, *self.moments, training=True)
            return F.dropout(x), F.scaled_dot_product_attention(x, x, x, dropout_p=0.5), F.dropout(x, training=True)

    model, x = Careless(), regression()[0]
    default, attended, insisting = pn.predict(model, x)
    assert np.array_equal(default, x) and np.array_equal(attended, F.scaled_dot_product_attention(x, x, x))
    assert (model.moments == 1).all() and (insisting == 0).any() and (model(x)[0] == 0).any()


def test_a_batch_with_no_weight_still_adds_its_smoothed_loss():
    model, x, y = nn.Linear(3, 2), np.arange(24).reshape(8, 3) / 10, np.array([0, 0, 0, 0, 1, 1, 0, 1])
    loss = nn.CrossEntropyLoss(weight=pn.tensor([0, 1]), label_smoothing=0.2)
    whole = loss(model(x), y).item()
    assert pn.evaluate(model, x, y, loss=loss, batch_size=4)["loss"] == pytest.approx(whole)
