"""The code is a stack: each part uses only those below it."""

import ast
import graphlib
import itertools
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NATIVE_LAYERS = ["base", "parallel", "simd", "kernels", "array", "autograd", "ops", "train", "python"]
PYTHON_LAYERS = ["_core", "functional", "nn", "optim", "training", "sklearn"]
NATIVE_FILES = {
    path.relative_to(ROOT / "csrc"): path.read_text("utf-8")
    for path in (ROOT / "csrc").rglob("*")
    if path.suffix in (".h", ".cpp")
}


def test_native_folders_include_only_those_below():
    upward = [
        f"{path} includes {header}"
        for path, text in NATIVE_FILES.items()
        for header in re.findall(r'#\s*include "(.+)"', text)
        if header.split("/")[0] not in NATIVE_LAYERS[: NATIVE_LAYERS.index(path.parts[0]) + 1]
    ]
    assert not upward


@pytest.mark.parametrize(
    ("folder", "pattern"),
    [
        ("parallel", r"<omp\.h>|#\s*pragma omp"),
        ("simd", r"intrin\.h>|<arm_neon\.h>|\b_mm(256|512)_"),
        ("python", r"<pybind11/|<Python\.h>"),
    ],
)
def test_a_native_dependency_stays_in_its_folder(folder, pattern):
    assert {path.parts[0] for path, text in NATIVE_FILES.items() if re.search(pattern, text)} == {folder}


def imports(path):
    """The full names that a file imports as it loads."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            yield from ([*start, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


def test_python_parts_import_in_one_direction():
    uses = {upper: {lower} for lower, upper in itertools.pairwise(PYTHON_LAYERS)}
    for path in (ROOT / "pyneural").rglob("*.py"):
        part = Path(path.relative_to(ROOT).parts[1]).stem
        uses.setdefault(part, set()).update(name[1] for name in imports(path) if name[0] == "pyneural" and name[1:])
    graphlib.TopologicalSorter({part: used - {part} for part, used in uses.items()}).prepare()  # raises on a cycle


def test_importing_loads_no_dependency_but_numpy():
    script = "import sys, numpy; before = set(sys.modules); import pyneural; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    packages = {name.split(".")[0] for name in loaded if not name.startswith(("_", "cython_runtime"))}
    assert packages - sys.stdlib_module_names - {"numpy"} == {"pyneural"}
