"""A module's values, to and from a flat mapping."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._arrays import as_numbers, row_major_copy
from pyneural._core import Tensor
from pyneural.nn.parameter import SIZING_ADVICE, is_unsized

if TYPE_CHECKING:
    from pyneural.nn.module import Module


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class StateError(ValueError, RuntimeError):
    """The values do not fit the model. PyTorch raises a RuntimeError for this."""


def entries(module: "Module") -> dict[str, Any]:
    """The live parameters and saved buffers. A shared one stands under each of its keys."""
    found: dict[str, Any] = {}
    for prefix, owner in module._tree():
        for name, value in owner._own_state():
            if found.setdefault(prefix + name, value) is not value:
                raise StateError(f"two members of {type(module).__name__} have the key {prefix + name!r}")
    return found


def read(module: "Module") -> dict[str, NDArray[Any]]:
    copies = {}
    for key, value in entries(module).items():
        if is_unsized(value):
            raise StateError(f"{key} has no size yet; {SIZING_ADVICE}")
        copies[key] = row_major_copy(value)
        copies[key].flags.writeable = False
    return copies


def write(module: "Module", mapping: Mapping[str, Any], strict: bool) -> IncompatibleKeys:
    if not isinstance(mapping, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping, got {type(mapping).__name__}")
    targets = entries(module)
    keys = IncompatibleKeys(
        [key for key in targets if key not in mapping], [key for key in mapping if key not in targets]
    )
    problems = [
        f"{kind} keys: {_some(names)}"
        for kind, names in zip(("missing", "unexpected"), keys, strict=True)
        if names and strict
    ]
    given = {key: _as_array(key, mapping[key]) for key in targets if key in mapping}
    unsized = [
        (prefix, owner, given[prefix + name].shape)
        for prefix, owner in (module._tree() if any(map(is_unsized, targets.values())) else ())
        if (name := owner._first_unsized()) and prefix + name in given
    ]
    expected = targets.copy()
    for prefix, owner, shape in unsized:
        expected.update({prefix + name: value for name, value in _sized_copy(owner, shape)._own_state()})
    problems += _misfits(expected, given)
    if problems:
        raise StateError(f"the state does not fit this {type(module).__name__}: " + "; ".join(problems[:8]))

    for _, owner, shape in unsized:
        if owner._first_unsized():
            owner._complete(shape)
    for key, values in given.items():
        if isinstance(targets[key], Tensor):
            targets[key].detach().copy_(values)
        else:
            targets[key][...] = values
    return keys


def _some(keys: list[str]) -> str:
    return ", ".join(map(repr, keys[:8])) + (f" and {len(keys) - 8} more" if keys[8:] else "")


def _as_array(key: str, value: Any) -> NDArray[Any]:
    try:
        array = as_numbers(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise type(error)(f"load_state_dict: {key}: {error}") from None
    return array.copy() if isinstance(value, Tensor) else array  # which may be a weight that is about to be overwritten


def _sized_copy(owner: "Module", weight_shape: tuple[int, ...]) -> "Module":
    """What a layer would be with this weight. If none has that shape, the layer as it is."""
    trial, random_state = copy.deepcopy(owner), _core.random_state()
    try:
        trial._complete(weight_shape)
    except (ValueError, IndexError):
        return owner
    finally:
        _core.set_random_state(random_state)
    return trial


def _misfits(targets: dict[str, Any], given: dict[str, NDArray[Any]]) -> list[str]:
    problems, first_keys = [], dict[int, str]()
    for key, values in given.items():
        target = targets[key]
        first = first_keys.setdefault(id(target), key)
        if values.shape != target.shape:
            problems.append(f"{key} has shape {values.shape} but the model's has {target.shape}")
        elif first != key and not np.array_equal(values, given[first], equal_nan=True):
            problems.append(f"{first} and {key} differ, but the model shares one tensor between them")
        elif not np.asarray(target).flags.writeable:
            problems.append(f"the model's {key} is read-only")
        elif not _holds(target.dtype, values):
            problems.append(f"{key} has values that the model's {target.dtype} cannot hold")
    return problems


def _holds(dtype: np.dtype[Any], values: NDArray[Any]) -> bool:
    if np.can_cast(values.dtype, dtype):
        return True
    with np.errstate(all="ignore"):
        stored = values.astype(dtype)
    return np.array_equal(np.isinf(stored), np.isinf(values)) if dtype.kind == "f" else np.array_equal(stored, values)
