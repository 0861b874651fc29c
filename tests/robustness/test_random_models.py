"""Fusion never changes an answer: random runs of layers, some shared or frozen, against PyTorch."""

import random

import numpy as np
import pytest
import torch
from oracle import assert_close, normal, twins

import pyneural as pn

ACTIVATIONS = ["ReLU", "ReLU", "Tanh", "GELU", "Sigmoid", "ELU", "Identity"]


def random_model(nn, rng, channels, side):
    def activation():
        return getattr(nn, rng.choice(ACTIVATIONS))()

    layers = []
    for kind in rng.choices(["convolution", "norm", "activation", "pooling"], [3, 2, 3, 2], k=rng.randint(0, 6)):
        if kind == "convolution":
            before, channels, kernel = channels, rng.choice([4, 16, 33]), rng.choice([1, 3, 5])
            layers.append(nn.Conv2d(before, channels, kernel, padding="same", bias=rng.random() < 0.7))
        elif kind == "pooling" and side >= 4:
            layers.append(rng.choice([nn.MaxPool2d, nn.MaxPool2d, nn.AvgPool2d])(2))
            side //= 2
        else:
            layers.append(nn.BatchNorm2d(channels) if kind == "norm" else activation())
    layers.append(nn.Flatten())
    width = channels * side * side
    for after in rng.choices([1, 7, 64, 130], k=rng.randint(1, 3)):
        layers += [nn.Linear(width, after, rng.random() < 0.8), *(activation() for _ in range(rng.randint(0, 2)))]
        width = after
        if rng.random() < 0.3:
            layers += [shared := nn.Linear(width, width), activation(), shared]
    cut = rng.randint(0, len(layers))
    model = nn.Sequential(nn.Sequential(*layers[:cut]), *layers[cut:])
    for weight in model.parameters():
        weight.requires_grad = rng.random() < 0.75
    return model


@pytest.mark.parametrize("seed", range(60))
def test_model_agrees_with_pytorch(seed):
    rng = random.Random(seed)
    channels, side = rng.choice([1, 3, 17, 32]), rng.randint(4, 13)
    ours, theirs = twins(lambda nn: random_model(nn, random.Random(seed), channels, side), np.float64)
    x = normal(rng.choice([2, 9, 40]), channels, side, side)
    for training in (True, False):
        results = []
        for lib, model in (pn, ours), (torch, theirs):
            model.train(training).zero_grad()
            own = lib.tensor(x, dtype=lib.float64, requires_grad=seed % 2 == 0)
            if (y := model(own)).requires_grad:
                y.sin().sum().backward()
            results.append([y, *(leaf.grad for leaf in (own, *model.parameters()) if leaf.requires_grad)])
        for pair in zip(*results, strict=True):
            assert_close(*pair, 1e-8)
    together = pn.predict(ours.float(), x)
    assert_close(together, y, 1e-3)
    np.testing.assert_array_equal(pn.predict(ours, x[-1:]), together[-1:])
