"""Each optimizer goes downhill from w = 1: on w² to 0, and on w³ − 0.75w + 1 to its local minimum at 0.5."""

from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

import pyneural as pn
from pyneural import optim

Curve = Callable[[pn.Tensor], pn.Tensor]

CURVES: dict[str, tuple[Curve, float]] = {
    "w²": (lambda w: w**2, 0),
    "w³ − 0.75w + 1": (lambda w: w**3 - 0.75 * w + 1, 0.5),
}
OPTIMIZERS = {
    "Gradient descent": partial(optim.SGD, lr=0.05),
    "Momentum": partial(optim.SGD, lr=0.05, momentum=0.7),
    "Nesterov": partial(optim.SGD, lr=0.05, momentum=0.7, nesterov=True),
    "Adagrad": partial(optim.Adagrad, lr=0.2),
    "Adadelta": partial(optim.Adadelta, eps=1e-4),
    "RMSprop": partial(optim.RMSprop, lr=0.02),
    "Adam": partial(optim.Adam, lr=0.05),
    "L-BFGS": partial(optim.LBFGS, max_iter=1),
    "Newton": optim.Newton,
}


def descend(curve: Curve, make_optimizer: Callable[..., optim.Optimizer], steps: int = 150) -> list[float]:
    w = pn.tensor(1.0, dtype="float64", requires_grad=True)
    optimizer, path = make_optimizer([w]), [w.item()]

    def closure() -> pn.Tensor:
        optimizer.zero_grad()
        loss = curve(w)
        if not isinstance(optimizer, optim.Newton):  # which differentiates the loss itself, twice
            loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
        path.append(w.item())
    return path


def main(picture: str = "gradient_descent.png") -> dict[tuple[str, str], float]:
    figure, panels = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
    ends = {}
    for (title, (curve, minimum)), (left, right) in zip(CURVES.items(), panels, strict=True):
        grid, path = pn.linspace(minimum - 1.1, 1.1, 200), pn.tensor(descend(curve, OPTIMIZERS["Gradient descent"]))
        left.plot(grid.numpy(), curve(grid).numpy(), color="gray")
        left.plot(path.numpy(), curve(path).numpy(), "o", markersize=4)
        left.set(title=f"Gradient descent on {title}", xlabel="w")
        for name, make_optimizer in OPTIMIZERS.items():
            path = np.array(descend(curve, make_optimizer))
            right.semilogy(np.maximum(abs(path - minimum), 1e-12), "--" if name == "Newton" else "-", label=name)
            ends[title, name] = path[-1]
            print(f"{name:>16} on {title} ends at {path[-1]:9.6f}")
        right.set(title=f"Distance from the minimum at {minimum}", xlabel="step", xlim=(-1, 60), ylim=(1e-7, 2))
    figure.legend(*right.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(picture)
    print(f"Saved {picture}")
    return ends


if __name__ == "__main__":
    main()
