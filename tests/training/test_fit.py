import functools
import io
import sys

import numpy as np
import pytest
import torch
from toy_training import InPython, Spy, assert_same, classification, mlp, regression, weights

import pyneural as pn
from pyneural import nn, optim

both_loops = pytest.mark.parametrize("wrap", [lambda model: model, InPython], ids=["native", "python"])


def twin_in_torch(model, outputs):
    theirs = torch.nn.Sequential(torch.nn.Linear(5, 8), torch.nn.Tanh(), torch.nn.Linear(8, outputs))
    theirs.load_state_dict({key: torch.tensor(value) for key, value in model.state_dict().items()})
    return theirs


@both_loops
@pytest.mark.parametrize("clip_norm", [None, 0.1])
def test_follows_pytorch(wrap, clip_norm):
    (x, y), model = classification(50), mlp(3)
    theirs = twin_in_torch(model, 3)
    options = {"batch_size": 16, "shuffle": False, "epochs": 2, "clip_norm": clip_norm}
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    history = pn.fit(wrap(model), x, y, loss=nn.CrossEntropyLoss(), optimizer=optimizer, **options)
    optimizer, totals = torch.optim.SGD(theirs.parameters(), lr=0.1, momentum=0.9), [0, 0]
    for epoch in range(2):
        for xb, yb in zip(torch.tensor(x).split(16), torch.tensor(y).split(16), strict=True):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(theirs(xb), yb)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(theirs.parameters(), clip_norm or np.inf)
            optimizer.step()
            totals[epoch] += loss.item() * len(xb) / len(x)
    assert_same(model, theirs, 1e-5)
    assert history == {"loss": pytest.approx(totals, rel=1e-5)}


def test_gives_the_bits_of_a_hand_written_loop():
    x, y = regression(64)
    ours = mlp(1, nn.BatchNorm1d(8), nn.Dropout(0.3))
    pn.fit(
        ours, x, y, loss=nn.MSELoss(), optimizer=optim.Adam(ours.parameters(), lambda t: 0.1 / (1 + t)), shuffle=False
    )
    model = mlp(1, nn.BatchNorm1d(8), nn.Dropout(0.3))
    optimizer = optim.Adam(model.parameters(), lambda t: 0.1 / (1 + t))
    for rows in (slice(0, 32), slice(32, 64)):
        optimizer.zero_grad()
        nn.MSELoss()(model(x[rows]), y[rows]).backward()
        optimizer.step()
    assert_same(ours, model)


def test_python_runs_for_each_epoch_but_not_for_each_step():
    def calls(rows):
        (x, y), model, seen = classification(rows), mlp(3, nn.LayerNorm(8), nn.BatchNorm1d(8), nn.Dropout()), []
        sys.setprofile(lambda frame, event, _: event == "call" and seen.append(frame))
        try:
            pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), batch_size=2, validation=0.1, metrics=["accuracy"])
        finally:
            sys.setprofile(None)
        return len(seen)

    assert calls(2000) < calls(100) + 100


def test_each_epoch_has_every_row_once_in_a_new_order():
    (x, y), model = regression(50), Spy(mlp())
    pn.fit(model, x, y, loss=nn.MSELoss(), epochs=2, batch_size=20)
    assert [len(batch) for batch in model.batches()] == [20, 20, 10] * 2
    first, second = np.concatenate(model.batches())[:, 0].reshape(2, -1)
    assert sorted(first) == sorted(second) == sorted(x[:, 0])
    assert (first != second).any() and (first != x[:, 0]).any()


@pytest.mark.parametrize(("middle", "sizes"), [(lambda: nn.BatchNorm1d(8), [33]), (nn.Identity, [32, 1])])
def test_a_last_single_row_joins_the_batch_before_it_only_for_batch_norm(middle, sizes):
    model = Spy(mlp(1, middle()))
    pn.fit(model, *regression(33), loss=nn.MSELoss())
    assert [len(batch) for batch in model.batches()] == sizes
    assert np.isfinite(pn.fit(model.body, *regression(33), loss=nn.MSELoss())["loss"]).all()


def test_a_seed_fixes_the_run_and_leaves_the_global_generator_alone():
    def run(seed, global_seed, threads=1):
        model = nn.Sequential(nn.Linear(None, 300), nn.Dropout(), nn.Linear(None, 1))
        pn.manual_seed(global_seed)
        before, count = pn.get_rng_state(), pn.get_num_threads()
        pn.set_num_threads(threads)
        try:
            pn.fit(model, *regression(400, 200), loss=nn.MSELoss(), validation=0.2, batch_size=100, seed=seed)
        finally:
            pn.set_num_threads(count)
        assert np.array_equal(before, pn.get_rng_state()) == (seed is not None)
        return weights(model).tobytes()

    assert run(1, 5) == run(1, 6, threads=3) != run(2, 5)
    assert run(None, 5) == run(None, 5) != run(None, 6)


