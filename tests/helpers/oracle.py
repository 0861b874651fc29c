"""Compares values and gradients with PyTorch's. A case is one line: a function of the library and some inputs."""

import types

import numpy as np
import torch

import pyneural as pn

DTYPES = [np.float32, np.float64]
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-11}


class Library(types.SimpleNamespace):
    """`lib.exp`, `lib.nn.Linear` and `lib.F.relu` name the same thing in both libraries."""

    def __getattr__(self, name):
        return getattr(self.package, name)


OURS = Library(package=pn, F=pn.functional, grad=pn.grad, ids=np.asarray)
TORCH = Library(package=torch, F=torch.nn.functional, grad=torch.autograd.grad, ids=torch.as_tensor)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def to_numpy(value):
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)


def assert_close(ours, theirs, tolerance, what=""):
    """Errors are measured against the size of the whole array, since a sum can cancel."""
    ours, theirs = to_numpy(ours), to_numpy(theirs)
    assert ours.shape == theirs.shape, what
    scale = max(np.abs(theirs[np.isfinite(theirs)]).max(initial=0), 1e-2)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, err_msg=what)


def flattened(result):
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in flattened(item)]
    return [] if result is None else [result]


def _arguments(lib, inputs, dtype):
    """A tuple is the shape of a random tensor, and a float array its values. Ids and masks take no gradient."""
    arguments = []
    for seed, value in enumerate(inputs):
        value = normal(*value, seed=seed) if isinstance(value, tuple) else value
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            value = lib.tensor(value.astype(dtype), dtype=dtype if lib is OURS else torch.float64, requires_grad=True)
        elif isinstance(value, np.ndarray):
            value = lib.ids(value.copy())
        arguments.append(value)
    return arguments


def _gradients(lib, outputs, leaves, order, dtype):
    """Of a random mix of the outputs, then of a random mix of those gradients, and so on."""
    found = []
    for level in range(order):
        outputs = [y for y in outputs if getattr(y, "requires_grad", False)]
        mixes = [normal(*y.shape, seed=100 + level).astype(dtype) for y in outputs]
        total = sum(
            (y * (mix if lib is OURS else torch.as_tensor(mix))).sum() for y, mix in zip(outputs, mixes, strict=True)
        )
        results = (
            lib.grad(total, leaves, create_graph=level + 1 < order, allow_unused=True)
            if outputs and leaves
            else [None] * len(leaves)
        )
        outputs = [lib.zeros_like(leaf) if g is None else g for g, leaf in zip(results, leaves, strict=True)]
        found += outputs
    return found


def _compare(calls, inputs, dtype, order, looseness, parameters=((), ())):
    """PyTorch always runs in float64, on the values that we get."""
    results = []
    for lib, call, own in zip((OURS, TORCH), calls, parameters, strict=True):
        arguments = _arguments(lib, inputs, dtype)
        outputs = flattened(call(*arguments))
        leaves = [x for x in (*arguments, *own) if getattr(x, "requires_grad", False)]
        results.append((outputs, _gradients(lib, outputs, leaves, order, dtype)))
    assert all(y.dtype == dtype for y in results[0][0] if isinstance(y, pn.Tensor))
    for kind, ours, theirs in zip(("output", "gradient"), *results, strict=True):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_close(*pair, TOLERANCE[dtype] * looseness, f"{kind} {index} in {dtype.__name__}")


def check(function, *inputs, order=1, dtypes=DTYPES, looseness=1):
    """`function(lib, *inputs)` gives PyTorch's values, and its gradients up to `order`."""
    for dtype in dtypes:
        _compare([lambda *x, lib=lib: function(lib, *x) for lib in (OURS, TORCH)], inputs, dtype, order, looseness)


def twins(build, dtype=np.float32):
    """`build(nn)` from both libraries, with the same weights."""
    torch.manual_seed(0)
    ours, theirs = build(pn.nn).to(dtype), build(torch.nn).double()
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
    return ours, theirs


def check_module(build, *inputs, call=None, training=True, order=1, dtypes=DTYPES, looseness=1):
    """`build(nn)` gives PyTorch's outputs, gradients and buffers. `call(lib, module, *inputs)` replaces the call."""
    call = call or (lambda lib, module, *x: module(*x))
    for dtype in dtypes:
        ours, theirs = (module.train(training) for module in twins(build, dtype))
        named = dict(ours.named_parameters())
        parameters = [named[key] for key, _ in theirs.named_parameters()], list(theirs.parameters())
        calls = [lambda *x, pair=pair: call(*pair, *x) for pair in ((OURS, ours), (TORCH, theirs))]
        _compare(calls, inputs, dtype, order, looseness, parameters)
        for key, value in ours.state_dict().items():
            assert_close(value, theirs.state_dict()[key], TOLERANCE[dtype] * looseness, key)
