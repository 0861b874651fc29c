"""Each built-in layer with options that are not its defaults, and inputs for it. This file needs only NumPy."""

import numpy as np

from pyneural import nn

_rng = np.random.default_rng(0)
ROWS, SIGNALS, IMAGES, SEQUENCES = (
    _rng.standard_normal(shape, np.float32) for shape in [(7, 19), (3, 4, 21), (3, 4, 11, 9), (3, 9, 12)]
)
CHANCES, LABELS = _rng.random((2, 7, 19), np.float32), _rng.integers(19, size=7)


def encoder_layer():
    return nn.TransformerEncoderLayer(12, 3, 20, 0.2, "gelu", 1e-4, batch_first=True, norm_first=True)


SAMPLES = {
    **{name: (getattr(nn, name), [ROWS]) for name in nn.activations.__all__},  # some come again, with options
    "Linear": (lambda: nn.Linear(None, 37), [ROWS]),
    "Residual": (lambda: nn.Residual(nn.Sequential(nn.Linear(19, 5), nn.ReLU()), nn.Linear(19, 5, False)), [ROWS]),
    "shapes": (lambda: nn.Sequential(nn.Flatten(2), nn.Residual(nn.Identity()), nn.Unflatten(1, (2, 2))), [IMAGES]),
    "Embedding": (lambda: nn.Embedding(19, 5, padding_idx=int(LABELS[0])), [LABELS]),
    "Dropout": (lambda: nn.Dropout(0.3), [ROWS]),
    "LeakyReLU": (lambda: nn.LeakyReLU(0.2), [ROWS]),
    "Sigmoid": (nn.Sigmoid, [ROWS * 20]),
    "GELU": (lambda: nn.Sequential(nn.GELU(), nn.GELU("tanh")), [ROWS]),
    "ELU": (lambda: nn.ELU(0.5), [ROWS]),
    "Softplus": (lambda: nn.Softplus(2, 3), [ROWS]),
    "Softmax": (lambda: nn.Softmax(0), [ROWS]),
    "LogSoftmax": (lambda: nn.LogSoftmax(1), [ROWS]),
    "Conv1d": (lambda: nn.Conv1d(4, 6, 3, padding="same", dilation=2, groups=2), [SIGNALS]),
    "Conv2d": (lambda: nn.Conv2d(None, 21, (3, 2), (1, 2), 1, bias=False), [IMAGES]),
    "ConvTranspose1d": (lambda: nn.ConvTranspose1d(4, 6, 4, 3, groups=2), [SIGNALS]),
    "ConvTranspose2d": (lambda: nn.ConvTranspose2d(4, 5, 3, 2, 1, output_padding=1), [IMAGES]),
    "MaxPool1d": (lambda: nn.MaxPool1d(3, 2, 1), [SIGNALS]),
    "MaxPool2d": (lambda: nn.MaxPool2d((2, 3), ceil_mode=True), [IMAGES]),
    "AvgPool1d": (lambda: nn.AvgPool1d(4), [SIGNALS]),
    "AvgPool2d": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), [IMAGES]),
    "AdaptiveAvgPool1d": (lambda: nn.AdaptiveAvgPool1d(4), [SIGNALS]),
    "AdaptiveAvgPool2d": (lambda: nn.AdaptiveAvgPool2d((None, 2)), [IMAGES]),
    "Upsample": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), [IMAGES]),
    "BatchNorm1d": (lambda: nn.BatchNorm1d(19, 1e-3, 0.3), [ROWS]),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(4, affine=False), [IMAGES]),
    "LayerNorm": (lambda: nn.LayerNorm((9, 12), 1e-3, bias=False), [SEQUENCES]),
    "RNN": (lambda: nn.RNN(12, 5, nonlinearity="relu", bias=False, batch_first=False), [SEQUENCES]),
    "LSTM": (lambda: nn.LSTM(12, 19, 2, dropout=0.2, bidirectional=True, batch_first=True), [SEQUENCES]),
    "GRU": (lambda: nn.GRU(12, 7, batch_first=True), [SEQUENCES]),
    "RNNCell": (lambda: nn.RNNCell(19, 5, nonlinearity="relu"), [ROWS]),
    "LSTMCell": (lambda: nn.LSTMCell(19, 5, bias=False), [ROWS]),
    "GRUCell": (lambda: nn.GRUCell(19, 5), [ROWS]),
    "MultiheadAttention": (lambda: nn.MultiheadAttention(12, 2, 0.1, bias=False, batch_first=True), [SEQUENCES] * 3),
    "TransformerEncoder": (lambda: nn.TransformerEncoder(encoder_layer(), 2, nn.LayerNorm(12)), [SEQUENCES]),
    "MSELoss": (lambda: nn.MSELoss(reduction="sum"), [ROWS, CHANCES[0]]),
    "L1Loss": (lambda: nn.L1Loss(reduction="none"), [ROWS, CHANCES[0]]),
    "HuberLoss": (lambda: nn.HuberLoss(delta=0.5), [ROWS, CHANCES[0]]),
    "BCELoss": (nn.BCELoss, list(CHANCES)),
    "BCEWithLogitsLoss": (lambda: nn.BCEWithLogitsLoss(pos_weight=CHANCES[1, 0]), [ROWS, CHANCES[0]]),
    "NLLLoss": (lambda: nn.NLLLoss(ignore_index=int(LABELS[0])), [ROWS, LABELS]),
    "CrossEntropyLoss": (lambda: nn.CrossEntropyLoss(CHANCES[0, 0], label_smoothing=0.1), [ROWS, LABELS]),
}
