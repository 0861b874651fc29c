"""Builds the example package as its user would, against the pyneural that is installed, and runs it."""

import copy
import importlib
import pickle
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from oracle import assert_close, normal

import pyneural as pn
from pyneural import nn

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "cython_activation"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cython")
    source = shutil.copytree(EXAMPLE, folder / "source")
    install = ["pip", "install", "--quiet", "--no-build-isolation", "--no-deps", "--target", folder, source]
    subprocess.run([sys.executable, "-m", *install], check=True, cwd=folder)
    shutil.copy(Path(__file__).with_name("probe.pyx"), folder)
    subprocess.run([sys.executable, "-m", "Cython.Build.Cythonize", "-iq", "probe.pyx"], check=True, cwd=folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module


@pytest.fixture
def squareplus(built):
    return built("squareplus")


def value(x):
    return (x + np.sqrt(x * x + 4)) / 2


def slope(x):
    return (1 + x / np.sqrt(x * x + 4)) / 2


def test_the_example_learns(squareplus):
    assert runpy.run_path(str(EXAMPLE / "train.py"))["main"]() > 0.97
    x = normal(50, 7).astype(np.float32)
    assert_close(squareplus.second_moments(x), x.T @ x / 50, 1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rows", [0, 3, 700])
def test_compiled_functions_give_what_numpy_functions_give(squareplus, dtype, rows):
    results = []
    for functions in [(squareplus.function, squareplus.derivative), (value, slope), (squareplus.function, slope)]:
        pn.manual_seed(0)
        activation, x = nn.Activation(*functions), pn.tensor(normal(9, rows), dtype, requires_grad=True)
        model = nn.Sequential(activation, nn.Linear(9, 70), activation, nn.Linear(70, 3), activation).to(dtype)
        model(x.T).sum().backward()
        results.append([pn.predict(model, normal(40, 9)), x.grad, *(p.grad for p in model.parameters())])
    for compiled, numpy, mixed in zip(*results, strict=True):
        assert_close(compiled, numpy, 100 * np.finfo(dtype).eps)
        assert_close(mixed, numpy, 100 * np.finfo(dtype).eps)


def test_no_python_runs_for_a_batch(squareplus):
    model = nn.Sequential(nn.Linear(2, 8), nn.Activation(squareplus.function, squareplus.derivative), nn.Linear(8, 1))
    x, events = normal(4000, 2), []
    pn.fit(model, x, x[:, 0], loss=nn.MSELoss())
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        pn.fit(model, x, x[:, 0], loss=nn.MSELoss(), batch_size=1)
    finally:
        sys.setprofile(None)
    assert len(events) < len(x)


def test_it_is_copied_pickled_and_replaced(squareplus):
    model, x = nn.Sequential(nn.Activation(squareplus.function, squareplus.derivative)), normal(5)
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(each(x), value(x), 1e-6)
    model[0].f = squareplus.derivative
    assert_close(model(x), slope(x), 1e-6)


def test_what_it_cannot_do_is_named(squareplus, built):
    x = pn.tensor([1.0], requires_grad=True)
    y = nn.Activation(squareplus.function, squareplus.derivative)(x)
    with pytest.raises(RuntimeError, match="Activation"):
        pn.grad(pn.grad(y, x, create_graph=True)[0], x)
    with pytest.raises(ValueError, match="probe.nothing needs a loop"):
        built("probe").without_a_loop()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (1, 1), (-2, 0), (0.5, 3), (0, 2)])
@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 2), (2, 3, 0), (1, 1, 50), (33, 1, 7), (5, 17, 3), (130, 90, 600)])
def test_gemm(built, dtype, alpha, beta, m, n, k):
    def padded(matrix):
        return np.pad(matrix, [(0, 0), (0, 3)], constant_values=np.nan).astype(dtype, order="C")

    a, b, c = normal(m, k), normal(k, n, seed=1), normal(m, n, seed=2)
    for ta, tb in np.ndindex(2, 2):
        stored = [padded(a.T if ta else a), padded(b.T if tb else b), padded(c if beta else c * np.nan)]
        pa, pb, pc = ((matrix, matrix.shape[1]) for matrix in stored)
        built("probe").gemm(ta, tb, m, n, k, alpha, *pa, *pb, beta, *pc)
        assert_close(stored[2], padded(alpha * a @ b + beta * c), 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("m", "lda", "cause"), [(-1, 3, "m=-1"), (3, 2, "lda is 2, but the rows of a hold 3")])
def test_gemm_checks_its_sizes(built, m, lda, cause):
    a, c = np.ones((3, 3)), np.ones((3, 3))
    with pytest.raises(ValueError, match=cause):
        built("probe").gemm(False, False, m, 3, 3, 1, a, lda, a, 3, 0, c, 3)
