"""Finds how far to go along a direction (Nocedal and Wright, Numerical Optimization, section 3.5)."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyneural import _core
from pyneural._core import Tensor

_LEAST_DECREASE = 1e-4  # as a share of what the slope at the start promises
_MOST_TRIALS = 25


class Point(NamedTuple):
    """The parameters as one vector, with the loss and its gradient there."""

    position: Tensor
    loss: float
    gradient: Tensor


class Trial(NamedTuple):
    length: float
    slope: float
    point: Point


class Surface:
    """The loss as a function of the parameters. `evaluate(position)` gives the point at which they now stand."""

    def __init__(self, parameters: Sequence[Tensor], evaluate: Callable[[Tensor], Point]) -> None:
        self._parameters, self._evaluate = parameters, evaluate
        self._position: Tensor | None = None
        self.evaluations = 1  # the first point is the caller's

    def search(
        self, start: Point, direction: Tensor, length: float, *, flatness: float, resolution: float, budget: float
    ) -> Trial:
        """Moves the parameters to a lower point that meets the strong Wolfe conditions, or to the lowest one found.

        Args:
            length: The first to try, as a multiple of `direction`.
            flatness: The share of the slope at the start that may remain.
            resolution: A change of the parameters that is too small to matter.
            budget: Past this many evaluations in all, any lower point will do.
        """
        origin = best = Trial(0, _core.dot(start.gradient, direction), start)
        bracket = _Bracket(origin)
        try:
            for _ in range(_MOST_TRIALS):
                last = self._try(start, direction, length)
                is_lower = last.point.loss <= min(start.loss + _LEAST_DECREASE * length * origin.slope, best.point.loss)
                length = bracket.narrow(last, is_lower and math.isfinite(last.slope + last.point.loss))
                best = bracket.low
                if best.length and (abs(best.slope) <= -flatness * origin.slope or self.evaluations >= budget):
                    break
                if bracket.high and bracket.width * _core.peak(direction) <= resolution:
                    break
        finally:  # also after an error or Ctrl-C in the closure
            if self._position is not best.point.position:
                self._move_to(best.point.position)
        return best

    def _move_to(self, position: Tensor) -> None:
        _core.unflatten_into(self._parameters, position)
        self._position = position

    def _try(self, start: Point, direction: Tensor, length: float) -> Trial:
        position = _core.combine(1, start.position, length, direction)
        self._move_to(position)
        self.evaluations += 1
        point = self._evaluate(position)
        return Trial(length, _core.dot(point.gradient, direction), point)


class _Bracket:
    """The lowest trial so far and, once there is one, a trial on the far side of a minimum."""

    def __init__(self, origin: Trial) -> None:
        self.low, self._was_near_an_end = origin, False
        self.high: Trial | None = None

    @property
    def width(self) -> float:
        return abs(self.high.length - self.low.length) if self.high else math.inf

    def narrow(self, trial: Trial, is_lower: bool) -> float:
        """Takes in a trial, and returns the length to try next."""
        before = self.low
        if not is_lower:
            self.high = trial
        else:
            self.low = trial
            if trial.slope * (trial.length - before.length) >= 0:
                self.high = before
        if self.high is None:
            return _cubic_minimum(before, trial, trial.length + (trial.length - before.length) / 100, 10 * trial.length)
        if not math.isfinite(self.high.point.loss + self.high.slope):
            return self.low.length + (self.high.length - self.low.length) / 10

        # A guess may hug an end once. Twice in a row, and the bracket would hardly shrink.
        left, right = sorted((self.low.length, self.high.length))
        guess, margin = _cubic_minimum(self.low, self.high, left, right), self.width / 10
        safe = min(max(guess, left + margin), right - margin)
        self._was_near_an_end = guess != safe and left < guess < right and not self._was_near_an_end
        return guess if self._was_near_an_end else safe


def _cubic_minimum(one: Trial, other: Trial, least: float, most: float) -> float:
    """Of the cubic with the two trials' losses and slopes, held between bounds. Their middle if it has none."""
    span = other.length - one.length
    try:
        bend = one.slope + other.slope - 3 * (other.point.loss - one.point.loss) / span
        root = math.copysign(math.sqrt(bend * bend - one.slope * other.slope), span)
        length = other.length - span * (other.slope + root - bend) / (other.slope - one.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        length = math.nan
    return min(max(length, least), most) if math.isfinite(length) else (least + most) / 2
