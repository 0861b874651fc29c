"""Runs the Python blocks of each page in order, as one script in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from real_data import FASHION_MNIST, needs_fashion_mnist

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

# A page that would download MNIST gets the local Fashion-MNIST, which has the same form.
RUNNER = f"""
import runpy, pyneural.datasets
pyneural.datasets._download = lambda source, name: f"{FASHION_MNIST}/{{name}}.gz"
runpy.run_path("page.py", run_name="__main__")
"""


def python_of(markdown):
    """The page with all but its Python blanked, so that a traceback gives the page's line numbers."""
    lines, indent = [], None
    for line in markdown.splitlines():
        if indent is not None and line.strip() == "```":
            indent = None
        lines.append("" if indent is None else line[indent:])
        if fence := re.fullmatch(r"( *)```py(thon)?\s*", line):
            indent = len(fence[1])
    return "\n".join(lines)


def scripts():
    for page in PAGES:
        if (script := python_of(page.read_text("utf-8"))).strip():
            marks = [needs_fashion_mnist] if "mnist(" in script else []
            yield pytest.param(script, id=str(page.relative_to(ROOT)), marks=marks)


def test_only_python_blocks_are_taken():
    page = "a\n```python\nx = 1\n```\n```sh\nls\n```\n- b\n  ```python\n  if x:\n      x = 2\n  ```"
    assert python_of(page).split("\n") == ["", "", "x = 1", "", "", "", "", "", "", "if x:", "    x = 2", ""]


@pytest.mark.parametrize("script", list(scripts()))
def test_page_runs(script, tmp_path):
    (tmp_path / "page.py").write_text(script, "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg"}
    run = subprocess.run([sys.executable, "-c", RUNNER], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
