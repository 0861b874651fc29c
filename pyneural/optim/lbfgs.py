"""Limited-memory BFGS (Nocedal and Wright, Numerical Optimization, section 7.2)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pyneural import _core
from pyneural._core import Tensor
from pyneural.nn.parameter import is_unsized
from pyneural.nn.state import StateError
from pyneural.optim.groups import Rate
from pyneural.optim.line_search import Point, Surface
from pyneural.optim.optimizer import Parameters
from pyneural.optim.second_order import Closure, SecondOrderOptimizer

__all__ = ["LBFGS"]


class LBFGS(SecondOrderOptimizer):
    """Estimates the curvature from its last `history_size` moves, and searches along each direction.

    `step(closure)` makes up to `max_iter` moves. The closure clears the gradients, computes the loss, calls its
    `backward` and returns it.

    Args:
        lr: The length that each search tries first.
        max_eval: Calls of the closure in a step; 1.25 times `max_iter` if left out. A search that has found no lower
            point by then goes on until it does.
        tolerance_grad: A step ends when no gradient is larger.
        tolerance_change: A step ends when the loss, or every parameter, changes by less.
        line_search_fn: None or "strong_wolfe", which mean the same.
    """

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = self._checked({"max_iter": max_iter})["max_iter"] * 5 // 4 if max_eval is None else max_eval
        limits = dict(max_iter=max_iter, max_eval=max_eval, history_size=history_size)
        tolerances = dict(tolerance_grad=tolerance_grad, tolerance_change=tolerance_change)
        super().__init__(params, dict(lr=lr, **limits, **tolerances, line_search_fn=line_search_fn))

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("line_search_fn") not in (None, "strong_wolfe"):
            raise ValueError(f"LBFGS: line_search_fn must be None or 'strong_wolfe', got {options['line_search_fn']!r}")
        return super()._checked(options)

    def _descend(self, closure: Closure, options: Mapping[str, Any], parameters: Sequence[Tensor]) -> Any:
        def point_of(loss: Any, position: Tensor) -> Point:
            value, gradients = self._number_in(loss), [parameter.grad for parameter in parameters]
            if all(gradient is None for gradient in gradients):
                raise RuntimeError("LBFGS: no parameter has a gradient; the closure must call loss.backward()")
            return Point(position, value, _core.flatten_like(parameters, gradients))

        def evaluate(position: Tensor) -> Point:
            self.zero_grad()
            return point_of(closure(), position)

        self.zero_grad()
        first_loss = closure()
        point = point_of(first_loss, _core.flatten_like(parameters, parameters))
        self._check_start(point)
        state = self._state[parameters[0]]
        memory = Memory(options["history_size"], state, point.gradient)
        surface = Surface(parameters, evaluate)
        limits = {name: options[name] for name in ("lr", "max_eval", "tolerance_grad", "tolerance_change")}
        for count, reached in enumerate(moves(surface, point, memory, **limits), 1):
            state["n_iter"] = state.get("n_iter", 0) + 1
            if count == options["max_iter"] or point.loss - reached.loss < options["tolerance_change"]:
                break
            point = reached
        state["func_evals"] = state.get("func_evals", 0) + surface.evaluations
        return first_loss

    def _restore(self, states: dict[int, dict[str, Any]]) -> None:
        """PyTorch's state has the same history, and more that follows from it."""
        state, parameters = states.get(0, {}), self.parameters()
        if set(states) - {0} or (state and "func_evals" not in state and "old_stps" not in state):
            raise StateError(f"LBFGS: the state is another optimizer's; it holds {list(state)}")
        steps, changes = ([np.asarray(each) for each in state.get(name) or []] for name in ("old_stps", "old_dirs"))
        forms = {(vector.shape, vector.dtype.name) for vector in steps + changes}
        if any(map(is_unsized, parameters)):
            size = steps[0].size if steps else 0
        else:
            size = sum(parameter.numel() for parameter in parameters)
        if len(steps) != len(changes) or not forms <= {((size,), "float32"), ((size,), "float64")}:
            raise StateError(f"LBFGS: the state's history holds {sorted(forms)}, for {size} parameter values")
        counts: dict[str, Any] = {name: int(state[name]) for name in ("n_iter", "func_evals") if name in state}
        super()._restore({0: {**counts, "old_stps": steps, "old_dirs": changes}} if state else {})


class Memory:
    """The last moves, and how each changed the gradient. They are kept in `state`, under PyTorch's names."""

    def __init__(self, size: int, state: dict[str, Any], like: Tensor) -> None:
        pairs = zip(state.get("old_stps", [])[-size:], state.get("old_dirs", [])[-size:], strict=True)
        self._size = size
        self._steps: list[Tensor] = []
        self._changes: list[Tensor] = []
        self._products: list[float] = []
        self._scale = 1.0
        state.update(old_stps=self._steps, old_dirs=self._changes)
        for step, change in pairs:
            self.learn(step.to(like.dtype), change.to(like.dtype))

    def __len__(self) -> int:
        return len(self._steps)

    def learn(self, step: Tensor, change: Tensor) -> None:
        """Ignores a move along which the loss did not curve upwards, since the estimate must stay positive."""
        product, square = _core.dot(step, change), _core.dot(change, change)
        if 0 < product < math.inf and 0 < square < math.inf:
            self.keep(self._size - 1)
            self._steps.append(step)
            self._changes.append(change)
            self._products.append(product)
            self._scale = product / square

    def keep(self, count: int) -> None:
        """Forgets all but the last moves."""
        excess = max(len(self) - count, 0)
        del self._steps[:excess], self._changes[:excess], self._products[:excess]

    def direction(self, gradient: Tensor) -> Tensor:
        """Without a history it is straight downhill, and short enough to be safe."""
        scale = self._scale if self._steps else min(1, 1 / gradient.abs().sum().item())
        return _core.quasi_newton_direction(gradient, self._steps, self._changes, self._products, scale)


def moves(
    surface: Surface,
    point: Point,
    memory: Memory,
    *,
    lr: float,
    max_eval: int,
    tolerance_grad: float,
    tolerance_change: float,
) -> Iterator[Point]:
    """Moves the parameters again and again, until the limits are reached or no lower point can be found."""
    while lr > 0 and _core.peak(point.gradient) > tolerance_grad:
        direction = memory.direction(point.gradient)
        length, reached = 0.0, point
        if _core.dot(point.gradient, direction) < 0:
            length, _, reached = surface.search(
                point, direction, lr, flatness=0.9, resolution=tolerance_change, budget=max_eval
            )
        if length:
            step = _core.combine(1, reached.position, -1, point.position)
            memory.learn(step, _core.combine(1, reached.gradient, -1, point.gradient))
            yield (point := reached)
            if _core.peak(step) <= tolerance_change:
                return
        elif len(memory):
            memory.keep(0)  # it has misled the search, and would again
        else:
            return
        if surface.evaluations >= max_eval:
            return
