import numpy as np
import pytest
from oracle import check, check_module, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn


def ids(*shape, below):
    return np.random.default_rng(0).integers(below, size=shape)


@pytest.mark.parametrize("padding_idx", [None, 0, -2])
@pytest.mark.parametrize("shape, width", [((9,), 1), ((3, 5), 19), ((2, 3, 4), 32), ((700,), 130)])
def test_agrees_with_pytorch(shape, width, padding_idx):
    check_module(lambda nn: nn.Embedding(6, width, padding_idx), ids(*shape, below=6))
    check(lambda lib, i, w: lib.F.embedding(i, w, padding_idx).sin(), ids(*shape, below=6), (6, width), order=2)


def test_no_ids():
    check_module(lambda nn: nn.Embedding(6, 3), ids(0, 2, below=6))


def test_a_weight_that_is_tied_to_a_linear_layer():
    def build(nn):
        model = nn.Sequential(nn.Embedding(11, 9), nn.Linear(9, 11))
        model[0].weight = model[1].weight
        return model

    check_module(build, ids(4, 5, below=11))


def test_repeated_ids_add_and_may_be_refilled():
    layer, given = nn.Embedding(3, 1), np.array([0, 0, 2])
    output = layer(given)
    given[:] = 1
    output.sum().backward()
    assert layer.weight.grad.numpy().ravel().tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "convert", [np.uint8, np.int16, np.float32, lambda a: a.astype(">i4"), np.asfortranarray, np.ndarray.tolist]
)
def test_ids_of_any_type(convert):
    layer, given = nn.Embedding(50, 8), ids(3, 4, below=50)
    assert np.array_equal(nn.Sequential(layer)(convert(given)), layer.weight.detach().numpy()[given])


def test_same_gradient_at_any_thread_count():
    weight, given, mix = pn.randn(40, 70).requires_grad_(), ids(3000, below=40), pn.randn(3000, 70)
    results = []
    for threads in 1, 2, 3:
        pn.set_num_threads(threads)
        results.append(pn.grad((F.embedding(given, weight) * mix).sum(), weight)[0])
    assert all(np.array_equal(results[0], other) for other in results)


def test_the_padding_row_starts_as_zeros():
    layer = nn.Embedding(5, 3, padding_idx=-1)
    assert layer.padding_idx == 4 and layer.weight.detach().numpy().any(1).tolist() == [True] * 4 + [False]


def test_from_pretrained():
    rows = normal(4, 3)
    layer = nn.Embedding.from_pretrained(rows, padding_idx=0)
    assert np.array_equal(layer([0, 3]), rows[[0, 3]].astype(np.float32)) and not layer.weight.requires_grad
    assert nn.Embedding.from_pretrained(layer.double().weight, freeze=False)(1).dtype == np.float64


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: nn.Embedding(50, 8)([3, 50]), IndexError, r"id 50 .* \(0 to 49\)"),
        (lambda: nn.Embedding(50, 8)([-1]), IndexError, r"id -1 .* \(0 to 49\)"),
        (lambda: nn.Embedding(50, 8)([1.5]), ValueError, "id 1.5 is not a whole number"),
        (lambda: nn.Embedding(50, 8)([True]), TypeError, "integers, got bool"),
        (lambda: nn.Embedding(5, 8, 5), ValueError, "padding_idx 5"),
        (lambda: nn.Embedding(5, 8, max_norm=1), TypeError, "max_norm"),
        (lambda: F.embedding([0], pn.ones(3, 2), -4), IndexError, "padding_idx -4"),
        (lambda: F.embedding([0], pn.ones(3)), ValueError, r"got \(3,\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
