"""scaled_dot_product_attention and MultiheadAttention."""

import subprocess
import sys

import numpy as np
import pytest
from oracle import DTYPES, assert_close, check, check_module, normal

import pyneural as pn
from pyneural import nn
from pyneural.functional import scaled_dot_product_attention as attend

# On both sides of a vector, a tile, a block of queries and a block of keys.
LENGTHS = [1, 2, 3, 5, 8, 15, 17, 33, 64, 65, 127, 128, 129, 200, 270]


def random_mask(rng, shape, kind, blocks):
    """It leaves each query the first key: PyTorch's layers give NaN for a query without one."""
    closed = rng.random(shape) < 0.4
    if rng.random() < 0.5:
        closed |= np.arange(shape[-1]) > rng.integers(shape[-1], size=(*shape[:-2], 1, 1)[-len(shape) :])
    closed[..., 0] = False
    return np.where(closed, -np.inf, rng.normal(size=shape)) if kind == "float" else closed == blocks


@pytest.mark.parametrize("seed", range(60))
def test_random_options_agree_with_pytorch(seed):
    rng = np.random.default_rng(seed)
    batch = [(), (3,), (2, 3), (2, 1, 2)][rng.integers(4)]
    queries, keys = rng.choice(LENGTHS, 2).tolist()
    size, value_size = rng.choice([1, 3, 8, 16, 20, 32, 70], 2).tolist()
    inputs = [(*batch, queries, size), (*batch, keys, size), (*batch, keys, value_size)]
    kind, scale = rng.choice(["none", "causal", "bool", "float"]), [None, 0.3][rng.integers(2)]
    if kind in ("bool", "float"):
        shape = [length if rng.random() < 0.6 else 1 for length in (*batch, queries)]
        inputs.append(random_mask(rng, (*shape[rng.integers(len(shape)) :], keys), kind, blocks=False))
    check(
        lambda lib, *x: lib.F.scaled_dot_product_attention(*x, is_causal=kind == "causal", scale=scale),
        *inputs,
        looseness=5,
    )
    values = [normal(*x, seed=i) if isinstance(x, tuple) else x for i, x in enumerate(inputs)]
    tracked = attend(pn.tensor(values[0], np.float64, requires_grad=True), *values[1:], is_causal=kind == "causal")
    assert_close(attend(*values, is_causal=kind == "causal"), tracked.detach(), 1e-12)


@pytest.mark.parametrize("is_causal", [False, True])
def test_one_long_head(is_causal):
    check(lambda lib, *x: lib.F.scaled_dot_product_attention(*x, is_causal=is_causal), (800, 8), (700, 8), (700, 5))


def test_broadcast_and_strided_inputs():
    check(lambda lib, *x: lib.F.scaled_dot_product_attention(*x), (2, 3, 5, 4), (2, 1, 7, 4), (1, 7, 6))
    check(lambda lib, *x: lib.F.scaled_dot_product_attention(*x), (5, 4), (3, 7, 4), (3, 7, 6))
    check(lambda lib, *x: lib.F.scaled_dot_product_attention(*(t.transpose(0, 1) for t in x)), *[(210, 2, 8)] * 3)
    check(lambda lib, *x: lib.F.scaled_dot_product_attention(*(t.T for t in x)).T, *[(6, 9)] * 3, (9, 9))
    check(lambda lib, x: lib.F.scaled_dot_product_attention(x, x, x), (2, 9, 1))


@pytest.mark.parametrize("mask", [(5, 7), (2, 1, 5, 7), (2, 6, 5, 7)])
def test_grouped_queries(mask):
    check(
        lambda lib, *x: lib.F.scaled_dot_product_attention(*x, enable_gqa=True),
        (2, 6, 5, 4),
        (2, 2, 7, 4),
        (2, 2, 7, 3),
        mask,
    )


@pytest.mark.parametrize("queries, keys, batch", [(0, 3, 2), (3, 0, 2), (3, 3, 0)])
def test_empty_inputs(queries, keys, batch):
    inputs = [pn.ones(batch, length, 4).requires_grad_() for length in (queries, keys, keys)]
    output = attend(*inputs)
    assert output.shape == (batch, queries, 4)
    assert not any(x.detach().numpy().any() for x in (output, *pn.grad(output.sum(), inputs)))


def test_a_causal_mask_joins_another():
    x, allowed = normal(150, 8), normal(150, 150) > -1
    assert_close(attend(x, x, x, allowed, is_causal=True), attend(x, x, x, np.tril(allowed)), 1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1, 6, 200])
@pytest.mark.parametrize("is_additive", [False, True])
def test_a_fully_masked_row_attends_to_nothing(length, is_additive, dtype):
    allowed = np.ones((2, length, length), bool)
    allowed[0, 0] = allowed[1] = False
    mask = np.where(allowed, 0, -np.inf) if is_additive else allowed
    inputs = [pn.randn(2, length, 8, dtype=dtype).requires_grad_() for _ in range(3)]
    output = attend(*inputs, mask)
    gradients = [g.numpy() for g in pn.grad(output.sum(), inputs)]
    for rows in output.detach().numpy(), gradients[0], attend(*(x.detach() for x in inputs), mask).numpy():
        assert not rows[0, 0].any() and not rows[1].any()
    assert np.isfinite(gradients).all() and not np.any([g[1] for g in gradients])


