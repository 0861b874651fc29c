"""The benchmark networks on each library. `trainer` returns a function for one epoch, `predictor` for one batch."""

import importlib
from typing import Any

from bench.case import SetUp


def deferred(function: str, *arguments: Any) -> SetUp:
    """A set-up that calls "module.function" of this package, and imports the module only then."""
    module, name = function.split(".")
    return lambda: getattr(importlib.import_module(f"{__name__}.{module}"), name)(*arguments)
