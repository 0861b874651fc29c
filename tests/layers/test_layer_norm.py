import numpy as np
import pytest
from oracle import assert_close, check, check_module, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn


@pytest.mark.parametrize(
    "rows, shape",
    [((), (5,)), ((37,), (3,)), ((3, 6), (16,)), ((300,), (129,)), ((2,), (3, 4, 5)), ((3,), (5000,)), ((0,), (4,))],
)
def test_agrees_with_pytorch(rows, shape):
    check(lambda lib, x, w, b: lib.F.layer_norm(x, shape, w, b, 1e-3), rows + shape, shape, shape)


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"elementwise_affine": False}, {"eps": 0.5}])
def test_the_layer_and_its_second_derivatives(options):
    check_module(lambda nn: nn.LayerNorm((2, 9), **options), (4, 2, 9), order=2)


def test_strided_operands():
    check(lambda lib, x, w: lib.F.layer_norm(x.T, (6,), w[::2]).T, (6, 9), (12,))


def test_a_large_offset_costs_no_digits():
    assert_close(nn.LayerNorm(4)(pn.tensor([10000, 10001, 10002, 10003])), [-1.342, -0.447, 0.447, 1.342], 4e-4)


def test_a_constant_row_gives_the_bias():
    assert F.layer_norm(np.full((2, 5), 3.0), 5, bias=np.arange(5)).numpy().tolist() == [[0, 1, 2, 3, 4]] * 2
    assert not nn.LayerNorm(768)(np.full((5, 768), 1234.567, np.float32)).numpy().any()


def test_the_input_may_be_refilled_before_the_backward_pass():
    layer, x = nn.LayerNorm(7), normal(3, 7).astype(np.float32)
    expected, output = pn.grad(layer(x).sum(), layer.weight)[0], layer(x)
    x[:] = 0
    assert np.array_equal(pn.grad(output.sum(), layer.weight)[0], expected)


def test_same_bits_at_any_thread_count_and_in_any_batch():
    layer, x, mix = nn.LayerNorm(100), pn.randn(1001, 100).requires_grad_(), pn.randn(1001, 100)
    results = []
    for threads in 1, 2, 3:
        pn.set_num_threads(threads)
        results.append([layer(x), *pn.grad((layer(x) * mix).sum(), [x, layer.weight, layer.bias])])
    assert all(
        np.array_equal(a.detach(), b.detach()) for other in results for a, b in zip(results[0], other, strict=True)
    )
    assert np.array_equal(layer(x[77]).detach(), layer(x)[77].detach())


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: nn.LayerNorm(4)(pn.ones(4, 3)), ValueError, r"ends in \(4,\), got \(4, 3\)"),
        (lambda: nn.LayerNorm((2, 4))(pn.ones(4)), ValueError, r"ends in \(2, 4\)"),
        (lambda: F.layer_norm(pn.ones(4), 4, pn.ones(1)), ValueError, r"weight must have shape \(4,\)"),
        (lambda: F.layer_norm(pn.ones(4), 4, eps=-1), ValueError, "eps"),
        (lambda: nn.LayerNorm(()), ValueError, "at least one dimension"),
        (lambda: nn.LayerNorm(4).double()(pn.ones(4)), TypeError, "float32 and float64"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_squares_that_overflow_are_not_hidden():
    assert np.isnan(nn.LayerNorm(4)(np.array([1e30, 0, 1, 2], np.float32)).numpy()).all()


def test_rows_with_no_values():
    assert F.layer_norm(pn.zeros(5, 0), 0).shape == (5, 0)