def test_huge_scores_and_masks_stay_finite():
    check(
        lambda lib, q, k, v: lib.F.scaled_dot_product_attention(q * 1000, k, v),
        *[(140, 4)] * 3,
        dtypes=[np.float64],
        looseness=1e3,
    )
    x = pn.randn(140, 4).requires_grad_()
    output = attend(x, x, x, np.full((140, 140), np.finfo(np.float32).min))
    assert_close(output.detach(), np.tile(x.detach().numpy().mean(0), (140, 1)), 1e-5)
    assert np.isfinite(pn.grad(output.sum(), x)[0].numpy()).all()


@pytest.mark.parametrize("queries", [1, 20])
def test_a_nan_is_never_hidden(queries):
    keys = normal(150, 4).astype(np.float32)
    keys[70, 1] = np.nan
    assert np.isnan(attend(pn.randn(queries, 4), keys, pn.randn(150, 4)).numpy()).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("queries, keys", [(7, 9), (71, 100), (131, 150), (601, 140)])
def test_dropout_is_a_mask_on_the_weights(queries, keys, dtype):
    inputs = [pn.randn(2, length, 6, dtype=dtype).requires_grad_() for length in (queries, keys, keys)]
    q, k, v = inputs
    pn.manual_seed(1)
    kept = attend(q, k, np.eye(keys), dropout_p=0.25).detach().numpy() != 0
    assert abs(kept.mean() - 0.75) < 2 / kept.size**0.5 and (kept[0] != kept[1]).any()
    pn.manual_seed(1)
    outputs = attend(q, k, v, dropout_p=0.25), ((q @ k.transpose(1, 2) / 6**0.5).softmax(-1) * (kept / 0.75)) @ v
    for ours, plain in zip(*([y.detach(), *pn.grad(y.sin().sum(), inputs)] for y in outputs), strict=True):
        assert_close(ours, plain, 2e-5)


@pytest.mark.parametrize("shape", [(3, 5, 40, 16), (1, 1, 1100, 8)])
def test_same_bits_at_any_thread_count(shape):
    inputs, results = [pn.randn(*shape).requires_grad_() for _ in range(3)], []
    for threads in 1, 2, 3:
        pn.set_num_threads(threads)
        pn.manual_seed(1)
        output = attend(*inputs, dropout_p=0.1, is_causal=True)
        results.append(np.stack([output.detach(), *pn.grad(output.sin().sum(), inputs)]))
    assert all(np.array_equal(results[0], other) for other in results)


def test_the_graph_can_be_kept_and_numpy_inputs_refilled():
    q, keys, mask = pn.randn(9, 4).requires_grad_(), normal(9, 4).astype(np.float32), normal(9, 9) > 0
    total = attend(q, keys, keys, mask, dropout_p=0.3).sum()
    (first,) = pn.grad(total, q, retain_graph=True)
    keys[:], mask[:] = 0, True
    assert np.array_equal(pn.grad(total, q)[0], first)


