import numpy as np
import pytest
from oracle import DTYPES, assert_close, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn


def seeded(function, *arguments):
    pn.manual_seed(3)
    return function(*arguments)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.97])
def test_drops_its_share_independently_and_keeps_the_mean(p, dtype):
    count = 400_001
    first, second = (F.dropout(pn.ones(count, dtype=dtype), p).numpy() for _ in range(2))
    assert set(np.unique(first)) == {0, dtype(1 / (1 - p))}
    assert abs((first == 0).mean() - p) < 4 * (p * (1 - p) / count) ** 0.5
    for other in second, *(np.roll(first, shift) for shift in (1, 2, 8, 16, 64)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4 / count**0.5


def test_rates_of_zero_and_one():
    x, state = pn.randn(5, 7), pn.get_rng_state()
    assert np.array_equal(F.dropout(x, 0), x) and np.array_equal(F.dropout(x, 0.9, training=False), x)
    assert np.array_equal(pn.get_rng_state(), state)
    assert not F.dropout(x, 1).numpy().any()


def test_a_nan_is_never_hidden():
    assert np.isnan(F.dropout(pn.full((50,), np.nan), 0.9).numpy()).all()


@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.permute(2, 0, 1), lambda x: x[:, ::2], lambda x: x[:, :1].expand(3, 5, 7)]
)
def test_the_gradient_drops_the_same_values_in_any_layout(view):
    x = view(pn.rand(3, 5, 7) + 1).detach().requires_grad_()
    y, mix = F.dropout(x, 0.5), normal(*x.shape).astype(np.float32)
    y.backward(pn.tensor(mix))
    assert np.array_equal(x.grad, 2 * mix * (y.numpy() != 0))


def test_second_derivatives():
    x = (pn.rand(40) + 1).requires_grad_()
    y = F.dropout(x, 0.5)
    (slope,) = pn.grad((y * y).sum(), x, create_graph=True)
    assert_close(pn.grad(slope.sum(), x)[0], 8.0 * (y.numpy() != 0), 1e-6)


def test_same_bits_at_any_thread_count_and_numpy_layout():
    x = normal(301, 257).astype(np.float32)
    expected = seeded(F.dropout, x)
    for threads in 1, 2, 3:
        pn.set_num_threads(threads)
        assert np.array_equal(seeded(F.dropout, np.asfortranarray(x)), expected)
        assert np.array_equal(seeded(nn.Sequential(nn.Dropout()), x), expected)


def test_the_layer_follows_its_mode_and_its_rate():
    model, x = nn.Sequential(nn.Dropout(0.5)), np.ones((4, 100), np.float32)
    assert np.array_equal(pn.predict(model, x), x)
    assert model.training and not model(x).numpy().all()
    assert np.array_equal(model.eval()(x), x)
    model.train()[0].p = 1
    assert not model(x).numpy().any()


@pytest.mark.parametrize("p", [-0.1, 1.5, float("nan")])
def test_a_bad_rate_is_named(p):
    for call in lambda: nn.Dropout(p), lambda: F.dropout(pn.ones(2), p, training=False):
        with pytest.raises(ValueError, match=f"from 0 to 1, got {p}"):
            call()
