"""A GAN learns to draw scikit-learn's handwritten digits, and saves a sheet of them: python examples/gan.py [FILE]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import pyneural as pn
from pyneural import functional as F
from pyneural import nn, optim

NOISE, BATCH = 16, 32


def real_digits() -> np.ndarray:
    """Enlarged to 16 x 16, with values from -1 to 1."""
    small = pn.tensor(load_digits().images[:, None] / 8 - 1)
    return F.interpolate(small, 16, mode="bicubic").clamp(-1, 1).numpy()


def main(path: str = "digits.png", steps: int = 3000) -> np.ndarray:
    pn.manual_seed(0)
    # fmt: off
    artist = nn.Sequential(
        nn.ConvTranspose2d(NOISE, 64, 4, bias=False), nn.BatchNorm2d(64), nn.ReLU(),
        nn.ConvTranspose2d(64, 16, 4, 2, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU(),
        nn.ConvTranspose2d(16, 1, 4, 2, 1), nn.Tanh(),
    )
    critic = nn.Sequential(
        nn.Conv2d(1, 16, 4, 2, 1), nn.LeakyReLU(0.2),
        nn.Conv2d(16, 64, 4, 2, 1, bias=False), nn.BatchNorm2d(64), nn.LeakyReLU(0.2),
        nn.Flatten(), nn.Linear(64 * 4 * 4, 1),
    )
    # fmt: on
    rate = optim.schedules.cosine_decay(2e-3, steps)
    for_artist, for_critic = (optim.Adam(net.parameters(), lr=rate, betas=(0.5, 0.999)) for net in (artist, critic))
    loss, is_real, is_drawn = nn.BCEWithLogitsLoss(), np.ones(BATCH), np.zeros(BATCH)
    real, rng = real_digits(), np.random.default_rng(0)

    for _ in range(steps):
        drawn = artist(pn.randn(BATCH, NOISE, 1, 1))
        for_critic.zero_grad()
        loss(critic(real[rng.choice(len(real), BATCH)]), is_real).backward()
        loss(critic(drawn.detach()), is_drawn).backward()
        for_critic.step()

        for_artist.zero_grad()
        loss(critic(drawn), is_real).backward()
        for_artist.step()

    drawings = pn.predict(artist, pn.randn(200, NOISE, 1, 1))
    framed = np.pad(drawings.reshape(10, 20, 16, 16), [(0, 0), (0, 0), (4, 4), (4, 4)], constant_values=-1)
    plt.imsave(path, np.block([list(row) for row in framed]).repeat(2, 0).repeat(2, 1), cmap="gray_r")
    print(f"Saved {len(drawings)} drawings to {path}")
    return drawings


if __name__ == "__main__":
    main(*sys.argv[1:2])
