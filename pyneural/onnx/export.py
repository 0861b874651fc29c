"""Records a model at several sizes, finds the one program that all the passes ran, and writes it."""

from typing import Any

import onnx

from pyneural.io.atomic import FilePath, replacing
from pyneural.nn import Module
from pyneural.onnx import arithmetic, images, made_arrays, sequences, shapes  # noqa: F401 (they register their converters)
from pyneural.onnx.graph import Graph
from pyneural.onnx.probes import Dimension, Probes
from pyneural.onnx.program import Program
from pyneural.onnx.recording import ExportError
from pyneural.training.checks import check_model


def export(model: Module, example: Any, path: FilePath) -> None:
    check_model("export_onnx", model)
    probes = Probes(model, example)
    free = probes.free_dimensions()
    try:
        exported = _convert(probes, free)
    except ExportError:
        needed = [dimension for dimension in free if not dimension.is_optional]
        if len(needed) == len(free):
            raise
        exported = _convert(probes, needed)
    onnx.checker.check_model(exported, full_check=True)
    with replacing(path) as draft:
        draft.write_bytes(exported.SerializeToString())


def _convert(probes: Probes, free: list[Dimension]) -> onnx.ModelProto:
    program = Program(probes.recordings(free))
    names = {place: dimension.name for dimension in free for place in dimension.places}
    return Graph(program).model(type(probes.model).__name__, [array.dtype for array in probes.arrays], names)
