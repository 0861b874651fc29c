"""The base of the optimizers that treat all parameters as one vector."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pyneural import _core
from pyneural._checks import checked_number, checked_size
from pyneural._core import Tensor
from pyneural.autograd import enable_grad
from pyneural.optim.line_search import Point
from pyneural.optim.optimizer import ClosureOptimizer

Closure = Callable[[], Any]


class SecondOrderOptimizer(ClosureOptimizer):
    """Its state belongs to all parameters together, and is kept under the first."""

    def step(self, closure: Closure | None = None) -> Any:
        """Lowers the loss that `closure` computes, and returns what that gave before any change."""
        if not callable(closure):
            raise TypeError(f"{self._name}.step needs a function that computes the loss, got {closure!r}")
        with enable_grad():
            loss = self._descend(closure, self.param_groups[0], self.parameters())
        self._native.steps_taken += 1
        return loss

    def _descend(self, closure: Closure, options: Mapping[str, Any], parameters: Sequence[Tensor]) -> Any:
        raise NotImplementedError

    def _add_group(self, options: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError(f"{self._name} moves all parameters together, so it takes only one group")
        super()._add_group(options)

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        checked = dict(super()._checked(options))
        for name in checked.keys() & {"max_iter", "max_eval", "history_size", "max_cg_iter"}:
            checked[name] = checked_size(self._name, name, checked[name])
        for name in checked.keys() & {"tolerance_grad", "tolerance_change", "damping"}:
            checked[name] = checked_number(self._name, name, checked[name], 0)
        return checked

    def _number_in(self, loss: Any) -> float:
        if not hasattr(loss, "__float__") or math.prod(getattr(loss, "shape", ())) != 1:
            given = f"shape {loss.shape}" if hasattr(loss, "shape") else repr(loss)
            raise TypeError(f"{self._name}: the closure must return the loss as one number, got {given}")
        return float(loss)

    def _check_start(self, start: Point) -> None:
        steepest = _core.peak(start.gradient)
        if not (math.isfinite(start.loss) and math.isfinite(steepest)):
            raise FloatingPointError(f"{self._name}: the loss is {start.loss} and its largest gradient {steepest}")
