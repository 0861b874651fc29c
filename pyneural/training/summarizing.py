"""A table of a model's layers."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from pyneural._core import Evaluating
from pyneural.nn import Module
from pyneural.training.checks import check_model
from pyneural.training.data import Batching, Table
from pyneural.training.outputs import map_members

_watching = threading.RLock()


def summary(model: Module, example: Any) -> str:
    """Each layer's output shape for the example batch, and its number of parameters, as a table."""
    check_model("summary", model)
    with _watching, contextlib.ExitStack() as stack:
        shapes = {id(module): stack.enter_context(_output_shapes(module)) for module in model.modules()}
        chunk = Table(example).whole(Batching(model))
        with Evaluating():
            chunk.output(chunk.all_rows)

    rows = [("Layer", "Output shape", "Parameters")]
    for depth, name, module in _outline(model, "", 0, set()):
        seen = list(dict.fromkeys(shapes[id(module)]))
        title = "  " * depth + (f"{name}: " if name else "") + type(module).__name__
        rows.append((title, " and ".join(seen[:3]) + "..." * (len(seen) > 3) or "-", f"{_count(module):,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"{title:{widths[0]}}   {shape:{widths[1]}}   {count:>{widths[2]}}" for title, shape, count in rows]
    rule = "-" * len(lines[0])
    total = f"{_count(model):,} parameters, {_count(model, trainable_only=True):,} trainable"
    return "\n".join([lines[0], rule, *lines[1:], rule, total])


@contextlib.contextmanager
def _output_shapes(module: Module) -> Iterator[list[str]]:
    """Gives the module a `forward` that notes this thread's outputs. That also keeps it from fusing with others."""
    shapes: list[str] = []
    thread, forward, had_its_own = threading.get_ident(), module.forward, "forward" in vars(module)

    def noting(*args: Any, **kwargs: Any) -> Any:
        output = forward(*args, **kwargs)
        if threading.get_ident() == thread:
            shapes.append(str(map_members(lambda member: tuple(getattr(member, "shape", ())), output)))
        return output

    module.forward = noting  # type: ignore[method-assign]
    try:
        yield shapes
    finally:
        del module.forward
        if had_its_own:
            module.forward = forward  # type: ignore[method-assign]


def _outline(module: Module, name: str, depth: int, listed: set[int]) -> Iterator[tuple[int, str, Module]]:
    listed.add(id(module))
    yield depth, name, module
    for child_name, child in module.named_children():
        if id(child) not in listed:
            yield from _outline(child, child_name, depth + 1, listed)


def _count(module: Module, *, trainable_only: bool = False) -> int:
    return sum(p.numel() for p in module.parameters() if not p.is_unsized and (p.requires_grad or not trainable_only))
