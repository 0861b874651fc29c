"""Matrix products, called from Python: squares, and the three products of a dense layer (batch x inputs x outputs)."""

import operator
from functools import partial

import numpy as np

from bench.case import OURS, Case, Work

SQUARES = [16, 32, 64, 100, 128, 256, 512, 1000, 1024, 2048]
LAYERS = [(20, 64), (64, 64), (64, 1), (100, 10), (100, 100), (784, 100), (301, 50), (784, 784)]
BATCHES = [1, 8, 32, 128]
# The operands of each pass. A capital is a transpose, and the weights are (inputs, outputs).
PASSES = {"forward": "xw", "input-gradient": "gW", "weight-gradient": "Xg"}


def product(system: str, operands: str, batch: int, inputs: int, outputs: int, dtype: str) -> Work:
    shapes = {"x": (batch, inputs), "y": (inputs, outputs), "w": (inputs, outputs), "g": (batch, outputs)}
    rng = np.random.default_rng(0)
    arrays = {letter: rng.standard_normal(shapes[letter], dtype) for letter in operands.lower()}
    if system == "jax":
        from bench.peers import with_jax

        return with_jax.product(*arrays.values(), tuple(map(str.isupper, operands)))

    # Each library holds the weights as its own dense layer does.
    if system == OURS:
        import pyneural

        held = {letter: pyneural.tensor(array, dtype) for letter, array in arrays.items()}
        if "w" in held:
            held["w"] = pyneural.nn.Linear(inputs, outputs).weight.detach().T
    elif system == "torch":
        import torch

        held = {letter: torch.tensor(array) for letter, array in arrays.items()}
        if "w" in held:
            held["w"] = held["w"].T.contiguous().T
    else:
        held = arrays
    a, b = (held[letter.lower()].T if letter.isupper() else held[letter] for letter in operands)
    if system == OURS:
        return partial(operator.matmul, a, b)
    return partial(torch.mm if system == "torch" else np.dot, a, b, out=a @ b)


def case(name: str, operands: str, batch: int, inputs: int, outputs: int, dtype: str = "float32") -> Case:
    systems = [OURS, "numpy", "torch"] + ["jax"] * (dtype == "float32")
    set_ups = {system: partial(product, system, operands, batch, inputs, outputs, dtype) for system in systems}
    return Case(name, set_ups, flops=lambda: 2 * batch * inputs * outputs * np.dtype(dtype).itemsize / 4)


CASES = [
    *(case(f"square/{n}", "xy", n, n, n) for n in SQUARES),
    *(case(f"float64/{n}", "xy", n, n, n, "float64") for n in SQUARES),
    *(
        case(f"dense/{batch}x{inputs}x{outputs}/{name}", operands, batch, inputs, outputs)
        for inputs, outputs in LAYERS
        for batch in BATCHES
        for name, operands in PASSES.items()
    ),
]
