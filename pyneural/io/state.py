"""Plain nested state in a file.

In the description, None, booleans, numbers, strings and lists stand for themselves. The rest is tagged:
{"dict": [[key, value], ...]}, {"tuple": [...]} and {"array": name}.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pyneural.io import container
from pyneural.io.atomic import FilePath
from pyneural.io.container import Arrays


def save_state(state: Mapping[Any, Any], path: FilePath) -> None:
    """Writes nested mappings, lists and tuples of arrays, tensors, numbers, strings and None, atomically.

    Each array is named by the keys that lead to it, joined with dots, so PyTorch can load a saved `state_dict()`.
    """
    with container.naming("save_state", path):
        if not isinstance(state, Mapping):
            raise TypeError(f"the state must be a mapping, not a {type(state).__name__}; a model is saved by `save`")
        arrays: Arrays = {}
        container.write(path, arrays, "state", encode(state, arrays))


def load_state(path: FilePath) -> dict[Any, Any]:
    """What `save_state` wrote, with tensors as NumPy arrays. Any other safetensors file gives its arrays by name."""
    with container.naming("load_state", path):
        contents = container.read(path)
        if not contents.has("state"):
            return contents.arrays
        state = decode(contents.description("state"), contents.arrays)
        if not isinstance(state, dict):
            raise ValueError("its description is damaged: the state is not a mapping")
        return state


def encode(value: Any, arrays: Arrays, keys: tuple[Any, ...] = ()) -> Any:
    """The value's description. Its arrays are added to `arrays`."""
    if len(keys) > container.MAX_DEPTH:
        raise container.too_deep()
    value = _plain(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        items = [encode(item, arrays, (*keys, index)) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    place = ".".join(map(str, keys))
    if isinstance(value, Mapping):
        if wrong := [key for key in value if not isinstance(_plain(key), str | int)]:
            raise TypeError(f"keys must be strings or integers, but {place or 'the state'} has {wrong[0]!r}")
        return {"dict": [[_plain(key), encode(item, arrays, (*keys, key))] for key, item in value.items()]}
    if not hasattr(value, "__array__"):
        raise TypeError(f"{place} is a {type(value).__name__}, not an array, number, string, None, list or mapping")
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise TypeError(f"{place} has masked values, which a file cannot hold; save its data and its mask apart")
    array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    container.check_can_hold(place, array.dtype)
    while place in arrays or place == container.RESERVED_NAME:
        place += f"#{len(arrays)}"
    arrays[place] = array
    return {"array": place}


def decode(description: Any, arrays: Arrays, depth: int = 0) -> Any:
    if depth > container.MAX_DEPTH:
        raise container.too_deep()
    match description:
        case None | str() | int() | float():
            return description
        case list():
            return [decode(item, arrays, depth + 1) for item in description]
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays, depth))
        case {"dict": list(pairs)} if all(map(_is_pair, pairs)):
            return {key: decode(item, arrays, depth + 1) for key, item in pairs}
        case {"array": str(name)} if name in arrays:
            return arrays[name]
    raise ValueError(f"its description is damaged at {str(description)[:80]}")


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str | int)
