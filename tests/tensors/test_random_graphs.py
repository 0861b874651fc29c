"""Random graphs of ops, over random shapes, strides and dtypes, against PyTorch."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import DTYPES, check

SIZES = st.sampled_from([0, 1, 1, 2, 3, 5, 17])


def axis(x, n):
    return n % x.ndim


def at(x, n, key):
    return x[(slice(None),) * axis(x, n) + (key,)]


def ids(lib, size, shape, n):
    return lib.ids(np.random.default_rng(n).integers(size, size=shape))


def mask(lib, shape, n):
    return lib.ids(np.asarray(np.random.default_rng(n).random(shape) < 0.5))


def like(x, y):
    """y, cut down or spread out until it broadcasts with x."""
    for dim in range(1, min(x.ndim, y.ndim) + 1):
        if y.shape[-dim] != x.shape[-dim]:
            y = y.sum(-dim, keepdim=True).tanh()
    return y


def has(x, n):
    return x.shape[axis(x, n)] > 0


# Each takes the library, two earlier results of one dimension or more, and a number that picks its options.
OPS = [
    lambda lib, x, y, n: x + like(x, y),
    lambda lib, x, y, n: like(x, y) - x,
    lambda lib, x, y, n: x * like(x, y).tanh(),
    lambda lib, x, y, n: x / (like(x, y) ** 2 + 1),
    lambda lib, x, y, n: lib.where(mask(lib, x.shape[-1], n), x, like(x, y)),
    lambda lib, x, y, n: [lib.sin, lib.tanh, lib.sigmoid, lib.F.gelu, lib.F.silu, lib.F.softplus][n % 6](x),
    lambda lib, x, y, n: (x * x + 1).log() + (x * x + 1).sqrt(),
    lambda lib, x, y, n: x.masked_fill(mask(lib, x.shape, n), 0.5),
    lambda lib, x, y, n: x.sum(axis(x, n), keepdim=n % 2 == 0).sin(),
    lambda lib, x, y, n: x.mean(axis(x, n)) if has(x, n) else x,
    lambda lib, x, y, n: x.var(axis(x, n), unbiased=False) if has(x, n) and x.numel() else x,
    lambda lib, x, y, n: x.logsumexp(axis(x, n)) if has(x, n) else x,
    lambda lib, x, y, n: x.softmax(axis(x, n)),
    lambda lib, x, y, n: x.log_softmax(axis(x, n)),
    lambda lib, x, y, n: x.permute(np.random.default_rng(n).permutation(x.ndim).tolist()),
    lambda lib, x, y, n: x.flatten(axis(x, n)),
    lambda lib, x, y, n: x.reshape(tuple(x.shape)[::-1]),
    lambda lib, x, y, n: x.flip(axis(x, n)),
    lambda lib, x, y, n: x[None].expand(n % 3, *x.shape) if x.ndim < 4 else x.contiguous(),
    lambda lib, x, y, n: at(x, n, slice(n % 2, None, n % 3 + 1)),
    lambda lib, x, y, n: at(x, n, -1) if has(x, n) else x,
    lambda lib, x, y, n: at(x, n, ids(lib, x.shape[axis(x, n)], 4, n)) if has(x, n) else x,
    lambda lib, x, y, n: x[mask(lib, x.shape[: n % 3 + 1], n)],
    lambda lib, x, y, n: x.gather(axis(x, n), ids(lib, x.shape[axis(x, n)], tuple(x.shape), n)) if has(x, n) else x,
    lambda lib, x, y, n: lib.cat([x, x.cos()], axis(x, n)),
    lambda lib, x, y, n: x.chunk(2, axis(x, n))[-1],
    lambda lib, x, y, n: lib.F.pad(x, (n % 2, n % 3), value=0.25),
    lambda lib, x, y, n: (x @ (x.transpose(-1, -2) if x.ndim > 1 else x)).tanh(),
    lambda lib, x, y, n: lib.F.linear(x, x.flatten(0, -2)[:3] if x.ndim > 1 else x[None]).tanh(),
    lambda lib, x, y, n: lib.F.mse_loss(x, x.sin(), reduction="none"),
]


@settings(max_examples=400)
@given(
    st.lists(st.lists(SIZES, min_size=1, max_size=3).map(tuple), min_size=1, max_size=2),
    st.lists(st.tuples(st.integers(0, len(OPS) - 1), *[st.integers(0, 59)] * 3), min_size=2, max_size=8),
    st.sampled_from(DTYPES),
    st.sampled_from([1, 2]),
)
def test_graph_agrees_with_pytorch(shapes, program, dtype, order):
    def graph(lib, *inputs):
        values = list(inputs)
        for op, first, second, n in program:
            result = OPS[op](lib, values[-1 - first % min(len(values), 2)], values[second % len(values)], n)
            values.append(result if result.ndim else result[None])
        return values[len(inputs) :]

    check(graph, *shapes, order=order, dtypes=[dtype], looseness=100)
