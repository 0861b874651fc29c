"""The reference lists every public name."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import pyneural as pn

LISTED = set(re.findall(r"`(\w+)", (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")))
MODULES = [
    "",
    ".nn",
    ".nn.init",
    ".nn.utils",
    ".functional",
    ".optim",
    ".optim.schedules",
    ".datasets",
    ".distributed",
    ".sklearn",
]


@pytest.mark.parametrize(
    "owner",
    [*(importlib.import_module(f"pyneural{name}") for name in MODULES), pn.Tensor, pn.nn.Module],
    ids=lambda owner: owner.__name__,
)
def test_public_names_are_listed(owner):
    names = getattr(owner, "__all__", None) or [
        name for name, value in vars(owner).items() if not inspect.ismodule(value)
    ]
    assert {name for name in names if not name.startswith("_")} <= LISTED
