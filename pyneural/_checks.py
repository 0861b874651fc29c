"""Checks of the options that users pass."""

import math
import numbers
from typing import Any


def checked_size(owner: str, name: str, value: Any, least: int = 1) -> int:
    """A whole number that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{owner}: {name} must be an integer, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{owner}: {name} must be at least {least}, got {value}")
    return int(value)


def checked_layer_count(owner: str, value: Any) -> int:
    """Layers are built one by one, so an absurd count would otherwise take hours to run out of memory."""
    count = checked_size(owner, "num_layers", value)
    if count > 10_000:
        raise ValueError(f"{owner}: num_layers must be at most 10000, got {count}")
    return count


def checked_number(owner: str, name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """A finite number from `low` to `high`."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{owner}: {name} must be a number, got {value!r}")
    number = float(value)
    if not (low <= number <= high and math.isfinite(number)):
        bounds = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}" if low > -math.inf else ""
        raise ValueError(f"{owner}: {name} must be a finite number{bounds}, got {value}")
    return number
