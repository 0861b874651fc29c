"""A training step at a benchmark's size and at ten times its rows, width or length, and two processes at once.

Times are for each multiple of the size, or for each process, so the two cases of a pair should take about as long.
Attention's arithmetic alone grows with the square of the length.
"""

import multiprocessing
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench.case import OURS, Case, Work
from bench.networks import NETWORKS, Network, dense
from bench.peers import deferred


def more_rows(name: str, times: int) -> Network:
    return replace(NETWORKS[name], batch=NETWORKS[name].batch * times)


def longer(name: str, times: int) -> Network:
    """Along the axis before the last: a sequence's steps, or an image's height."""
    *before, length, last = NETWORKS[name].row
    return replace(NETWORKS[name], row=(*before, length * times, last))


def wider(times: int) -> Network:
    return replace(NETWORKS["wide"], layers=lambda nn: dense(nn, 784, 1024 * times, 1024, 10))


GROWTHS: dict[str, Callable[[int], Network]] = {
    **{f"{name}/rows": partial(more_rows, name) for name in ("mnist", "cnn", "lstm", "transformer")},
    "wide/width": wider,
    **{f"{name}/length": partial(longer, name) for name in ("resnet", "lstm", "transformer")},
}


def growth_case(name: str, size: str, times: int) -> Case:
    network = GROWTHS[name](times)
    network = replace(network, steps=max(network.steps // times, 1))
    return Case(f"{name}/{size}", {OURS: deferred("with_pyneural.trainer", network, False)}, network.steps * times)


def side_by_side(count: int) -> Work:
    train = deferred("with_pyneural.trainer", NETWORKS["mnist"], False)()

    def work() -> None:
        processes = [multiprocessing.get_context("fork").Process(target=train) for _ in range(count)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        assert not any(process.exitcode for process in processes)

    return work


CASES = [
    *(growth_case(name, *size) for name in GROWTHS for size in [("small", 1), ("large", 10)]),
    *(
        Case(f"mnist/processes/{count}", {OURS: partial(side_by_side, count)}, NETWORKS["mnist"].steps * count)
        for count in (1, 2)
    ),
]
