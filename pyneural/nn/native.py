"""When a module may be replaced by its native form without skipping anything that a user wrote."""

import os
import threading
from collections.abc import Callable
from typing import Any

# A subclass may define these without changing what a call computes.
_HARMLESS = {"__init__", "__repr__", "__str__", "extra_repr", "reset_parameters", "train", "eval"}

# Held while a call gives a layer new memory, as a first batch does, so that no other thread runs it half done.
sizing = threading.RLock()
os.register_at_fork(before=sizing.acquire, after_in_parent=sizing.release, after_in_child=sizing.release)


class Compiled:
    """A module's native form, which holds while the count of edits stays the same."""

    __slots__ = ("edits", "stages", "step")

    def __init__(self, edits: int, step: Any) -> None:
        self.edits, self.step = edits, step
        self.stages: list[Callable[[Any], Any]] = []  # what a Sequential calls in turn, once it has been called


def is_built_in(definition: Any) -> bool:
    """Whether a class or function is pyneural's own."""
    return str(getattr(definition, "__module__", "")).startswith("pyneural.")


def is_plain(module: Any) -> bool:
    """Whether it is a built-in layer, or a subclass that only adds to one."""
    if not (module._extends_built_in and is_built_in(type(module).forward)):
        return False
    base, added = _lineage(type(module))
    if any(callable(getattr(base, name, None)) for name in vars(module)):
        return False
    return not any(
        isinstance(value, property) or name == "__getattr__" or (callable(value) and hasattr(base, name))
        for cls in added
        for name, value in vars(cls).items()
        if name not in _HARMLESS
    )


def _lineage(kind: type) -> tuple[type, list[type]]:
    """The nearest built-in class, and the user's own."""
    if is_built_in(kind):
        return kind, []
    classes = kind.__mro__[:-1]
    return next(filter(is_built_in, classes)), [cls for cls in classes if not is_built_in(cls)]
