"""Runs on_ranks.py under a real mpiexec, on this machine alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("on_ranks.py")
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))

pytestmark = pytest.mark.skipif(MPIEXEC is None, reason="needs an MPI: pip install mpi4py mpich")


def launch(ranks, *arguments):
    command = [MPIEXEC, "-n", str(ranks), sys.executable, "-m", "mpi4py", SCRIPT, *arguments]
    path = os.pathsep.join(filter(None, [str(SCRIPT.parents[1] / "helpers"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "MPIEXEC_TIMEOUT": "240"}  # so that a hang fails the test
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_every_scenario(ranks, tmp_path):
    run = launch(ranks, tmp_path)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.count("passed test_") == SCRIPT.read_text("utf-8").count("\ndef test_")


def test_the_last_checkpoint_resumes_after_a_rank_is_killed(tmp_path):
    assert launch(2, tmp_path, "be_killed").returncode != 0
    run = launch(2, tmp_path, "resume_after_the_kill")
    assert run.returncode == 0, run.stdout + run.stderr
