"""Modules that hold others."""

import itertools
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar, overload

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._core import Tensor
from pyneural.nn.module import Module
from pyneural.nn.shapes import Identity

__all__ = ["ModuleDict", "ModuleList", "Residual", "Sequential"]

Self = TypeVar("Self", bound="_Ordered")


class _Container(Module):
    """Its members are attributes, named by their keys."""

    def _held(self) -> dict[str, Module]:
        return {name: value for name, value in self.__dict__.items() if isinstance(value, Module)}

    def __len__(self) -> int:
        return len(self._held())

    def _arguments(self) -> dict[str, Any]:
        return {}


class _Ordered(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._held().values())

    def _name_at(self, index: int) -> str:
        if str(index) in self.__dict__ and type(self) is ModuleList:
            return str(index)
        names = list(self._held())
        if not -len(names) <= index < len(names):
            raise IndexError(f"index {index} is out of range for a {type(self).__name__} of {len(names)} modules")
        return names[index]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def _renumber(self, modules: list[Module]) -> None:
        for name in self._held():
            delattr(self, name)
        self.extend(modules)

    def append(self: Self, module: Module) -> Self:
        """Adds a module at the end."""
        return self.extend([module])

    def extend(self: Self, modules: Iterable[Module]) -> Self:
        """Adds modules at the end."""
        free_names = (name for name in map(str, itertools.count(len(self))) if name not in self.__dict__)
        for module, name in zip(list(modules), free_names, strict=False):
            self.add_module(name, module)
        return self

    def __iadd__(self: Self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def insert(self: Self, index: int, module: Module) -> Self:
        """Adds a module before `index`, and numbers all anew."""
        modules = list(self)
        modules[index:index] = ModuleList([module])
        self._renumber(modules)
        return self

    def pop(self, index: int = -1) -> Any:
        """Removes a module and returns it."""
        module = getattr(self, self._name_at(index))
        del self[index]
        return module


class Sequential(_Ordered):
    """Calls its modules in order. Runs of built-in layers go to the core as one chain, which fuses neighbours."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        named = modules[0] if len(modules) == 1 and isinstance(modules[0], Mapping) else dict(enumerate(modules))
        for name, module in named.items():
            self.add_module(str(name), module)  # type: ignore[arg-type]

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "Sequential": ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self._held().items())[index]))
        return getattr(self, self._name_at(index))

    def forward(self, input: Any) -> Any:
        compiled = self._compiled
        if compiled.edits != Module._edits:
            compiled = self._compile()
        if not compiled.stages:
            compiled.stages = [compiled.step] if compiled.step else self._mixed_stages()
        for stage in compiled.stages:
            input = stage(input)
        return input

    def _mixed_stages(self) -> list[Callable[[Any], Any]]:
        """A chain for each run of built-in layers, between the modules that Python must call."""
        stages: list[Callable[[Any], Any]] = []
        for is_native, run in itertools.groupby(self, lambda module: isinstance(module._native(), _core.Step)):
            modules = list(run)
            # A chain takes one tensor, but Identity must pass on a tuple or ids as they are.
            is_chain = is_native and not all(isinstance(module, Identity) for module in modules)
            stages += [_core.chain([module._native() for module in modules])] if is_chain else modules
        return stages

    def _step(self) -> _core.Step | None:
        steps = [module._native() for module in self]
        return _core.chain(steps) if all(isinstance(step, _core.Step) for step in steps) else None


class ModuleList(_Ordered):
    """A list of modules. A plain list works too."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else getattr(self, self._name_at(index))


class ModuleDict(_Container):
    """Modules by name. A plain dict works too."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        self.update(modules or {})

    def __getitem__(self, key: str) -> Any:
        return self._held()[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._held())

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._held().keys()

    def values(self) -> ValuesView[Any]:
        """The modules."""
        return self._held().values()

    def items(self) -> ItemsView[str, Any]:
        """The names with their modules."""
        return self._held().items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Adds or replaces modules."""
        for key, module in dict(modules).items():
            self[key] = module

    def pop(self, key: str) -> Any:
        """Removes a module and returns it."""
        module = self[key]
        delattr(self, key)
        return module


class Residual(Module):
    """`body(x) + skip(x)`, or `body(x) + x`. The two must have the same shape."""

    def __init__(self, body: Module, skip: Module | None = None) -> None:
        self.body: Module
        self.add_module("body", body)
        self.skip: Module | None = None
        if skip is not None:
            self.add_module("skip", skip)

    def forward(self, input: TensorLike) -> Tensor:
        step: _core.Step | None = self._native()
        if step is not None:
            return step(input)
        return _core.add_residual(self.body(input), input if self.skip is None else self.skip(input))

    def _step(self) -> _core.Step | None:
        body, skip = self.body._native(), _core.chain([]) if self.skip is None else self.skip._native()
        return (
            _core.residual_step(body, skip) if isinstance(body, _core.Step) and isinstance(skip, _core.Step) else None
        )

    def _arguments(self) -> dict[str, Any]:
        return {}
