import copy
import pickle

import numpy as np
import pytest
from oracle import assert_close, check_module, normal

import pyneural as pn
from pyneural import nn


def encoder(depth=2, dropout=0.0, **options):
    layer = nn.TransformerEncoderLayer(16, 2, 24, dropout, **{"batch_first": True} | options)
    return nn.TransformerEncoder(layer, depth, nn.LayerNorm(16))


def results_of(model, x, **masks):
    pn.manual_seed(5)
    x = pn.tensor(x, requires_grad=True)
    output = model(x, **masks)
    return [output.detach(), *pn.grad(output.sin().sum(), [x, *model.parameters()])]


def assert_same_bits(first, second):
    assert all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize("seed", range(30))
def test_random_options_agree_with_pytorch(seed):
    rng = np.random.default_rng(seed)
    batch_first, norm_first, bias, has_norm, is_causal, is_padded, is_masked = (rng.random(7) < 0.5).tolist()
    heads, depth, length = (int(rng.choice(sizes)) for sizes in ([1, 2, 3], [1, 2, 3], [1, 7, 20, 64, 140]))
    size, leading, activation = heads * int(rng.choice([5, 16])), [(), (1,), (4,)][seed % 3], seed % 4

    def build(nn):
        function = ["relu", "gelu", nn.GELU("tanh"), lambda x: x * x.sigmoid()][activation]
        layer = nn.TransformerEncoderLayer(size, heads, 19, 0.0, function, 1e-3, batch_first, norm_first, bias)
        model = nn.TransformerEncoder(layer, depth, nn.LayerNorm(size) if has_norm else None, False)
        for parameter in model.parameters():
            nn.init.normal_(parameter, std=0.3)
        return model

    later = ~np.tri(length, dtype=bool)
    mask = later if is_causal else rng.normal(size=(length, length)) if is_masked else None
    padding = np.arange(length) > rng.integers(length, size=(*leading, 1)) if is_padded else None
    shape = (*leading, length, size) if batch_first else (length, *leading, size)

    def call(lib, model, x, mask, padding):
        output = model(x, None if is_causal and lib.package is pn else mask, padding, is_causal)
        with lib.no_grad():
            return output, model(x, mask, padding)

    check_module(build, shape, mask, padding, call=call, looseness=10)


def test_a_sequential_runs_natively_and_agrees_with_pytorch():
    def build(nn):
        layers = [
            nn.TransformerEncoderLayer(16, 4, 32, 0.0, batch_first=True, norm_first=pre)
            for pre in (True, True, False, True)
        ]
        return nn.Sequential(nn.Embedding(9, 16), *layers, nn.LayerNorm(16), nn.Flatten(), nn.Linear(80, 3))

    assert build(nn)._native() is not None
    check_module(build, np.arange(15).reshape(3, 5) % 9, looseness=5)


class Unfused(nn.Dropout):
    def forward(self, x):
        return super().forward(x)


@pytest.mark.parametrize("norm_first", [False, True])
def test_fusing_changes_no_bit_even_with_dropout(norm_first):
    fused, x = encoder(3, 0.2, norm_first=norm_first, activation="gelu"), normal(5, 70, 16)
    plain = copy.deepcopy(fused)
    for layer in plain.layers:
        layer.dropout1 = Unfused(0.2)
    assert fused._native() and not plain._native()
    assert_same_bits(results_of(fused, x), results_of(plain, x))
    assert_same_bits(results_of(fused, x), results_of(nn.Sequential(fused), x))


