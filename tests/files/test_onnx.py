"""Exported models, run by ONNX Runtime on other sizes than the example's."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from exported import assert_exports, run_exported
from oracle import normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn


class Model(nn.Module):
    """`function(*members, *inputs)` as a module."""

    def __init__(self, function, *members):
        super().__init__()
        self.function, self.members = function, list(members)

    def forward(self, *inputs):
        return self.function(*self.members, *inputs)


def sequences(rows, steps):
    return normal(rows, steps, 6).astype(np.float32)


def tokens(rows, steps):
    return np.random.default_rng(rows).integers(1, 10, (rows, steps)) * (
        np.arange(steps) < lengths_of(rows, steps)[:, None]
    )


def lengths_of(rows, steps):
    return np.random.default_rng(steps).integers(1, steps + 1, rows)


def assert_free(model, make):
    """Exported with 2 rows of 5 steps, and run on others."""
    return assert_exports(model, make(2, 5), make(7, 9), make(1, 4), make(3, 70))


def assigned(x):
    y = x * 2
    y[:, 1, ::2] = 7
    y[:, -1] = x[:, 0] + y[:, 2]
    y[:, :, [1, 4]] = x[:, :, :1]
    y /= 3
    return y


def by_heads(x):
    batch, steps, width = x.shape
    return (
        x.view(batch, steps, 2, width // 2).transpose(1, 2).reshape(batch * 2, steps, -1).reshape(batch, 2 * steps * 3)
    )


TABLE = normal(80, 6)
FUNCTIONS = [
    lambda x: (x + 1, 2 - x, x * x, x / (1 + x**2), -x, 3 * x, 1 / (x.abs() + 1), 2**x, x.abs() ** 1.7, x**3),
    lambda x: (
        x.exp(),
        x.abs().log(),
        x.abs().sqrt(),
        x.sin(),
        x.cos(),
        x.tanh(),
        x.sigmoid(),
        x.relu(),
        (x * x + 1).rsqrt(),
    ),
    lambda x: (
        x.clamp(-0.5, 1),
        x.clamp(min=0),
        x.clamp(x.mean(1, True), pn.ones(6)),
        x.maximum(x[:1]),
        x.minimum(0.2),
    ),
    lambda x: (x.sum(), x.sum(1), x.mean((1, 2), True), x.var(1), x.std((0, 2), correction=0), x.logsumexp(1), x.var()),
    lambda x: (
        x.amax((1, 2)),
        x.amin(),
        *x.max(1),
        *x.min(-1, True),
        x.argmax(2),
        x.argmin(1, True),
        x.softmax(1),
        x.log_softmax(-1),
    ),
    lambda x: (
        x @ x.transpose(1, 2),
        x @ TABLE[0],
        x[0, 0] @ TABLE.T,
        x.T,
        x.permute(2, 0, 1).contiguous(),
        x.clone().detach() + 1,
    ),
    lambda x: (
        x.flatten(),
        x.flatten(1),
        x.flatten(0, 1),
        x.unflatten(2, (2, -1)),
        x[:, None].squeeze(1),
        x.reshape(-1, 3),
    ),
    lambda x: (x[:, -1], x[..., 1::2], x[:, :-1], x[:, ::-1], x[:, -20:], x[:, :20], x.flip(1, 2), x[:, 3:0:-2], x[0]),
    lambda x: (x[:, [0, -1, 2]], x[:, [0, 1], [[2], [3]]], x[[0], :, [5]], x.gather(2, x.argmax(2, True))),
    lambda x: (pn.cat([x, x * 2], 1), pn.stack([x, -x], 2), *x.split([1, 5], 2), *x.chunk(2, -1), *x.unbind(2)[:2]),
    lambda x: (
        x[:, :1].expand(-1, 4, -1),
        x[:, :1].expand_as(x),
        x.repeat(2, 1, 3),
        F.pad(x, (1, -2, 0, 3), value=4.0),
    ),
    lambda x: (
        pn.where(x > 0.1, x, -1.0),
        x.masked_fill((x < 0) | ~(x != x[:, :1]), 9),
        x * (x >= 0),
        x.double().float(),
        x > 1,
    ),
    assigned,
    by_heads,
    lambda x: (x.reshape(len(x), -1), x[:, x.shape[1] - 2], x[:, 1 : x.shape[1] - 1], *x.split([1, x.shape[1] - 1], 1)),
    lambda x: (x + pn.tensor(TABLE)[: x.shape[1]], x + pn.zeros_like(x), pn.cat([pn.ones(len(x), 1, 6), x], 1)),
    lambda x: x * pn.arange(x.shape[1])[:, None] + np.arange(len(x), 0, -1)[:, None, None],
    lambda x: (
        (x @ x.transpose(1, 2)).masked_fill(np.triu(np.ones((x.shape[1],) * 2, bool), 1), -np.inf).softmax(-1)
        + pn.eye(x.shape[1])
    ),
    lambda x: (F.mse_loss(x, x * x, reduction="none"), F.huber_loss(x, -x, reduction="sum")),
    lambda x: {"same": x, "nested": (x, pn.ones(2))},
]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__code__.co_firstlineno)
def test_tensor_ops(function):
    assert_free(Model(function), sequences)


LAYERS = [
    *(
        getattr(nn, name)()
        for name in ("ReLU", "LeakyReLU", "Sigmoid", "Tanh", "GELU", "SiLU", "ELU", "Softplus", "Identity")
    ),
    nn.GELU("tanh"),
    nn.Softplus(2, 1),
    nn.ELU(0.3),
    nn.Softmax(1),
    nn.LogSoftmax(-1),
    nn.Dropout(0.5),
    nn.Flatten(),
    nn.Unflatten(2, (3, 2)),
    nn.LayerNorm(6),
    nn.LayerNorm(6, elementwise_affine=False),
    nn.LayerNorm(6, bias=False),
    nn.Sequential(nn.Linear(None, 9), nn.ReLU(), nn.Residual(nn.Linear(9, 9, bias=False)), nn.Linear(9, 2)),
    nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
    nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 3, 8, activation="gelu", batch_first=True, norm_first=True), 2),
]


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: type(layer).__name__)
def test_layers(layer):
    assert_free(layer, sequences)


@pytest.mark.parametrize("seed", range(18))
def test_recurrent_layers(seed):
    rng, kind = np.random.default_rng(seed), ["RNN", "GRU", "LSTM"][seed % 3]
    bias, batch_first, bidirectional, has_state, has_lengths, is_relu = rng.integers(2, size=6).astype(bool).tolist()
    options = {"nonlinearity": "relu"} if kind == "RNN" and is_relu else {}
    layer = getattr(nn, kind)(
        6, 5, 1 + seed % 2, bias=bias, batch_first=batch_first, bidirectional=bidirectional, **options
    )

    def call(layer, x, lengths):
        h = x[None, :, 0, :5].expand(layer.num_layers * (1 + bidirectional), -1, -1)
        state = ((h, -h) if kind == "LSTM" else h) if has_state else None
        return layer(x if batch_first else x.transpose(0, 1), state, lengths=lengths if has_lengths else None)

    assert_free(Model(call, layer), lambda rows, steps: (sequences(rows, steps), lengths_of(rows, steps)))


def test_a_cell_and_a_carried_state():
    assert_exports(
        Model(lambda cell, x, h, c: cell(x, (h, c)), nn.LSTMCell(3, 4)),
        *[(normal(n, 3), normal(n, 4), -normal(n, 4)) for n in (1, 5)],
    )
    model = Model(lambda gru, x, h: gru(x, h), nn.GRU(6, 4, 2, batch_first=True))
    assert_exports(model, *[(sequences(rows, steps), normal(2, rows, 4)) for rows, steps in [(3, 5), (7, 9)]])


@pytest.mark.parametrize("example", [(5, 2), (5, 5), (1, 1)])
def test_time_may_come_first(example):
    model = Model(lambda lstm, x, lengths: lstm(x, lengths=lengths), nn.LSTM(6, 4, batch_first=False))
    exported = assert_exports(
        model, *[(sequences(steps, rows), lengths_of(rows, steps)) for steps, rows in [example, (9, 7)]]
    )
    assert shapes_of(exported.graph.input) == [["length", "batch", 6], ["batch"]]


ATTENTION = [
    lambda layer, x, y, mask: layer(x, y, y, key_padding_mask=mask),
    lambda layer, x, y, mask: layer(x, y, y, attn_mask=x[0] @ y[0].T, average_attn_weights=False),
    lambda layer, x, y, mask: F.scaled_dot_product_attention(x, y, y, mask[:, None], scale=0.3),
    lambda layer, x, y, mask: F.scaled_dot_product_attention(x, y, y, is_causal=True),
]


@pytest.mark.parametrize("call", ATTENTION)
@pytest.mark.parametrize("extras", [False, True])
def test_attention_between_two_lengths(call, extras):
    def make(rows, queries, keys):
        mask = normal(rows, keys) > 0
        mask[0], mask[-1] = True, False
        return sequences(rows, queries), sequences(rows, keys) * 2, mask

    layer = nn.MultiheadAttention(6, 2, add_bias_kv=extras, add_zero_attn=extras, batch_first=True)
    assert_exports(Model(call, layer), make(2, 5, 5), make(7, 9, 4), make(3, 2, 11))


ON_IDS = [
    lambda table, ids: table(ids) * (ids != 0)[..., None],
    lambda table, ids: table(ids).sum(1) / (ids > 0).sum(1, keepdims=True).clip(1, 50),
    lambda table, ids: table(ids)[np.arange(len(ids)), np.maximum((ids != 0).sum(1) - 1, 0)],
    lambda table, ids: table(np.where(ids % 2 == 0, ids // 2, 1)[:, -20:]),
    lambda table, ids: table(ids[:, 0]) + table(ids.T[1].reshape(-1)) + table(ids[:, [2, 0]]).sum(1),
    lambda table, ids: table(ids).masked_fill(~np.logical_and(ids > 2, ids <= 7).any(1)[:, None, None], 0),
    lambda table, ids: pn.tensor(ids == 0) + ids.astype(np.float32) + table(ids.astype(np.int32)).mean(2),
]


@pytest.mark.parametrize("function", ON_IDS, ids=lambda function: function.__code__.co_firstlineno)
def test_numpy_code_on_ids(function):
    assert_free(Model(function, nn.Embedding(10, 3)), tokens)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.float64, np.float16])
def test_the_input_keeps_the_example_s_dtype(dtype):
    assert_free(nn.Embedding(10, 3), lambda rows, steps: tokens(rows, steps).astype(dtype))


def test_a_length_at_its_limit_is_still_free():
    model = Model(
        lambda table, places, ids: table(ids) + places(np.arange(ids.shape[1])), nn.Embedding(10, 3), nn.Embedding(8, 3)
    )
    assert_exports(model, np.zeros((1, 8), int), tokens(7, 3), tokens(2, 8))


def test_a_float64_model_stays_float64():
    model = nn.Sequential(nn.Linear(6, 4), nn.Tanh()).double()
    exported = assert_exports(model, normal(2, 6))
    np.testing.assert_allclose(run_exported(exported, normal(7, 6))[0], pn.predict(model, normal(7, 6)), rtol=1e-12)


def random_image_layer(rng, dims):
    def some(low, high):
        return tuple(rng.integers(low, high + 1, dims).tolist())

    def flip():
        return bool(rng.integers(2))

    def layer(name, *arguments, **options):
        return lambda: getattr(nn, f"{name}{dims}d")(*arguments, **options)

    kernel, stride = some(2, 4), some(1, 3)
    padding, smooth = (
        tuple(int(rng.integers(taps // 2 + 1)) for taps in kernel),
        ["linear", "bilinear", "bicubic"][dims - 1 + (dims == 2 and flip())],
    )
    conv = {"dilation": some(1, 2), "groups": 1 + flip(), "bias": flip()}
    resizing = (
        {"size": some(3, 30)}
        if flip()
        else {"scale_factor": float(rng.choice([0.7, 1.5, 2, 3])), "recompute_scale_factor": flip()}
    )
    return [
        layer(
            "Conv",
            4,
            6,
            kernel,
            stride,
            padding,
            **conv,
            padding_mode=str(rng.choice(["zeros", "reflect", "replicate", "circular"])),
        ),
        layer("Conv", 4, 6, kernel, padding="same", **conv),
        layer("ConvTranspose", 4, 6, kernel, stride, padding, tuple(step - 1 for step in stride), **conv),
        layer("MaxPool", kernel, stride, padding, some(1, 2), ceil_mode=flip()),
        layer("AvgPool", kernel, stride, padding, flip(), flip(), *[3] * (dims == 2 and flip())),
        layer("AdaptiveAvgPool", some(1, 5) if flip() else 1),
        layer("BatchNorm", 4, affine=flip(), track_running_stats=flip()),
        lambda: nn.Upsample(**resizing, mode=str(rng.choice(["nearest", "nearest-exact"]))),
        lambda: nn.Upsample(**resizing, mode=smooth, align_corners=flip()),
    ]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", range(9))
def test_image_layers(kind, seed):
    dims = 1 + (seed % 3 > 0)
    layer = random_image_layer(np.random.default_rng([kind, seed]), dims)[kind]()
    images = [normal(rows, 4, *sizes[:dims]) for rows, *sizes in [(2, 11, 12), (7, 10, 20), (1, 15, 13), (3, 14, 9)]]
    layer(images[1] * 2 + 1)  # moves running statistics
    assert_exports(layer, *images)


def shapes_of(entries):
    return [[dim.dim_param or dim.dim_value for dim in entry.type.tensor_type.shape.dim] for entry in entries]


def test_sizes_that_the_weights_fix_are_declared():
    model = nn.Sequential(
        nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(None, 5)
    )
    exported = assert_exports(model, normal(1, 1, 12, 12), normal(7, 1, 12, 12))
    assert shapes_of([*exported.graph.input, *exported.graph.output]) == [["batch", 1, 12, 12], ["batch", 5]]
    assert model.training
    exported = assert_exports(Model(lambda x: x.sum((2, 3)) / x.shape[2]), normal(2, 3, 4, 4), normal(7, 3, 4, 4))
    assert shapes_of(exported.graph.input)[0][2:] == [4, 4]


class Doubled(pn.Function):
    @staticmethod
    def forward(ctx, x):
        return 2 * x


REFUSED = [
    (lambda x: x.reshape(2, 5, 3, 2), "frozen the batch size"),
    (lambda x: x + pn.zeros(2, 1, 1), "frozen the batch size"),
    (lambda x: x.sum(1) / x.shape[1], "freeze"),
    (lambda x: x * len(x), "freeze"),
    (lambda x: x[:, : x.shape[1] // 2], "a size in 'slice'"),
    (lambda x: x + TABLE[: x.shape[1]], "makes an array"),
    (lambda x: sum(x[:, step] for step in range(x.shape[1])), "cannot loop or branch"),
    (lambda x: x.relu() if len(x) > 2 else x.tanh(), "cannot loop or branch"),
    (lambda x: x.relu() if len(x) > 1000 else x.tanh(), "cannot loop or branch"),
    (lambda x: x.relu() if len(x) == 1 else x.tanh(), "on one row"),
    (lambda x: x[:, : min(x.shape[1], 512)], "a size in 'slice'"),
    (lambda x: x / x.abs().max().item(), "reads a value"),
    (lambda x: x if x.sum() < 1e9 else -x, "reads a value"),
    (lambda x: x if float(x.mean()) < 1e9 else -x, "reads a value"),
    (lambda x: x if (x == x).all() else -x, "reads a value"),
    (lambda x: x - np.median(np.asarray(x), (0, 1)), "makes an array"),
    (lambda x: pn.tensor(np.arcsinh(x.numpy())), "numpy.arcsinh"),
    (lambda x: x + pn.randn_like(x), "random"),
    (lambda x: x[x > 0], "(mask|branch)"),
    (lambda x: F.dropout(x, 0.5, training=True), "dropout"),
    (lambda x: pn.tensor(np.clip(np.asarray(x), -20, 20)), "freeze"),
    (Doubled.apply, "Doubled"),
    (nn.Activation(np.sin, np.cos), "no ONNX form"),
]


@pytest.mark.parametrize(("function", "message"), REFUSED)
@pytest.mark.parametrize("example", [sequences(2, 5), np.zeros((2, 5, 6))], ids=["random", "zeros"])
def test_what_would_be_frozen_is_refused_and_the_old_file_stays(function, message, example, tmp_path):
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(ValueError, match=f"export_onnx: .*{message}"):
        pn.export_onnx(Model(function), example, tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_mask_made_out_of_sight_is_refused_even_if_the_example_has_no_padding(tmp_path):
    model = Model(lambda table, ids: table(ids) * (np.asarray(ids) != 0)[..., None], nn.Embedding(50, 3))
    with pytest.raises(ValueError, match="makes an array"):
        pn.export_onnx(model, np.full((2, 5), 49), tmp_path / "model.onnx")


def test_a_bad_example_or_path_is_named(tmp_path):
    for shape, message in [((2, 5), "expects 6 features"), ((0, 6), r"\(0, 6\)")]:
        with pytest.raises(ValueError, match=message):
            pn.export_onnx(nn.Linear(6, 2), normal(*shape), tmp_path / "model.onnx")
    with pytest.raises(TypeError, match="export_onnx"):
        pn.export_onnx(np.sin, normal(2, 6), tmp_path / "model.onnx")
    with pytest.raises(FileNotFoundError, match="no folder"):
        pn.export_onnx(nn.Linear(6, 2), normal(2, 6), tmp_path / "missing" / "model.onnx")


def test_exporting_twice_gives_the_same_file_and_draws_no_random_numbers(tmp_path):
    model = nn.Sequential(nn.Linear(6, 2), nn.Dropout())
    state = pn.get_rng_state()
    for name in "ab":
        pn.export_onnx(model, pn.ones(2, 6), str(tmp_path / name))
    assert onnx.load(tmp_path / "a") == onnx.load(tmp_path / "b")
    np.testing.assert_equal(pn.get_rng_state(), state)


def test_a_missing_onnx_is_named_with_its_install_command():
    script = "import sys; sys.modules['onnx'] = None; import pyneural as pn; pn.export_onnx(pn.nn.ReLU(), [[1.0]], 'x')"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "export_onnx needs onnx: run `pip install onnx`" in run.stderr
