"""The inference runtimes, in float32, on PyTorch's export of each network."""

import sys

import torch

from bench.case import Work
from bench.networks import Network
from bench.peers.with_torch import as_onnx


def onnxruntime_predictor(network: Network, rows: int) -> Work:
    import onnxruntime

    x, options = network.inputs(rows), onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(as_onnx(network, x), options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def openvino_predictor(network: Network, rows: int) -> Work:
    sys.modules["openvino_telemetry"] = None  # a benchmark should send nothing anywhere
    import openvino

    x, core = network.inputs(rows), openvino.Core()
    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(as_onnx(network, x)), "CPU", hints).create_infer_request()
    return lambda: request.infer([x], share_inputs=True)[0]
