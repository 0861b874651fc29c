"""Each tensor op against PyTorch: values, gradients and second derivatives."""

import numpy as np
import pytest
from oracle import check, normal

import pyneural as pn

POSITIVE = np.abs(normal(3, 37)) + 0.3
IDS = np.array([0, 2, 2, -1])
MASK = normal(3, 4) > 0
TIES = np.array([[1.0, 3, 3], [2, 2, 2]])


def assigned(x, key, values):
    y = x * 1
    y[key] = values
    return y


def updated(x, y):
    z = x * 2
    z += y
    z *= y
    z -= 1
    z /= 3
    return z


CASES = {
    **{
        name: (lambda lib, x, name=name: getattr(lib, name)(x), (3, 37))
        for name in ["exp", "abs", "sin", "cos", "tanh", "sigmoid", "relu", "square", "neg"]
    },
    **{name: (lambda lib, x, name=name: getattr(x, name)(), POSITIVE) for name in ["log", "sqrt", "rsqrt"]},
    **{
        name: (lambda lib, x, name=name: getattr(lib.F, name)(3 * x), (3, 37))
        for name in ["gelu", "silu", "elu", "leaky_relu", "softplus"]
    },
    "gelu tanh": (lambda lib, x: lib.F.gelu(3 * x, approximate="tanh"), (70,)),
    "activation options": (
        lambda lib, x: (lib.F.elu(x, 0.5), lib.F.leaky_relu(x, 0.25), lib.F.softplus(x, 2, 3)),
        (70,),
    ),
    "arithmetic": (lambda lib, x, y: (x + y, x - y, x * y, x / (y * y + 1)), (2, 1, 5), (3, 1)),
    "numbers": (lambda lib, x: (1 + x, 2 - x, 3 * x, x / 4, 5 / x, -x, x * 0.1), POSITIVE),
    "scalar tensors": (lambda lib, x, y: x * y + y, (4, 3), ()),
    "same operand": (lambda lib, x: x * x + x / x, POSITIVE),
    "powers": (lambda lib, x: [x**p for p in (0, 1, 2, 3, 4, 0.5, -1, -2, -0.5, 2.5)], POSITIVE),
    "odd power of negatives": (lambda lib, x: x**5, (20,)),
    "tensor powers": (lambda lib, x, y: (x**y, 2**y), POSITIVE, (37,)),
    "maximum": (lambda lib, x, y: (lib.maximum(x, y), lib.minimum(x, y), x.max(y)), (3, 4), (4,)),
    "maximum of equals": (lambda lib, x, y: lib.maximum(x, y), TIES, TIES),
    "clamp": (lambda lib, x: (x.clamp(-0.5, 0.5), x.clamp(min=0), lib.clamp(x, max=0.25)), (50,)),
    "clamp by tensors": (lambda lib, x, y: x.clamp(y - 1, y + 1), (5, 4), (4,)),
    "where": (lambda lib, m, x, y: (lib.where(m, x, y), lib.where(x > 0, x, 0.5)), MASK, (3, 4), (4,)),
    "masked_fill": (lambda lib, x, m: x.masked_fill(m, -2.0), (2, 3, 4), MASK),
    "matmul": (lambda lib, a, b: a @ b, (7, 19), (19, 33)),
    "matmul transposed": (lambda lib, a, b: a.T @ b.T, (19, 7), (33, 19)),
    "matmul vectors": (lambda lib, a, v, w: (a @ v, w @ a, v @ v), (7, 19), (19,), (7,)),
    "matmul stacks": (lambda lib, a, b, c: (a @ b, a @ c, c.T @ a.transpose(-1, -2)), (2, 1, 5, 3), (4, 3, 6), (3, 2)),
    "matmul empty": (lambda lib, a, b: (a @ b, b @ a), (3, 0), (0, 3)),
    "linear": (lambda lib, x, w, b: (lib.F.linear(x, w, b).tanh(), lib.F.linear(x, w)), (2, 3, 9), (5, 9), (5,)),
    "sum": (lambda lib, x: (x.sum(), x.sum(1), x.sum((0, 2), keepdim=True), lib.sum(x, axis=-1)), (3, 4, 37)),
    "sum of views": (
        lambda lib, x: (x.permute(2, 0, 1).sum(1), x[:, ::2].sum((0, 1)), x[0].expand(5, -1, -1).sum(0)),
        (3, 4, 5),
    ),
    "sum of nothing": (lambda lib, x: (x.sum(), x.sum(0), x.sum(1)), (0, 3)),
    "mean": (lambda lib, x: (x.mean(), x.mean(0), x.mean((1, 2))), (3, 4, 37)),
    "var": (
        lambda lib, x: (
            x.var(),
            x.var(False),
            x.var(1, unbiased=False),
            x.std(0),
            x.std((0, 1), correction=2, keepdim=True),
        ),
        (5, 6),
    ),
    "logsumexp": (lambda lib, x: ((50 * x).logsumexp(1), x.logsumexp((0, 1), keepdim=True)), (3, 37)),
    "max": (lambda lib, x: (x.max(), x.min(), x.max(1), x.min(0, keepdim=True), x.amax((0, 2)), x.amin(1)), (3, 4, 37)),
    "max of equals": (lambda lib, x: (x.max(), x.amax(1), x.max(1).values), TIES),
    "argmax": (
        lambda lib, x: (x.argmax(), x.argmin(1), x.argmax(0, keepdim=True), x.T.argmax(), x.argmax(axis=1)),
        (5, 37),
    ),
    "softmax": (lambda lib, x: (x.softmax(-1), x.softmax(0), x.log_softmax(1), lib.F.log_softmax(x, 2)), (3, 4, 37)),
    "reshape": (
        lambda lib, x: (
            x.reshape(4, -1),
            x.view((6, 4)),
            x.transpose(0, 2).reshape(-1),
            x.flatten(1),
            x.unflatten(2, (2, -1)),
        ),
        (2, 3, 4),
    ),
    "squeeze": (lambda lib, x: (x.squeeze(), x.squeeze(0), x.squeeze(1), x.unsqueeze(-1), x[..., None]), (1, 3, 1)),
    "permute": (lambda lib, x: (x.permute(2, 0, 1).contiguous(), x.transpose(-1, 0).clone(), x[0].t()), (2, 3, 4)),
    "expand": (lambda lib, x: (x.expand(2, 3, -1), x.repeat(2, 1, 3), x.flip(1)), (1, 4)),
    "cat": (lambda lib, x, y: (lib.cat([x, y, x], 1), lib.stack((x, x * x), -1)), (3, 2), (3, 5)),
    "split": (lambda lib, x: (x.split(3)[1], x.split([1, 3], 1), x.chunk(3), x.unbind(1), list(x)[2]), (7, 4)),
    "slices": (lambda lib, x: (x[1], x[-1, 2], x[1:, ::2], x[..., -1], x[None, :, 5:], x[:, -9:9]), (3, 4, 5)),
    "ids": (
        lambda lib, x, i: (x[i], x[:, i], x[i, i], x[i, :, i], x[i[:, None], i], x[[0, 0, 2]], x[1, :, i]),
        (3, 4, 5),
        IDS,
    ),
    "masks": (lambda lib, x, m: (x[m], x[x > 0], x[:, m[0]], x[m[:, 0], 1:]), (3, 4, 5), MASK),
    "gather": (lambda lib, x, i: (x.gather(1, i), lib.gather(x, 0, i)), (3, 4), np.array([[0, 0, 2], [1, 2, 2]])),
    "pad": (lambda lib, x: (lib.F.pad(x, (1, 2)), lib.F.pad(x, (-1, 2, 3, 0), value=0.5)), (2, 3, 4)),
    **{
        f"pad {mode}": (lambda lib, x, mode=mode: lib.F.pad(x, (3, 1, 0, 2), mode), (2, 3, 4))
        for mode in ["reflect", "replicate", "circular"]
    },
    "assignment": (
        lambda lib, x, y, m: (assigned(x, 1, y), assigned(x, m, 2.0), assigned(x, ([0, 2], slice(None)), y)),
        (3, 4),
        (4,),
        MASK,
    ),
    "in place": (lambda lib, x, y: updated(x, y), (3, 4), (4,)),
}


