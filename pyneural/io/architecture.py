"""The structure of a model made of built-in layers, as plain data, and the model again from that.

A model is a list of records, one for each module, with children before their parents and the model itself last.
A record names its children by their places in the list, and its tensors by their keys in the file, so a module or a
tensor that is used twice is one again when it is loaded.
"""

import itertools
import math
from typing import Any

import numpy as np

from pyneural import _core, nn
from pyneural._core import Tensor
from pyneural.io import container
from pyneural.io.container import Arrays
from pyneural.io.state import decode, encode
from pyneural.nn.module import signature_of
from pyneural.nn.state import entries

MAX_MODULES = 20_000  # counting a shared one each time that it is used
_SPARE_BYTES = 64 << 20

Record = dict[str, Any]


class NotBuiltInError(Exception):
    """The model holds code, which a file cannot."""


def _built_in_layers() -> dict[str, type[nn.Module]]:
    return {name: kind for name, kind in vars(nn).items() if isinstance(kind, type) and issubclass(kind, nn.Module)}


def describe(model: nn.Module) -> list[Record]:
    layers, records, places, keys = _built_in_layers(), list[Record](), dict[int, int](), dict[int, str]()

    def visit(module: nn.Module, prefix: str, depth: int) -> int:
        if id(module) in places:
            return places[id(module)]
        kind, state, children = type(module), dict(module._own_state()), dict(module._members(nn.Module))
        who = f"{prefix[:-1] or 'the model'} is a {kind.__name__}"
        if layers.get(kind.__name__) is not kind:
            raise NotBuiltInError(f"{who}, which is not a built-in layer")
        if any(callable(getattr(kind, name, None)) for name in vars(module)):
            raise NotBuiltInError(f"{who} with a method replaced")
        if any("." in name for name in (*state, *children)):
            raise NotBuiltInError(f"{who} with members added in a list or dict")
        if depth > container.MAX_DEPTH:
            raise NotBuiltInError(str(container.too_deep()))
        arguments = {
            name: None if name in state and isinstance(value, Tensor) else value
            for name, value in module._arguments().items()
        }
        try:
            encoded = encode(arguments, arrays := Arrays())
        except TypeError as error:
            raise NotBuiltInError(f"{who}, whose {error}") from None
        if arrays:
            raise NotBuiltInError(f"{who}, whose {next(iter(arrays))} is an array")
        tensors = {name: [keys.setdefault(id(value), prefix + name), _role(value)] for name, value in state.items()}
        child_places = {name: visit(child, f"{prefix}{name}.", depth + 1) for name, child in children.items()}
        records.append(
            {
                "layer": kind.__name__,
                "arguments": encoded,
                "training": module._training,
                "tensors": tensors,
                "children": child_places,
            }
        )
        return places.setdefault(id(module), len(records) - 1)

    visit(model, "", 0)
    if sum(1 for _ in itertools.islice(model._tree(), MAX_MODULES + 1)) > MAX_MODULES:
        raise NotBuiltInError(_too_many())
    return records


def _too_many() -> str:
    return f"it has more than {MAX_MODULES} modules"


def _role(value: Any) -> str:
    return "buffer" if not isinstance(value, nn.Parameter) else "trained" if value.requires_grad else "frozen"


def build(records: Any, arrays: Arrays) -> nn.Module:
    """The model, with its tensors in the shapes and dtypes of `arrays` but not yet filled."""
    _check(records, arrays)
    # A layer's constructor makes children of its own before ours replace them, so a tensor may be made several times.
    budget = _SPARE_BYTES + 4 * sum(_cost(array.size) for array in arrays.values())
    random_state = _core.random_state()
    try:
        return _core.call_within_memory(budget, lambda: _build_all(records, arrays, budget))
    except MemoryError:
        raise ValueError("its layers need far more memory than its arrays take, or than there is") from None
    finally:
        _core.set_random_state(random_state)


def _cost(values: int) -> int:
    return 8 * values + 8192


