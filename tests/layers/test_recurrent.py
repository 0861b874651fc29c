"""RNN, GRU and LSTM against PyTorch, and what they promise beyond it."""

import copy
import pickle

import numpy as np
import pytest
import torch
from oracle import OURS, assert_close, check_module, flattened, normal, twins

import pyneural as pn
from pyneural import nn

KINDS = ["RNN", "GRU", "LSTM"]


def state_of(parts):
    return tuple(parts) if len(parts) == 2 else parts[0] if parts else None


def run(lib, module, x, states=(), lengths=None):
    if lib is OURS:
        return module(x, state_of(states), lengths=lengths)
    if lengths is None:
        return module(x, state_of(states))
    tools, first = torch.nn.utils.rnn, module.batch_first
    output, state = module(
        tools.pack_padded_sequence(x, lengths.tolist(), first, enforce_sorted=False), state_of(states)
    )
    return tools.pad_packed_sequence(output, first, total_length=x.shape[first])[0], state


def check_stack(kind, batch, steps, inputs, units, lengths=None, has_state=False, used=slice(None), **options):
    options = {"batch_first": True, "num_layers": 1, "bidirectional": False} | options
    state = (options["num_layers"] * (1 + options["bidirectional"]), batch, units)
    check_module(
        lambda nn: getattr(nn, kind)(inputs, units, **options),
        (batch, steps, inputs) if options["batch_first"] else (steps, batch, inputs),
        *[state] * (has_state * (1 + (kind == "LSTM"))),
        call=lambda lib, module, x, *states: flattened(run(lib, module, x, states, lengths))[used],
    )


@pytest.mark.parametrize("seed", range(90))
def test_random_options_agree_with_pytorch(seed):
    rng = np.random.default_rng(seed)
    kind, flip = KINDS[seed % 3], lambda: bool(rng.integers(2))
    batch, steps = rng.choice([1, 2, 3, 5, 8, 13, 50]).item(), rng.choice([1, 2, 3, 7, 14]).item()
    inputs, units = rng.choice([1, 3, 8, 17, 70], 2).tolist()
    check_stack(
        kind, batch, steps, inputs, units,
        lengths=rng.integers(1, steps + 1, batch) if flip() else None,
        has_state=flip(),
        used=[slice(None), slice(None), slice(1), slice(-1, None)][rng.integers(4)],
        num_layers=int(rng.integers(1, 4)), bias=flip() or flip(), batch_first=flip(), bidirectional=flip(),
        **({"nonlinearity": "relu"} if kind == "RNN" and flip() else {}),
    )  # fmt: skip


