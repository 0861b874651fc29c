"""JAX with channels-last images and donated buffers: a jitted step, or a whole epoch under scan."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import pyneural
from bench.case import Work
from bench.networks import Network

Weights = dict[str, jax.Array]


def weights_of(model: Any) -> Weights:
    """A pyneural model's parameters, with the axes in JAX's order."""
    axes = {1: (0,), 2: (1, 0), 4: (2, 3, 1, 0)}
    return {
        name: jnp.array(value.detach().numpy().transpose(axes[value.ndim])) for name, value in model.named_parameters()
    }


def channels_last(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if x.ndim == 4 else x


def under(prefix: str, weights: Weights) -> Weights:
    return {name.removeprefix(f"{prefix}."): value for name, value in weights.items() if name.startswith(f"{prefix}.")}


def forward(layer: Any, w: Weights, x: jax.Array) -> jax.Array:
    """What a pyneural layer computes in training, on the weights `w`."""

    def child(name: str, x: jax.Array) -> jax.Array:
        return forward(getattr(layer, name), under(name, w), x)

    match type(layer).__name__:
        case "Sequential":
            for index, member in enumerate(layer.children()):
                x = forward(member, under(str(index), w), x)
            return x
        case "Identity":
            return x
        case "ReLU":
            return jax.nn.relu(x)
        case "Flatten":
            return jnp.moveaxis(x, -1, 1).reshape(len(x), -1)
        case "Mean":
            return x.mean(range(1, x.ndim - 1))
        case "Linear":
            return x @ w["weight"] + w["bias"]
        case "Conv2d":
            stride, padding = (np.broadcast_to(option, 2).tolist() for option in (layer.stride, layer.padding))
            layout = ("NHWC", "HWIO", "NHWC")
            y = jax.lax.conv_general_dilated(
                x, w["weight"], stride, [(p, p) for p in padding], dimension_numbers=layout
            )
            return y + w["bias"] if "bias" in w else y
        case "MaxPool2d":
            return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        case "BatchNorm2d" | "LayerNorm" as kind:
            return jax.nn.standardize(x, -1 if kind == "LayerNorm" else (0, 1, 2)) * w["weight"] + w["bias"]
        case "Block":
            return jax.nn.relu(child("body", x) + child("skip", x))
        case "FinalState":
            return final_state(under("lstm", w), x)
        case "TransformerEncoderLayer":
            x += attention(under("self_attn", w), child("norm1", x), layer.self_attn.num_heads)
            return x + child("linear2", jax.nn.gelu(child("linear1", child("norm2", x)), approximate=False))
    raise NotImplementedError(f"no JAX form of {layer}")


def final_state(w: Weights, x: jax.Array) -> jax.Array:
    def step(state: tuple[jax.Array, jax.Array], from_input: jax.Array) -> tuple[Any, None]:
        hidden, cell = state
        write, keep, new, show = jnp.split(from_input + hidden @ w["weight_hh_l0"], 4, axis=1)
        cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
        return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

    zeros = jnp.zeros((len(x), len(w["weight_hh_l0"])))
    from_inputs = x.swapaxes(0, 1) @ w["weight_ih_l0"] + (w["bias_ih_l0"] + w["bias_hh_l0"])
    return jax.lax.scan(step, (zeros, zeros), from_inputs)[0][0]


def attention(w: Weights, x: jax.Array, heads: int) -> jax.Array:
    projected = (x @ w["in_proj_weight"] + w["in_proj_bias"]).reshape(*x.shape[:2], 3, heads, -1)
    mixed = jax.nn.dot_product_attention(*jnp.moveaxis(projected, 2, 0))
    return mixed.reshape(x.shape) @ w["out_proj.weight"] + w["out_proj.bias"]


def trainer(network: Network, scan: bool) -> Work:
    model, adam, (x, y) = network.build(pyneural.nn), optax.adam(1e-3), network.data()
    x, criterion = channels_last(x), optax.squared_error
    if not network.is_regression:
        y, criterion = y.astype(np.int32), optax.softmax_cross_entropy_with_integer_labels
    data, weights = jax.device_put((x, y)), weights_of(model)
    state = weights, adam.init(weights)

    def step(state: Any, data: Any, rows: jax.Array) -> Any:
        (weights, moments), (x, y) = state, data
        gradient = jax.grad(lambda w: criterion(forward(model, w, x[rows]), y[rows]).mean())(weights)
        change, moments = adam.update(gradient, moments)
        return optax.apply_updates(weights, change), moments

    def steps(state: Any, data: Any, batches: jax.Array) -> Any:
        return jax.lax.scan(lambda state, rows: (step(state, data, rows), None), state, batches)[0]

    advance: Callable[..., Any] = jax.jit(steps if scan else step, donate_argnums=0)

    def epoch() -> None:
        nonlocal state
        batches = network.batches().astype(np.int32)
        for rows in [batches] if scan else batches:
            state = advance(state, data, rows)
        jax.block_until_ready(state)

    return epoch


def product(a: np.ndarray, b: np.ndarray, transposes: tuple[bool, bool]) -> Work:
    compiled = jax.jit(lambda a, b: (a.T if transposes[0] else a) @ (b.T if transposes[1] else b))
    call = partial(compiled, *jax.device_put((a, b)))
    return lambda: call().block_until_ready()
