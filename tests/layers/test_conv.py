import subprocess
import sys

import numpy as np
import pytest
import torch
from oracle import DTYPES, check, check_module, normal, twins

import pyneural as pn
from pyneural import functional as F
from pyneural import nn

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

CHANNELS = [1, 1, 2, 3, 4, 6, 8, 9, 16, 17, 24, 33, 40]


def random_case(seed, transposed):
    """A layer's builder and an input shape that it accepts."""
    rng = np.random.default_rng([seed, transposed])

    def pick(*values):
        return values[rng.integers(len(values))]

    def per_axis(*values):
        return (pick(*values),) * dims if rng.random() < 0.6 else tuple(pick(*values) for _ in range(dims))

    dims, groups = pick(1, 2, 2, 2), pick(1, 1, 1, 1, 2, 3, 11, 20)
    inputs, outputs = (groups * pick(*CHANNELS[: 4 if groups > 3 else None]) for _ in range(2))
    kernel, stride, dilation = (
        per_axis(1, 2, 3, 3, 3, 4, 5, 5, 7),
        per_axis(1, 1, 1, 2, 2, 3),
        per_axis(1, 1, 1, 1, 2, 3),
    )
    options = {"stride": stride, "dilation": dilation, "groups": groups, "bias": pick(True, False)}
    padding = options["padding"] = per_axis(0, 0, 1, 1, 2, 4)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    if transposed:
        options["output_padding"] = tuple(int(rng.integers(max(pair))) for pair in zip(stride, dilation, strict=True))
        least = [1 - min(span - 2 * p - 1, 0) for span, p in zip(spans, padding, strict=True)]
    else:
        least = [max(span - 2 * p, 1) for span, p in zip(spans, padding, strict=True)]
        if max(stride) == 1 and rng.random() < 0.3:
            options["padding"], least = pick("same", "valid"), spans
        if rng.random() < 0.25:
            options["padding_mode"], least = pick("reflect", "replicate", "circular"), [max(span, 5) for span in spans]
    name = f"Conv{'Transpose' * transposed}{dims}d"
    shape = (*pick((), (1,), (2,), (5,)), inputs, *(size + pick(0, 1, 2, 5, 8, 13) for size in least))
    return lambda nn: getattr(nn, name)(inputs, outputs, kernel, **options), shape


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", range(120))
def test_random_options_match_pytorch(seed, transposed):
    check_module(*random_case(seed, transposed))


