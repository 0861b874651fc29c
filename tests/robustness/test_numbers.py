"""Long sums, large offsets, extreme values and shared memory, against exact answers."""

import numpy as np
import pytest
from oracle import assert_close, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn, optim

MANY = 500_000
ZEROS = np.zeros(MANY, int)


def tenths(*shape):
    return pn.full(shape, 0.1, requires_grad=True)


LONG_MEANS = {
    "mean down": lambda: tenths(MANY, 3).mean(0),
    "mean around": lambda: tenths(500, 3, 1000).mean((0, 2)),
    "product": lambda: tenths(8, MANY) @ np.full((MANY, 8), 1 / MANY),
    "softmax": lambda: tenths(MANY).softmax(0) * (MANY / 10),
    "loss": lambda: F.l1_loss(tenths(MANY), ZEROS),
    "global pooling": lambda: F.adaptive_avg_pool1d(tenths(1, 2, MANY), 1),
    "pooling": lambda: F.avg_pool2d(tenths(1, 1, MANY, 2), (MANY // 2, 1)),
}


@pytest.mark.parametrize("name", LONG_MEANS)
def test_a_long_mean_in_float32(name):
    np.testing.assert_allclose(LONG_MEANS[name]().numpy(), 0.1, rtol=5e-5)


MANY_USES = {
    "broadcast": lambda x: x * np.ones((MANY, 1, 1)),
    "index": lambda x: x[ZEROS],
    "gather": lambda x: x.gather(0, ZEROS[:, None]),
    "embedding": lambda x: F.embedding(ZEROS, x),
    "linear": lambda x: F.linear(np.ones((MANY, 1)), x),
    "convolution": lambda x: F.conv1d(np.ones((1, 1, MANY)), x[None]),
    "resizing": lambda x: F.interpolate(x[None], MANY),
    "padding": lambda x: F.pad(x[None], (MANY - 1, 0), mode="replicate"),
}


@pytest.mark.parametrize("name", MANY_USES)
def test_the_gradient_of_a_value_that_is_used_many_times(name):
    x = tenths(1, 1)
    MANY_USES[name](x).mean().backward()
    assert x.grad.dtype == np.float32
    assert x.grad.item() == pytest.approx(1, rel=5e-5)


@pytest.mark.parametrize("offset", [1e4, 1e7])
def test_a_large_offset_is_not_taken_for_spread(offset):
    steps = np.arange(4.0)
    x = pn.tensor(offset + steps, requires_grad=True)
    assert x.var().item() == pytest.approx(5 / 3, rel=1e-6)
    assert_close(pn.grad(x.std(), x)[0], (steps - 1.5) / 15**0.5, 1e-6)
    assert_close(nn.BatchNorm1d(1, eps=0)(x[:, None])[:, 0], (steps - 1.5) / steps.std(), 1e-6)
    assert_close(x.log_softmax(0), steps - np.logaddexp.reduce(steps), 1e-6)


@pytest.mark.parametrize(("count", "value"), [(7, 0.1), (1001, 1234.567)])
def test_equal_values_have_no_spread(count, value):
    x = pn.full((count,), value, requires_grad=True)
    assert x.std().item() == 0
    assert not pn.grad(x.std(), x)[0].numpy().any()


def test_a_variance_that_overflows_stops_fit_and_mutes_no_channel():
    model, x = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)), normal(32, 2)
    x[17, 1] = 1e30  # as some tables mark a missing value
    with pytest.raises(FloatingPointError, match="scaled inputs"):
        pn.fit(model, x, x[:, 0], loss=nn.MSELoss())
    assert model[0].running_var.tolist() == [1, 1]


def test_an_inverse_square_has_a_gradient_wherever_that_is_finite():
    x = pn.tensor([1e-12, 2, np.inf], requires_grad=True)
    np.testing.assert_allclose(pn.grad((x**-2).sum(), x)[0], [-2e36, -0.25, 0], rtol=1e-6)


def test_joined_ids_are_not_rounded():
    ids = np.array([2**24 + 1])
    assert pn.cat([ids, ids]).tolist() == pn.stack([ids, ids])[:, 0].tolist() == [2**24 + 1] * 2


def test_an_index_takes_no_gradient():
    with pytest.raises(TypeError, match="detach"):
        pn.ones(2).gather(0, pn.zeros(2, requires_grad=True))


@pytest.mark.parametrize("after", [nn.Dropout(), lambda p: pn.cat([p, p])[:4], lambda p: pn.stack([p, p], 2)[..., 0]])
def test_a_softmax_is_noticed_behind_dropout_and_joins(after):
    with pytest.raises(ValueError, match="remove the final Softmax"):
        F.cross_entropy(after(tenths(4, 3).softmax(1)), ZEROS[:4])


def test_a_stack_of_sigmoids_is_noticed():
    with pytest.raises(ValueError, match="remove the final Sigmoid"):
        F.binary_cross_entropy_with_logits(pn.stack([tenths(2).sigmoid(), tenths(2).sigmoid()]), np.ones((2, 2)))


def test_scores_may_hold_a_softmax_among_others():
    x = tenths(4, 2)
    assert F.cross_entropy(pn.cat([x.softmax(1), x * 5], 1), ZEROS[:4]).item() == pytest.approx(np.log(4))


@pytest.mark.parametrize("kind", [optim.Adam, optim.RMSprop, optim.Adadelta])
def test_moments_decay_to_zero_and_not_to_slow_denormals(kind):
    weight = pn.zeros(5, requires_grad=True)
    optimizer = kind([weight], **{optim.Adam: {"betas": (0.9, 0.9)}, optim.RMSprop: {"alpha": 0.9}}.get(kind, {}))
    for step in range(1000):
        weight.grad = np.full(5, step == 0)
        optimizer.step()
    assert not any(np.any(value) for name, value in optimizer.state[weight].items() if name != "step")
    assert np.float32(1e-40) * np.float32(1) > 0


@pytest.mark.parametrize("threads", [1, 3])
def test_parameters_that_share_memory_each_take_their_step(threads):
    pn.set_num_threads(threads)
    whole, expected = pn.zeros(300, 500), np.zeros((300, 500))
    views = [lambda x: x, lambda x: x.T, lambda x: x[100:], lambda x: x[:, 1:], lambda x: x[:, :-1]]
    parameters = [nn.Parameter(view(whole)) for view in views]
    for parameter, view in zip(parameters, views, strict=True):
        parameter.grad = pn.ones_like(parameter)
        view(expected)[...] -= 1
    optim.SGD(parameters, lr=1).step()
    np.testing.assert_array_equal(whole, expected)


def test_an_expanded_parameter_is_refused():
    weight = nn.Parameter(pn.zeros(1).expand(3))
    weight.sum().backward()
    with pytest.raises(ValueError, match="clone"):
        optim.SGD([weight]).step()
