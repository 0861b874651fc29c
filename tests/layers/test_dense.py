"""Linear layers and activations, alone and fused into runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import check_module, normal

import pyneural as pn
from pyneural import nn

ACTIVATIONS = [*(name for name in nn.activations.__all__ if "Softmax" not in name), "Identity"]
SHAPES = [
    ([20, 64, 64, 1], 32),
    ([784, 100, 100, 10], 100),
    ([301, 900, 13, 50], 7),
    ([13, 50, 301, 2], 700),
    ([600, 520, 3], 130),
    ([1, 40, 90, 1], 2500),
    ([700, 600, 300], 3),
]


def network(nn, widths, activations):
    layers = []
    for before, after, name in zip(widths, widths[1:], activations, strict=False):
        layers += [nn.Linear(before, after), getattr(nn, name)()]
    return nn.Sequential(*layers)


def step_bits(call, model, x):
    model.zero_grad()
    x = pn.tensor(x, requires_grad=True)
    y = call(x)
    (y * y).sum().backward()
    return [np.asarray(value).tobytes() for value in (y, x.grad, *(p.grad for p in model.parameters()))]


@settings(max_examples=60)
@given(
    st.lists(st.integers(1, 70), min_size=2, max_size=5),
    st.lists(st.sampled_from(ACTIVATIONS), min_size=4),
    st.integers(0, 40),
)
def test_runs_agree_with_pytorch(widths, activations, rows):
    check_module(lambda nn: network(nn, widths, activations), (rows, widths[0]), looseness=5)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_second_derivatives_agree_with_pytorch(name):
    check_module(lambda nn: network(nn, [3, 9, 2], [name] * 2), (2, 5, 3), order=2)


@pytest.mark.parametrize(("widths", "rows"), SHAPES)
def test_large_runs_agree_with_pytorch(widths, rows):
    check_module(lambda nn: network(nn, widths, ["GELU", "Tanh", "Identity"]), (rows, widths[0]))
    check_module(lambda nn: network(nn, widths, ["ReLU"] * 3), (rows, widths[0]), dtypes=[np.float64])


@pytest.mark.parametrize(("widths", "rows"), SHAPES)
def test_bits_depend_neither_on_threads_nor_on_fusion(widths, rows):
    model, x = network(nn, widths, ["ReLU", "GELU", "Identity"]), normal(rows, widths[0])

    def one_by_one(x):
        for layer in model:
            x = layer(x)
        return x

    expected = step_bits(one_by_one, model, x)
    for threads in (1, 2, 3, 16):
        pn.set_num_threads(threads)
        assert step_bits(model, model, x) == expected


@pytest.mark.parametrize(("widths", "rows"), SHAPES)
def test_a_row_is_the_same_in_any_batch(widths, rows):
    model, x = network(nn, widths, ["ReLU", "GELU", "Identity"]), normal(rows, widths[0])
    with pn.no_grad():
        whole = model(x).numpy()
        for count in (1, 2, 5):
            np.testing.assert_array_equal(model(x[-count:]), whole[-count:])


def test_weights_in_any_layout():
    layer, x = nn.Linear(40, 30), normal(9, 40)
    expected = step_bits(layer, layer, x)
    layer.weight = nn.Parameter(layer.weight.numpy())
    assert layer.weight.is_contiguous()
    for ours, theirs in zip(step_bits(layer, layer, x), expected, strict=True):
        np.testing.assert_allclose(np.frombuffer(ours, np.float32), np.frombuffer(theirs, np.float32), atol=2e-5)


def test_frozen_layers_get_no_gradient():
    model = network(nn, [5, 6, 7, 2], ["ReLU", "Tanh", "Identity"])
    x = normal(4, 5)
    model(x).sum().backward()
    expected = model[0].bias.grad.clone(), model[4].weight.grad.clone()
    for frozen in (model[2], model[0].weight):
        frozen.requires_grad_(False)
    model.zero_grad()
    model(x).sum().backward()
    assert [p.grad is None for p in model.parameters()] == [True, False, True, True, False, False]
    np.testing.assert_array_equal(model[0].bias.grad, expected[0])
    np.testing.assert_array_equal(model[4].weight.grad, expected[1])


def test_a_layer_used_twice_adds_its_gradients():
    def build(nn):
        layer = nn.Linear(6, 6)
        return nn.Sequential(layer, nn.Tanh(), layer)

    check_module(build, (4, 6), order=2)


@pytest.mark.parametrize("name", ["Softplus", "GELU", "Sigmoid", "SiLU", "ELU", "Tanh"])
def test_activations_at_extremes(name):
    check_module(lambda nn: getattr(nn, name)(), np.array([-1e4, -100, -30, 0, 30, 100, 1e4]))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_nan_is_never_hidden(name):
    assert np.isnan(getattr(nn, name)()(pn.tensor([np.nan])).item())
    assert np.isnan(network(nn, [2, 20, 3], [name, name])(np.array([[np.nan, 1]])).numpy()).all()


@pytest.mark.parametrize(("widths", "rows"), [([90, 130, 200, 70], 50), ([40, 64, 50, 30], 2100)])
def test_mostly_dead_units_agree_with_pytorch(widths, rows):
    def build(nn):
        model = network(nn, widths, ["ReLU"] * 3)
        for layer in model[::2]:
            nn.init.constant_(layer.bias, -0.1)
        return model

    check_module(build, (rows, widths[0]), dtypes=[np.float64])


def test_wrong_width_names_the_shapes():
    with pytest.raises(ValueError, match=r"Linear\(5, 2\) expects 5 features.*\(3, 4\)"):
        nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(5, 2))(np.ones((3, 3)))


def test_mixed_dtypes_name_the_fix():
    with pytest.raises(TypeError, match=r"\.double\(\)"):
        nn.Linear(3, 4)(pn.ones(3, dtype="float64"))
