"""Export to ONNX."""

from typing import Any

from pyneural._extras import import_extra
from pyneural.io.atomic import FilePath
from pyneural.nn import Module

__all__ = ["export_onnx"]


def export_onnx(model: Module, example: Any, path: FilePath) -> None:
    """Writes what `predict` computes as an ONNX file, with a free batch size and sequence length.

    `example` is an input for the model, or a tuple of them. The model also runs on other sizes and values; if its
    Python then does something that the graph would not, this raises a ValueError and writes nothing.
    """
    import_extra("onnx", "onnx", "export_onnx")
    from pyneural.onnx.export import export

    export(model, example, path)
