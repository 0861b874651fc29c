"""Compares an exported model, under ONNX Runtime, with `predict`."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from oracle import assert_close

import pyneural as pn
from pyneural import _core
from pyneural.training.outputs import members_of


def run_exported(exported, x):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options, ["CPUExecutionProvider"])
    arrays = x if isinstance(x, tuple) else (x,)
    return session.run(None, {entry.name: array for entry, array in zip(exported.graph.input, arrays, strict=True)})


def predicted(model, x):
    if not isinstance(x, tuple) or len({len(array) for array in x}) == 1:
        return pn.predict(model, x)
    with _core.Evaluating():  # predict wants the rows first in every input
        return model(*(pn.tensor(array) if array.dtype.kind == "f" else array for array in x))


def assert_exports(model, example, *others, tolerance=3e-5):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        pn.export_onnx(model, example, path)
        onnx.checker.check_model(path, full_check=True)
        exported = onnx.load(path)
    for x in (example, *others):
        for index, pair in enumerate(zip(run_exported(exported, x), members_of(predicted(model, x)), strict=True)):
            assert_close(*(np.asarray(each, np.float64) for each in pair), tolerance, f"output {index}")
    return exported
