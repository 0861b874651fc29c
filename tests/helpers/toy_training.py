"""Small data and models that the tests of fit share."""

import numpy as np

import pyneural as pn
from pyneural import nn


def regression(rows=40, features=5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, features), dtype=np.float32)
    return x, x[:, :1] - 2 * x[:, 1:2] + 0.1 * rng.standard_normal((rows, 1), dtype=np.float32)


def classification(rows=60, features=5, classes=3, seed=0):
    x = np.random.default_rng(seed).standard_normal((rows, features), dtype=np.float32)
    return x, x[:, :classes].argmax(1)


def mlp(outputs=1, *middle, features=5, seed=0):
    pn.manual_seed(seed)
    return nn.Sequential(nn.Linear(features, 8), *middle, nn.Tanh(), nn.Linear(8, outputs))


class InPython(nn.Module):
    """The same model, off the native loop."""

    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, x):
        return self.body(x)


class Spy(InPython):
    def __init__(self, body):
        super().__init__(body)
        self.seen = []

    def forward(self, x):
        self.seen.append((self.training, np.array(x)))
        return self.body(x)

    def batches(self, training=True):
        return [batch for mode, batch in self.seen if mode == training]


def weights(model):
    """Of a model, or from its state_dict, end to end."""
    state = model if isinstance(model, dict) else model.state_dict()
    return np.concatenate([np.asarray(value).ravel() for value in state.values()])


def assert_same(first, second, tolerance=0):
    np.testing.assert_allclose(weights(first), weights(second), rtol=tolerance, atol=tolerance, equal_nan=False)
