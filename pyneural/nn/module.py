"""The base of all models: a tree of modules, parameters and buffers, held in plain attributes."""

import functools
import inspect
import reprlib
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pyneural import _core
from pyneural._core import Tensor
from pyneural.nn import native, state
from pyneural.nn.parameter import SIZING_ADVICE, Parameter, convert

__all__ = ["Module"]

Self = TypeVar("Self", bound="Module")
Member = TypeVar("Member")

_COLLECTIONS = (list, tuple, dict)
_NEVER_MEMBERS = frozenset([int, float, bool, str, type(None), native.Compiled])  # quicker to ask than isinstance
_modules_being_set: ContextVar[tuple[int, ...]] = ContextVar("modules_being_set", default=())
signature_of: Callable[[type], inspect.Signature] = functools.lru_cache(256)(inspect.signature)  # dearer than a layer


class Module:
    """Subclass it, keep layers and parameters in attributes (or lists, tuples and dicts there), and write `forward`."""

    _training = True
    _step_reads_mode: ClassVar[bool] = False
    _buffers: Mapping[str, bool] = {}  # whether each is saved
    _compiled = native.Compiled(-1, None)
    _watched_at = -1  # the count of edits when a native form last read this module
    _extends_built_in: ClassVar[bool] = False
    _edits: ClassVar[int] = 0  # of built-in modules that had a native form; each one outdates them all

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._extends_built_in = cls._extends_built_in or native.is_built_in(cls)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What a call computes."""
        raise NotImplementedError(f"{type(self).__name__} has no forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(self.__dict__.get(name), Parameter) and not (value is None or isinstance(value, Parameter)):
            raise TypeError(
                f"{type(self).__name__}.{name} is a parameter, and would stop training as a {type(value).__name__}; "
                f"assign an nn.Parameter, or call {name}.data.copy_(values)"
            )
        if isinstance(value, Parameter) and name in self.__dict__ and self._first_unsized():
            raise ValueError(f"{type(self).__name__} has no size yet, and would overwrite its {name}; {SIZING_ADVICE}")
        object.__setattr__(self, name, value)
        if name != "training" or self._step_reads_mode:
            self._outdate()

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        self._outdate()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_compiled", "_watched_at")}

    # The tree

    def _members(self, kind: type[Member]) -> list[tuple[str, Member]]:
        return _search("", self.__dict__, kind, ())

    def _tree(self, prefix: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, "Module"]]:
        """Every module, with its keys' prefix, once for each way to reach it. A link back up is not followed."""
        yield prefix, self
        above = (*above, id(self))
        for name, child in self._members(Module):
            if id(child) not in above:
                yield from child._tree(f"{prefix}{name}.", above)

    def _owners(self, prefix: str, recurse: bool) -> Iterable[tuple[str, "Module"]]:
        start = prefix and f"{prefix}."
        return self._tree(start) if recurse else [(start, self)]

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, each once, with its name."""
        return _distinct((prefix[:-1], module) for prefix, module in self._tree())

    def modules(self) -> Iterator["Module"]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules that this one holds itself, with their names."""
        return _distinct(self._members(Module))

    def children(self) -> Iterator["Module"]:
        """The modules that this one holds itself."""
        return (child for _, child in self.named_children())

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its key."""
        owners = self._owners(prefix, recurse)
        return _distinct((path + name, member) for path, owner in owners for name, member in owner._members(Parameter))

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        owners = self._owners("", recurse)
        return iter({id(member): member for _, owner in owners for _, member in owner._members(Parameter)}.values())

    def _own_buffers(self) -> Iterator[tuple[str, Any]]:
        return ((name, self.__dict__[name]) for name in self._buffers if self.__dict__.get(name) is not None)

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Any]]:
        """Each buffer once, with its key."""
        owners = self._owners(prefix, recurse)
        return _distinct((path + name, buffer) for path, owner in owners for name, buffer in owner._own_buffers())

    def buffers(self, recurse: bool = True) -> Iterator[Any]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _register(self, name: str, value: Any) -> None:
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(f"a member's name must be a string without dots, got {name!r}")
        if hasattr(type(self), name):
            raise KeyError(f"{type(self).__name__} already has an attribute named {name!r}")
        setattr(self, name, value)

    def register_buffer(self, name: str, tensor: Tensor | NDArray[Any] | None, persistent: bool = True) -> None:
        """Adds state that is not trained: a Tensor, or a NumPy array of ids or flags. Floats become a Tensor."""
        if not (tensor is None or isinstance(tensor, Tensor | np.ndarray)):
            raise TypeError(f"register_buffer: {name} must be a Tensor or a NumPy array, got {type(tensor).__name__}")
        if isinstance(tensor, np.ndarray):
            tensor = Tensor(tensor) if tensor.dtype.kind == "f" else tensor.copy()
        self._register(name, tensor)
        self._buffers = {**self._buffers, name: persistent}

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """The same as setting an attribute."""
        if not (param is None or isinstance(param, Parameter)):
            raise TypeError(f"register_parameter: {name} must be an nn.Parameter, got {type(param).__name__}")
        self._register(name, param)

    def add_module(self, name: str, module: "Module") -> None:
        """The same as setting an attribute."""
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, got {module!r}")
        self._register(name, module)

    def apply(self: Self, fn: Callable[["Module"], object]) -> Self:
        """Calls `fn` on each module, the children before their parent."""
        open_modules: list[tuple[str, Module]] = []
        for prefix, module in _distinct(self._tree()):
            while open_modules and not prefix.startswith(open_modules[-1][0]):
                fn(open_modules.pop()[1])
            open_modules.append((prefix, module))
        for _, module in reversed(open_modules):
            fn(module)
        return self

    # Modes

    @property
    def training(self) -> bool:
        """Whether it is in training mode. Inside `predict` and `evaluate` it reads False."""
        return self._training and not _core.is_evaluating()

    @training.setter
    def training(self, mode: bool) -> None:
        self.__dict__["_training"] = bool(mode)

    def train(self: Self, mode: bool = True) -> Self:
        """Puts all modules in training mode, or with False in evaluation mode."""
        if not isinstance(mode, bool | np.bool_):
            raise TypeError(
                f"train: mode must be True or False, got {type(mode).__name__}; to train, call pyneural.fit"
            )
        if self._training != mode:
            self.training = mode
        if not (children := self._members(Module)):
            return self
        above = _modules_being_set.get()
        token = _modules_being_set.set((*above, id(self)))
        try:
            for _, child in _distinct(children):
                if id(child) not in above and child is not self:
                    child.train(mode)  # which a user may have overridden
        finally:
            _modules_being_set.reset(token)
        return self

    def eval(self: Self) -> Self:
        """Puts all modules in evaluation mode."""
        return self.train(False)

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """With False, freezes the parameters."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients or, with False, fills them with zeros."""
        for parameter in self.parameters():
            parameter.grad = None if set_to_none or parameter.grad is None else parameter.grad.detach().zero_()

    def to(self: Self, dtype: DTypeLike) -> Self:
        """Converts the parameters and float buffers. An optimizer that holds them goes on working."""
        wanted = _core.empty(0, dtype).dtype
        for tensor in (*self.parameters(), *self.buffers()):
            if isinstance(tensor, Tensor) and tensor.dtype != wanted:
                convert(tensor, wanted)
        return self

    # State

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """Read-only NumPy copies of the parameters and buffers, under PyTorch's keys."""
        return state.read(self)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> state.IncompatibleKeys:
        """Copies values in. If anything does not fit, nothing changes."""
        return state.write(self, state_dict, strict)

    def _own_state(self) -> Iterator[tuple[str, Any]]:
        yield from self._members(Parameter)
        yield from ((name, buffer) for name, buffer in self._own_buffers() if self._buffers[name])

    def _first_unsized(self) -> str | None:
        """The name of its first own parameter that waits for a size."""
        return next((name for name, parameter in self._members(Parameter) if parameter.is_unsized), None)

    def _complete(self, weight_shape: tuple[int, ...]) -> None:
        """Sizes and initialises its own parameters, so that the first unsized one has this shape."""
        raise NotImplementedError(f"{type(self).__name__} has an unsized parameter, and no way to size it")

    # Description

    def _arguments(self) -> dict[str, Any]:
        """What a built-in module's constructor needs to make another like it, apart from its children."""
        values = {name: getattr(self, name) for name in signature_of(type(self)).parameters if hasattr(self, name)}
        if "bias" in values and not isinstance(values["bias"], bool):
            values["bias"] = values["bias"] is not None
        return {name: value for name, value in values.items() if not isinstance(value, Module)}

    def extra_repr(self) -> str:
        """The options that `repr` shows."""
        arguments = self._arguments() if native.is_built_in(type(self).__init__) else {}
        return ", ".join(f"{name}={value!r}" for name, value in arguments.items())

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        options, children = self.extra_repr(), [f"({name}): {child!r}" for name, child in self._members(Module)]
        lines = textwrap.indent("\n".join(filter(None, [options, *children])), "  ")
        return f"{type(self).__name__}(\n{lines}\n)" if children else f"{type(self).__name__}({options})"

    # The native form

    def _step(self) -> Any:
        """A built-in module's native form for its present options, if it has one."""
        return None

    def _native(self) -> Any:
        """The cached `_step()`, or None if that would skip a user's code or a size is still unknown."""
        compiled = self._compiled
        if compiled.edits == Module._edits:
            return compiled.step
        return self._compile().step if self._extends_built_in else None

    def _compile(self) -> native.Compiled:
        if not native.is_plain(self):
            return native.Compiled(-1, None)
        with native.sizing:
            edits = Module._edits
            for _, module in self._tree():
                if module._watched_at != edits and (module is self or native.is_plain(module)):
                    module.__dict__["_watched_at"] = edits
            compiled = native.Compiled(edits, None if self._first_unsized() else self._step())
            self.__dict__["_compiled"] = compiled
        return compiled

    def _outdate(self) -> None:
        if self._watched_at == Module._edits:
            Module._edits += 1

    # Last, since these names hide the built-in ones from the annotations below them.

    def double(self: Self) -> Self:
        """Converts to float64."""
        return self.to(np.float64)

    def float(self: Self) -> Self:
        """Converts to float32."""
        return self.to(np.float32)


def _search(prefix: str, collection: Any, kind: type[Member], above: tuple[int, ...]) -> list[tuple[str, Member]]:
    found = []
    for key, value in list(collection.items()) if isinstance(collection, dict) else enumerate(collection):
        if type(value) in _NEVER_MEMBERS:
            continue
        if isinstance(value, kind):
            found.append((f"{prefix}{key}", value))
        elif isinstance(value, _COLLECTIONS) and id(value) not in above:
            found += _search(f"{prefix}{key}.", value, kind, (*above, id(value)))
    return found


def _distinct(members: Iterable[tuple[str, Member]]) -> Iterator[tuple[str, Member]]:
    seen = {}
    for name, member in members:
        if id(member) not in seen:
            seen[id(member)] = member
            yield name, member
