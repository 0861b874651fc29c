"""One training step: a shuffled batch, forward, backward and Adam."""

from functools import partial

from bench.case import OURS, Case
from bench.networks import NETWORKS, Network
from bench.peers import deferred


def step_flops(network: Network) -> float:
    return network.flops(training=True) * network.batch


def cases(name: str, network: Network) -> list[Case]:
    stepping = {
        "torch": deferred("with_torch.trainer", network, False),
        "torch.compile": deferred("with_torch.trainer", network, True),
        "jax": deferred("with_jax.trainer", network, False),
    }
    if network.is_dense:
        stepping["numpy"] = deferred("with_numpy.trainer", network)
        stepping["sklearn"] = deferred("with_numpy.sklearn_trainer", network)
    fit = {OURS: deferred("with_pyneural.trainer", network, False), **stepping}
    loop = {OURS: deferred("with_pyneural.trainer", network, True), **stepping}
    if len(network.row) < 3:  # scan runs no Python between steps, and is very slow on convolutions
        fit["jax.scan"] = deferred("with_jax.trainer", network, True)
    flops = partial(step_flops, network)
    return [Case(f"{name}/fit", fit, network.steps, flops), Case(f"{name}/loop", loop, network.steps, flops)]


CASES = [case for name, network in NETWORKS.items() for case in cases(name, network)]
