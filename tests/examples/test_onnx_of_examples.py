"""Each example's models, caught as it starts to train them, give predict's output under ONNX Runtime."""

import importlib
import inspect
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from exported import assert_exports
from real_data import FASHION_MNIST, needs_fashion_mnist

import pyneural as pn
from pyneural import nn

FOLDER = Path(__file__).parents[2] / "examples"
# Two download their weights, and the third has no model.
NAMES = sorted({path.stem for path in FOLDER.glob("*.py")} - {"gpt2", "resnet18", "gradient_descent"})


class Enough(Exception):
    pass


def first_models(name, monkeypatch):
    """Those that run before the first optimizer step or are passed to the first fit, each with an input."""
    found, depth, call = {}, [], nn.Module.__call__

    def fit(model, x, *_, **__):
        found[model] = x if isinstance(x, tuple) else (x,)
        raise Enough

    def step(_, closure=tuple):
        closure()
        raise Enough

    def listen(module, *inputs, **options):
        if not depth and any(True for _ in module.parameters()):
            found.setdefault(module, inputs)
        depth.append(module)
        output = call(module, *inputs, **options)
        depth.pop()
        return output

    main = importlib.import_module(f"examples.{name}").main
    folder = {key: str(FASHION_MNIST) for key in ("data", "root") if key in inspect.signature(main).parameters}
    with monkeypatch.context() as patch, pytest.raises(Enough):
        patch.setattr(pn, "fit", fit)
        patch.setattr(nn.Module, "__call__", listen)
        for kind in (pn.optim.Adam, pn.optim.LBFGS):
            patch.setattr(kind, "step", step)
        main(**folder)
    return found


def rows_of(inputs, rows):
    return tuple(np.asarray(x)[np.arange(rows) * 5 % len(x)] for x in inputs)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[needs_fashion_mnist] * ("mnist(" in (FOLDER / f"{name}.py").read_text("utf-8")))
        for name in NAMES
    ],
)
def test_models_export(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for model, inputs in first_models(name, monkeypatch).items():
        others = [rows_of(inputs, 7), rows_of(inputs, 1)]
        if name in ("forecast", "char_transformer"):
            others.append((others[0][0][:, :9],))
        elif name == "word_classifier":
            others.append((others[0][0][:, :9], np.minimum(others[0][1], 9)))
        assert_exports(model, rows_of(inputs, 2), *others)


def test_gpt2_exports():
    with mock.patch.dict(sys.modules, huggingface_hub=mock.Mock(), tokenizers=mock.Mock()):  # which only loading needs
        from examples.gpt2 import GPT2

    rng = np.random.default_rng(0)
    assert_exports(GPT2(100, 32, 24, 4, 2), *(rng.integers(100, size=size) for size in [(2, 5), (7, 9), (1, 32)]))


@pytest.mark.slow
def test_resnet18_exports(monkeypatch):
    from examples import resnet18

    monkeypatch.setattr(resnet18, "published_weights", lambda: None)
    monkeypatch.setattr(pn, "load", lambda _, into: into)
    rng = np.random.default_rng(0)
    assert_exports(resnet18.resnet18(), *(rng.random(size, np.float32) for size in [(1, 3, 64, 64), (3, 3, 97, 130)]))
