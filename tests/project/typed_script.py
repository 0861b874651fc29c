"""A user's script, which must pass `mypy --strict` against the installed package, and run."""

import numpy as np
from numpy.typing import NDArray

import pyneural as pn
from pyneural import functional, nn, optim


class Net(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(None, width), nn.LayerNorm(width), nn.GELU(), nn.Dropout(0.1))
        self.head = nn.Linear(width, 2)
        self.scale = nn.Parameter(pn.ones(1))

    def forward(self, x: pn.Tensor) -> pn.Tensor:
        scores: pn.Tensor = self.head(self.body(x))
        return scores * self.scale


def step(model: Net, optimizer: optim.Adam, x: NDArray[np.float64], y: NDArray[np.int64]) -> float:
    optimizer.zero_grad()
    loss = functional.cross_entropy(model(x), y) + 1e-3 * (model.scale**2).sum()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss.item()


def main() -> None:
    pn.manual_seed(0)
    x = np.random.default_rng(0).standard_normal((1000, 2))
    y = (x[:, 0] * x[:, 1] > 0).astype(np.int64)
    model = Net(32)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    history = pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=10, validation=0.2)
    last: float = history["loss"][-1]
    assert last < 0.3 and step(model, optimizer, x, y) < 0.3

    pn.save(model, "net.safetensors")
    loaded: Net = pn.load("net.safetensors", into=Net(32))
    labels: NDArray[np.intp] = pn.predict(loaded, x).argmax(1)
    accuracy: float = pn.evaluate(loaded, x, y, metrics=["accuracy"])["accuracy"]
    assert accuracy == (labels == y).mean() > 0.9
    print(pn.__file__)


if __name__ == "__main__":
    main()
