"""L-BFGS against PyTorch's, Newton's method against exact solutions, and what the two share."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse
import torch
from oracle import OURS, TORCH, assert_close, normal, twins

import pyneural as pn
from pyneural import nn, optim

both = pytest.mark.parametrize("kind", [optim.LBFGS, optim.Newton])
X, Y = normal(40, 3), normal(40, 1)


def leaf(values, dtype="float64"):
    return pn.tensor(values, dtype, requires_grad=True)


def step(optimizer, loss_of, count=1):
    def closure():
        optimizer.zero_grad()
        loss = loss_of()
        if getattr(optimizer, "closure_calls_backward", True):
            loss.backward()
        return loss

    return [optimizer.step(closure).item() for _ in range(count)]


def network(nn):
    return nn.Sequential(nn.Linear(3, 7), nn.Tanh(), nn.Linear(7, 1))


def misfit(model, lib=OURS):
    x, y = (X, Y) if lib is OURS else map(torch.tensor, (X, Y))
    return lambda: lib.F.mse_loss(model(x), y)


def rosenbrock(w):
    return (100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2).sum()


def their_lbfgs(parameters, **options):
    return torch.optim.LBFGS(parameters, line_search_fn="strong_wolfe", **options)


@pytest.mark.parametrize("options", [{}, {"lr": 0.05}, {"lr": 8}, {"history_size": 2}])
def test_lbfgs_takes_pytorchs_path(options):
    ours, theirs = twins(network, np.float64)
    options = {"max_iter": 6, "max_eval": 100, **options}
    losses = step(optim.LBFGS(ours.parameters(), **options), misfit(ours), 3)
    assert losses == pytest.approx(step(their_lbfgs(theirs.parameters(), **options), misfit(theirs, TORCH), 3))
    for pair in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(*pair, 1e-7)


def test_lbfgs_goes_on_from_pytorchs_state():
    ours, theirs = twins(network, np.float64)
    their_optimizer = their_lbfgs(theirs.parameters())
    step(their_optimizer, misfit(theirs, TORCH))
    ours.load_state_dict(theirs.state_dict())
    optimizer = optim.LBFGS(ours.parameters())
    optimizer.load_state_dict(their_optimizer.state_dict())
    assert len(optimizer.state_dict()["state"][0]["old_stps"]) > 10
    before, after = step(optimizer, misfit(ours), 2)
    assert after < before


@both
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-5), ("float32", 1e-2)])
def test_finds_the_end_of_rosenbrocks_valley(kind, dtype, tolerance):
    w = leaf([-1.2, 1.0, 0.5], dtype)
    losses = step(kind([w]), lambda: rosenbrock(w), 50)
    assert losses == sorted(losses, reverse=True)
    assert_close(w, np.ones(3), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-4)])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_newton_solves_least_squares_in_one_step(dtype, tolerance, scale):
    x, y, model = normal(60, 20) * np.geomspace(1, 10, 20), normal(60, 2), nn.Linear(20, 2, dtype=dtype)
    step(optim.Newton(model.parameters()), lambda: scale * pn.functional.mse_loss(model(x), y))
    exact = np.linalg.lstsq(np.c_[x, np.ones(60)], y, rcond=None)[0]
    assert_close(np.r_[model.weight.numpy().T, model.bias.numpy()[None]], exact, tolerance)


def test_newtons_rate_and_damping_enter_as_in_the_formula():
    hessian, w = np.array([[3.0, 1.0], [1.0, 2.0]]), leaf([1.0, -2.0])
    step(optim.Newton([w], lr=0.25, damping=0.7), lambda: w @ (pn.tensor(hessian, "float64") @ w) / 2)
    assert_close(w, [1, -2] - 0.25 * np.linalg.solve(hessian + 0.7 * np.eye(2), hessian @ [1, -2]), 1e-12)


@both
@pytest.mark.parametrize(
    ("loss_of", "start", "end"),
    [
        (lambda w: w**3 - 0.75 * w + 1, 1, 0.5),
        (lambda w: w**4 - 2 * w**2, 0.01, 1),  # it curves downwards at the start
        (lambda w: (1 + w**2).sqrt(), 30, 0),  # an undamped Newton step goes far past
        (lambda w: w - w.log(), 20, 1),  # and here to where the loss is NaN
        (lambda w: (w - 3).abs(), 0, 3),  # no curvature at all
    ],
)
def test_hard_places(kind, loss_of, start, end):
    w = leaf(start)
    step(kind([w]), lambda: loss_of(w), 40)
    assert w.item() == pytest.approx(end, abs=1e-4)


@both
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("route", ["state_dict", "file", "pickle", "deepcopy"])
def test_resumes_to_the_same_bits(kind, dtype, route, tmp_path):
    model = network(nn).to(dtype)
    optimizer = kind(model.parameters(), optim.schedules.exponential_decay(1, 0.9))
    step(optimizer, misfit(model), 2)
    if route in ("pickle", "deepcopy"):
        pair = model, optimizer
        other, resumed = copy.deepcopy(pair) if route == "deepcopy" else pickle.loads(pickle.dumps(pair))
    else:
        other, state = copy.deepcopy(model), optimizer.state_dict()
        if route == "file":
            pn.save_state(state, tmp_path / "state")
            state = pn.load_state(tmp_path / "state")
        resumed = kind(other.parameters(), optim.schedules.exponential_decay(1, 0.9))
        resumed.load_state_dict(state)
    assert step(resumed, misfit(other), 3) == step(optimizer, misfit(model), 3)
    np.testing.assert_equal(other.state_dict(), model.state_dict())


@both
def test_fit_trains_lazy_layers_and_resumes(kind, tmp_path):
    def run(epochs, name):
        pn.manual_seed(0)
        model = nn.Sequential(nn.Linear(None, 7), nn.Tanh(), nn.Linear(7, 1))
        options = dict(optimizer=kind(model.parameters()), batch_size=None, checkpoint=tmp_path / name, resume=True)
        return pn.fit(model, X, Y, loss=nn.MSELoss(), epochs=epochs, **options)["loss"]

    whole, _ = run(30, "whole"), run(3, "parts")
    assert run(30, "parts") == whole
    assert whole[-1] < whole[0] / 2


@both
def test_threads_change_no_bit(kind):
    curvature, results = pn.linspace(1, 50, 70_001), []
    for threads in (1, 2, 3):
        pn.set_num_threads(threads)
        w = leaf(normal(70_001), "float32")
        step(kind([w]), lambda w=w: (curvature * w * w).mean())
        results.append(w.numpy().tobytes())
        assert w.abs().max().item() < 0.5
    assert len(set(results)) == 1


@both
def test_frozen_unused_and_mixed_parameters(kind):
    narrow, wide, unused, frozen = leaf([1, 2], "float32"), leaf([[3]]), leaf([4]), pn.tensor([5.0])
    with pn.no_grad():
        step(kind([frozen, narrow, unused, wide]), lambda: ((narrow - frozen) ** 2).sum() + (wide**2).sum(), 2)
    assert [*narrow.tolist(), wide.item(), unused.item(), frozen.item()] == pytest.approx([5, 5, 0, 4, 5], abs=1e-5)
    assert narrow.dtype == np.float32


@both
def test_stays_at_a_minimum_and_at_a_rate_of_zero(kind):
    at_minimum, held = leaf(0), leaf(1)
    step(kind([at_minimum]), lambda: at_minimum**2)
    step(kind([held], lr=0), lambda: held**2)
    assert (at_minimum.item(), held.item()) == (0, 1)


def test_lbfgs_with_one_evaluation_a_step_still_finds_a_lower_point():
    w = leaf(0.001)
    step(optim.LBFGS([w], max_iter=1), lambda: 1e4 * w**2)
    assert abs(w.item()) < 0.001


@both
def test_an_interrupted_search_leaves_no_trial_behind(kind):
    w, calls = leaf([-1.2, 1.0]), iter([True, False])

    def loss_of():
        if not next(calls):
            raise KeyboardInterrupt
        return rosenbrock(w)

    with pytest.raises(KeyboardInterrupt):
        step(kind([w]), loss_of)
    assert w.tolist() == [-1.2, 1.0]


@both
def test_mistakes_are_named(kind):
    w = leaf([1.0, 2.0])
    with pytest.raises(TypeError, match="needs a function that computes the loss"):
        kind([w]).step()
    with pytest.raises(TypeError, match="must return the loss as one number, got None"):
        kind([w]).step(lambda: None)
    with pytest.raises(TypeError, match=r"got shape \(2,\)"):
        kind([w]).step(lambda: w * w)
    with pytest.raises(FloatingPointError, match="the loss is nan"):
        step(kind([w]), lambda: (-w).log().sum())
    with pytest.raises(ValueError, match="only one group"):
        kind([{"params": [w]}, {"params": [leaf(1)]}])
    with pytest.raises(ValueError, match="tolerance_grad must be"):
        kind([w], tolerance_grad=-1)
    with pytest.raises(Exception, match="another optimizer's"):
        kind([w]).load_state_dict(optim.Adam([w]).state_dict())
    assert w.tolist() == [1, 2]


def test_the_wrong_kind_of_closure_is_named():
    w = leaf(1)
    with pytest.raises(RuntimeError, match=r"must call loss\.backward"):
        optim.LBFGS([w]).step(lambda: w * w)
    with pytest.raises(RuntimeError, match="without calling backward"):
        optim.Newton([w]).step(lambda: ((loss := w * w), loss.backward())[0])
    with pytest.raises(RuntimeError, match="was it detached"):
        optim.Newton([w]).step(lambda: (w * w).detach())


def test_lbfgs_refuses_other_searches_and_another_models_history():
    w = leaf([-1.2, 1.0])
    with pytest.raises(ValueError, match="line_search_fn"):
        optim.LBFGS([w], line_search_fn="armijo")
    step(optimizer := optim.LBFGS([w]), lambda: rosenbrock(w))
    with pytest.raises(Exception, match="for 3 parameter values"):
        optim.LBFGS([leaf([1, 2, 3])]).load_state_dict(optimizer.state_dict())


def test_newton_fits_a_wide_sparse_matrix():
    x = scipy.sparse.random(40, 200, density=0.1, format="csr", random_state=0)
    model = nn.Linear(200, 1)
    optimizer = optim.Newton(model.parameters())
    losses = pn.fit(model, x, np.arange(40.0), loss=nn.MSELoss(), optimizer=optimizer, batch_size=None, epochs=4)[
        "loss"
    ]
    assert losses[-1] < 1e-3 * losses[0]
