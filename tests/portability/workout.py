"""Runs every kind of kernel on fixed inputs, with nothing but NumPy, so that it can run where PyTorch cannot.

    workout.py --save FILE      on a build that the tests have compared with PyTorch
    workout.py --compare FILE   on another instruction set, machine or build

Either way, the results must be the same bits on one thread as on three.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np

import pyneural as pn
from pyneural import nn, optim

sys.path.append(str(Path(__file__).parents[1] / "helpers"))
from sample_layers import SAMPLES

TOLERANCE = {"float32": 1e-3, "float64": 1e-10}


def tensors(dtype, *shapes):
    rng = np.random.default_rng(shapes[0])
    return [pn.tensor(rng.standard_normal(shape), dtype, requires_grad=True) for shape in shapes]


def with_gradients(output, leaves):
    output = output[0] if isinstance(output, tuple) else output
    mix = np.random.default_rng(1).standard_normal(output.shape)
    return [output, *pn.grad((output * mix).sum(), leaves)]


def through(model, inputs, dtype):
    """The weights are drawn by NumPy, so that a fault in our generator is told from one in the layer."""
    model.to(dtype)(*inputs)
    rng = np.random.default_rng(2)
    for weight in model.parameters():
        weight.detach().copy_(rng.standard_normal(weight.shape) * (weight.shape[0] / weight.numel() / 4) ** 0.5)
    first = pn.tensor(inputs[0], dtype, requires_grad=True) if inputs[0].dtype.kind == "f" else inputs[0]
    leaves = [leaf for leaf in (first, *model.parameters()) if isinstance(leaf, pn.Tensor)]
    results = with_gradients(model(first, *inputs[1:]), leaves)
    with pn.no_grad():
        output = model.eval()(first, *inputs[1:])
    return [*results, output[0] if isinstance(output, tuple) else output]


def larger_layers():
    """Sizes that reach the blocked and threaded paths. Without a kink, rounding cannot change a gradient much."""
    for before, after, kernel, stride, groups in [
        (1, 6, 5, 1, 1),
        (3, 32, 3, 1, 1),
        (32, 48, 3, 1, 1),
        (19, 70, 3, 2, 1),
        (33, 17, 1, 1, 1),
        (20, 20, 3, 1, 20),
    ]:
        convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)
        yield nn.Sequential(convolution, nn.BatchNorm2d(after), nn.Tanh()), (4, before, 14, 13)
    yield nn.Sequential(nn.Conv2d(2, 18, 3), nn.ReLU(), nn.MaxPool2d(2)), (2, 2, 10, 10)
    yield nn.Sequential(nn.Conv2d(2, 5, 3), nn.Tanh(), nn.MaxPool2d(2)), (2, 2, 10, 10)
    yield nn.Sequential(nn.Linear(130, 150), nn.ReLU(), nn.Dropout(0.6), nn.Linear(150, 125)), (70, 130)  # mostly zeros
    yield nn.Sequential(nn.Linear(600, 70), nn.GELU(), nn.Linear(70, 33), nn.ReLU(), nn.Linear(33, 1)), (50, 600)
    for kind in (nn.LSTM, nn.GRU):
        yield kind(20, 70, batch_first=True), (15, 6, 20)
    yield nn.TransformerEncoderLayer(66, 2, 40, 0.0, "gelu", batch_first=True), (2, 150, 66)


def cases(dtype):
    for name, (build, inputs) in SAMPLES.items():
        yield name, through(build(), inputs, dtype)
    for index, (model, shape) in enumerate(larger_layers()):
        yield f"larger layer {index}", through(model, [np.random.default_rng(3).standard_normal(shape)], dtype)

    sizes = [*itertools.product([1, 5, 13], [1, 3, 10, 17, 65], [1, 33]), (70, 130, 600)]
    for m, n, k in sizes:
        a, b, at, bt = leaves = tensors(dtype, (m, k), (k, n), (k, m), (n, k))
        yield f"product {m}x{n}x{k}", with_gradients(pn.stack([a @ b, at.T @ b, a @ bt.T, at.T @ bt.T]), leaves)

    for shape in [(3, 5), (67, 131)]:
        (x,) = tensors(dtype, shape)
        for name in ["exp", "sin", "cos", "tanh", "sigmoid", "abs"]:
            yield f"{name} {shape}", with_gradients(getattr(x * 10, name)(), [x])
        yield f"powers {shape}", with_gradients(x.abs().log() + x.abs().sqrt() + x.abs() ** x.cos(), [x])
        for name, dim in itertools.product(["sum", "var", "amax", "logsumexp", "softmax"], [0, 1]):
            yield f"{name} {shape} {dim}", with_gradients(getattr(x, name)(dim), [x])
        yield f"moves {shape}", with_gradients(pn.cat([x.T.contiguous()[[0, 2, 2]], x.T[::2]]), [x])
    edges = pn.tensor([-np.inf, -1e4, -100, 0, 100, 1e4, np.inf, np.nan], dtype)
    yield "edges", [edges.relu(), edges.sigmoid(), edges.tanh(), edges.exp().clamp(0, 1), edges.log()]
    yield "random", [pn.rand(101, dtype=dtype), pn.randn(101, dtype=dtype)]

    x, labels = np.random.default_rng(4).standard_normal((60, 9)), np.arange(60) % 3
    for kind in [optim.SGD, optim.Adam, optim.AdamW, optim.Adagrad, optim.Adadelta, optim.RMSprop]:
        model = nn.Sequential(nn.Linear(9, 21), nn.Tanh(), nn.Linear(21, 3)).to(dtype)
        optimizer = kind(model.parameters(), lr=0.01)
        pn.fit(model, x, labels, loss=nn.CrossEntropyLoss(), optimizer=optimizer, batch_size=16, clip_norm=1.0)
        yield kind.__name__, [pn.predict(model, x)]


def results(threads):
    pn.set_num_threads(threads)
    pn.manual_seed(0)
    return {
        f"{dtype} {name} #{index}": np.array(value.detach() if isinstance(value, pn.Tensor) else value)
        for dtype in TOLERANCE
        for name, values in cases(dtype)
        for index, value in enumerate(values)
    }


def is_close(name, ours, expected):
    tolerance = TOLERANCE[name.split()[0]]
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return ours.shape == expected.shape and np.allclose(ours, expected, tolerance, tolerance * scale / 10, True)


def main(save, compare):
    pn.show_config()
    alone, shared = results(1), results(3)
    faults = [
        f"{name} depends on the thread count" for name in alone if alone[name].tobytes() != shared[name].tobytes()
    ]
    if save:
        np.savez(save, **alone)
    if compare:
        with np.load(compare) as expected:
            faults += [f"{name} differs" for name in expected if not is_close(name, alone[name], expected[name])]
    print(*faults, f"{len(alone)} results, {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--save", metavar="FILE")
    parser.add_argument("--compare", metavar="FILE")
    sys.exit(main(**vars(parser.parse_args())))