# Each reaches one method, with more than one patch, slab or chunk.
LARGE = {
    "winograd": (lambda nn: nn.Conv2d(24, 40, 3, padding=1), (5, 24, 37, 30)),
    "winograd-slabs": (lambda nn: nn.Conv2d(70, 150, 3), (2, 70, 9, 10)),
    "winograd-5x5": (lambda nn: nn.Conv2d(16, 33, 5, padding=(2, 1)), (9, 16, 21, 18)),
    "winograd-groups": (lambda nn: nn.Conv2d(38, 64, 3, padding=2, groups=2), (3, 38, 14, 14)),
    "winograd-wide": (lambda nn: nn.Conv2d(16, 16, 3, padding=1), (1, 16, 9, 700)),
    "winograd-dilated": (lambda nn: nn.Conv2d(32, 32, 3, 1, 2, (2, 3)), (2, 32, 47, 61)),
    "winograd-transposed": (lambda nn: nn.ConvTranspose2d(32, 24, 3, dilation=2), (2, 32, 20, 19)),
    "winograd-signal": (lambda nn: nn.Conv1d(48, 40, 3, 1, 4, 4), (3, 48, 1500)),
    "winograd-1x5": (lambda nn: nn.Conv2d(64, 48, (1, 5), padding=1), (3, 64, 9, 31)),
    "borders": (lambda nn: nn.Conv2d(100, 72, 4, 2, 5, 2), (3, 100, 13, 3)),
    "first-layer": (lambda nn: nn.Conv2d(3, 32, 7, 2, 3), (3, 3, 61, 70)),
    "few-outputs": (lambda nn: nn.Conv2d(1, 6, 5, padding=2), (4, 1, 90, 75)),
    "last-layer": (lambda nn: nn.Conv2d(32, 2, 3, padding=1), (3, 32, 40, 33)),
    "pointwise": (lambda nn: nn.Conv2d(300, 290, 1), (7, 300, 9, 9)),
    "pointwise-strided": (lambda nn: nn.Conv2d(16, 32, 1, 2), (6, 16, 31, 32)),
    "depthwise": (lambda nn: nn.Conv2d(150, 150, 3, 2, 1, groups=150), (3, 150, 33, 28)),
    "signal": (lambda nn: nn.Conv1d(5, 20, 9, 2, 4, 3), (2, 5, 9000)),
    "signal-few-outputs": (lambda nn: nn.Conv1d(2, 3, 11, 3), (2, 2, 20000)),
    "transposed": (lambda nn: nn.ConvTranspose2d(48, 24, 4, 2, 1), (4, 48, 20, 23)),
    "transposed-to-pixels": (lambda nn: nn.ConvTranspose2d(32, 3, 4, 2, 1), (3, 32, 40, 30)),
    "transposed-from-a-point": (lambda nn: nn.ConvTranspose2d(50, 70, 4), (9, 50, 1, 1)),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_layers_match_pytorch(name):
    check_module(*LARGE[name])


def results_of(function, module, x):
    """The output and all gradients."""
    x = pn.tensor(x, dtype=x.dtype, requires_grad=True)
    y = function(x)
    return [y, *pn.grad((y * normal(*y.shape)).sum(), [x, *module.parameters()])]


def assert_same_bits(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a.detach(), b.detach())


@pytest.mark.parametrize("name", LARGE)
def test_bits_do_not_depend_on_threads_batch_or_layout(name):
    build, shape = LARGE[name]
    layer, x = build(nn), normal(*shape).astype(np.float32)
    pn.set_num_threads(1)
    expected = results_of(layer, layer, x)
    for threads in (2, 3, 16):
        pn.set_num_threads(threads)
        assert_same_bits(results_of(layer, layer, x), expected)
    assert_same_bits([layer(x[-1:])[0], layer(x[-1])], [expected[0][-1]] * 2)
    last = np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)
    for other in (last, np.asfortranarray(x), np.flip(np.flip(x).copy())):
        assert_same_bits([layer(other)], expected[:1])
        assert_same_bits(results_of(layer, layer, other), expected)


TAILS = {
    "relu": lambda nn, c: [nn.ReLU()],
    "pool": lambda nn, c: [nn.MaxPool2d(2)],
    "relu-pool": lambda nn, c: [nn.ReLU(), nn.MaxPool2d(2)],
    "pool-relu": lambda nn, c: [nn.MaxPool2d(2), nn.ReLU()],
    "norm": lambda nn, c: [nn.BatchNorm2d(c)],
    "norm-relu-pool": lambda nn, c: [nn.BatchNorm2d(c), nn.ReLU(), nn.MaxPool2d(2)],
    "relu-norm": lambda nn, c: [nn.ReLU(), nn.BatchNorm2d(c)],
    "tanh-pool": lambda nn, c: [nn.Tanh(), nn.MaxPool2d(2)],
    "pool-sigmoid": lambda nn, c: [nn.MaxPool2d(2), nn.Sigmoid()],
    "norm-gelu-pool-relu": lambda nn, c: [nn.BatchNorm2d(c), nn.GELU(), nn.MaxPool2d(2), nn.ReLU()],
    "norm-leaky": lambda nn, c: [nn.BatchNorm2d(c), nn.LeakyReLU()],
}
HEADS = [
    (lambda nn: nn.Conv2d(1, 6, 5, padding=2), (3, 1, 28, 27)),
    (lambda nn: nn.Conv2d(3, 1, 3), (2, 3, 150, 5)),
    (lambda nn: nn.Conv2d(2, 3, 4, 2), (2, 2, 41, 300)),
    (lambda nn: nn.Conv2d(3, 16, 3, 2), (2, 3, 40, 23)),
    (lambda nn: nn.Conv2d(32, 35, 3), (2, 32, 13, 11)),
    (lambda nn: nn.Conv2d(64, 32, (1, 3)), (2, 64, 5, 18)),
    (lambda nn: nn.Conv2d(16, 32, 3, 2, 1), (2, 16, 13, 18)),
    (lambda nn: nn.Conv2d(6, 16, 5), (40, 6, 14, 15)),
    (lambda nn: nn.Conv2d(20, 2, 3, padding=1), (2, 20, 25, 21)),
    (lambda nn: nn.Conv2d(19, 19, 3, groups=19, padding=1, padding_mode="reflect"), (2, 19, 7, 8)),
    (lambda nn: nn.Conv2d(10, 6, 2, groups=2), (2, 10, 8, 9)),
    (lambda nn: nn.ConvTranspose2d(8, 5, 3, 2), (2, 8, 5, 6)),
]


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(("head", "shape"), HEADS)
def test_fusion_changes_no_bit(head, shape, tail):
    def build(nn):
        conv = head(nn)
        return nn.Sequential(conv, *TAILS[tail](nn, conv.out_channels))

    def one_by_one(x):
        for layer in model:
            x = layer(x)
        return x

    check_module(build, shape, dtypes=[np.float64], looseness=100)
    model, x = build(nn), normal(*shape).astype(np.float32)
    assert_same_bits(results_of(model, model, x), results_of(one_by_one, model, x))
    model.eval()
    assert_same_bits(results_of(model, model, x), results_of(one_by_one, model, x))
    with pn.no_grad():
        assert_same_bits([model(x)], [one_by_one(x)])


