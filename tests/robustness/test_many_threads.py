"""Sixteen threads give one thread's bits, in every family of kernels, at sizes where all of them get work."""

import numpy as np
import pytest
from oracle import flattened, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn, optim

ROWS, IMAGES, SEQUENCES = (1031, 517), (9, 35, 31, 29), (37, 41, 48)
IDS = np.random.default_rng(0).integers(517, size=ROWS)


def block(channels, *options):
    return nn.Sequential(nn.Conv2d(None, channels, *options), nn.ReLU(), nn.MaxPool2d(2))


def attending(**options):
    return lambda: lambda x: F.scaled_dot_product_attention(x, x * 0.5, x.sin(), **options)


# A function that builds the layer or the op, and its input's shape.
CASES = {
    "pointwise": (lambda: lambda x: F.gelu(x) * x[0].exp() + x.T.contiguous().T, ROWS),
    "reductions": (lambda: lambda x: (x.sum(), x.mean(0), x.var(1), x.max(0)[0], x.amin(1), x.logsumexp(0)), ROWS),
    "softmax": (lambda: lambda x: (x.softmax(1), x.log_softmax(0)), ROWS),
    "indexing": (lambda: lambda x: (x[IDS[:, 0]], x[:, IDS[0]], x.gather(1, IDS), x[x > 0], F.pad(x, (1, 2))), ROWS),
    "products": (lambda: lambda x: (x.T @ x, x @ x[0], x[:1] @ x.T, x @ x[:3].T), ROWS),
    "stacked products": (lambda: lambda x: x @ x.transpose(2, 3), IMAGES),
    "random": (lambda: lambda x: F.dropout(x) + pn.randn_like(x) + pn.rand_like(x), ROWS),
    "losses": (lambda: lambda x: (F.cross_entropy(x, IDS[:, 0]), F.huber_loss(x, IDS / 517)), ROWS),
    "embedding": (lambda: lambda x: F.embedding(IDS[:9], x), ROWS),
    "dense": (lambda: nn.Sequential(nn.Linear(517, 301), nn.ReLU(), nn.Linear(301, 13), nn.Tanh()), ROWS),
    "dense, few rows": (lambda: nn.Sequential(nn.Linear(1500, 1100), nn.GELU(), nn.Linear(1100, 900)), (3, 1500)),
    "layer norm": (lambda: nn.LayerNorm(517), ROWS),
    "batch norm": (lambda: nn.Sequential(nn.BatchNorm2d(35), nn.ReLU()), IMAGES),
    "convolution, few channels": (lambda: block(6, 5), (33, 1, 28, 28)),
    "convolution, 3x3": (lambda: block(40, 3), IMAGES),
    "convolution, one image": (lambda: block(40, 3), (1, 35, 90, 70)),
    "convolution, strided": (lambda: block(21, 4, 2), IMAGES),
    "convolution, 1x1": (lambda: nn.Conv2d(35, 50, 1), IMAGES),
    "convolution, depthwise": (lambda: nn.Conv2d(35, 35, 3, groups=35), IMAGES),
    "convolution, transposed": (lambda: nn.ConvTranspose2d(35, 9, 3, 2), IMAGES),
    "convolution, signals": (lambda: nn.Conv1d(41, 30, 5, dilation=2), SEQUENCES),
    "windows": (lambda: nn.Sequential(nn.Upsample((50, 40), mode="bilinear"), nn.AvgPool2d(3, 2)), IMAGES),
    "maxima": (lambda: nn.MaxPool2d(3, 2, 1), IMAGES),
    "RNN": (lambda: nn.RNN(48, 130, batch_first=True), SEQUENCES),
    "GRU": (lambda: nn.GRU(48, 70, batch_first=True, bidirectional=True), SEQUENCES),
    "LSTM": (lambda: nn.LSTM(48, 70, 2, batch_first=True, dropout=0.1), SEQUENCES),
    "LSTM, one row": (lambda: nn.LSTM(48, 400, batch_first=True), (1, 20, 48)),
    "attention": (attending(dropout_p=0.1), IMAGES),
    "attention, one head": (attending(is_causal=True), (1, 900, 24)),
    "encoder": (lambda: nn.TransformerEncoderLayer(48, 3, 100, batch_first=True), SEQUENCES),
}


def assert_same_bits(compute):
    results = []
    for threads in (1, 16):
        pn.set_num_threads(threads)
        pn.manual_seed(0)
        results.append([np.array(value) for value in compute()])
    for alone, shared in zip(*results, strict=True):
        assert np.isfinite(alone).all()
        np.testing.assert_array_equal(shared, alone)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_both_passes(name, dtype):
    build, shape = CASES[name]

    def compute():
        op, x = build(), pn.tensor(normal(*shape), dtype, requires_grad=True)
        weights = list(op.to(dtype).parameters()) if isinstance(op, nn.Module) else []
        outputs = flattened(op(x))
        gradients = pn.grad(sum(y.sin().sum() for y in outputs), [x, *weights])
        return [*outputs, *gradients, *(flattened(pn.predict(op, x.numpy())) if weights else [])]

    assert_same_bits(compute)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "Adagrad", "Adadelta", "RMSprop", "LBFGS"])
def test_fit(kind):
    def compute():
        model = nn.Sequential(nn.Linear(517, 600), nn.ReLU(), nn.Linear(600, 5))
        options = {"max_iter": 3} if kind == "LBFGS" else {"lr": 0.001}
        optimizer, clip = getattr(optim, kind)(model.parameters(), **options), None if kind == "LBFGS" else 0.1
        x, y = normal(*ROWS), IDS[:, 0] % 5
        pn.fit(model, x, y, loss=nn.CrossEntropyLoss(), optimizer=optimizer, batch_size=400, clip_norm=clip)
        return model.state_dict().values()

    assert_same_bits(compute)


def test_fit_on_sparse_rows():
    import scipy.sparse

    x = scipy.sparse.random(1000, 5000, 0.01, "csr", random_state=0)

    def compute():
        model = nn.Sequential(nn.Linear(5000, 100), nn.ReLU(), nn.Linear(100, 1))
        pn.fit(model, x, normal(1000), loss=nn.MSELoss(), batch_size=500)
        return model.state_dict().values()

    assert_same_bits(compute)
