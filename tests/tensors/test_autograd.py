"""The tape: what it keeps, what it refuses, and ops of a user's own."""

import threading

import numpy as np
import pytest
from oracle import normal

import pyneural as pn
from pyneural import nn


def leaf(*values):
    return pn.tensor(values, requires_grad=True)


def test_gradients_accumulate_and_repeated_ids_add():
    x = leaf(1, 2, 3)
    for _ in range(2):
        x[[0, 0, 2]].sum().backward()
    assert x.grad.tolist() == [4, 0, 2]


def test_gradients_of_two_leaves_share_no_memory():
    x, y = leaf(1, 2), leaf(3, 4)
    (x + y).backward(np.ones(2))
    x.grad.zero_()
    assert y.grad.tolist() == [1, 1]


def test_a_kept_gradient_is_not_reused():
    layer = nn.Linear(2, 1)
    layer([[1, 2]]).sum().backward()
    first, viewed = layer.weight.grad, layer.bias.grad.numpy()
    layer.zero_grad()
    (3 * layer([[5, 6]])).sum().backward()
    assert (first.tolist(), viewed.tolist()) == ([[1, 2]], [1])


SOURCES = {
    "array": lambda: (values := np.ones((2, 3), np.float32), values),
    "from_numpy": lambda: (pn.from_numpy(values := np.ones((2, 3), np.float32)), values),
    "numpy view": lambda: (tensor := pn.ones(2, 3), tensor.numpy()),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "op", [pn.functional.linear, pn.mul, lambda x, w: x @ w.T, pn.functional.mse_loss, lambda x, w: pn.where(x, w, 0)]
)
def test_refilling_an_input_before_backward_changes_nothing(source, op):
    gradients = []
    for refills in (False, True):
        (x, values), weight = SOURCES[source](), pn.full((2, 3), 2, requires_grad=True)
        total = op(x, weight).sum()
        if refills:
            values[...] = 0
        gradients.append(pn.grad(total, weight)[0].tolist())
    assert gradients[0] == gradients[1]


def test_refilling_ids_before_backward_changes_nothing():
    x, ids = pn.zeros(2, 3, requires_grad=True), np.array([0, 0])
    total = x[ids].sum() + x.gather(1, ids[:, None]).sum() + pn.functional.nll_loss(x, ids, reduction="sum") / 2
    ids[:] = 1
    total.backward()
    assert x.grad.tolist() == [[2.5, 2, 2], [0.5, 0, 0]]


@pytest.mark.parametrize(
    "change", [lambda w: w.data.mul_(2), lambda w: w.detach()[0].zero_(), lambda w: setattr(w, "data", pn.ones(2, 2))]
)
def test_changing_what_backward_needs_is_refused(change):
    layer = nn.Linear(2, 2)
    total = layer(leaf(1, 2)).sum()
    change(layer.weight)
    with pytest.raises(RuntimeError, match="changed in place"):
        total.backward()


def test_changes_in_place_that_the_tape_cannot_follow_are_refused():
    x = leaf(1, 2)
    with pytest.raises(RuntimeError, match="no_grad"):
        x += 1
    y = x * 2
    part = y[:1]
    with pytest.raises(RuntimeError, match="shares its memory"):
        part += 1
    with pytest.raises(RuntimeError, match="shares its memory"):
        y += 1


def test_updates_under_no_grad():
    w = leaf(1, 2)
    same = w
    (w * w).sum().backward()
    with pn.no_grad():
        w -= 0.25 * w.grad
        w[0] = 0
    assert same.tolist() == [0, 1]
    assert w.requires_grad and w.is_leaf


def test_a_second_backward_needs_retain_graph():
    x = leaf(2)
    y = x.exp()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_no_grad_holds_for_its_own_thread():
    x, seen = leaf(1), []
    with pn.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    assert seen == [True, False]
    assert not pn.no_grad()(lambda: x * 2)().requires_grad


def test_grad_leaves_grad_alone_and_names_an_unused_input():
    x, y = leaf(3), leaf(1)
    middle = x * x
    assert [g.item() for g in pn.grad(middle * x, [x, middle])] == [27, 3]
    assert x.grad is None
    with pytest.raises(RuntimeError, match="input 1"):
        pn.grad(x * 2, [x, y])


def test_a_very_deep_graph():
    x = y = leaf(1)
    for _ in range(100_000):
        y = y * 1.0 + x * 0
    y.backward()
    del y
    assert x.grad.item() == 1


class Cube(pn.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        return ctx.factor * ctx.saved_tensors[0] ** 2 * gradient, None


def test_gradcheck_passes_a_right_function_and_names_a_wrong_one():
    x = pn.tensor([[1, 2], [5, 3]])
    assert pn.gradcheck(lambda x: Cube.apply(x, 3), [x])
    with pytest.raises(RuntimeError, match=r"input 1, element \(1, 0\)"):
        pn.gradcheck(lambda a, b: a * Cube.apply(b, 2).sum(), [pn.ones(1), x])


def test_gradcheck_reaches_a_models_weights():
    model = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.Linear(4, 2)).double()
    assert pn.gradcheck(lambda *weights: model(normal(2, 3)), list(model.parameters()))


def test_a_function_has_first_derivatives_only():
    x = leaf(1)
    with pytest.raises(RuntimeError, match="'Cube' has first derivatives only"):
        pn.grad(Cube.apply(x, 3), x, create_graph=True)


def test_a_function_with_several_outputs_and_a_wrong_gradient():
    class Pair(pn.Function):
        forward = staticmethod(lambda ctx, x: (x + 1, 2 * x))
        backward = staticmethod(lambda ctx, first, second: (first + 2 * second)[:2])

    assert pn.grad(Pair.apply(x := leaf(1, 2))[1].sum(), x)[0].tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"Pair.backward gave shape \(2,\)"):
        Pair.apply(leaf(1, 2, 3))[0].sum().backward()


def test_a_gradient_that_needs_itself_is_refused():
    class Loop(pn.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            return pn.grad(y, x, gradient)[0]

    x = pn.ones(2, requires_grad=True)
    y = Loop.apply(x)
    with pytest.raises(RuntimeError, match="needs itself"):
        y.sum().backward()


def test_a_long_chain_of_gradients_is_freed():
    last = pn.zeros(1)
    for count in range(1, 300_000):
        gradient, last = last, pn.full(1, count)
        last.grad = gradient
    assert last.grad.grad.item() == 299_997
    del last, gradient