def test_same_bits_at_any_thread_count():
    model, x = encoder(dropout=0.1, norm_first=True), normal(12, 90, 16)
    expected = results_of(model, x)
    for threads in 1, 3:
        pn.set_num_threads(threads)
        assert_same_bits(results_of(model, x), expected)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_sequence_gives_the_same_bits_in_any_batch(threads):
    pn.set_num_threads(threads)
    model, x = encoder(dropout=0.5).eval(), normal(25, 40, 16)
    padding, by_head = np.arange(40) > np.arange(25)[:, None], normal(50, 40, 40)
    with pn.no_grad():
        alone = [model(x[i : i + 1], by_head[2 * i : 2 * i + 2], padding[i : i + 1])[0] for i in range(25)]
        assert_same_bits(model(x, by_head, padding).numpy(), alone)
    assert_same_bits(pn.predict(model.train(), x), [pn.predict(model, row[None])[0] for row in x])


def test_padding_reaches_no_other_position():
    model, x = encoder(), normal(1, 9, 16)
    padded = model(x, src_key_padding_mask=np.arange(9)[None] >= 5)
    assert_close(padded[:, :5].detach(), model(x[:, :5]).detach(), 1e-5)


def test_a_fully_padded_sequence_gives_no_nan():
    padding = np.array([[False] * 4, [True] * 4])
    assert all(
        np.isfinite(r.numpy()).all() for r in results_of(encoder(), normal(2, 4, 16), src_key_padding_mask=padding)
    )


def test_edits_to_a_part_are_noticed():
    model, x = nn.Sequential(encoder(1)), normal(2, 4, 16)
    layer, outputs = model[0].layers[0], [results_of(model, x)[0]]
    for owner, name, value in [
        (layer, "norm_first", True),
        (layer.norm1, "eps", 1.0),
        (layer.self_attn, "dropout", 0.5),
        (layer.self_attn.out_proj, "bias", nn.Parameter(pn.randn(16))),
        (layer.dropout2, "p", 0.5),
        (layer, "norm2", nn.Identity()),
    ]:
        setattr(owner, name, value)
        outputs.append(results_of(model, x)[0])
        assert not np.array_equal(*outputs[-2:]), name


def test_layers_are_separate_copies_and_pickle():
    model, x = encoder(activation="gelu"), normal(2, 4, 16)
    assert len(list(model.parameters())) == 2 * 12 + 2
    restored = pickle.loads(pickle.dumps(model))
    assert restored._native() and "activation='gelu'" in repr(restored)
    assert_same_bits(results_of(restored, x), results_of(model, x))


def test_fit_learns_from_tokens_with_ignored_padding():
    class Echo(nn.Module):
        """Is asked, at each position, for the sequence's largest id."""

        def __init__(self):
            self.embed, self.encoder, self.head = nn.Embedding(8, 16, 0), encoder(1), nn.Linear(16, 8)

        def forward(self, ids):
            return self.head(self.encoder(self.embed(ids), src_key_padding_mask=ids == 0)).transpose(1, 2)

    rng, model = np.random.default_rng(0), Echo()
    ids = rng.integers(1, 8, (600, 6)) * (np.arange(6) < rng.integers(1, 7, (600, 1)))
    labels = np.where(ids > 0, ids.max(1, keepdims=True), -100)
    pn.fit(model, ids, labels, loss=nn.CrossEntropyLoss(), optimizer=pn.optim.Adam(model.parameters(), 0.01), epochs=15)
    assert (pn.predict(model, ids).argmax(1) == labels)[ids > 0].mean() > 0.97


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: nn.TransformerEncoderLayer(16, 2), TypeError, "TransformerEncoderLayer: pass batch_first=True"),
        (lambda: encoder(activation="swish"), ValueError, "'swish'"),
        (lambda: encoder(0), ValueError, "num_layers"),
        (
            lambda: encoder()(pn.ones(2, 3, 8)),
            ValueError,
            r"input must have shape \(batch, length, 16\).* got \(2, 3, 8\)",
        ),
        (lambda: encoder()(pn.ones(2, 3, 16), np.ones((4, 4), bool)), ValueError, r"\(3, 3\)"),
        (lambda: encoder()(pn.ones(2, 3, 16), None, np.ones((2, 3), int)), TypeError, "boolean"),
        (lambda: encoder().double()(pn.ones(2, 3, 16)), TypeError, "float32 and float64"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
