import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from real_data import FASHION_MNIST, needs_fashion_mnist
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances
from torch.nn import functional as F

import pyneural as pn
from examples import gan, lenet, resnet, resnet18

pytestmark = pytest.mark.slow


@needs_fashion_mnist
def test_lenet():
    assert lenet.main(str(FASHION_MNIST)) >= 0.875


@needs_fashion_mnist
def test_resnet_on_a_fifth_of_the_images():
    assert resnet.main(str(FASHION_MNIST), epochs=2, images=12_000) >= 0.82


def test_gan_draws_every_digit_clearly_without_copying(tmp_path):
    drawn, real = gan.main(tmp_path / "digits.png").reshape(200, -1), gan.real_digits().reshape(-1, 256)
    chances = LogisticRegression(max_iter=1000).fit(real, load_digits().target).predict_proba(drawn)
    assert np.median(chances.max(1)) > 0.85
    assert np.bincount(chances.argmax(1), minlength=10).min() >= 2
    between_real = np.median(pairwise_distances(real[:200], real[200:]).min(1))
    assert 0.6 < np.median(pairwise_distances(drawn, real).min(1)) / between_real < 1.5
    assert plt.imread(tmp_path / "digits.png").shape[:2] == (480, 960)


def pytorch_resnet18(state, x):
    def layer(x, conv, norm, stride=1):
        weight = state[f"{conv}.weight"]
        x = F.conv2d(x, weight, None, stride, weight.shape[-1] // 2)
        return F.batch_norm(x, *(state[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")))

    x = F.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for at in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        halves = f"{at}.downsample.0.weight" in state
        body = layer(layer(x, f"{at}.conv1", f"{at}.bn1", 1 + halves).relu(), f"{at}.conv2", f"{at}.bn2")
        x = (body + (layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if halves else x)).relu()
    return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def test_published_resnet18_gives_pytorchs_logits_on_a_photograph():
    photo = resnet18.photograph()
    expected = pytorch_resnet18(load_file(resnet18.published_weights()), torch.from_numpy(photo)).numpy()
    assert np.abs(pn.predict(resnet18.resnet18(), photo) - expected).max() < 1e-3


@needs_fashion_mnist
def test_fine_tuning_learns_and_changes_the_head_only():
    model = resnet18.resnet18()
    before = model.state_dict()
    assert resnet18.fine_tune(model, str(FASHION_MNIST)) >= 0.7
    assert [key for key, value in model.state_dict().items() if not np.array_equal(value, before[key])] == [
        "fc.weight",
        "fc.bias",
    ]
