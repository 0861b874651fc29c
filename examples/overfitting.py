"""A large network learns a few noisy points by heart. Dropout, weight decay and early stopping each prevent that."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import pyneural as pn
from pyneural import nn, optim

TRAINING, VALIDATION, TEST = (make_moons(rows, noise=0.35, random_state=rows) for rows in (120, 300, 2000))
REMEDIES = {
    "No remedy": {},
    "Dropout": {"dropout": 0.8},
    "Weight decay": {"weight_decay": 0.005},
    "Early stopping": {"patience": 50},
}


def train(dropout: float = 0, weight_decay: float = 0, patience: int | None = None) -> tuple[nn.Module, pn.History]:
    pn.manual_seed(0)
    hidden = [layer for width in (2, 100) for layer in (nn.Linear(width, 100), nn.ReLU(), nn.Dropout(dropout))]
    model = nn.Sequential(*hidden, nn.Linear(100, 1))
    optimizer = optim.Adam(model.parameters(), lr=0.003, weight_decay=weight_decay)
    options = dict(optimizer=optimizer, epochs=600, validation=VALIDATION, patience=patience)
    return model, pn.fit(model, *TRAINING, loss=nn.BCEWithLogitsLoss(), **options)


def main(picture: str = "overfitting.png") -> dict[str, dict[str, float]]:
    figure, panels = plt.subplots(2, 4, figsize=(14, 6.5), sharex="row", sharey="row", layout="constrained")
    grid = np.stack(np.meshgrid(np.linspace(-2, 3, 200), np.linspace(-1.7, 2.1, 200)), axis=-1)
    results = {}
    for (name, remedy), (curves, plane) in zip(REMEDIES.items(), panels.T, strict=True):
        model, history = train(**remedy)
        results[name] = scores = pn.evaluate(model, *TEST, loss=nn.BCEWithLogitsLoss(), metrics=["accuracy"])
        print(f"{name:>14}: test loss {scores['loss']:.2f}, test accuracy {scores['accuracy']:.1%}")
        curves.plot(history["loss"], label="training loss")
        curves.plot(history["val_loss"], label="validation loss")
        curves.set(title=name, xlabel="epoch", ylim=(0, 1.2))
        chances = pn.sigmoid(pn.predict(model, grid)[..., 0]).numpy()
        plane.pcolormesh(grid[..., 0], grid[..., 1], chances, cmap="coolwarm", vmin=0, vmax=1, alpha=0.6)
        plane.scatter(*TRAINING[0].T, c=TRAINING[1], cmap="coolwarm", s=18, edgecolors="white", linewidths=0.5)
        plane.set(title=f"test accuracy {scores['accuracy']:.1%}")
    curves.legend()
    figure.savefig(picture)
    print(f"Saved {picture}")
    return results


if __name__ == "__main__":
    main()