@pytest.mark.parametrize("name", CASES)
def test_op_agrees_with_pytorch(name):
    check(*CASES[name], order=2)


@pytest.mark.parametrize(
    "name", ["tanh", "sigmoid", "gelu", "gelu tanh", "silu", "softplus", "sin", "linear", "softmax", "var", "powers"]
)
def test_higher_derivatives_agree_with_pytorch(name):
    check(*CASES[name], order=4, dtypes=[np.float64])


@pytest.mark.parametrize(
    "case",
    [
        (lambda lib, x, y: (x * y + x).tanh(), (300, 700), (700,)),
        (lambda lib, x, y: x.T * y, (300, 700), (700, 1)),
        (lambda lib, x: (x.sum(0), x.mean(1), x.amax(0), x.var(), x.softmax(1), x.max(1)), (600, 700)),
        (lambda lib, x, i: (x[i], x[:, i]), (300, 300), np.random.default_rng(0).integers(0, 300, 2000)),
        (
            lambda lib, x, i: (x.gather(0, i), x.gather(1, i), lib.F.pad(x, (1, 2, 0, 3)), x[2:, 1:-4]),
            (300, 300),
            np.random.default_rng(0).integers(0, 300, (250, 200)),
        ),
        (lambda lib, a, b: a @ b, (12, 70, 40), (12, 40, 50)),
    ],
)
def test_op_is_right_when_threads_share_it(case):
    check(*case)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "tanh", "sin", "cos"])
def test_functions_are_accurate_over_their_whole_range(name, dtype):
    sizes = np.concatenate([np.geomspace(1e-30, 80, 20_000), np.linspace(0, 12, 20_000), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    with np.errstate(all="ignore"):
        wanted = getattr(np, name)(x.astype(np.float64))
    eps = np.finfo(dtype).eps
    np.testing.assert_allclose(getattr(pn, name)(x), wanted, rtol=4 * eps, atol=eps * (name in ("sin", "cos")))


def test_powers_of_special_values():
    bases = np.array([-np.inf, -2, -1, -0.0, 0, 1, 2, np.inf, np.nan], np.float32)[:, None]
    powers = np.array([-3, -2, -1.5, 0, 1.5, 2, 3], np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(pn.tensor(bases) ** pn.tensor(powers), bases**powers, rtol=1e-6)
