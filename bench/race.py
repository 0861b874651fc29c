"""Runs the systems in turn, round after round, so that a change in the machine's speed falls on all of them."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.case import OURS, find

ROOT = Path(__file__).parents[1]
# Without this, glibc returns large buffers to the system, and the peers fault them in again at each step.
KEEP_HEAP = {"GLIBC_TUNABLES": f"glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 31}"}
ONLY_AVX2 = {
    "PYNEURAL_ISA": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

Rounds = dict[str, list[float]]  # seconds in each round, by system


@dataclass(frozen=True)
class Race:
    rounds: int
    budget: float  # seconds for one case on one system in one round, roughly
    only_avx2: bool = False

    def run(self, names: Sequence[str], peers: Sequence[str], earlier: Path | None = None) -> dict[str, Rounds]:
        """`earlier` is a folder with another build of pyneural, which runs as the system "earlier"."""
        results: dict[str, Rounds] = {name: {} for name in names}
        entrants = [(system, system, None) for system in (OURS, *peers)] + [("earlier", OURS, earlier)] * bool(earlier)
        for turn in range(self.rounds):
            for label, system, package in entrants:
                keep_heap = system != OURS and turn % 2 == 0  # a peer's best round counts, so it gets both
                entered = [name for name in names if system in find(name).systems]
                for name, seconds in self._time(system, entered, package, keep_heap).items():
                    results[name].setdefault(label, []).append(seconds)
        return results

    def _time(self, system: str, names: list[str], package: Path | None, keep_heap: bool) -> dict[str, float]:
        if not names:
            return {}
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
        environment |= (KEEP_HEAP if keep_heap else {}) | (ONLY_AVX2 if self.only_avx2 else {})
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "seconds.json")
            order = {"system": system, "names": names, "budget": self.budget, "package": package, "output": output}
            command = [sys.executable, "-m", "bench.worker"]
            subprocess.run(
                command, input=json.dumps(order, default=str).encode(), cwd=ROOT, env=environment, check=True
            )
            return json.loads(output.read_text())
