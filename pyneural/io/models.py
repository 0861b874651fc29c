"""Models in files."""

from typing import TypeVar, overload

from pyneural import nn
from pyneural.io import architecture, container
from pyneural.io.atomic import FilePath
from pyneural.io.container import Arrays
from pyneural.nn.state import entries

Model = TypeVar("Model", bound=nn.Module)


def save(model: nn.Module, path: FilePath) -> None:
    """Writes one safetensors file, atomically. It holds the `state_dict()`, and the structure if all is built in."""
    with container.naming("save", path):
        if not isinstance(model, nn.Module):
            raise TypeError(f"expected a model, got a {type(model).__name__}; a mapping is saved by `save_state`")
        arrays = model.state_dict()
        for key, array in arrays.items():
            container.check_can_hold(key, array.dtype)
        try:
            description: dict[str, object] = {"modules": architecture.describe(model)}
        except architecture.NotBuiltInError as reason:
            description = {"weights_only": str(reason)}
        container.write(path, arrays, "model", description)


@overload
def load(path: FilePath, into: None = None, strict: bool = True) -> nn.Module: ...
@overload
def load(path: FilePath, into: Model, strict: bool = True) -> Model: ...
def load(path: FilePath, into: nn.Module | None = None, strict: bool = True) -> nn.Module:
    """Rebuilds a saved model of built-in layers, or fills `into` from our file or PyTorch's, and returns it.

    Without `strict`, keys that only one side has are passed over. If anything does not fit, `into` stays as it was.
    """
    with container.naming("load", path):
        if not (into is None or isinstance(into, nn.Module)):
            raise TypeError(f"`into` must be a model, got {into!r}")
        contents = container.read(path)
        model = _rebuilt(contents) if into is None else into
        arrays = _with_tied_keys(contents.arrays, model)
        if not strict and arrays and not arrays.keys() & entries(model).keys():
            raise ValueError(f"none of its keys, such as {next(iter(arrays))!r}, is one of the model's")
        model.load_state_dict(arrays, strict)
        return model


def _rebuilt(contents: container.Contents) -> nn.Module:
    advice = "build the model and call load(path, into=model)"
    if contents.has("state"):
        raise ValueError(f"it holds plain state, not a model: call load_state, or if that is a state_dict, {advice}")
    if not contents.has("model"):
        raise ValueError(f"it holds weights without their layers: {advice}")
    match contents.description("model"):
        case {"modules": records}:
            return architecture.build(records, contents.arrays)
        case {"weights_only": str(reason)}:
            raise ValueError(f"it holds weights without their layers, because {reason}: {advice}")
    raise ValueError("its description is damaged: it lists no layers")


def _with_tied_keys(arrays: Arrays, model: nn.Module) -> Arrays:
    """PyTorch's files hold a shared tensor under only one of its keys."""
    targets = entries(model)
    stored = {id(target): arrays[key] for key, target in targets.items() if key in arrays}
    return {key: stored[id(target)] for key, target in targets.items() if id(target) in stored} | arrays
