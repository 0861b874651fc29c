"""The first-order optimizers."""

import copy
import pickle
import weakref

import numpy as np
import pytest
import torch
from oracle import DTYPES, TOLERANCE, assert_close, normal, twins

import pyneural as pn
from pyneural import nn, optim

SETTINGS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.01, "betas": (0.8, 0.7), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.01}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1}),
    ("Adadelta", {}),
    ("Adadelta", {"rho": 0.5, "weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
]
X = normal(8, 5).astype(np.float32)


def build(nn):
    return nn.Sequential(nn.Linear(5, 19), nn.Tanh(), nn.Linear(19, 3))


def train(model, optimizer, steps, x=X):
    for _ in range(steps):
        optimizer.zero_grad()
        (model(x) - 1).square().mean().backward()
        optimizer.step()


def bits(model):
    return [value.tobytes() for value in model.state_dict().values()]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_follows_pytorch_and_takes_over_its_state(name, options, dtype):
    ours, theirs = twins(build, dtype)
    their_optimizer = getattr(torch.optim, name)(theirs.parameters(), **options)
    optimizer = getattr(optim, name)(ours.parameters(), **options)
    for _ in range(2):
        train(ours, optimizer, 5)
        train(theirs, their_optimizer, 5, torch.tensor(X).double())
        for pair in zip(ours.parameters(), theirs.parameters(), strict=True):
            assert_close(*pair, TOLERANCE[dtype] * 10)
        optimizer = getattr(optim, name)(ours.parameters())
        optimizer.load_state_dict(their_optimizer.state_dict())


@pytest.mark.parametrize(("name", "options"), SETTINGS)
def test_copies_go_on_to_the_same_bits(name, options):
    model = build(nn)
    optimizer = getattr(optim, name)(model.parameters(), **options)
    train(model, optimizer, 3)
    loaded = copy.deepcopy(model)
    copies = [
        copy.deepcopy((model, optimizer)),
        pickle.loads(pickle.dumps((model, optimizer))),
        (loaded, getattr(optim, name)(loaded.parameters())),
    ]
    copies[2][1].load_state_dict(optimizer.state_dict())
    before = bits(model)
    for pair in [(model, optimizer), *copies]:
        train(*pair, 3)
        assert bits(pair[0]) == bits(model) != before


def test_large_parameters_are_updated_alike_on_any_threads():
    results = []
    for threads in (1, 3, 16):
        pn.set_num_threads(threads)
        pn.manual_seed(0)
        model = nn.Sequential(nn.Linear(5, 700), nn.Linear(700, 301), nn.Linear(301, 3))
        train(model, optim.Adam(model.parameters()), 2)
        results.append((bits(model), nn.utils.clip_grad_norm_(model.parameters(), 1).item()))
    assert results[0] == results[1] == results[2]


def descend(optimizer, *weights):
    optimizer.zero_grad()
    sum(weights).backward()
    optimizer.step()
    return [weight.item() for weight in weights]


def test_groups_and_schedules():
    a, b = (pn.zeros((), requires_grad=True) for _ in range(2))
    optimizer = optim.SGD([{"params": a}, {"params": [b], "lr": lambda step: 2.0**step}], lr=0.5)
    assert [descend(optimizer, a, b) for _ in range(2)] == [[-0.5, -1], [-1, -3]]
    assert [group["lr"] for group in optimizer.param_groups] == [0.5, 4]
    optimizer.param_groups[0]["lr"] *= 2
    assert descend(optimizer, a, b) == [-2, -7]
    optimizer.lr = 0.25
    assert descend(optimizer, a, b) == [-2.25, -7.25]


def test_a_users_optimizer_gets_schedules_and_state():
    class Averaged(optim.Optimizer):
        def step(self):
            with pn.no_grad():
                for weight in self.parameters():
                    total = self.state[weight].setdefault("total", pn.zeros_like(weight))
                    total += weight.grad
                    weight -= self.lr * total

    weight = pn.zeros((), requires_grad=True)
    optimizer = Averaged([weight], {"lr": lambda step: step + 1})
    assert descend(optimizer, weight) == [-1]
    weight, optimizer = copy.deepcopy((weight, optimizer))
    assert descend(optimizer, weight) == [-5]


def test_a_shared_parameter_is_stepped_once():
    weight = pn.zeros((), requires_grad=True)
    assert descend(optim.SGD([weight, weight], lr=1), weight) == [-1]


def test_it_keeps_training_a_model_that_is_sized_or_converted_later():
    model = nn.Linear(None, 2)
    optimizer = optim.Adam(model.parameters())
    train(model, optimizer, 1)
    before = bits(model.double())
    train(model, optimizer, 1)
    assert bits(model) != before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "lr .* -1"),
        ({"lr": np.nan}, "lr .* nan"),
        ({"betas": (0.9, 1)}, "betas"),
        ({"eps": -1}, "eps"),
        ({"lr": lambda step: -1}, "step 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        optim.Adam(build(nn).parameters(), **options)


def test_a_refused_option_or_state_changes_nothing():
    model = build(nn)
    optimizer = optim.Adam(model.parameters())
    train(model, optimizer, 1)
    before = pickle.dumps(optimizer.state_dict())
    with pytest.raises(ValueError, match="lr"):
        optimizer.lr = -1
    with pytest.raises(ValueError, match="another optimizer"):
        optimizer.load_state_dict(optim.SGD(model.parameters()).state_dict())
    state = optimizer.state_dict()
    state["state"][3]["exp_avg"] = np.zeros(4)
    with pytest.raises(ValueError, match=r"\(4,\).*\(3,\)"):
        optimizer.load_state_dict(state)
    assert pickle.dumps(optimizer.state_dict()) == before


def test_a_misspelt_group_option_is_refused():
    with pytest.raises(ValueError, match="no option 'weightdecay'"):
        optim.Adam([{"params": build(nn).parameters(), "weightdecay": 1}])


@pytest.mark.parametrize("norm_type", [2, 1, np.inf])
def test_clipping_agrees_with_pytorch(norm_type):
    ours, theirs = twins(build)
    ours(X).sum().backward()
    theirs(torch.tensor(X).double()).sum().backward()
    assert_close(
        nn.utils.clip_grad_norm_(ours.parameters(), 0.5, norm_type),
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5, norm_type),
        1e-5,
    )
    nn.utils.clip_grad_value_(ours.parameters(), 0.01)
    torch.nn.utils.clip_grad_value_(theirs.parameters(), 0.01)
    for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_close(mine.grad, other.grad, 1e-5)