def test_functional_forms_take_weights_in_pytorchs_layout():
    check(lambda lib, x, w, b: lib.F.conv2d(x, w, b, 1, "same"), (2, 20, 9, 9), (24, 20, 3, 3), (24,))
    check(lambda lib, x, w: lib.F.conv2d(x, w, stride=(2, 1), groups=9), (2, 9, 9, 9), (9, 1, 3, 2))
    check(lambda lib, x, w, b: lib.F.conv1d(x, w, b[::2], 2, 1, 2, 2), (2, 6, 30), (4, 3, 3), (8,))
    check(lambda lib, x, w, b: lib.F.conv_transpose2d(x, w, b, 2, 1, 1), (2, 9, 5, 4), (9, 17, 3, 3), (17,))
    check(lambda lib, x, w: lib.F.conv_transpose1d(x, w, groups=2), (2, 4, 7), (4, 3, 2))
    check(lambda lib, x, w: lib.F.conv2d(x.expand(3, 8, 6, 6), w.expand(5, 8, 3, 3)), (1, 8, 1, 6), (5, 1, 3, 3))


def test_output_size_picks_the_output_padding():
    check_module(
        lambda nn: nn.ConvTranspose2d(3, 4, 3, 2, 1), (2, 3, 5, 5), call=lambda lib, layer, x: layer(x, (10, 9))
    )
    with pytest.raises(ValueError, match=r"from \[9, 9\] to \[10, 10\]"):
        nn.ConvTranspose2d(3, 4, 3, 2, 1)(normal(2, 3, 5, 5), (11, 9))


@pytest.mark.parametrize("frozen", ["weight", "bias"])
def test_a_frozen_parameter_leaves_the_others_their_gradients(frozen):
    for kind in ("Conv2d", "ConvTranspose2d"):

        def build(nn, kind=kind):
            layer = getattr(nn, kind)(3, 5, 3)
            getattr(layer, frozen).requires_grad_(False)
            return layer

        check_module(build, (2, 3, 6, 6))


def test_uint8_images_are_read_as_numbers():
    layer, pixels = nn.Conv2d(3, 4, 3), np.random.default_rng(0).integers(256, size=(2, 3, 7, 5), dtype=np.uint8)
    assert_same_bits([layer(pixels)], [layer(pixels.astype(np.float32))])


def test_an_empty_batch_gives_no_rows_and_zero_gradients():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.ConvTranspose2d(4, 2, 2))
    y = model(pn.zeros(0, 3, 8, 8, requires_grad=True))
    y.sum().backward()
    assert y.shape == (0, 2, 4, 4)
    assert not any(parameter.grad.numpy().any() for parameter in model.parameters())


@pytest.mark.parametrize("name", ["winograd", "few-outputs", "first-layer"])
def test_nan_reaches_the_output_of_its_own_image_only(name):
    build, shape = LARGE[name]
    x = normal(*shape)
    x[1, 0, 7, 9] = np.nan
    y = pn.predict(nn.Sequential(build(nn), nn.ReLU(), nn.MaxPool2d(2)), x)
    assert np.isnan(y).any(axis=(1, 2, 3)).tolist() == [row == 1 for row in range(len(x))]