@both_loops
@pytest.mark.parametrize(
    "loss", [nn.MSELoss(), lambda output, y: ((output - y) ** 2).sum(1)], ids=["layer", "function"]
)
def test_a_sample_weight_acts_as_copies_of_the_row(wrap, loss):
    (x, y), counts = regression(20), np.arange(20) % 3
    first, second = mlp(), mlp()
    options = {"loss": loss, "batch_size": None, "epochs": 3}
    history = pn.fit(wrap(first), x, y, sample_weight=counts, **options)
    copies = pn.fit(second, x.repeat(counts, 0), y.repeat(counts, 0), **options)
    assert history["loss"] == pytest.approx(copies["loss"], rel=1e-5)
    assert_same(first, second, 1e-5)


@both_loops
@pytest.mark.parametrize(
    "loss",
    [nn.CrossEntropyLoss(weight=np.array([1.0, 5, 0.1]), ignore_index=1), nn.CrossEntropyLoss(reduction="sum")],
    ids=["weights", "sum"],
)
def test_the_reported_loss_is_the_whole_sets(wrap, loss):
    (x, y), model = classification(), mlp(3)
    still = optim.SGD(model.parameters(), lr=0)
    history = pn.fit(
        wrap(model), x, y, loss=loss, optimizer=still, batch_size=7, validation=(x, y), metrics=["accuracy"]
    )
    assert history["loss"] + history["val_loss"] == pytest.approx([loss(model(x), y).item()] * 2, rel=1e-5)
    assert history["accuracy"] == history["val_accuracy"]


def test_training_mode():
    model = Spy(mlp(1, nn.Dropout())).eval()
    pn.fit(model, *regression(), loss=nn.MSELoss(), batch_size=None, validation=0.25)
    assert [(mode, len(batch)) for mode, batch in model.seen] == [(True, 30), (False, 10)]
    assert not any(module.training for module in model.modules())
    model = nn.Sequential(Spy(mlp()).eval())
    pn.fit(model, *regression(), loss=nn.MSELoss())
    assert model[0].batches(training=True) == []


def test_a_callback_that_calls_eval_does_not_switch_dropout_off():
    model = Spy(mlp())
    pn.fit(model, *regression(), loss=nn.MSELoss(), epochs=2, batch_size=None, callbacks=[lambda *_: model.eval()])
    assert len(model.batches(training=True)) == 2


def test_a_frozen_batch_norm_keeps_its_statistics():
    model = mlp(1, nn.BatchNorm1d(8).requires_grad_(False))
    before = weights(model[1])
    pn.fit(model, *regression(), loss=nn.MSELoss())
    assert np.array_equal(weights(model[1]), before)


def test_parameters_outside_the_optimizer_stay_and_their_gradients_do_not_pile_up():
    (x, y), model = regression(), mlp()
    before, optimizer = weights(model[0]), optim.SGD(model[2].parameters(), lr=0)
    pn.fit(model, x, y, loss=nn.MSELoss(), optimizer=optimizer, batch_size=None, epochs=3)
    (once,) = pn.grad(nn.MSELoss()(model(x), y), [model[0].weight])
    assert np.array_equal(weights(model[0]), before)
    np.testing.assert_allclose(model[0].weight.grad.numpy(), once.numpy(), atol=1e-6)


def test_an_optimizers_own_step_is_called():
    class Counting(optim.SGD):
        count = 0

        def step(self, closure=None):
            self.count += 1
            return super().step(closure)

    first, second, options = mlp(), mlp(), {"loss": nn.MSELoss(), "seed": 0, "clip_norm": 0.5}
    pn.fit(first, *regression(), optimizer=(optimizer := Counting(first.parameters(), lr=0.1)), **options)
    pn.fit(second, *regression(), optimizer=optim.SGD(second.parameters(), lr=0.1), **options)
    assert optimizer.count == 2
    assert_same(first, second, 1e-6)


@pytest.mark.parametrize("name", ["LBFGS", "Newton"])
def test_a_closure_optimizer_finds_least_squares(name):
    (x, y), model = regression(), nn.Linear(5, 1).double()
    pn.fit(
        model, x, y, loss=nn.MSELoss(), optimizer=getattr(optim, name)(model.parameters()), batch_size=None, epochs=10
    )
    exact = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y, rcond=None)[0]
    np.testing.assert_allclose(weights(model), exact.ravel(), atol=1e-4)


