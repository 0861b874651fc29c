"""A physics-informed network solves a damped oscillator, u'' + 2u' + 101u = 0 with u(0) = 1 and u'(0) = −1.

It sees no values of the solution. Its loss is how far it is from obeying the equation, for which autograd gives u'
and u''. With `import torch as pn` and `from torch import nn, optim`, the same script runs on PyTorch.
"""

import matplotlib.pyplot as plt
import numpy as np

import pyneural as pn
from pyneural import nn, optim


def solution(model: nn.Module, t: pn.Tensor) -> pn.Tensor:
    """Whatever the network gives, this meets both starting conditions."""
    return 1 - t + t**2 * model(4 * t - 2)


def derivative(u: pn.Tensor, t: pn.Tensor) -> pn.Tensor:
    """Each row of u depends on its own t alone, so the gradient of the sum holds each row's derivative."""
    return pn.autograd.grad(u.sum(), t, create_graph=True)[0]


def train(model: nn.Module, iterations: int = 500) -> None:
    t = pn.linspace(0, 1, 100).reshape(-1, 1).requires_grad_()
    optimizer = optim.LBFGS(model.parameters(), max_iter=iterations, line_search_fn="strong_wolfe")

    def closure() -> pn.Tensor:
        optimizer.zero_grad()
        u = solution(model, t)
        speed = derivative(u, t)
        loss = ((derivative(speed, t) + 2 * speed + 101 * u) ** 2).mean()
        loss.backward()
        return loss

    optimizer.step(closure)


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))


def main(picture: str = "physics.png") -> float:
    pn.manual_seed(0)
    train(model := network())

    t = np.linspace(0, 1, 301, dtype=np.float32)
    found = solution(model, pn.tensor(t[:, None])).detach().numpy()[:, 0]
    exact = np.exp(-t) * np.cos(10 * t)
    error = float(abs(found - exact).max())
    print(f"The largest error is {error:.1e}")

    figure, panel = plt.subplots(figsize=(7, 4), layout="constrained")
    panel.plot(t, exact, color="lightgray", linewidth=6, label="exact")
    panel.plot(t, found, label="network")
    panel.set(title="u'' + 2u' + 101u = 0", xlabel="t", ylabel="u")
    panel.legend()
    figure.savefig(picture)
    print(f"Saved {picture}")
    return error


if __name__ == "__main__":
    main()
