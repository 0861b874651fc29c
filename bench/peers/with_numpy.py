"""The dense networks in plain NumPy, with updates in place, and in scikit-learn."""

import itertools
from typing import Any

import numpy as np

import pyneural
from bench.case import Work
from bench.networks import Network


class DenseNetwork:
    """Starts from a pyneural model's weights. They lie in one array, so that Adam makes few calls."""

    def __init__(self, model: Any, is_regression: bool) -> None:
        arrays = [value.T for value in model.state_dict().values()]
        self.is_regression, self.steps = is_regression, 0
        self.values = np.concatenate([array.ravel() for array in arrays])
        self.gradient, self.mean, self.square, self.scratch = np.zeros((4, self.values.size), np.float32)
        cuts = list(itertools.accumulate(array.size for array in arrays))[:-1]

        def layers(flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
            views = [part.reshape(array.shape) for part, array in zip(np.split(flat, cuts), arrays, strict=True)]
            return list(zip(views[::2], views[1::2], strict=True))

        self.layers, self.gradients = layers(self.values), layers(self.gradient)

    def forward(self, x: np.ndarray) -> list[np.ndarray]:
        """The input of each layer, and the output."""
        values = [x]
        for weight, bias in self.layers:
            if len(values) > 1:
                np.maximum(x, 0, out=x)
            x = x @ weight
            x += bias
            values.append(x)
        return values

    def backward(self, x: np.ndarray, y: np.ndarray) -> None:
        *inputs, error = self.forward(x)
        if self.is_regression:
            error -= y
            error *= 2 / error.size
        else:
            error -= error.max(1, keepdims=True)
            np.exp(error, out=error)
            error /= error.sum(1, keepdims=True)
            error[np.arange(len(y)), y] -= 1
            error /= len(y)
        for index in reversed(range(len(inputs))):
            weight_gradient, bias_gradient = self.gradients[index]
            np.matmul(inputs[index].T, error, out=weight_gradient)
            error.sum(0, out=bias_gradient)
            if index:
                error = error @ self.layers[index][0].T
                error *= inputs[index] > 0

    def adam(self) -> None:
        """The moments are kept without their factors 1 - beta, which saves two passes."""
        self.steps += 1
        scale = ((1 - 0.999**self.steps) / 0.001) ** 0.5
        self.mean *= 0.9
        self.mean += self.gradient
        self.square *= 0.999
        self.square += np.square(self.gradient, out=self.scratch)
        np.sqrt(self.square, out=self.scratch)
        self.scratch += 1e-8 * scale
        np.divide(self.mean, self.scratch, out=self.scratch)
        self.scratch *= 1e-3 * 0.1 * scale / (1 - 0.9**self.steps)
        self.values -= self.scratch


def trainer(network: Network) -> Work:
    model, (x, y) = DenseNetwork(network.build(pyneural.nn), network.is_regression), network.data()

    def epoch() -> None:
        for rows in network.batches():
            model.backward(x[rows], y[rows])
            model.adam()

    return epoch


def predictor(network: Network, rows: int) -> Work:
    model, x = DenseNetwork(network.build(pyneural.nn), network.is_regression), network.inputs(rows)
    return lambda: model.forward(x)[-1]


def sklearn_trainer(network: Network) -> Work:
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    hidden, (x, y) = [layer.out_features for layer in network.layers(pyneural.nn)[:-1:2]], network.data()
    kind, classes = (MLPRegressor, {}) if network.is_regression else (MLPClassifier, {"classes": np.arange(10)})
    estimator = kind(hidden_layer_sizes=hidden, alpha=0, batch_size=network.batch)
    return lambda: estimator.partial_fit(x, y.ravel(), **classes)