def test_the_gradient_is_for_the_input_as_it_was():
    layer, x = nn.Conv2d(2, 3, 3), normal(2, 2, 5, 5).astype(np.float32)
    (expected,) = pn.grad(layer(x.copy()).sum(), [layer.weight])
    y = layer(x)
    x[:] = 0
    assert_same_bits(pn.grad(y.sum(), [layer.weight]), [expected])


def test_a_change_to_the_weights_or_options_shows_in_the_next_call():
    model, x = nn.Sequential(nn.Conv2d(16, 16, 3, bias=False)), normal(1, 16, 10, 10)
    before = pn.predict(model, x)
    model[0].weight.detach().numpy()[...] *= 2
    np.testing.assert_array_equal(pn.predict(model, x), 2 * before)
    model[0].stride = 2
    assert pn.predict(model, x).shape == (1, 16, 4, 4)


@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_lazy_channels_come_from_a_batch_or_a_state(kind, dtype):
    first, second = (getattr(nn, kind)(None, 6, (3, 2), groups=2, dtype=dtype) for _ in range(2))
    y = first(normal(2, 4, 5, 5))
    second.load_state_dict(first.state_dict())
    assert (first.in_channels, second.in_channels, y.dtype) == (4, 4, dtype)
    assert_same_bits([second(normal(2, 4, 5, 5))], [y])


@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d"])
def test_initial_weights_have_pytorchs_spread(kind):
    ours, theirs = getattr(nn, kind)(40, 90, 3, groups=2), getattr(torch.nn, kind)(40, 90, 3, groups=2)
    assert ours.weight.shape == theirs.weight.shape
    assert ours.weight.abs().max().item() == pytest.approx(theirs.weight.abs().max().item(), rel=0.01)


