"""Learning rates as functions of the step count, which starts at 0. Pass one as an optimizer's `lr`."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from pyneural._checks import checked_number, checked_size

__all__ = ["cosine_decay", "exponential_decay", "step_decay", "warmup"]

Schedule: TypeAlias = Callable[[int], float]


def step_decay(lr: float, step_size: int, gamma: float = 0.1) -> Schedule:
    """Starts at `lr`, and is multiplied by `gamma` every `step_size` steps."""
    lr, gamma = checked_number("step_decay", "lr", lr, 0), checked_number("step_decay", "gamma", gamma, 0)
    return partial(_staircase, lr, checked_size("step_decay", "step_size", step_size), gamma)


def exponential_decay(lr: float, gamma: float) -> Schedule:
    """Starts at `lr`, and is multiplied by `gamma` at each step."""
    lr, gamma = checked_number("exponential_decay", "lr", lr, 0), checked_number("exponential_decay", "gamma", gamma, 0)
    return partial(_staircase, lr, 1, gamma)


def cosine_decay(lr: float, steps: int, min_lr: float = 0) -> Schedule:
    """Falls along half a cosine from `lr` to `min_lr` over `steps` steps, and stays there."""
    lr = checked_number("cosine_decay", "lr", lr, 0)
    min_lr = checked_number("cosine_decay", "min_lr", min_lr, 0, lr)
    return partial(_cosine, lr, checked_size("cosine_decay", "steps", steps), min_lr)


def warmup(lr: float | Schedule, steps: int) -> Schedule:
    """Rises in `steps` equal parts to where `lr` starts. Then `lr` takes over: a number, or a schedule from step 0."""
    after = lr if callable(lr) else exponential_decay(checked_number("warmup", "lr", lr, 0), 1)
    return partial(_ramp, after, checked_size("warmup", "steps", steps, least=0))


# Partials of these can be pickled, which closures cannot.


def _staircase(lr: float, step_size: int, gamma: float, step: int) -> float:
    return lr * gamma ** (step // step_size)


def _cosine(lr: float, steps: int, min_lr: float, step: int) -> float:
    return min_lr + (lr - min_lr) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2


def _ramp(after: Schedule, steps: int, step: int) -> float:
    return after(0) * (step + 1) / steps if step < steps else after(step - steps)
