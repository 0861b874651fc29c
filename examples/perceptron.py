"""Rosenblatt's perceptron learns AND, OR, NOT and NOR, but never XOR, for which it takes a hidden layer.

A perceptron says 1 on one side of a line. XOR's two 1s lie on one diagonal of the square and its two 0s on the other.
The diagonals cross, so no line has the 1s on one side and the 0s on the other.
"""

import numpy as np

import pyneural as pn
from pyneural import nn, optim

PAIRS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {
    "AND": (PAIRS, [0, 0, 0, 1]),
    "OR": (PAIRS, [0, 1, 1, 1]),
    "NOT": (np.array([[0], [1]]), [1, 0]),
    "NOR": (PAIRS, [1, 0, 0, 0]),
    "XOR": (PAIRS, [0, 1, 1, 0]),
}


def perceptron(x: np.ndarray, y: list[int]) -> list[int]:
    """The perceptron rule: after each wrong answer, add the input to the weights or take it away."""
    weight, bias = pn.zeros(x.shape[1]), pn.zeros(())
    for _ in range(20):
        for row, label in zip(x, y, strict=True):
            error = label - int(row @ weight + bias > 0)
            weight += error * row
            bias += error
    return [int(answer) for answer in x @ weight + bias > 0]


def with_hidden_layer(x: np.ndarray, y: list[int]) -> list[int]:
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
    pn.fit(model, x, y, loss=nn.BCEWithLogitsLoss(), optimizer=optim.Adam(model.parameters(), 0.05), epochs=200)
    return [int(answer) for answer in pn.predict(model, x)[:, 0] > 0]


def main() -> dict[str, list[int]]:
    pn.manual_seed(0)
    answers = {name: perceptron(*table) for name, table in GATES.items()}
    answers["XOR with a hidden layer"] = with_hidden_layer(*GATES["XOR"])
    for name, given in answers.items():
        wanted = GATES[name.split()[0]][1]
        print(f"{name:>23}: {given}", "" if given == wanted else f"but it should be {wanted}")
    return answers


if __name__ == "__main__":
    main()
