"""Times one system on some cases, in a process of its own, so that no other library's threads or heap disturb it."""

import json
import statistics
import sys
import timeit
import traceback
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from bench.case import SetUp, find


@cache  # cases that share a peer's set-up share its timing
def seconds_per_call(set_up: SetUp, budget: float) -> float:
    timer = timeit.Timer(set_up())
    timer.timeit(1)  # compiles, allocates and wakes threads
    calls = 1
    while (sample := timer.timeit(calls)) < budget / 12:
        calls *= 2
    samples = min(7, max(2, round(4 * budget / sample)))
    return statistics.median([sample, *timer.repeat(samples - 1, calls)]) / calls


def main(system: str, names: list[str], budget: float, package: str | None, output: str) -> None:
    if package:
        sys.path.insert(0, package)
        sys.meta_path.insert(0, PathFinder)  # ahead of an editable install's own finder
    seconds = {}
    for name in names:
        case = find(name)
        try:
            seconds[name] = seconds_per_call(case.systems[system], budget) / case.steps
        except Exception:  # one broken case must not cost the others their times
            print(f"{name} failed on {system}:\n{traceback.format_exc(limit=-3)}", file=sys.stderr)
    Path(output).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
