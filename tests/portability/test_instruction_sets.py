"""Every instruction set gives what the one that the other tests run on gives."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyneural import _core

WORKOUT = Path(__file__).with_name("workout.py")
WITHOUT_AVX = ["qemu-x86_64", "-cpu", "Nehalem"]
needs_qemu = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64") or "baseline" not in _core.usable_isas,
    reason="needs an x86 build with the baseline kernels, and Debian's qemu-user",
)


def python(*arguments, isa="", emulator=()):
    command = [*emulator, sys.executable, *arguments]
    run = subprocess.run(command, env=os.environ | {"PYNEURAL_ISA": isa}, capture_output=True, text=True)
    return run.returncode, run.stdout + run.stderr


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("workout") / "expected.npz"
    status, output = python(WORKOUT, "--save", path, isa=_core.isa)
    assert status == 0, output
    return path


@pytest.mark.parametrize("isa", _core.usable_isas)
def test_each_that_this_cpu_has(expected, isa):
    status, output = python(WORKOUT, "--compare", expected, isa=isa)
    assert status == 0 and f"instruction set: {isa}" in output, output


@pytest.mark.slow
@needs_qemu
def test_a_cpu_without_avx_runs_the_baseline(expected):
    status, output = python(WORKOUT, "--compare", expected, emulator=WITHOUT_AVX)
    assert status == 0 and "instruction set: baseline" in output, output


@pytest.mark.parametrize(("isa", "emulator"), [("mmx", []), pytest.param("avx2", WITHOUT_AVX, marks=needs_qemu)])
def test_asking_for_one_that_cannot_run_is_an_error_at_import(isa, emulator):
    status, output = python("-c", "import pyneural", isa=isa, emulator=emulator)
    assert status == 1 and f"PYNEURAL_ISA={isa} cannot run here" in output, output
