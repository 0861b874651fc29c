"""What is timed, and on which systems."""

import importlib
import importlib.util
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from bench import suites

OURS = "pyneural"
# What each peer needs to have installed.
PEERS = {
    "numpy": ["numpy"],
    "sklearn": ["sklearn"],
    "torch": ["torch"],
    "torch.compile": ["torch"],
    "jax": ["jax", "optax"],
    "jax.scan": ["jax", "optax"],
    "onnxruntime": ["onnxruntime", "torch", "onnx"],
    "openvino": ["openvino", "torch", "onnx"],
}
SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]

Work = Callable[[], object]
SetUp = Callable[[], Work]


@dataclass(frozen=True)
class Case:
    name: str
    systems: Mapping[str, SetUp]
    steps: int = 1  # in one call of the work; times are for one step
    flops: Callable[[], float] | None = None  # of one step; float64 counts double, to compare with the float32 peak


def installed_peers() -> list[str]:
    return [peer for peer, needs in PEERS.items() if all(map(importlib.util.find_spec, needs))]


@cache
def cases_of(suite: str) -> dict[str, Case]:
    if suite not in SUITES:
        raise LookupError(f"there is no suite named {suite!r}; the suites are {', '.join(SUITES)}")
    return {f"{suite}/{case.name}": case for case in importlib.import_module(f"bench.suites.{suite}").CASES}


def find(name: str) -> Case:
    return cases_of(name.split("/")[0])[name]


def select(patterns: Iterable[str]) -> list[str]:
    """The full names that the patterns match, whole or up to a slash."""
    names = []
    for pattern in patterns:
        known = cases_of(pattern.split("/")[0])
        if not (matches := [name for name in known if fnmatchcase(f"{name}/", f"{pattern.rstrip('/')}/*")]):
            raise LookupError(f"no case matches {pattern!r}; --list shows the names")
        names += matches
    return list(dict.fromkeys(names))
