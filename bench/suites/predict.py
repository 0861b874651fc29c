"""Prediction for 1 row and for 256, from a NumPy array to a NumPy array."""

from bench.case import OURS, Case
from bench.networks import NETWORKS, Network
from bench.peers import deferred

PREDICTORS = {
    OURS: "with_pyneural.predictor",
    "numpy": "with_numpy.predictor",
    "torch": "with_torch.predictor",
    "onnxruntime": "with_runtimes.onnxruntime_predictor",
    "openvino": "with_runtimes.openvino_predictor",
}


def case(name: str, network: Network, rows: int) -> Case:
    systems = {system: deferred(function, network, rows) for system, function in PREDICTORS.items()}
    if not network.is_dense:
        del systems["numpy"]
    return Case(f"{name}/{rows}", systems, flops=lambda: network.flops(training=False) * rows)


CASES = [case(name, network, rows) for name, network in NETWORKS.items() for rows in (1, 256)]