def test_clipping_gradients_whose_squares_overflow():
    weight = pn.zeros(4, requires_grad=True)
    weight.grad = np.full(4, 1e30)
    assert nn.utils.clip_grad_norm_(weight, 1).item() == pytest.approx(2e30)
    np.testing.assert_allclose(weight.grad, 0.5, rtol=1e-6)


def test_a_dropped_optimizer_is_freed_at_once():
    optimizer = optim.Adam(build(nn).parameters())
    assert optimizer.param_groups[0]["lr"] == 1e-3
    watch = weakref.ref(optimizer)
    del optimizer
    assert watch() is None


def test_fit_notices_a_last_step_that_overflows():
    model = nn.Linear(1, 1)
    with pytest.raises(FloatingPointError, match="a weight is not finite after epoch 0"):
        pn.fit(model, [[1e10]], [[1e12]], loss=nn.MSELoss(), optimizer=optim.SGD(model.parameters(), 1e30))


@pytest.mark.parametrize(
    "edit",
    [
        lambda optimizer: optimizer.state.clear(),
        lambda optimizer: optimizer.state[optimizer.parameters()[0]].update(step=0),
        lambda optimizer: optimizer.param_groups.append({"params": [pn.ones(1, requires_grad=True)]}),
    ],
)
def test_an_edit_that_would_not_reach_the_optimizer_raises(edit):
    optimizer = optim.Adam((model := build(nn)).parameters())
    train(model, optimizer, 1)
    with pytest.raises(AttributeError):
        edit(optimizer)


def test_a_state_keeps_a_groups_own_keys_and_may_lack_newer_options():
    first, second = (optim.AdamW(build(nn).parameters()) for _ in range(2))
    first.param_groups[0]["initial_lr"] = 0.5
    state = first.state_dict()
    del state["param_groups"][0]["decoupled_weight_decay"]
    second.load_state_dict(state)
    assert second.param_groups[0]["initial_lr"] == 0.5 and second.param_groups[0]["decoupled_weight_decay"]


def test_parameters_that_are_used_up_or_in_no_order_are_refused():
    optimizer = optim.SGD(parameters := build(nn).parameters())
    with pytest.raises(ValueError, match="used up"):
        nn.utils.clip_grad_norm_(parameters, 1)
    with pytest.raises(TypeError, match="order"):
        optim.SGD([{"params": set(optimizer.parameters())}])
