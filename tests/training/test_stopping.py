"""Validation, early stopping, callbacks and checkpoints."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from toy_training import Spy, assert_same, classification, mlp, regression, weights

import pyneural as pn
from pyneural import nn, optim


def held_out_rows(y, fraction, loss, outputs, **options):
    model, x = Spy(nn.Linear(1, outputs)), np.arange(len(y), dtype=np.float32)[:, None]
    pn.fit(model, x, y, loss=loss, validation=fraction, epochs=2, **options)
    trained, (held, again) = np.concatenate(model.batches()).ravel(), model.batches(training=False)
    assert np.array_equal(held, again) and set(trained) == set(range(len(y))) - set(held.ravel())
    return held.ravel().astype(int)


@pytest.mark.parametrize("encode", [lambda y: y, lambda y: y[:, None].astype(float), lambda y: np.eye(3)[y]])
def test_a_validation_fraction_is_drawn_by_class(encode):
    y = np.repeat([0, 1, 2], [70, 28, 2])
    assert np.bincount(y[held_out_rows(encode(y), 0.2, nn.CrossEntropyLoss(), 3)]).tolist() == [14, 5, 1]


def test_a_validation_fraction_is_random_or_the_last_rows():
    y = np.linspace(0, 1, 100)
    assert held_out_rows(y, 0.2, nn.MSELoss(), 1, shuffle=False).tolist() == list(range(80, 100))
    drawn = held_out_rows(y, 0.2, nn.MSELoss(), 1, seed=0)
    assert len(drawn) == 20 and drawn.min() < 30 and drawn.max() > 70


def scripted(values):
    def some_error(y, output):
        return next(remaining)

    remaining = iter(values)
    return some_error


@pytest.mark.parametrize(
    ("scores", "patience", "last", "epochs_run", "best"),
    [
        ([3, 2, 2, 4, 1, 1], 2, None, 4, 1),
        ([3, 1, 2, 2], 5, None, 4, 1),
        ([3, 1, 2, 0], 5, True, 3, 1),
        ([3, 1, 2, 0], 5, KeyboardInterrupt, 3, 1),
        ([np.nan, 2, np.nan, 3], 2, None, 4, 1),
    ],
)
def test_however_the_run_ends_the_best_weights_are_restored(scores, patience, last, epochs_run, best):
    model, states = mlp(1, nn.BatchNorm1d(8)), []

    def watch(epoch, history):
        assert epoch == len(states) == len(history["loss"]) - 1
        states.append(model.state_dict())
        if epoch == 2 and last is KeyboardInterrupt:
            raise KeyboardInterrupt
        return epoch == 2 and last

    options = {"metrics": [scripted(scores)], "monitor": "some_error", "patience": patience, "callbacks": [watch]}
    try:
        assert pn.fit(model, *regression(), loss=nn.MSELoss(), epochs=len(scores), **options).best_epoch == best
    except KeyboardInterrupt:
        assert last is KeyboardInterrupt
    assert len(states) == epochs_run
    assert_same(model, states[best])


def test_a_higher_accuracy_is_better():
    (x, y), model = classification(), mlp(3)
    options = {"validation": (x, y), "metrics": ["accuracy"], "monitor": "val_accuracy", "patience": 30}
    history = pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), batch_size=4, epochs=20, **options)
    assert pn.evaluate(model, x, y, metrics=["accuracy"])["accuracy"] == max(history["val_accuracy"])
    assert max(history["val_accuracy"]) > history["val_accuracy"][0]


def test_only_true_stops_a_run():
    for answer, epochs in [(17, 3), ([1], 3), (np.True_, 1)]:
        history = pn.fit(mlp(), *regression(), loss=nn.MSELoss(), epochs=3, callbacks=[lambda *_, a=answer: a])
        assert len(history["loss"]) == epochs


@pytest.mark.parametrize(
    "options",
    [
        {"patience": 1},
        {"mode": "max", "patience": 0, "cooldown": 2, "factor": 0.5, "min_lr": 0.1},
        {"threshold": 0.3, "threshold_mode": "abs", "patience": 2},
    ],
)
def test_reduce_lr_on_plateau_follows_pytorch(options):
    ours = optim.ReduceLROnPlateau(optim.SGD(mlp().parameters(), lr=1.0), **options)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(torch.optim.SGD([torch.zeros(1)], lr=1.0), **options)
    for score in np.random.default_rng(0).random(30):
        ours.step(score), theirs.step(score)
        assert ours.get_last_lr() == theirs.get_last_lr()
    assert ours.optimizer.lr < 1


def test_reduce_lr_on_plateau_changes_the_native_loops_rate_and_refuses_a_schedule():
    model, states = mlp(), []
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    callbacks = [
        optim.ReduceLROnPlateau(optimizer, factor=0, patience=0, threshold=1),
        lambda *_: states.append(weights(model)),
    ]
    pn.fit(model, *regression(), loss=nn.MSELoss(), optimizer=optimizer, epochs=3, callbacks=callbacks)
    assert optimizer.lr == 0 and np.array_equal(states[1], states[2]) and not np.array_equal(states[0], states[1])
    with pytest.raises(ValueError, match="schedule"):
        optim.ReduceLROnPlateau(optim.SGD(model.parameters(), lr=lambda step: 0.1))


def train(kind, path, epochs, global_seed=0):
    pn.manual_seed(global_seed)
    model = nn.Sequential(nn.Linear(None, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Tanh(), nn.Linear(8, 3))
    scale = nn.Parameter(pn.ones(1))
    options = {"loss": nn.CrossEntropyLoss()}
    if kind == "schedule":
        options["optimizer"] = optim.Adam(model.parameters(), lr=lambda step: 0.5 / (1 + step % 7))
    elif kind == "plateau":
        options["optimizer"] = optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
        options["callbacks"] = [optim.ReduceLROnPlateau(options["optimizer"], patience=1, threshold=0.9)]
    elif kind == "outside":
        options["optimizer"] = optim.Adam([*model.parameters(), scale], lr=0.1)
        options["loss"] = lambda output, y: pn.functional.cross_entropy(output * scale, y)
    else:
        options["optimizer"] = optim.LBFGS(model.parameters(), max_iter=2)
    options |= {"validation": 0.25, "patience": 9, "metrics": ["f1"], "checkpoint": path, "resume": path is not None}
    return model, pn.fit(model, *classification(), epochs=epochs, batch_size=16, **options)


@pytest.mark.parametrize("kind", ["schedule", "plateau", "outside", "lbfgs"])
def test_a_resumed_run_gives_the_same_bits(kind, tmp_path):
    whole, history = train(kind, None, 5)
    train(kind, tmp_path / "run", 2)
    for _ in range(2):  # the second time, there is nothing left to do
        resumed, resumed_history = train(kind, tmp_path / "run", 5, global_seed=1)
        assert resumed_history == history and resumed_history.best_epoch == history.best_epoch
        assert_same(resumed, whole)


def test_a_run_resumes_in_a_new_process(tmp_path):
    script = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[1] / "helpers")!r})
from toy_training import *
pn.fit(mlp(1, nn.Dropout()), *regression(), loss=nn.MSELoss(), epochs=2, seed=3, checkpoint={str(tmp_path / "run")!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    whole, resumed, options = (
        mlp(1, nn.Dropout()),
        mlp(1, nn.Dropout(), seed=1),
        {"loss": nn.MSELoss(), "epochs": 4, "seed": 3},
    )
    assert pn.fit(whole, *regression(), **options) == pn.fit(
        resumed, *regression(), checkpoint=tmp_path / "run", resume=True, **options
    )
    assert_same(whole, resumed)


def test_a_run_that_stopped_stays_stopped(tmp_path):
    first, second, options = (
        mlp(),
        mlp(seed=1),
        {"loss": nn.MSELoss(), "epochs": 9, "checkpoint": tmp_path / "new" / "run"},
    )
    history = pn.fit(first, *regression(), callbacks=[lambda epoch, _: epoch == 1], **options)
    assert pn.fit(second, *regression(), resume=True, **options) == history and len(history["loss"]) == 2
    assert_same(first, second)
    with pytest.raises(FileExistsError, match="resume=True"):
        pn.fit(second, *regression(), **options)


@pytest.mark.parametrize("change", ["model", "optimizer", "metrics", "cut", "foreign"])
def test_a_checkpoint_that_does_not_fit_leaves_the_model_alone(change, tmp_path):
    path, model = tmp_path / "run", mlp(2 if change == "model" else 1, seed=1)
    pn.fit(mlp(), *regression(), loss=nn.MSELoss(), checkpoint=path)
    if change == "cut":
        path.write_bytes(path.read_bytes()[:-9])
    if change == "foreign":
        pn.save_state(model.state_dict(), path)
    options = {"optimizer": {"optimizer": optim.SGD(model.parameters())}, "metrics": {"metrics": ["mae"]}}.get(
        change, {}
    )
    before = model.state_dict()
    with pytest.raises(ValueError, match=str(path)):
        pn.fit(model, *regression(), loss=nn.MSELoss(), epochs=2, checkpoint=path, resume=True, **options)
    assert_same(model, before)


def test_plateau_of_an_optimizer_that_is_not_in_use_is_refused():
    plateau = optim.ReduceLROnPlateau(optim.SGD((model := mlp()).parameters()))
    with pytest.raises(ValueError, match="pass it as optimizer="):
        pn.fit(model, *regression(), loss=nn.MSELoss(), callbacks=[plateau])


def test_validation_that_would_score_wrongly_is_refused(tmp_path):
    (x, y), options = regression(), {"loss": nn.MSELoss(), "checkpoint": tmp_path / "run", "resume": True}
    frame = pd.DataFrame(x, columns=list("abcde"))
    with pytest.raises(ValueError, match="validation x has the columns of the training set in another order"):
        pn.fit(mlp(), frame, y, validation=(frame[list("bacde")], y), **options)
    with pytest.raises(ValueError, match="columns of the first batch in another order"):
        pn.fit(mlp(), x, y, validation=[(frame, y), (frame[list("bacde")], y)], **options)
    with pytest.raises(ValueError, match="0 for every row of validation"):
        pn.fit(mlp(), x, y, sample_weight=np.arange(40) < 30, validation=0.25, shuffle=False, **options)
    pn.fit(mlp(), frame, y, validation=(frame, y), **options)
    with pytest.raises(ValueError, match="use of validation"):  # callbacks would read an old val_loss
        pn.fit(mlp(), x, y, epochs=2, **options)
