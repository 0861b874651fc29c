import numpy as np
import pytest
from oracle import check, check_module, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dims = self.pick(1, 2, 2)

    def pick(self, *values):
        return values[self.rng.integers(len(values))]

    def per_axis(self, *values):
        return tuple(self.pick(*values) for _ in range(self.dims))

    def shape(self, least, batches=((), (1,), (3,))):
        return (
            *self.pick(*batches),
            self.pick(1, 3, 8, 13, 20, 29, 35, 70),
            *(size + self.pick(0, 1, 4, 9) for size in least),
        )

    def windows(self, dilation):
        kernel = self.per_axis(1, 2, 2, 3, 3, 5)
        options = {
            "kernel_size": kernel,
            "stride": self.pick(None, self.per_axis(1, 2, 3)),
            "padding": tuple(int(self.rng.integers(size // 2 + 1)) for size in kernel),
            "ceil_mode": self.pick(False, True),
        }
        return options, self.shape([(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)])


@pytest.mark.parametrize("seed", range(60))
def test_max_pooling_matches_pytorch(seed):
    draw = Draw(seed)
    dilation, indices = draw.per_axis(1, 1, 2, 3), draw.pick(False, True)
    options, shape = draw.windows(dilation)
    options.update(dilation=dilation, return_indices=indices)
    with_ties = normal(*shape).round()
    check_module(lambda nn: getattr(nn, f"MaxPool{draw.dims}d")(**options), with_ties)
    check(lambda lib, x: getattr(lib.F, f"max_pool{draw.dims}d")(x, **options), shape)


@pytest.mark.parametrize("seed", range(60))
def test_average_pooling_matches_pytorch(seed):
    draw = Draw(seed)
    options, shape = draw.windows([1] * draw.dims)
    options["count_include_pad"] = draw.pick(False, True)
    if draw.dims == 2:
        options["divisor_override"] = draw.pick(None, None, 3)
    check_module(lambda nn: getattr(nn, f"AvgPool{draw.dims}d")(**options), shape)
    options["stride"] = options["stride"] or options["kernel_size"]
    check(lambda lib, x: getattr(lib.F, f"avg_pool{draw.dims}d")(x, **options), shape)


@pytest.mark.parametrize("seed", range(30))
def test_adaptive_pooling_matches_pytorch(seed):
    draw = Draw(seed)
    size, shape = draw.pick(1, 4, draw.per_axis(2, 3, 7, None if draw.dims == 2 else 1)), draw.shape([2] * draw.dims)
    check_module(lambda nn: getattr(nn, f"AdaptiveAvgPool{draw.dims}d")(size), shape)
    check(lambda lib, x: getattr(lib.F, f"adaptive_avg_pool{draw.dims}d")(x, size), shape)


@pytest.mark.parametrize("seed", range(100))
def test_resizing_matches_pytorch(seed):
    draw = Draw(seed)
    smooth = ["linear"] if draw.dims == 1 else ["bilinear", "bicubic"]
    options = {"mode": draw.pick("nearest", "nearest-exact", "area", *smooth * 2)}
    if options["mode"] in smooth:
        options["align_corners"] = draw.pick(None, False, True)
    if draw.pick(False, True):
        options["size"] = draw.pick(6, draw.per_axis(1, 3, 8, 21))
    else:
        options["scale_factor"] = draw.pick(2, draw.per_axis(0.5, 0.75, 1.0, 1.5, 1.7, 3.0))
        options["recompute_scale_factor"] = draw.pick(None, True)
    shape = draw.shape([2] * draw.dims, [(1,), (3,)])
    check_module(lambda nn: nn.Upsample(**options), shape)
    check(lambda lib, x: lib.F.interpolate(x, **options), shape)


def test_nan_wins_a_window_and_minus_infinity_can():
    x = np.array([[[1, np.nan, 3, 2, -np.inf, -np.inf]]])
    values, indices = F.max_pool1d(x, 2, return_indices=True)
    np.testing.assert_array_equal(values, [[[np.nan, 3, -np.inf]]])
    assert indices.tolist() == [[[1, 2, 4]]]


@pytest.mark.parametrize("layer", [nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2), nn.Upsample(None, 2, "bilinear")], ids=repr)
def test_bits_do_not_depend_on_threads(layer):
    results = []
    for threads in (1, 3, 16):
        pn.set_num_threads(threads)
        x = pn.tensor(normal(3, 5, 90, 71), requires_grad=True)
        y = layer(x)
        (y * y).sum().backward()
        results.append((y.detach().numpy().tobytes(), x.grad.numpy().tobytes()))
    assert len(set(results)) == 1


def test_an_empty_batch_stays_empty():
    model = nn.Sequential(nn.MaxPool2d(2), nn.Upsample(5), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1))
    x = pn.zeros(0, 3, 8, 8, requires_grad=True)
    assert model(x).shape == (0, 3, 1, 1)
    assert pn.grad(model(x).sum(), [x])[0].shape == x.shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.MaxPool2d(5)(normal(2, 3, 4, 9)), r"max_pool2d.*\(5, 5\).*larger.*\(2, 3, 4, 9\)"),
        (lambda: nn.AvgPool1d(2)(normal(2, 3, 4, 9)), r"avg_pool1d.*length.*\(2, 3, 4, 9\)"),
        (lambda: nn.MaxPool2d(2, padding=2)(normal(2, 3, 4, 9)), "more than half"),
        (lambda: nn.MaxPool2d(2, stride=0), "stride must be at least 1"),
        (lambda: F.avg_pool2d(normal(1, 4, 4), 2, divisor_override=0), "divisor_override"),
        (lambda: nn.AdaptiveAvgPool2d((1, 2, 3)), "one integer or two"),
        (lambda: nn.AdaptiveAvgPool2d(1)(normal(2, 3, 0, 4)), "no pixels"),
        (lambda: nn.AdaptiveAvgPool2d(2**31 - 1)(normal(2, 3, 4, 4)), "shape"),
        (lambda: nn.Upsample(), "either size or scale_factor"),
        (lambda: nn.Upsample(4, mode="cubic"), "mode must be"),
        (lambda: nn.Upsample(4, mode="linear")(normal(1, 1, 2, 2)), "needs 3 dimensions"),
        (lambda: nn.Upsample(4, align_corners=True)(normal(1, 1, 2, 2)), "align_corners"),
        (lambda: nn.Upsample((4, 4))(normal(1, 2, 2)), "got 2 sizes"),
        (lambda: F.interpolate(normal(1, 1, 2, 2), scale_factor=0.1), "gives a size of 0"),
        (lambda: F.interpolate(normal(1, 1, 2, 2), 1, antialias=True), "antialias"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