def test_a_line_search_sees_one_dropout_mask_and_counts_as_one_batch():
    spy = Spy(nn.Linear(5, 4))
    model = nn.Sequential(nn.Dropout(), spy, nn.BatchNorm1d(4), nn.Linear(4, 1))
    pn.fit(model, *regression(), loss=nn.MSELoss(), optimizer=optim.LBFGS(model.parameters()), batch_size=None)
    assert len(spy.seen) > 2 and len({batch.tobytes() for batch in spy.batches()}) == 1
    assert model.state_dict()["2.num_batches_tracked"] == 1


def test_sequences_of_different_lengths_with_a_loss_for_each_token():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.rnn = nn.Embedding(4, 8), nn.GRU(8, 8, batch_first=True, bidirectional=True)
            self.head = nn.Linear(16, 4)

        def forward(self, ids, lengths):
            return self.head(self.rnn(self.embed(ids), lengths=lengths)[0]).transpose(1, 2)

    rng, options = np.random.default_rng(0), {"loss": nn.CrossEntropyLoss(), "metrics": ["accuracy"]}
    ids, lengths = rng.integers(0, 4, (64, 6)), rng.integers(1, 7, 64)
    tags = np.where(np.arange(6) < lengths[:, None], (ids + 1) % 4, -100)
    pn.manual_seed(0)
    model = Tagger()
    history = pn.fit(model, (ids, lengths), tags, optimizer=optim.Adam(model.parameters(), 0.05), epochs=10, **options)
    assert history["accuracy"][-1] == 1
    unpadded = [((ids[lengths == n, :n], lengths[lengths == n]), tags[lengths == n, :n]) for n in range(1, 7)]
    assert pn.evaluate(model, unpadded, **options) == pytest.approx(
        pn.evaluate(model, (ids, lengths), tags, **options), rel=1e-4
    )
    assert pn.fit(model, unpadded, epochs=2, **options)["accuracy"] == [1, 1]


@both_loops
@pytest.mark.parametrize(("side", "value"), [("x", np.nan), ("x", np.inf), ("y", np.nan), ("x", 1e300)])
def test_a_row_that_is_not_finite_is_named_and_reaches_nothing(wrap, side, value):
    data = {name: array.astype(np.float64) for name, array in zip("xy", regression(), strict=True)}
    data[side][17, 0] = value
    model, clean = mlp(1, nn.BatchNorm1d(8)), mlp(1, nn.BatchNorm1d(8))
    with pytest.raises(FloatingPointError, match=f"epoch 0, batch 2: row 17 of {side} holds"):
        pn.fit(wrap(model), **data, loss=nn.MSELoss(), batch_size=8, shuffle=False)
    pn.fit(clean, data["x"][:16], data["y"][:16], loss=nn.MSELoss(), batch_size=8, shuffle=False)
    assert_same(model, clean)
    for fraction in (0.1, 0.9) if np.isnan(value) else [None]:
        with pytest.raises(FloatingPointError, match=f"row 17 of {side}"):
            pn.fit(wrap(model), **data, loss=nn.MSELoss(), batch_size=8, validation=fraction)


def test_a_gradient_that_is_not_finite_stops_the_run():
    model = mlp()
    before = weights(model)
    with pytest.raises(FloatingPointError, match="a gradient is not finite in epoch 0, batch 0: its data is finite"):
        pn.fit(model, *regression(), loss=lambda output, y: (output * 0).sqrt().sum())
    assert np.array_equal(weights(model), before)


def test_a_run_that_diverges_stops():
    model = nn.Linear(5, 1)
    with pytest.raises(FloatingPointError, match="lower learning rate"):
        pn.fit(model, *regression(), loss=nn.MSELoss(), optimizer=optim.SGD(model.parameters(), lr=50), epochs=100)
    assert np.isfinite(weights(model)).all()


