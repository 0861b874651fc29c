import copy
import pickle

import numpy as np
import pytest
from oracle import check, check_module, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn

SHAPES = [(3, 1), (5, 3), (33, 100), (300, 301), (4, 6, 9), (1, 16, 5, 7), (3, 1, 4, 4), (9, 13, 40, 37), (2, 64, 3, 1)]
OPTIONS = [{}, {"affine": False, "eps": 0.1}, {"momentum": None}, {"track_running_stats": False}, {"momentum": 0.7}]


def stirred(nn, shape, options):
    norm = (nn.BatchNorm2d if len(shape) == 4 else nn.BatchNorm1d)(shape[1], **options)
    for parameter in norm.parameters():
        nn.init.normal_(parameter)
    return norm


def train_twice_then_evaluate(lib, model, x):
    return model(x), model(2 * x + 3), model.eval()(x)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_values_gradients_and_statistics_match_pytorch(shape, options):
    check_module(lambda nn: stirred(nn, shape, options), shape, call=train_twice_then_evaluate, looseness=5)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_with_relu_it_matches_pytorch(shape):
    check_module(
        lambda nn: nn.Sequential(stirred(nn, shape, {}), nn.ReLU()),
        shape,
        call=train_twice_then_evaluate,
        dtypes=[np.float64],
        looseness=5,
    )


def test_the_functional_form_matches_pytorch():
    check(lambda lib, x, w, b: lib.F.batch_norm(x, None, None, w, b, True), (4, 3, 2, 3, 2), (3,), (3,))
    check(lambda lib, x, m, b: lib.F.batch_norm(x, m.detach(), m.detach().exp(), None, b[::2]), (4, 3), (3,), (6,))


def test_a_large_mean_does_not_swamp_the_variance():
    x = np.float32([[10000], [10001], [10002], [10003]])
    np.testing.assert_allclose(nn.BatchNorm1d(1)(x).detach().numpy()[:, 0], [-1.342, -0.447, 0.447, 1.342], atol=1e-3)
    norm, x = nn.BatchNorm1d(2, momentum=1), (normal(2_000_000, 2) + 1000).astype(np.float32)
    x[0] = 0
    norm(x)
    np.testing.assert_allclose(norm.running_mean, x.mean(0, np.float64), rtol=1e-7)
    np.testing.assert_allclose(norm.running_var, x.var(0, np.float64, ddof=1), rtol=1e-4)


def test_a_constant_channel_gives_its_bias():
    assert not nn.BatchNorm2d(2)(np.full((3, 2, 5, 5), 0.1)).detach().numpy().any()


def test_bits_do_not_depend_on_threads():
    results = set()
    for threads in (1, 2, 3, 16):
        pn.set_num_threads(threads)
        norm, x = nn.BatchNorm2d(13), pn.tensor(normal(9, 13, 40, 37), requires_grad=True)
        y = norm(x)
        gradients = pn.grad((y * y * y).sum(), [x, *norm.parameters()])
        results.add(tuple(t.detach().numpy().tobytes() for t in (y, norm.running_var, *gradients)))
    assert len(results) == 1


def network():
    return nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 1))


def test_predict_uses_the_running_statistics_and_leaves_them():
    model, x = network(), normal(6, 2, 4, 4)
    model(x)
    before = model.state_dict()
    np.testing.assert_array_equal(pn.predict(model, x), copy.deepcopy(model).eval()(x).detach())
    np.testing.assert_equal(model.state_dict(), before)


def test_a_frozen_layer_keeps_its_statistics_in_fit_but_not_in_a_users_loop():
    model, x, y = network(), normal(8, 2, 4, 4), normal(8, 1)
    before = model[1].requires_grad_(False).state_dict()
    expected = pn.evaluate(model, x, y, loss=nn.MSELoss())["loss"]
    assert pn.fit(model, x, y, loss=nn.MSELoss())["loss"][0] == pytest.approx(expected)
    np.testing.assert_equal(model[1].state_dict(), before)
    model(x)
    assert model[1].num_batches_tracked == 1


def test_a_step_that_is_not_finite_leaves_the_statistics():
    model, x = network(), normal(8, 2, 4, 4)
    x[5, 0, 0, 0] = np.nan
    with pytest.raises(FloatingPointError):
        pn.fit(model, x, normal(8, 1), loss=nn.MSELoss(), batch_size=4, shuffle=False)
    assert model[1].num_batches_tracked == 1
    assert np.isfinite(model[1].running_var.numpy()).all()


def test_a_last_batch_of_one_row_joins_the_one_before():
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Linear(4, 1))
    pn.fit(model, normal(33, 3), normal(33, 1), loss=nn.MSELoss(), batch_size=32)
    assert model[1].num_batches_tracked == 1


def test_a_lazy_layer_is_sized_by_a_batch_or_a_state_and_copies_count_apart():
    first, second = nn.BatchNorm2d(None), nn.BatchNorm2d(None)
    first(normal(2, 5, 3, 3))
    second.load_state_dict(first.state_dict())
    np.testing.assert_equal(second.state_dict(), first.state_dict())
    third = pickle.loads(pickle.dumps(first))
    third(normal(2, 5, 3, 3))
    assert (second.num_features, first.num_batches_tracked, third.num_batches_tracked) == (5, 1, 2)


def test_an_empty_batch_changes_no_statistic():
    norm = nn.BatchNorm1d(3)
    norm(pn.zeros(0, 3)).sum().backward()
    assert norm.running_var.numpy().tolist() == [1, 1, 1]
    assert norm.weight.grad.numpy().tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.BatchNorm1d(3)(normal(1, 3)), ValueError, r"more than one value.*\(1, 3\)"),
        (lambda: nn.BatchNorm2d(3)(normal(2, 4, 5, 5)), ValueError, r"\(2, 4, 5, 5\) has 4 channels.*\(3,\)$"),
        (lambda: nn.BatchNorm2d(3)(normal(2, 5, 5, 3)), ValueError, "channels-last"),
        (lambda: nn.BatchNorm2d(3)(normal(2, 3)), ValueError, r"BatchNorm2d.*height, width.*\(2, 3\)"),
        (lambda: nn.BatchNorm1d(3, momentum=2), ValueError, "momentum"),
        (lambda: nn.BatchNorm1d(3, eps=-1), ValueError, "eps"),
        (lambda: nn.BatchNorm1d(3)(pn.zeros(2, 3, dtype="float64")), TypeError, "float32 and float64"),
        (lambda: F.batch_norm(normal(2, 3), None, None), ValueError, "needed unless training"),
        (lambda: F.batch_norm(normal(2, 3), [0, 0, 0], [1, 1, 1], training=True), TypeError, "must be Tensors"),
    ],
)
def test_bad_input_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()
