import pickle

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import pyneural as pn
from pyneural import nn, optim
from pyneural.optim.schedules import cosine_decay, exponential_decay, step_decay, warmup


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (step_decay(0.5, 3), lambda optimizer: lr_scheduler.StepLR(optimizer, 3)),
        (step_decay(0.5, 4, 0.7), lambda optimizer: lr_scheduler.StepLR(optimizer, 4, 0.7)),
        (exponential_decay(0.5, 0.9), lambda optimizer: lr_scheduler.ExponentialLR(optimizer, 0.9)),
        (cosine_decay(0.5, 11, 0.1), lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 11, 0.1)),
        (warmup(0.5, 5), lambda optimizer: lr_scheduler.LinearLR(optimizer, 1 / 5, total_iters=4)),
    ],
)
def test_rates_are_pytorchs_and_survive_pickling(ours, theirs):
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.5)
    scheduler, restored = theirs(optimizer), pickle.loads(pickle.dumps(ours))
    for step in range(12):
        assert ours(step) == restored(step) == pytest.approx(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()


def test_a_schedule_starts_after_its_warmup_and_a_cosine_stays_down():
    schedule = warmup(cosine_decay(1, 2), 4)
    assert list(map(schedule, range(9))) == pytest.approx([0.25, 0.5, 0.75, 1, 1, 0.5, 0, 0, 0])
    assert warmup(0.3, 0)(0) == 0.3


def test_fit_counts_steps_and_not_epochs():
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    optimizer = optim.SGD(model.parameters(), exponential_decay(1, 0.5))
    pn.fit(model, np.ones((2, 1)), np.full((2, 1), 9), loss=nn.L1Loss(), optimizer=optimizer, epochs=2, batch_size=1)
    assert (model.weight.item(), optimizer.lr) == (1 + 1 / 2 + 1 / 4 + 1 / 8, 1 / 16)


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: step_decay(0.1, 0.5, 10), TypeError, "step_size must be an integer, got 0.5"),
        (lambda: step_decay(-1, 2), ValueError, "lr must be"),
        (lambda: exponential_decay(0.1, -0.5), ValueError, "gamma must be"),
        (lambda: cosine_decay(0.1, 0), ValueError, "steps must be at least 1"),
        (lambda: cosine_decay(0.1, 10, 0.2), ValueError, "min_lr must be"),
        (lambda: warmup(100, cosine_decay(0.1, 10)), TypeError, "steps must be an integer"),
    ],
)
def test_bad_arguments(make, error, words):
    with pytest.raises(error, match=words):
        make()