MEMORY = """
import re, numpy as np, pyneural as pn
pn.set_num_threads(2)
layer, x = pn.nn.MultiheadAttention(32, 2, 0.1, batch_first=True), pn.randn(1, 4096, 32)
peak = lambda: 1024 * int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
before = peak()
layer(x, x, x, np.arange(4096)[None] > 4000, need_weights=False, is_causal=True)[0].sum().backward()
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc: getrusage would give the parent's peak")
def test_memory_grows_with_the_length_not_its_square():
    one_head_of_scores = 4096 * 4096 * 4
    assert 0 < int(subprocess.check_output([sys.executable, "-c", MEMORY])) < one_head_of_scores


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize("seed", range(60))
def test_multihead_with_random_options_agrees_with_pytorch(seed):
    rng = np.random.default_rng(seed)

    def chance(p=0.5):
        return bool(rng.random() < p)

    heads, batch, is_batched, is_self = int(rng.integers(1, 4)), int(rng.integers(1, 4)), chance(0.8), chance(0.4)
    size = heads * int(rng.choice([1, 4, 16]))
    queries, keys = [int(rng.choice(LENGTHS))] * 2 if is_self else rng.choice(LENGTHS, 2).tolist()
    kdim, vdim = (size, size) if is_self or chance() else (5, 7)
    options = {"bias": chance(0.7), "add_bias_kv": chance(0.2), "add_zero_attn": chance(0.2), "batch_first": chance()}
    asked = {"need_weights": chance(), "average_attn_weights": chance()}
    leading = (batch,) if is_batched else ()
    shapes = {
        "attn_mask": (batch * heads if is_batched else heads, queries, keys)[int(chance()) :],
        "key_padding_mask": (*leading, keys),
    }
    masks = {
        name: random_mask(rng, shape, rng.choice(["bool", "float"]), True) for name, shape in shapes.items() if chance()
    }
    inputs = [
        (*leading, length, width) if options["batch_first"] else (length, *leading, width)
        for length, width in [(queries, size), (keys, kdim), (keys, vdim)]
    ]

    def build(nn):
        layer = nn.MultiheadAttention(size, heads, kdim=kdim, vdim=vdim, **options)
        for parameter in layer.parameters():
            nn.init.normal_(parameter, std=size**-0.5)
        return layer

    def call(lib, layer, query, key, value, *given):
        return layer(
            *((query,) * 3 if is_self else (query, key, value)), **dict(zip(masks, given, strict=True)), **asked
        )

    check_module(build, *inputs, *masks.values(), call=call, looseness=10)


def test_multihead_weights_alone_have_a_gradient():
    check_module(
        lambda nn: nn.MultiheadAttention(8, 2, batch_first=True),
        (2, 140, 8),
        call=lambda lib, layer, x: layer(x, x, x)[1],
    )


def test_multihead_dropout():
    layer, x = nn.MultiheadAttention(4, 2, 0.5, batch_first=True).double(), pn.randn(2, 5, 4, dtype="float64")

    def seeded(x):
        pn.manual_seed(0)
        output, weights = layer(x, x, x, average_attn_weights=False)
        return pn.cat([output.flatten(), weights.flatten()])

    assert 0.3 < (seeded(x).numpy()[40:] == 0).mean() < 0.7 and pn.gradcheck(seeded, [x.requires_grad_()])
    layer.eval()
    assert seeded(x).detach().numpy().all()


def test_multihead_gives_the_bias_for_a_fully_padded_sequence():
    layer, x = nn.MultiheadAttention(4, 2, batch_first=True), pn.randn(1, 3, 4)
    nn.init.ones_(layer.out_proj.bias)
    output, weights = layer(x, x, x, key_padding_mask=np.ones((1, 3), bool))
    assert (output.detach().numpy() == 1).all() and not weights.detach().numpy().any()


def test_multihead_starts_like_pytorch():
    state = nn.MultiheadAttention(200, 2, batch_first=True).state_dict()
    assert abs(state["in_proj_weight"]).max() == pytest.approx((6 / 800) ** 0.5, rel=1e-3)
    assert abs(state["out_proj.weight"]).max() == pytest.approx(200**-0.5, rel=1e-3)
    assert not state["in_proj_bias"].any() and not state["out_proj.bias"].any()


X = np.ones((2, 3, 4), np.float32)


def multihead(query=X, key=X, value=X, **options):
    return nn.MultiheadAttention(4, 2, batch_first=True)(query, key, value, **options)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: attend(X, X[..., :2], X), ValueError, r"got \(2, 3, 4\), \(2, 3, 2\)"),
        (lambda: attend(X, X, X[:, :2]), ValueError, r"and \(2, 2, 4\)"),
        (lambda: attend(X[0, 0], X, X), ValueError, r"got \(4,\)"),
        (lambda: attend(X, np.ones((3, 3, 4)), X), ValueError, "broadcast"),
        (lambda: attend(X, X, X, np.ones((3, 3), int)), TypeError, "attn_mask must be boolean"),
        (lambda: attend(X, X, X, np.ones((3, 2), bool)), ValueError, r"mask of shape \(3, 2\)"),
        (lambda: attend(X, X, X, dropout_p=2), ValueError, "between 0 and 1, got 2"),
        (lambda: attend(np.ones((3, 3, 4)), X, X, enable_gqa=True), ValueError, "divides"),
        (lambda: attend(pn.tensor(X).double(), pn.tensor(X), X), TypeError, "float32 and float64"),
        (lambda: nn.MultiheadAttention(4, 2), TypeError, "batch_first=True .* batch_first=False"),
        (lambda: nn.MultiheadAttention(5, 2, batch_first=True), ValueError, "embed_dim 5 .* num_heads 2"),
        (lambda: multihead(X[..., :2]), ValueError, r"query must have shape \(batch, length, 4\)"),
        (lambda: multihead(key=X[:1], value=X[:1]), ValueError, "one batch size"),
        (lambda: multihead(key=X[0], value=X[0]), ValueError, "one batch size"),
        (lambda: multihead(value=X[:, :2]), ValueError, "one length"),
        (lambda: multihead(key=None), TypeError, "must be given"),
        (lambda: multihead(attn_mask=np.ones((2, 3, 3), bool)), ValueError, r"\(4, 3, 3\), got \(2, 3, 3\)"),
        (lambda: multihead(key_padding_mask=np.ones((3, 2), bool)), ValueError, r"\(2, 3\), got \(3, 2\)"),
        (lambda: multihead(key_padding_mask=np.ones((2, 3), np.uint8)), TypeError, "padding mask must be boolean"),
        (
            lambda: pn.grad(multihead(q := pn.tensor(X, requires_grad=True))[0].sum(), q, create_graph=True),
            RuntimeError,
            "'attention'",
        ),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
