"""The `nn.Sequential` inside an estimator, and its weights in scikit-learn's form."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyneural import _core, nn
from pyneural.nn import native
from pyneural.settings import own_generator
from pyneural.training import predict

Array = NDArray[Any]

_FEW_ROWS = 256  # of a sparse matrix: not worth cutting into batches

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "identity": nn.Identity,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "sigmoid": nn.Sigmoid,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "elu": nn.ELU,
    "softplus": nn.Softplus,
}
_OUTPUT_ACTIVATIONS: dict[str, Callable[[_core.Tensor], _core.Tensor]] = {
    "softmax": lambda scores: scores.softmax(1),
    "logistic": _core.sigmoid,
    "exp": _core.exp,
    "tanh": _core.tanh,
    "relu": _core.relu,
}


def new_layers(
    widths: Sequence[int], activation: str | nn.Module, dtype: np.dtype[Any], random: np.random.RandomState
) -> list[nn.Linear]:
    """With Glorot's initialisation, from the same draws as scikit-learn's."""
    with own_generator(0):  # the layers' own draws are thrown away, and must not move the process's generator
        layers = [nn.Linear(before, after, dtype=dtype) for before, after in itertools.pairwise(widths)]
    spread = 2 if activation in ("logistic", "sigmoid") or isinstance(activation, nn.Sigmoid) else 6
    for layer in layers:
        bound = math.sqrt(spread / sum(layer.weight.shape))
        for view in views_of([layer]):
            view[...] = random.uniform(-bound, bound, view.shape)
    return layers


def assemble(layers: Sequence[nn.Linear], activation: str | nn.Module, dropout: float) -> nn.Sequential:
    if isinstance(activation, nn.Module) and any(True for _ in activation.parameters()):
        raise ValueError(f"activation must have no parameters of its own, got {activation!r}")
    modules: list[nn.Module] = []
    for layer in layers[:-1]:
        modules += [layer, ACTIVATIONS[activation]() if isinstance(activation, str) else copy.deepcopy(activation)]
        modules += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*modules, layers[-1]).eval()


def layers_of(model: nn.Sequential) -> list[nn.Linear]:
    return [module for module in model if isinstance(module, nn.Linear)]


def parameters_of(layers: Sequence[nn.Linear]) -> list[nn.Parameter]:
    """All weights, then all biases."""
    return [layer.weight for layer in layers] + [layer.bias for layer in layers if layer.bias is not None]


def views_of(layers: Sequence[nn.Linear]) -> list[Array]:
    """`coefs_ + intercepts_`, sharing the layers' memory."""
    return [parameter.numpy().T for parameter in parameters_of(layers)]


def follow(layers: Sequence[nn.Linear], views: list[Array], values: Sequence[Any]) -> None:
    """Gives the layers these values, and updates `views`. They go in new memory, since a user may keep the old."""
    shapes, given = [view.shape for view in views], [np.shape(each) for each in values]
    if given != shapes:
        raise ValueError(f"coefs_ and intercepts_ must keep their shapes {shapes}, got {given}")
    with native.sizing:  # one of several threads that predict does it, and none is yet computing
        for index, (parameter, each) in enumerate(zip(parameters_of(layers), values, strict=True)):
            if not np.array_equal(views[index], wanted := np.asarray(each, parameter.dtype), equal_nan=True):
                parameter.data = wanted.T
                views[index] = parameter.numpy().T


def activated(name: str, scores: Array) -> Array:
    """The outputs under `out_activation_`."""
    if name == "identity":
        return scores
    return _OUTPUT_ACTIVATIONS[name](_core.from_numpy(scores)).numpy()


def step_and_input(model: nn.Sequential, x: Any) -> tuple[_core.Step, Array]:
    """The model in native form, and the rows to give it: for a sparse matrix, their numbers."""
    if isinstance(x, np.ndarray):
        return _step_of(model), x
    first = model[0]
    head = _core.sparse_linear_step(x.indptr, x.indices, x.data, x.shape[1], first.weight, first.bias)
    return _core.chain([head, *map(_step_of, list(model)[1:])]), np.arange(x.shape[0])


def output_of(model: nn.Sequential, x: Any) -> Array:
    if isinstance(x, np.ndarray) or x.shape[0] > _FEW_ROWS:
        output: Array = predict(model, x)
        return output
    step, rows = step_and_input(model, x)
    with _core.Evaluating():
        return step(rows).numpy()


def _step_of(module: nn.Module) -> _core.Step:
    return module._native() or _core.python_step(module)