# Rows, steps, inputs and units for each way to cut the work: by rows or units, packed or not, in one span or more.
LARGE = [
    (1, 230, 9, 40),
    (2, 120, 70, 90),
    (1, 5, 30, 300),
    (9, 25, 210, 270),
    (101, 4, 20, 200),
    (20, 140, 5, 12),
    (4, 1, 100, 130),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", LARGE, ids=str)
def test_large_layers_agree_with_pytorch(kind, sizes):
    is_ragged = (KINDS.index(kind) + LARGE.index(sizes)) % 2
    lengths = np.random.default_rng(0).integers(1, sizes[1] + 1, sizes[0]) if is_ragged else None
    check_stack(kind, *sizes, lengths=lengths, has_state=True)


def all_results(layer, x, lengths=None):
    x = pn.tensor(x, requires_grad=True)
    outputs = flattened(layer(x, lengths=lengths))
    return [np.array(t) for t in (*outputs, *pn.grad(sum((y * y).sum() for y in outputs), [x, *layer.parameters()]))]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", LARGE, ids=str)
def test_the_bits_do_not_depend_on_threads_or_on_training(kind, sizes):
    batch, steps, inputs, units = sizes
    layer = getattr(nn, kind)(inputs, units, batch_first=True, bidirectional=kind == "GRU")
    x, lengths = normal(batch, steps, inputs), np.random.default_rng(1).integers(steps // 2 + 1, steps + 1, batch)
    pn.set_num_threads(1)
    expected = all_results(layer, x, lengths)
    for count in (2, 3, 16):
        pn.set_num_threads(count)
        for got, wanted in zip(all_results(layer, x, lengths), expected, strict=True):
            np.testing.assert_array_equal(got, wanted)
        with pn.no_grad():
            np.testing.assert_array_equal(layer(x, lengths=lengths)[0], expected[0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("padding", [0.0, 1e30, np.nan, np.inf])
def test_a_padded_row_gives_what_its_steps_give_alone(kind, padding):
    layer = getattr(nn, kind)(4, 19, num_layers=2, batch_first=True, bidirectional=True)
    x = normal(1, 5, 4)
    x[:, 3:] = padding
    padded, alone = all_results(layer, x, [3]), all_results(layer, x[:, :3])
    for got, wanted in zip(padded, alone, strict=True):
        if got.shape != wanted.shape:
            assert not got[:, 3:].any()
            got = got[:, :3]
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("units", [5, 100, 260])
def test_a_row_gives_the_same_bits_in_any_batch_and_one_step_at_a_time(kind, units):
    layer, x = getattr(nn, kind)(11, units, num_layers=2, batch_first=True), normal(30, 6, 11)
    whole = layer(x)[0].numpy()
    for rows in (slice(7, 8), slice(3, 6), slice(10, 30)):
        np.testing.assert_array_equal(layer(x[rows])[0], whole[rows])
        state = None
        for step in range(6):
            output, state = layer(x[rows, step : step + 1], state)
            np.testing.assert_array_equal(output[:, 0], whole[rows, step])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch_first", [False, True])
def test_one_sequence_needs_no_batch(kind, batch_first):
    check_module(
        lambda nn: getattr(nn, kind)(3, 5, num_layers=2, batch_first=batch_first, bidirectional=True),
        (6, 3), *[(4, 5)] * (1 + (kind == "LSTM")),
        call=lambda lib, module, x, *states: run(lib, module, x, states),
    )  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch", [(), (1,), (9,)])
@pytest.mark.parametrize("bias", [False, True])
def test_cells_agree_with_pytorch(kind, batch, bias):
    check_module(
        lambda nn: getattr(nn, kind + "Cell")(3, 10, bias),
        (2, *batch, 3),
        call=lambda lib, cell, x: cell(x[1], cell(x[0])),
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-6, 100, 1e4, 1e30])
def test_gates_are_right_when_tiny_and_when_saturated(kind, scale):
    ours, theirs = twins(lambda nn: getattr(nn, kind)(1, 20, bias=False, batch_first=True))
    x = (normal(4, 3, 1) * scale).astype(np.float32)
    unit = min(scale, 1)
    assert_close(ours(x)[0] / unit, theirs(torch.tensor(x).double())[0] / unit, 1e-5)
    assert all(np.isfinite(result).all() for result in all_results(ours, x))


@pytest.mark.parametrize("kind", KINDS)
def test_a_nan_reaches_its_own_row_from_its_step_on(kind):
    x = normal(3, 4, 2)
    x[1, 2, 0] = np.nan
    expected = np.zeros((3, 4, 5), bool)
    expected[1, 2:] = True
    np.testing.assert_array_equal(np.isnan(getattr(nn, kind)(2, 5, batch_first=True)(x)[0]), expected)


def test_dropout_acts_between_layers_and_only_in_training():
    pn.manual_seed(0)
    layer = nn.RNN(1, 50, num_layers=2, nonlinearity="relu", bias=False, batch_first=True, dropout=0.25)
    zeros = np.zeros((50, 50))
    layer.load_state_dict(
        {"weight_ih_l0": np.ones((50, 1)), "weight_hh_l0": zeros, "weight_ih_l1": np.eye(50), "weight_hh_l1": zeros}
    )
    x = pn.ones(20, 10, 1, requires_grad=True)
    output, state = layer(x)
    output.sum().backward()
    np.testing.assert_allclose(np.unique(output), [0, 1 / 0.75])
    assert np.mean(output == 0) == pytest.approx(0.25, abs=0.02)
    assert (state[0] == 1).all()
    np.testing.assert_allclose(x.grad, output.sum(2, keepdim=True), rtol=1e-5)
    assert (pn.predict(layer, x.numpy(), batch_size=20)[0] == 1).all()
    assert (layer.eval()(x)[0] == 1).all()


def test_any_layout_of_the_input_state_and_weights_gives_the_same():
    layer, x, h = nn.GRU(3, 5, batch_first=True), normal(4, 6, 3).astype(np.float32), normal(1, 4, 5)
    expected = all_results(layer, x)
    for same in (np.asfortranarray(x), x[::-1, ::-1].copy()[::-1, ::-1], x.astype(">f8"), x.tolist()):
        np.testing.assert_array_equal(layer(same, np.asfortranarray(h))[0], layer(x, h)[0])
    layer.weight_hh_l0 = nn.Parameter(np.ascontiguousarray(layer.weight_hh_l0))
    for got, wanted in zip(all_results(layer, x), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_gradients_are_for_the_first_contents_and_can_be_taken_twice():
    layer, x, lengths = nn.LSTM(3, 5, batch_first=True), normal(4, 6, 3).astype(np.float32), np.array([6, 2, 4, 1])
    loss = layer(x, lengths=lengths)[0].sum()
    first = pn.grad(loss, list(layer.parameters()), retain_graph=True)
    x[:], lengths[:] = 0, 6
    for again, wanted in zip(pn.grad(loss, list(layer.parameters())), first, strict=True):
        np.testing.assert_array_equal(again, wanted)


def test_frozen_weights_get_no_gradient_and_the_others_are_unchanged():
    layer, x = nn.GRU(3, 5, batch_first=True), normal(4, 6, 3)
    expected = pn.grad(layer(x)[0].sum(), [layer.bias_hh_l0])[0]
    layer.requires_grad_(False).bias_hh_l0.requires_grad_()
    layer(x)[0].sum().backward()
    np.testing.assert_array_equal(layer.bias_hh_l0.grad, expected)
    assert layer.weight_ih_l0.grad is None


def test_backward_refuses_changed_weights_and_higher_orders():
    layer = nn.LSTM(3, 5, batch_first=True)
    with pytest.raises(RuntimeError, match="lstm"):
        pn.grad(layer(normal(4, 6, 3))[0].sum(), [layer.weight_hh_l0], create_graph=True)
    loss = layer(normal(4, 6, 3))[0].sum()
    layer.weight_hh_l0.data.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_an_empty_batch_gives_empty_outputs_and_zero_gradients():
    output, h, c, dx, *gradients = all_results(nn.LSTM(3, 5, batch_first=True, bidirectional=True), np.zeros((0, 4, 3)))
    assert (output.shape, h.shape, c.shape, dx.shape) == ((0, 4, 10), (2, 0, 5), (2, 0, 5), (0, 4, 3))
    assert not any(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("kind", KINDS)
def test_the_keys_shapes_and_first_weights_are_like_pytorch_s(kind):
    ours, theirs = (getattr(lib, kind)(7, 100, 2, batch_first=True, bidirectional=True) for lib in (nn, torch.nn))
    assert [(k, v.shape) for k, v in ours.state_dict().items()] == [
        (k, v.shape) for k, v in theirs.state_dict().items()
    ]
    assert all(0.08 < np.abs(values).max() <= 0.1 for values in ours.state_dict().values())


def test_the_input_size_comes_from_the_first_batch_or_a_state():
    layer, other = (nn.GRU(None, 5, 2, batch_first=True, bidirectional=True) for _ in range(2))
    optimizer, x = pn.optim.SGD(layer.parameters(), lr=0.1), normal(4, 6, 3)
    layer(x)[0].sum().backward()
    other.load_state_dict(layer.state_dict())
    np.testing.assert_array_equal(other(x)[0], layer(x)[0])
    optimizer.step()
    assert layer.input_size == other.input_size == 3
    assert layer(x)[0].sum() < other(x)[0].sum()


@pytest.mark.parametrize(
    "layer",
    [
        nn.RNN(3, 5, 2, "relu", False, True, 0.5, True).eval(),
        nn.LSTM(3, 4, batch_first=False).double(),
        nn.GRUCell(3, 4),
    ],
    ids=repr,
)
def test_a_layer_survives_saving_and_pickling(layer, tmp_path):
    pn.save(layer, tmp_path / "layer")
    for twin in (pn.load(tmp_path / "layer").eval(), pickle.loads(pickle.dumps(layer)), copy.deepcopy(layer)):
        assert repr(twin) == repr(layer)
        np.testing.assert_array_equal(twin(normal(6, 3))[0], layer(normal(6, 3))[0])


def lstm(x=(2, 5, 3), hx=None, **options):
    return nn.LSTM(3, 4, batch_first=True)(np.zeros(x), hx, **options)


def with_weight(name, value):
    layer = nn.GRU(3, 4, 2, batch_first=True)
    setattr(layer, name, value)
    return layer(np.zeros((2, 5, 3)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.LSTM(3, 4), TypeError, r"batch_first=True.*\(batch, .*batch_first=False"),
        (lambda: nn.GRU(3, 0, batch_first=True), ValueError, "hidden_size must be at least 1, got 0"),
        (lambda: nn.GRU(0, 3, batch_first=True), ValueError, "input_size must be at least 1, got 0"),
        (lambda: nn.GRU(3, 4, 0, batch_first=True), ValueError, "num_layers"),
        (lambda: nn.GRU(3, 4, 2, batch_first=True, dropout=1.5), ValueError, "dropout.*1.5"),
        (lambda: nn.RNN(3, 4, nonlinearity="gru", batch_first=True), ValueError, "'tanh' or 'relu', got 'gru'"),
        (lambda: nn.LSTM(3, 4, batch_first=True, proj_size=2), TypeError, "proj_size"),
        (lambda: nn.GRU(None, 4, batch_first=True)(np.zeros(3)), ValueError, r"\(3,\) must have 2 or 3 dimensions"),
        (lambda: lstm((2, 5, 7)), ValueError, r"input_size is 3.*\(2, 5, 7\)"),
        (lambda: lstm((2, 2, 5, 3)), ValueError, r"\(batch, steps, features\).*\(2, 2, 5, 3\)"),
        (lambda: lstm((2, 0, 3)), ValueError, "at least one step"),
        (lambda: lstm(hx=(np.zeros((2, 1, 4)),) * 2), ValueError, r"shape \(1, 2, 4\).*got \(2, 1, 4\)"),
        (lambda: lstm(hx=np.zeros((1, 2, 4))), TypeError, r"a pair \(h, c\)"),
        (lambda: lstm(hx=(pn.zeros(1, 2, 4).double(),) * 2), TypeError, "float32 and float64"),
        (lambda: nn.GRU(3, 4, batch_first=True)(np.zeros((2, 5, 3)), (1, 2)), TypeError, "one tensor"),
        (lambda: lstm(lengths=[5, 6]), ValueError, "length 6 of sequence 1 is outside 1 to 5"),
        (lambda: lstm(lengths=[0, 5]), ValueError, "length 0 of sequence 0"),
        (lambda: lstm(lengths=[-1, 5]), ValueError, "length -1 of"),
        (lambda: lstm(lengths=[1.5, 5]), ValueError, "length 1.5 is not a whole number"),
        (lambda: lstm(lengths=[5, 5, 5]), ValueError, r"shape \(2,\).*got \(3,\)"),
        (lambda: lstm(lengths=np.ones((2, 5), bool)), TypeError, "got a mask"),
        (lambda: nn.GRUCell(3, 4)(np.zeros((2, 5, 3))), ValueError, r"\(batch, features\)"),
        (lambda: nn.GRUCell(3, 4)(np.zeros((2, 3)), np.zeros((3, 4))), ValueError, r"\(2, 4\), got \(3, 4\)"),
        (lambda: with_weight("weight_ih_l1", nn.Parameter(np.zeros((12, 3)))), ValueError, r"weight_ih_l1.*\(12, 4\)"),
        (lambda: with_weight("bias_hh_l1", None), ValueError, "bias_hh_l1"),
        (lambda: with_weight("bias_ih_l0", None), ValueError, "all the biases"),
        (lambda: with_weight("bidirectional", True), ValueError, "_reverse"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_dropout_on_one_layer_warns():
    with pytest.warns(UserWarning, match="does nothing"):
        nn.GRU(3, 4, batch_first=True, dropout=0.5)
