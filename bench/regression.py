"""Tells a slowdown from noise, against a saved run or another revision."""

import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.case import OURS
from bench.race import ROOT, Rounds

LEAST_SLOWDOWN = 0.05
RETRIES = 2


def slowdown(rounds: Rounds) -> float:
    """Of the best rounds, because a busy machine only ever adds time."""
    return min(rounds[OURS]) / min(rounds["earlier"]) - 1


def noise(rounds: Rounds) -> float:
    """How much luck the earlier best round may have had."""
    return max(LEAST_SLOWDOWN, statistics.median(rounds["earlier"]) / min(rounds["earlier"]) - 1)


def is_slower(rounds: Rounds) -> bool:
    return slowdown(rounds) > noise(rounds)


def confirm(results: dict[str, Rounds], time_again: Callable[[Sequence[str]], dict[str, Rounds]]) -> list[str]:
    """The cases that stay slower when they are given more rounds, which are added to `results`."""
    suspects = [name for name, rounds in results.items() if is_slower(rounds)]
    for _ in range(RETRIES):
        for name, more in time_again(suspects).items():
            for system, seconds in more.items():
                results[name][system] += seconds
        suspects = [name for name in suspects if is_slower(results[name])]
    return suspects


def built(revision: str) -> Path:
    """A folder that holds pyneural as it was at a git revision. It is kept for the next comparison."""
    found = subprocess.run(
        ["git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if found.returncode:
        raise LookupError(f"{revision!r} is neither a saved run, a folder with a build, nor a git revision")
    commit = found.stdout.strip()
    folder = ROOT / "build" / "revisions" / commit
    if not (folder / "pyneural").exists():
        print(f"Building {revision}. This takes a few minutes.", file=sys.stderr)
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(folder)]
        subprocess.run([*install, f"git+{ROOT.as_uri()}@{commit}"], check=True)
    return folder
