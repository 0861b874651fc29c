"""Single layers on images and signals against PyTorch's: forward and backward, and forward alone."""

from typing import Any

from bench.case import Case
from bench.versus_torch import Shape, fixed, layer


def cases(name: str, kind: str, shape: Shape, *arguments: Any, is_first: bool = False, **options: Any) -> list[Case]:
    """A first layer's input needs no gradient."""

    def build(nn: Any) -> Any:
        return getattr(nn, kind)(*arguments, **options)

    return [
        layer(f"{name}/train", build, fixed(*shape) if is_first else shape),
        layer(f"{name}/forward", build, shape, backward=False),
    ]


def conv(name: str, shape: Shape, outputs: int, *arguments: Any, kind: str = "Conv", **options: Any) -> list[Case]:
    return cases(name, f"{kind}{len(shape) - 2}d", shape, shape[1], outputs, *arguments, **options)


CASES = [
    *conv("first-1to6-5x5", (64, 1, 28, 28), 6, 5, 1, 2, is_first=True),
    *conv("first-3to32-3x3", (32, 3, 32, 32), 32, 3, 1, 1, is_first=True),
    *conv("first-3to64-7x7-stride2", (2, 3, 224, 224), 64, 7, 2, 3, is_first=True),
    *conv("patches-3to192-16x16", (4, 3, 224, 224), 192, 16, 16, is_first=True),
    *conv("3x3-16", (32, 16, 32, 32), 16, 3, 1, 1),
    *conv("3x3-64", (4, 64, 56, 56), 64, 3, 1, 1),
    *conv("3x3-256", (8, 256, 14, 14), 256, 3, 1, 1),
    *conv("3x3-512-one-image", (1, 512, 7, 7), 512, 3, 1, 1),
    *conv("3x3-128-tiny-images", (32, 128, 2, 2), 128, 3, 1, 1),
    *conv("3x3-13to27-odd", (17, 13, 23, 31), 27, 3),
    *conv("3x3-stride2", (16, 64, 28, 28), 128, 3, 2, 1),
    *conv("3x3-dilated", (4, 64, 33, 33), 64, 3, 1, 4, 4),
    *conv("3x3-reflect", (4, 32, 64, 64), 32, 3, 1, 1, padding_mode="reflect"),
    *conv("3x3-last-32to3", (8, 32, 64, 64), 3, 3, 1, 1),
    *conv("4x4-stride2", (32, 32, 16, 16), 64, 4, 2, 1),
    *conv("5x5-6to16", (64, 6, 14, 14), 16, 5),
    *conv("5x5-32to64", (16, 32, 14, 14), 64, 5, 1, 2),
    *conv("1x7", (8, 96, 17, 17), 96, (1, 7), 1, (0, 3)),
    *conv("1x1-64to256", (8, 64, 28, 28), 256, 1),
    *conv("1x1-1024to256", (8, 1024, 14, 14), 256, 1),
    *conv("1x1-stride2", (16, 64, 28, 28), 128, 1, 2),
    *conv("groups-4", (8, 128, 28, 28), 128, 3, 1, 1, groups=4),
    *conv("groups-32", (8, 128, 28, 28), 128, 3, 1, 1, groups=32),
    *conv("depthwise-3x3", (8, 144, 28, 28), 144, 3, 1, 1, groups=144),
    *conv("depthwise-3x3-stride2", (8, 96, 56, 56), 96, 3, 2, 1, groups=96),
    *conv("depthwise-7x7", (8, 96, 28, 28), 96, 7, 1, 3, groups=96),
    *conv("depthwise-times2", (8, 32, 28, 28), 64, 3, 1, 1, groups=32),
    *conv("transposed-4x4", (32, 128, 8, 8), 64, 4, 2, 1, kind="ConvTranspose"),
    *conv("transposed-to-pixels", (32, 64, 16, 16), 3, 4, 2, 1, kind="ConvTranspose"),
    *conv("transposed-from-a-point", (64, 100, 1, 1), 256, 4, kind="ConvTranspose"),
    *conv("signal-first", (8, 1, 16000), 32, 80, 4, is_first=True),
    *conv("signal-64", (32, 64, 200), 64, 5, 1, 2),
    *conv("signal-dilated", (8, 32, 2000), 32, 3, 1, 8, 8),
    *conv("small", (1, 4, 8, 8), 8, 3),
    *cases("MaxPool2d-2", "MaxPool2d", (32, 32, 32, 32), 2),
    *cases("MaxPool2d-3-stride2", "MaxPool2d", (4, 64, 112, 112), 3, 2, 1),
    *cases("MaxPool2d-6-channels", "MaxPool2d", (64, 6, 28, 28), 2),
    *cases("MaxPool1d", "MaxPool1d", (32, 64, 500), 4),
    *cases("AvgPool2d", "AvgPool2d", (32, 32, 32, 32), 2),
    *cases("AvgPool1d", "AvgPool1d", (32, 64, 500), 4),
    *cases("AdaptiveAvgPool2d", "AdaptiveAvgPool2d", (32, 512, 7, 7), 1),
    *cases("Upsample-nearest", "Upsample", (16, 64, 16, 16), scale_factor=2),
    *cases("Upsample-bilinear", "Upsample", (16, 64, 16, 16), scale_factor=2, mode="bilinear"),
    *cases("Upsample-bicubic-3-channels", "Upsample", (4, 3, 100, 100), 224, mode="bicubic"),
    *cases("BatchNorm2d-16", "BatchNorm2d", (64, 16, 32, 32), 16),
    *cases("BatchNorm2d-301", "BatchNorm2d", (16, 301, 7, 7), 301),
]
