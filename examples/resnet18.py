"""Runs the published ResNet-18 on a photograph, then teaches it clothes: python examples/resnet18.py [PHOTO]

The weights, timm/resnet18.a1_in1k, are a download of 47 MB. Needs Pillow and scikit-learn.
"""

import sys

import numpy as np
import pooch
from PIL import Image
from sklearn.datasets import load_sample_image

import pyneural as pn
from pyneural import functional as F
from pyneural import nn, optim

URL = "https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
MEAN, DEVIATION = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: pn.Tensor) -> pn.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def published_weights() -> str:
    return pooch.retrieve(URL, SHA256, "resnet18.a1_in1k.safetensors", pooch.os_cache("pyneural"))


def resnet18() -> nn.Sequential:
    """The layers have the published file's names."""
    layers = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    layers |= {"relu": nn.ReLU(), "pool": nn.MaxPool2d(3, 2, 1)}
    for number, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1))
    layers |= {"mean": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    return pn.load(published_weights(), into=nn.Sequential(layers))


def prepared(images: np.ndarray, side: int) -> np.ndarray:
    """From grey or colour images with values from 0 to 1."""
    resized = F.interpolate(images, side, mode="area" if images.shape[-1] > side else "bilinear")
    return (resized.numpy() - MEAN) / DEVIATION


def photograph(path: str | None = None) -> np.ndarray:
    pixels = np.asarray(Image.open(path).convert("RGB")) if path else load_sample_image("china.jpg")
    return prepared(pixels.transpose(2, 0, 1)[None] / np.float32(255), 224)


def fine_tune(model: nn.Sequential, root: str | None = None, images: int = 2000) -> float:
    (x, y), (x_test, y_test) = pn.datasets.fashion_mnist(root)
    model.requires_grad_(False)  # inside fit, this freezes BatchNorm's statistics too
    model.fc = nn.Linear(512, 10)
    optimizer = optim.Adam(model.fc.parameters(), lr=3e-3)
    pn.fit(model, prepared(x[:images], 64), y[:images], loss=nn.CrossEntropyLoss(), optimizer=optimizer, epochs=2)
    return pn.evaluate(model, prepared(x_test[:1000], 64), y_test[:1000], metrics=["accuracy"])["accuracy"]


if __name__ == "__main__":
    network = resnet18()
    logits = pn.predict(network, photograph(*sys.argv[1:2]))[0]
    print("The likeliest ImageNet classes:", *np.argsort(-logits)[:5])
    print(f"Accuracy on Fashion-MNIST with a new head: {fine_tune(network):.1%}")
