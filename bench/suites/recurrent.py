"""Recurrent layers against PyTorch's, forward and backward unless the name says evaluation.

A name gives the batch, steps, inputs and units.
"""

from typing import Any

import numpy as np

from bench.case import OURS, Case, Work
from bench.versus_torch import custom, layer


def stack(
    label: str, kind: str, sizes: tuple[int, int, int, int], backward: bool = True, large: bool = False, **options: Any
) -> Case:
    batch, steps, inputs, units = sizes
    name = "-".join(filter(None, [kind, label, "x".join(map(str, sizes)), "" if backward else "evaluation"]))
    return layer(
        name + "/large" * large,
        lambda nn: getattr(nn, kind)(inputs, units, batch_first=True, **options),
        (batch, steps, inputs),
        backward=backward,
    )


def stepping(kind: str, batch: int, inputs: int, units: int) -> Case:
    """One token with a carried state, as when a model writes text."""

    def set_up(m: Any) -> Work:
        module, x = (
            getattr(m.nn, kind)(inputs, units, batch_first=True).requires_grad_(False),
            m.randn(batch, 1, inputs),
        )
        state = module(x)[1]
        return lambda: module(x, state)

    return custom(f"{kind}-one-token-{batch}x1x{inputs}x{units}-evaluation", set_up)


def ragged(batch: int, steps: int, inputs: int, units: int) -> Case:
    """`lengths=` against a packed sequence."""

    def set_up(m: Any) -> Work:
        module, x = m.nn.LSTM(inputs, units, batch_first=True, bidirectional=True), m.randn(batch, steps, inputs)
        lengths = np.random.default_rng(0).integers(1, steps + 1, batch)

        def both() -> None:
            module.zero_grad()
            if m.__name__ == OURS:
                _, (h, _) = module(x, lengths=lengths)
            else:
                _, (h, _) = module(m.nn.utils.rnn.pack_padded_sequence(x, m.from_numpy(lengths), True, False))
            h.sum().backward()

        return both

    return custom(f"LSTM-ragged-bidirectional-{batch}x{steps}x{inputs}x{units}", set_up)


CASES = [
    stack("", "LSTM", (64, 50, 32, 128)),
    stack("", "GRU", (64, 50, 32, 128)),
    stack("", "RNN", (64, 50, 32, 128)),
    stack("", "LSTM", (32, 24, 7, 50)),
    stack("", "LSTM", (500, 10, 13, 20)),
    stack("", "LSTM", (1, 50, 32, 128)),
    stack("", "LSTM", (1, 50, 32, 128), backward=False),
    stack("", "GRU", (1, 100, 40, 300), backward=False),
    stack("", "LSTM", (256, 30, 20, 100), backward=False),
    stack("long", "LSTM", (8, 2000, 8, 32)),
    stack("long", "GRU", (1, 5000, 4, 16)),
    stack("bidirectional-stack", "LSTM", (32, 40, 50, 100), num_layers=2, bidirectional=True, dropout=0.2),
    stack("bidirectional-stack", "GRU", (1, 40, 50, 100), backward=False, num_layers=2, bidirectional=True),
    stack("", "LSTM", (20, 35, 650, 650), large=True),
    stack("", "LSTM", (128, 30, 256, 301), large=True),
    ragged(64, 60, 50, 64),
    stepping("LSTM", 1, 64, 128),
    stepping("GRU", 1, 256, 512),
    stepping("LSTM", 16, 128, 256),
]