def _check(records: Any, arrays: Arrays) -> None:
    if not isinstance(records, list) or not records:
        raise ValueError("its description is damaged: it lists no layers")
    sizes, depths = list[int](), list[int]()
    for record in records:
        match record:
            case {
                "layer": str(),
                "arguments": _,
                "training": bool(),
                "tensors": dict(tensors),
                "children": dict(children),
            } if all(type(place) is int and 0 <= place < len(sizes) for place in children.values()) and all(
                _is_tensor(tensor, arrays) for tensor in tensors.values()
            ):
                sizes.append(1 + sum(sizes[place] for place in children.values()))
                depths.append(1 + max((depths[place] for place in children.values()), default=-1))
            case _:
                raise ValueError(f"its description is damaged at {str(record)[:200]}")
        if depths[-1] > container.MAX_DEPTH:
            raise container.too_deep()
        if max(sizes[-1], len(sizes)) > MAX_MODULES:
            raise ValueError(_too_many())


def _is_tensor(tensor: Any, arrays: Arrays) -> bool:
    match tensor:
        case [str(key), "buffer" | "trained" | "frozen"]:
            return key in arrays
    return False


def _build_all(records: list[Record], arrays: Arrays, budget: int) -> nn.Module:
    layers, modules, shared = _built_in_layers(), list[nn.Module](), dict[str, Any]()
    for record in records:
        if record["layer"] not in layers:
            raise ValueError(f"it has a layer named {record['layer'][:80]!r}, which this release lacks")
        try:
            module = _construct(layers[record["layer"]], decode(record["arguments"], {}))
            # Memory that is freed and taken again escapes the native limit, but costs time.
            if (budget := budget - sum(_cost(math.prod(value.shape)) for value in entries(module).values())) < 0:
                raise MemoryError
            _set_children(module, {name: modules[place] for name, place in record["children"].items()})
            _set_tensors(module, record["tensors"], arrays, shared)
        except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"its {record['layer']} cannot be built: {error}") from None
        module.training = record["training"]
        modules.append(module)
    return modules[-1]


def _construct(kind: type[nn.Module], arguments: dict[str, Any]) -> nn.Module:
    """A module that the constructor requires gets a stand-in, with a weight so that copies of it count as memory."""
    stand_ins = {
        name: nn.Linear(1, 1)
        for name, parameter in signature_of(kind).parameters.items()
        if parameter.annotation is nn.Module
    }
    return kind(**arguments, **stand_ins)


def _set_children(module: nn.Module, children: dict[str, nn.Module]) -> None:
    for name in dict(module._members(nn.Module)).keys() - children.keys():
        setattr(module, name, None)
    for name, child in children.items():
        module.add_module(name, child)


def _set_tensors(module: nn.Module, tensors: dict[str, list[str]], arrays: Arrays, shared: dict[str, Any]) -> None:
    made = dict(module._own_state())
    for name in made.keys() - tensors.keys():
        setattr(module, name, None)
    for name, (key, role) in tensors.items():
        if key not in shared:
            shared[key] = _tensor_for(made.get(name), arrays[key], role)
        (module.register_buffer if role == "buffer" else module.register_parameter)(name, shared[key])
        setattr(module, name, shared[key])  # register_buffer copies a NumPy array


def _tensor_for(made: Any, array: np.ndarray[Any, Any], role: str) -> Any:
    """The tensor that the constructor made, which has the layout that the kernels want, unless it was replaced."""
    if array.dtype.kind != "f" and role == "buffer":
        return array.copy()
    dtype = np.float64 if array.dtype == np.float64 else np.float32
    is_parameter = role != "buffer"
    if not isinstance(made, Tensor) or made.shape != array.shape or isinstance(made, nn.Parameter) != is_parameter:
        made = _core.empty(array.shape, dtype)
        made = nn.Parameter(made) if is_parameter else made
    elif made.dtype != dtype:
        made.data = made.detach().to(dtype)
    made.requires_grad = role == "trained"
    return made
