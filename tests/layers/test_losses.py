import numpy as np
import pytest
from oracle import check, normal

import pyneural as pn
from pyneural import functional as F
from pyneural import nn

LABELS = np.array([0, 4, 2, 2, 1, 3, 0])
WEIGHTS = np.array([0.5, 1, 2, 0.25, 3])
CHANCES = np.random.default_rng(0).uniform(0.05, 0.95, (7, 5))

CASES = {
    "mse": (
        lambda lib, r, x, y: (lib.F.mse_loss(x, y, reduction=r), lib.nn.MSELoss(reduction=r)(x, y.detach())),
        (7, 5),
        (7, 5),
    ),
    "l1": (
        lambda lib, r, x, y: (lib.F.l1_loss(x, y, reduction=r), lib.nn.L1Loss(reduction=r)(x, y.detach())),
        (7, 5),
        (7, 5),
    ),
    "huber": (
        lambda lib, r, x, y: (lib.F.huber_loss(x, y, r, 0.5), lib.nn.HuberLoss(r)(x, y.detach())),
        (7, 5),
        (7, 5),
    ),
    "bce": (
        lambda lib, r, x, y, w: lib.nn.BCELoss(w.detach(), reduction=r)(x, y.detach()),
        CHANCES,
        CHANCES[::-1],
        WEIGHTS,
    ),
    "logits": (lambda lib, r, x, y: lib.nn.BCEWithLogitsLoss(reduction=r)(9 * x, y.detach()), (7, 5), CHANCES),
    "pos_weight": (
        lambda lib, r, x, y, w: lib.F.binary_cross_entropy_with_logits(x, y, reduction=r, pos_weight=w.detach()),
        (7, 5),
        CHANCES,
        WEIGHTS,
    ),
    "nll": (
        lambda lib, r, x, y, w: lib.nn.NLLLoss(w.detach(), ignore_index=2, reduction=r)(x, y),
        (7, 5),
        LABELS,
        WEIGHTS,
    ),
    "labels": (lambda lib, r, x, y: lib.nn.CrossEntropyLoss(reduction=r)(9 * x, y), (7, 5), LABELS),
    "many classes": (lambda lib, r, x, y: lib.F.cross_entropy(x, y * 20, reduction=r), (7, 101), LABELS),
    "many rows": (lambda lib, r, x, y: lib.F.cross_entropy(x, y, reduction=r), (3500, 5), np.tile(LABELS, 500)),
    "weighted": (
        lambda lib, r, x, y, w: lib.F.cross_entropy(x, y, w.detach(), ignore_index=0, reduction=r),
        (7, 5),
        LABELS,
        WEIGHTS,
    ),
    "smoothed": (
        lambda lib, r, x, y, w: lib.nn.CrossEntropyLoss(w.detach(), ignore_index=0, reduction=r, label_smoothing=0.2)(
            x, y
        ),
        (7, 5),
        LABELS,
        WEIGHTS,
    ),
    "probabilities": (
        lambda lib, r, x, y, w: lib.F.cross_entropy(x, y, w.detach(), reduction=r, label_smoothing=0.1),
        (7, 5),
        CHANCES,
        WEIGHTS,
    ),
    "tokens": (
        lambda lib, r, x, y: lib.F.cross_entropy(x.transpose(1, 2), y, reduction=r),
        (2, 3, 5),
        LABELS[:6].reshape(2, 3),
    ),
    "one row": (lambda lib, r, x, y: lib.F.cross_entropy(x, y, reduction=r), (5,), np.array(3)),
}


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("name", CASES)
def test_loss_agrees_with_pytorch(name, reduction):
    function, *inputs = CASES[name]
    for order in (1, 2):  # the fused gradient, then the composed one
        check(lambda lib, *x: function(lib, reduction, *x), *inputs, order=order, looseness=10)


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, F.huber_loss])
def test_a_column_matches_a_vector(loss):
    assert loss(pn.tensor([[1], [2], [3]]), [1, 2, 3]).item() == 0
    assert loss(pn.tensor([1, 2, 3]), [[1], [2], [3]]).item() == 0


@pytest.mark.parametrize(
    "loss", [F.mse_loss, F.binary_cross_entropy, F.binary_cross_entropy_with_logits, F.cross_entropy]
)
def test_losses_never_broadcast(loss):
    with pytest.raises(ValueError, match=r"\(4, 3\).*\(3,\)"):
        loss(pn.rand(4, 3), np.zeros(3))


@pytest.mark.parametrize("label", [10, -1, 1.5, np.nan])
@pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
def test_a_bad_label_is_named(loss, label):
    with pytest.raises(ValueError, match=f"label {label} .* 0 to 9"):
        loss(pn.zeros(2, 10), np.array([0, label]))


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_all_labels_ignored(smoothing):
    x = pn.randn(3, 4, requires_grad=True)
    loss = F.cross_entropy(x, np.full(3, -100), label_smoothing=smoothing)
    loss.backward()
    assert loss.item() == 0
    assert not x.grad.numpy().any()


@pytest.mark.parametrize("tail", [[], [nn.Flatten()], [nn.Identity()]])
def test_training_on_a_softmax_is_refused(tail):
    model = nn.Sequential(nn.Linear(3, 4), nn.Softmax(1), *tail)
    with pytest.raises(ValueError, match="remove the final Softmax"):
        F.cross_entropy(model(normal(2, 3)), [0, 1])


def test_other_losses_refuse_the_wrong_final_activation():
    with pytest.raises(ValueError, match="use LogSoftmax"):
        F.nll_loss(nn.Linear(3, 4)(normal(2, 3)).softmax(1), [0, 1])
    with pytest.raises(ValueError, match="remove the final Sigmoid"):
        F.binary_cross_entropy_with_logits(nn.Sequential(nn.Linear(3, 1), nn.Sigmoid())(normal(2, 3))[:, 0], [0, 1])


def test_labels_in_place_of_probabilities_are_refused():
    with pytest.raises(ValueError, match="between 0 and 1, got 2"):
        F.cross_entropy(pn.zeros(3), [0, 1, 2])


def test_training_on_one_column_is_refused():
    with pytest.raises(ValueError, match="BCEWithLogitsLoss"):
        F.cross_entropy(nn.Linear(3, 1)(normal(2, 3)), [0, 0])


def test_scores_are_not_probabilities():
    with pytest.raises(ValueError, match="BCEWithLogitsLoss"):
        F.binary_cross_entropy(pn.tensor([1.5]), [1])
    with pytest.raises(ValueError, match=r"targets must lie between 0 and 1, got -1"):
        F.binary_cross_entropy_with_logits(pn.tensor([1.5]), [-1])


def test_a_changed_option_is_seen():
    loss, x = nn.MSELoss(), pn.ones(4)
    assert loss(x, np.zeros(4)).item() == 1
    loss.reduction = "sum"
    assert loss(x, np.zeros(4)).item() == 4
    with pytest.raises(ValueError, match="'average'"):
        nn.MSELoss(reduction="average")
