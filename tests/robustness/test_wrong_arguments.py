"""A wrong argument gives an exception, never a crash or a hang."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)


@pytest.mark.slow
@pytest.mark.parametrize("group", ["functions", "methods", "functional", "layers", "optimizers", "objects"])
def test_no_call_crashes_or_hangs(group, tmp_path):
    run = python(tmp_path, TESTS / "wrong_calls.py", group)
    assert re.fullmatch(r"\d\d+ tried\n", run.stdout), run.stdout + run.stderr[-3000:]


def test_a_crash_and_a_hang_would_be_noticed(tmp_path):
    script = f"""
import os, sys
sys.path.append({str(TESTS)!r})
import wrong_calls
wrong_calls.CPU_SECONDS, wrong_calls.targets = 0.1, lambda group: ["crash", "hang"]
wrong_calls.crash, wrong_calls.hang = lambda x: os._exit(9), lambda x: sum(range(2**62))
wrong_calls.main("functions")
"""
    expected = ["crash(x=t(2, 2)) ended with status 9", "hang(x=t(2, 2)) hung", "2 tried"]
    assert python(tmp_path, "-c", script).stdout.splitlines() == expected
