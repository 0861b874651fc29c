"""One training step on one-thread ranks that each have a batch of their own, beside PyTorch's DistributedDataParallel.

Efficiency is the time on one rank over the time on two.
"""

import os
import shutil
import subprocess
import sys
import weakref
from functools import partial
from pathlib import Path

from bench.case import OURS, Case, Work
from bench.networks import NETWORKS

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))


def trainer(system: str, network: str, ranks: int) -> Work:
    """The ranks live as long as the function does, and run an epoch for each line that they are sent."""
    command = [str(MPIEXEC), "-n", str(ranks), sys.executable, "-m", "mpi4py", "-m", "bench.peers.on_ranks"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    pipe = subprocess.PIPE
    process = subprocess.Popen([*command, system, network], stdin=pipe, stdout=pipe, env=environment, bufsize=0)

    def epoch() -> None:
        process.stdin.write(b"\n")
        if not process.stdout.readline():
            raise RuntimeError("the ranks have stopped")

    weakref.finalize(epoch, process.communicate)
    return epoch


CASES = [
    Case(
        f"{name}/{ranks}/{'small' if name == 'tabular' else 'large'}",
        {system: partial(trainer, system, name, ranks) for system in (OURS, "torch")},
        network.steps,
    )
    for name, network in NETWORKS.items()
    for ranks in (1, 2)
    if MPIEXEC
]