def test_winograd_rounds_about_as_little_as_a_long_sum():
    ours, theirs = twins(lambda nn: nn.Conv2d(64, 64, 3, padding=1))
    x = normal(2, 64, 16, 16).astype(np.float32)
    exact = theirs(torch.tensor(x).double()).numpy(force=True)
    assert np.linalg.norm(pn.predict(ours, x) - exact) / np.linalg.norm(exact) < 2e-6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2d(3, 8, 5)(normal(2, 3, 4, 9)), r"conv2d.*\(8, 3, 5, 5\).*larger.*\(2, 3, 4, 9\)"),
        (lambda: nn.Conv2d(3, 8, 3)(normal(2, 4, 9, 9)), r"\(8, 3, 3, 3\).*expects 3.*got 4.*\(2, 4, 9, 9\)$"),
        (lambda: nn.Conv2d(3, 8, 3)(normal(2, 9, 9, 3)), r"channels-last.*permute\(0, 3, 1, 2\)"),
        (lambda: nn.Conv1d(3, 8, 3)(normal(2, 50, 3)), r"channels-last.*permute\(0, 2, 1\)"),
        (lambda: nn.Conv2d(3, 8, 3)(normal(2, 27)), r"height, width.*\(2, 27\)"),
        (lambda: nn.Conv2d(None, 8, 3)(normal(2, 27)), r"height, width.*\(2, 27\)"),
        (lambda: nn.Conv2d(3, 8, 1, padding=1)(normal(2, 3, 0, 4)), "no pixels"),
        (lambda: nn.Conv2d(3, 8, 3, groups=2), "in_channels=3 is not a multiple of groups=2"),
        (lambda: nn.Conv2d(3, 8, 0), "kernel_size must be at least 1"),
        (lambda: nn.Conv2d(3, 8, (3, 3, 3)), "one integer or two"),
        (lambda: nn.Conv2d(3, 8, 3, padding=-1), "padding must be at least 0"),
        (lambda: nn.Conv2d(3, 8, 3, 2, "same"), "needs a stride of 1"),
        (lambda: nn.Conv2d(3, 8, 3, padding="full"), "'same', 'valid'"),
        (lambda: nn.Conv2d(3, 8, 3, padding_mode="mirror"), "padding_mode must be"),
        (lambda: nn.ConvTranspose2d(3, 8, 3, padding_mode="reflect"), "padding_mode must be 'zeros'"),
        (lambda: nn.Conv2d(3, 8, 3, padding=4, padding_mode="reflect")(normal(1, 3, 4, 9)), "from 0 to 3"),
        (lambda: nn.ConvTranspose2d(3, 8, 3, 2, 0, 2)(normal(1, 3, 4, 4)), "output_padding"),
        (lambda: nn.ConvTranspose2d(3, 8, 1, padding=2)(normal(1, 3, 4, 4)), "leaves no output"),
        (lambda: F.conv2d(normal(1, 3, 4, 4), normal(8, 3, 3)), r"weight must have shape.*\(8, 3, 3\)"),
        (lambda: F.conv2d(normal(1, 3, 4, 4), normal(8, 3, 3, 3), normal(7)), r"bias of shape \(7,\)"),
        (lambda: F.conv2d(normal(1, 3, 4, 4), normal(8, 1, 3, 3), groups=3), "groups=3 does not divide"),
        (lambda: F.conv2d(normal(1, 3, 4, 4), normal(8, 3, 3, 3), padding=2**40), r"below 2\*\*31"),
        (lambda: F.conv2d(normal(1, 3, 4, 4), normal(8, 3, 3, 3), padding=2**31 - 1), "shape"),
        (lambda: nn.Sequential(nn.Conv2d(3, 8, 4), nn.MaxPool2d(2))(normal(1, 3, 4, 9)), "max_pool2d.*larger"),
        (lambda: pn.predict(nn.Sequential(nn.Conv2d(3, 8, 1), nn.BatchNorm2d(7)), normal(1, 3, 4, 4)), "8 channels"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_stride_beyond_the_image_reads_one_window():
    check(lambda lib, x, w: lib.F.conv2d(x, w, stride=2**30 if lib.package is pn else 9), (2, 3, 5, 5), (4, 3, 2, 2))


def test_second_derivatives_are_refused_by_name():
    x = pn.randn(1, 2, 4, 4, requires_grad=True)
    with pytest.raises(RuntimeError, match="conv2d"):
        pn.grad(nn.Conv2d(2, 2, 3)(x).sum(), [x], create_graph=True)


STEP = """
import importlib, re, sys
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
lib = importlib.import_module(sys.argv[1])
nn = lib.nn
model = nn.Sequential(
    nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(True), nn.Conv2d(32, 64, 3), nn.ReLU(True), nn.MaxPool2d(2),
    nn.Conv2d(64, 256, 3, 2), nn.ReLU(True), nn.Conv2d(256, 256, 3), nn.AdaptiveAvgPool2d(1),
)
if sys.argv[1] == "torch":
    model.to(memory_format=lib.channels_last)
x = lib.randn(48, 3, 64, 64)
model(x[:2]).sum().backward()
before = peak()
for _ in range(2):
    model(x).sum().backward()
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_training_step_needs_no_more_memory_than_pytorchs():
    ours, theirs = (int(subprocess.check_output([sys.executable, "-c", STEP, name])) for name in ("pyneural", "torch"))
    assert 0 < ours < theirs


def test_a_saved_model_is_rebuilt_with_all_its_options(tmp_path):
    model = nn.Sequential(
        nn.Conv2d(None, 6, (3, 2), padding="same", dilation=2, groups=2, padding_mode="circular"),
        nn.BatchNorm2d(None, momentum=None, bias=False),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.ConvTranspose2d(6, 4, 3, (2, 1), 1, (1, 0), bias=False),
        nn.Upsample(scale_factor=(1.5, 2), mode="bicubic", align_corners=True),
        nn.AvgPool2d(2, divisor_override=3),
        nn.AdaptiveAvgPool2d((None, 3)),
        nn.Flatten(2),
        nn.Conv1d(4, 3, 2),
        nn.BatchNorm1d(3, affine=False),
        nn.AvgPool1d(3, 1, 1, count_include_pad=False),
    )
    x = normal(2, 4, 9, 8)
    model(x)
    pn.save(model, tmp_path / "model.safetensors")
    loaded = pn.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(pn.predict(loaded, x), pn.predict(model, x))
    assert_same_bits([loaded(x), loaded[1].running_var], [model(x), model[1].running_var])
