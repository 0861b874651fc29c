"""An autoencoder squeezes the 64 pixels of a digit into 6 numbers, and restores them better than PCA can."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

import pyneural as pn
from pyneural import nn, optim

CODE_SIZE = 6


def main(picture: str = "autoencoder.png") -> dict[str, float]:
    x, x_test = train_test_split(load_digits().data / 16, random_state=0)

    pn.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, CODE_SIZE))
    decoder = nn.Sequential(nn.Linear(CODE_SIZE, 128), nn.GELU(), nn.Linear(128, 64), nn.Sigmoid())
    model = nn.Sequential(encoder, decoder)
    optimizer = optim.Adam(model.parameters(), optim.schedules.cosine_decay(0.01, 5000))
    pn.fit(model, x, x, loss=nn.MSELoss(), optimizer=optimizer, epochs=100)

    pca = PCA(CODE_SIZE).fit(x)
    restored = {
        "autoencoder": pn.predict(decoder, pn.predict(encoder, x_test)),
        "PCA": pca.inverse_transform(pca.transform(x_test)),
    }
    errors = {name: float(np.mean((images - x_test) ** 2)) for name, images in restored.items()}
    print("Mean squared error on unseen digits:", ", ".join(f"{name} {error:.4f}" for name, error in errors.items()))

    figure, panels = plt.subplots(3, figsize=(10, 3.6), layout="constrained")
    for panel, (name, images) in zip(panels, {"unseen digits": x_test, **restored}.items(), strict=True):
        panel.imshow(np.hstack(images[:12].reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=1)
        panel.set(title=name, xticks=[], yticks=[])
    figure.savefig(picture)
    print(f"Saved {picture}")
    return errors


if __name__ == "__main__":
    main()