X, Y = regression()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"y": Y[:39]}, ValueError, "x has 40 rows, but y has 39"),
        ({"x": X[:0], "y": Y[:0]}, ValueError, "x has 0 rows"),
        ({"x": [], "y": None}, ValueError, "x has 0 rows"),
        ({"y": None}, ValueError, "y is missing"),
        ({"x": X[:, 0], "model": nn.Linear(None, 1)}, ValueError, r"x\[:, None\]"),
        ({"x": iter([(X, Y)]), "y": None, "epochs": 2}, ValueError, "re-iterable"),
        ({"x": X.tolist(), "y": None}, TypeError, r"must yield \(x, y\)"),
        ({"y": Y.repeat(2, 1)}, ValueError, "never broadcast"),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1, got 0"),
        ({"batch_size": 2.5}, TypeError, "batch_size"),
        ({"epochs": -1}, ValueError, "epochs"),
        ({"shuffle": "no"}, TypeError, "shuffle"),
        ({"seed": -1}, ValueError, "seed"),
        ({"clip_norm": 0}, ValueError, "clip_norm"),
        ({"optimizer": optim.SGD(mlp().parameters())}, ValueError, "another model"),
        ({"optimizer": optim.Adam}, TypeError, "optimizer"),
        ({"model": mlp().requires_grad_(False)}, ValueError, "frozen"),
        ({"model": nn.ReLU()}, ValueError, "no parameters"),
        ({"model": print}, TypeError, "nn.Module"),
        ({"loss": nn.MSELoss}, TypeError, "loss must be"),
        ({"loss": lambda output, y: 1.0}, TypeError, "must return a Tensor"),
        ({"loss": lambda output, y: output.detach().sum()}, ValueError, "no trainable parameter"),
        ({"loss": nn.CrossEntropyLoss(), "y": np.zeros(40, int)}, ValueError, "BCEWithLogitsLoss"),
        ({"loss": lambda output, y: output.sum(), "sample_weight": np.ones(40)}, ValueError, "one loss for each row"),
        ({"sample_weight": -np.ones(40)}, ValueError, "row 0 holds -1"),
        ({"sample_weight": np.zeros(40)}, ValueError, "0 for every row"),
        ({"sample_weight": np.ones(3)}, ValueError, "sample_weight has 3"),
        ({"validation": 1.5}, ValueError, "between 0 and 1"),
        ({"validation": X}, TypeError, "validation must be"),
        ({"validation": (X, Y[:3])}, ValueError, "validation y has 3"),
        ({"validation": (X[:0], Y[:0])}, ValueError, "validation has 0 rows"),
        ({"metrics": ["acc"]}, ValueError, "accuracy, f1"),
        ({"patience": 2}, ValueError, "pass validation="),
        ({"callbacks": [3]}, TypeError, "callbacks"),
        ({"resume": True}, ValueError, "checkpoint="),
        ({"comm": 3}, TypeError, "communicator"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        pn.fit(**{"model": mlp(), "x": X, "y": Y, "loss": nn.MSELoss(), **changes})


@pytest.mark.parametrize(
    ("progress", "is_terminal", "shows"),
    [(None, False, False), (None, True, True), (True, False, True), (False, True, False)],
)
def test_the_progress_bar(monkeypatch, progress, is_terminal, shows):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    pn.fit(mlp(), X, Y, loss=nn.MSELoss(), epochs=3, validation=(X, Y), progress=progress)
    last = stream.getvalue().split("\r")[-1]
    assert all(part in last for part in ["epoch 3/3", "6/6", "val_loss="]) if shows else last == ""


def test_the_plot_has_a_panel_for_each_score():
    history = pn.fit(mlp(), X, Y, loss=nn.MSELoss(), epochs=3, validation=0.2, metrics=["r2"])
    panels = history.plot().axes
    assert [panel.get_title() for panel in panels] == ["loss", "r2"]
    assert [list(line.get_ydata()) for line in panels[1].lines] == [history["r2"], history["val_r2"]]


def test_an_optimizer_from_before_a_layer_was_replaced_is_refused():
    model, loss = mlp(), nn.MSELoss()
    optimizer = optim.Adam(model.parameters())
    model[2] = nn.Linear(8, 1)
    with pytest.raises(ValueError, match=r"lacks the model's 2\.weight, 2\.bias"):
        pn.fit(model, *regression(), loss=loss, optimizer=optimizer)

    scale = pn.ones(1, requires_grad=True)  # outside the model, but in use
    optimizer = optim.Adam([scale, *model[2].parameters()])
    pn.fit(model, *regression(), loss=lambda output, y: loss(output * scale, y), optimizer=optimizer)
    assert scale.item() != 1


def test_a_loss_function_with_bound_options_is_its_layer():
    (x, y), options = classification(), {"weight": [1.0, 5.0, 2.0], "ignore_index": 0}
    bound, layer = (
        pn.fit(mlp(3), x, y, loss=loss, metrics=["accuracy"], seed=0)
        for loss in (functools.partial(pn.functional.cross_entropy, **options), nn.CrossEntropyLoss(**options))
    )
    assert bound == layer
