"""Each dense layer, activation and loss against PyTorch's, forward and backward."""

from bench.case import Case
from bench.versus_torch import at_sizes, fixed, ids, layer, unit
from pyneural.nn import activations

ACTIVATIONS = [name for name in activations.__all__ if "Softmax" not in name]


def cases(n: int, d: int) -> list[Case]:
    x, labels, chances = (n, d), ids(n, below=d), unit(n, d, requires_grad=False)
    return [
        layer("Linear", lambda nn: nn.Linear(d, d), x),
        layer("Embedding", lambda nn: nn.Embedding(4 * n, d), ids(n, below=4 * n)),
        layer("Dropout", lambda nn: nn.Dropout(0.3), x),
        layer("BatchNorm1d", lambda nn: nn.BatchNorm1d(d), x),
        layer("BatchNorm1d-evaluation", lambda nn: nn.BatchNorm1d(d), x, backward=False),
        layer("LayerNorm", lambda nn: nn.LayerNorm(d), x),
        *(layer(name, lambda nn, name=name: getattr(nn, name)(), x) for name in ACTIVATIONS),
        layer("GELU-tanh", lambda nn: nn.GELU("tanh"), x),
        layer("Softmax", lambda nn: nn.Softmax(1), x),
        layer("LogSoftmax", lambda nn: nn.LogSoftmax(1), x),
        layer("MSELoss", lambda nn: nn.MSELoss(), x, fixed(*x)),
        layer("L1Loss", lambda nn: nn.L1Loss(), x, fixed(*x)),
        layer("HuberLoss", lambda nn: nn.HuberLoss(), x, fixed(*x)),
        layer("BCELoss", lambda nn: nn.BCELoss(), unit(*x), chances),
        layer("BCEWithLogitsLoss", lambda nn: nn.BCEWithLogitsLoss(), x, chances),
        layer("NLLLoss", lambda nn: nn.NLLLoss(), x, labels),
        layer("CrossEntropyLoss", lambda nn: nn.CrossEntropyLoss(), x, labels),
        layer("CrossEntropyLoss-10-classes", lambda nn: nn.CrossEntropyLoss(), (n, 10), ids(n, below=10)),
        layer("CrossEntropyLoss-smoothed", lambda nn: nn.CrossEntropyLoss(label_smoothing=0.1), x, labels),
        layer("CrossEntropyLoss-probabilities", lambda nn: nn.CrossEntropyLoss(), x, chances),
    ]


CASES = at_sizes(cases, small=(32, 64), large=(2048, 1024))
