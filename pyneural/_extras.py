"""The optional dependencies."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """Imports a module that `feature` needs, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != package:
            raise
        name = {"sklearn": "scikit-learn"}.get(package, package)
        raise ModuleNotFoundError(
            f'{feature} needs {name}: run `pip install {name}`, or `pip install ".[{extra}]"` in pyneural\'s folder',
            name=package,
        ) from None
