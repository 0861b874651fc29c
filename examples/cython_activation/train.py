"""Separates a disc from its surroundings, with the activation that this folder's package compiles."""

import numpy as np
import squareplus

import pyneural as pn
from pyneural import nn, optim


def main() -> float:
    x = np.random.default_rng(0).standard_normal((2000, 2), np.float32)
    y = (np.hypot(*x.T) < 1.2).astype(int)
    print("Second moments of the inputs:", squareplus.second_moments(x).round(1).tolist())

    pn.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 32), nn.Activation(squareplus.function, squareplus.derivative), nn.Linear(32, 2))
    pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), optimizer=optim.Adam(model.parameters(), lr=0.01), epochs=30)
    accuracy = pn.evaluate(model, x, y, metrics=["accuracy"])["accuracy"]
    print(f"Accuracy: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
