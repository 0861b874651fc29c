"""One-line cases that run the same code on pyneural and on PyTorch, forward and backward.

An input is a shape, which gives normal values that need a gradient, or one of `fixed`, `unit`, `ids` and `mask`.
Images are channels-last in memory on both sides.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bench.case import OURS, Case, Work

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Input:
    draw: Callable[[np.random.Generator], np.ndarray]
    requires_grad: bool = False

    def on(self, library: Any, rng: np.random.Generator) -> Any:
        array = self.draw(rng)
        if array.dtype.kind != "f":
            return array if library.__name__ == OURS else library.from_numpy(array)
        if array.ndim != 4:
            return library.tensor(array, requires_grad=self.requires_grad)
        images = library.tensor(np.ascontiguousarray(np.moveaxis(array, 1, 3))).permute(0, 3, 1, 2)
        return images.detach().requires_grad_(self.requires_grad)


def fixed(*shape: int) -> Input:
    """Normal values that need no gradient, such as a first layer's input or a target."""
    return Input(lambda rng: rng.standard_normal(shape, np.float32))


def unit(*shape: int, requires_grad: bool = True) -> Input:
    """Values between 0 and 1."""
    return Input(lambda rng: rng.uniform(0.01, 0.99, shape).astype(np.float32), requires_grad)


def ids(*shape: int, below: int) -> Input:
    return Input(lambda rng: rng.integers(below, size=shape))


def mask(*shape: int) -> Input:
    return Input(lambda rng: rng.random(shape) < 0.5)


def op(name: str, function: Callable[..., Any], *inputs: Shape | Input, backward: bool = True) -> Case:
    """`function(m, *inputs)`, where `m` is the module `pyneural` or `torch`."""
    return custom(name, partial(_passes, lambda library: partial(function, library), inputs, backward))


def layer(name: str, build: Callable[[Any], Any], *inputs: Shape | Input, backward: bool = True) -> Case:
    """`build(nn)` returns a layer or a loss. Without `backward` it runs in evaluation mode."""
    return custom(name, partial(_passes, lambda library: build(library.nn), inputs, backward))


def optimizer(name: str, kind: str, shapes: Sequence[Shape], **options: Any) -> Case:
    """One step of `optim.<kind>`, which is fused where PyTorch has that."""

    def set_up(library: Any) -> Work:
        parameters = [library.nn.Parameter(library.randn(*shape)) for shape in shapes]
        for parameter in parameters:
            parameter.grad = library.randn(*parameter.shape)
        fused = {"fused": True} if library.__name__ != OURS and kind in ("SGD", "Adam", "AdamW", "Adagrad") else {}
        return getattr(library.optim, kind)(parameters, **options, **fused).step

    return custom(name, set_up)


def at_sizes(cases: Callable[..., list[Case]], **sizes: tuple[int, ...]) -> list[Case]:
    """Each of `cases(*size)` at each size, whose keyword ends the case's name."""
    columns = [[replace(case, name=f"{case.name}/{label}") for case in cases(*size)] for label, size in sizes.items()]
    return [case for row in zip(*columns, strict=True) for case in row]


def custom(name: str, set_up: Callable[[Any], Work]) -> Case:
    """`set_up(m)` returns the function to time."""

    def on(system: str) -> Work:
        library = importlib.import_module(system)
        if system == "torch":
            library.set_flush_denormal(True)
        return set_up(library)

    return Case(name, {system: partial(on, system) for system in (OURS, "torch")})


def _passes(build: Callable[[Any], Any], inputs: Sequence[Shape | Input], backward: bool, library: Any) -> Work:
    rng, function = np.random.default_rng(0), build(library)
    specs = [spec if isinstance(spec, Input) else replace(fixed(*spec), requires_grad=True) for spec in inputs]
    arguments = [spec.on(library, rng) for spec in specs]
    leaves = [argument for argument, spec in zip(arguments, specs, strict=True) if spec.requires_grad]
    if isinstance(function, library.nn.Module):
        if library.__name__ != OURS:
            function.to(memory_format=library.channels_last)
        function.train(backward)
        leaves += function.parameters()
    if not backward:
        for leaf in leaves:
            leaf.requires_grad_(False)
        return partial(function, *arguments)

    def forward() -> Any:
        output = function(*arguments)
        return output[0] if isinstance(output, tuple | list) else output

    gradient = library.randn_like(forward().detach())

    def both() -> None:
        for leaf in leaves:
            leaf.grad = None
        forward().backward(gradient)

    return both
