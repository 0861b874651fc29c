"""PyTorch with fused Adam, channels-last images, ReLU in place, denormals flushed and no DataLoader."""

import io
import warnings

import numpy as np
import torch

from bench.case import Work
from bench.networks import Network


def tuned(network: Network) -> torch.nn.Module:
    model = network.build(torch.nn).to(memory_format=torch.channels_last)
    for layer in model.modules():
        if isinstance(layer, torch.nn.ReLU):
            layer.inplace = True
    return model


def as_tensor(array: np.ndarray) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor


def trainer(network: Network, compiled: bool) -> Work:
    torch.set_flush_denormal(True)
    model, loss, (x, y) = tuned(network), network.loss(torch.nn), map(as_tensor, network.data())
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def forward(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return loss(model(inputs), targets)

    if compiled:
        torch.compiler.reset()  # or the networks would share one entry in its cache
        forward = torch.compile(forward)

    def epoch() -> None:
        for rows in torch.from_numpy(network.batches()):
            optimizer.zero_grad()
            forward(x[rows], y[rows]).backward()
            optimizer.step()

    return epoch


def predictor(network: Network, rows: int) -> Work:
    model, x = tuned(network).eval().requires_grad_(False), network.inputs(rows)
    return lambda: model(torch.from_numpy(x)).numpy()


def as_onnx(network: Network, x: np.ndarray) -> bytes:
    """With every size fixed, which lets the runtimes do their best."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network.build(torch.nn).eval(), (torch.from_numpy(x),), file, input_names=["x"], dynamo=False)
    return file.getvalue()
