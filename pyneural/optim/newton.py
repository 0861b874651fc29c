"""Newton's method, which never forms the Hessian (Nocedal and Wright, Numerical Optimization, section 7.1)."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pyneural import _core
from pyneural._checks import checked_number
from pyneural._core import Tensor
from pyneural.autograd import grad
from pyneural.nn.state import StateError
from pyneural.optim.groups import Rate
from pyneural.optim.line_search import Point, Surface
from pyneural.optim.optimizer import Parameters
from pyneural.optim.second_order import Closure, SecondOrderOptimizer
from pyneural.tensors import zeros_like

__all__ = ["Newton"]

Product = Callable[[Tensor], Tensor]


class Newton(SecondOrderOptimizer):
    """Moves by the solution of (Hessian + damping) move = -gradient, found by conjugate gradients.

    `step(closure)` makes one move, which on a quadratic bowl ends at the minimum. The closure returns the loss
    without calling `backward`. Where the loss curves downwards or a move overshoots, the move is shortened and the
    damping rises; it falls again after moves that succeed.

    Args:
        lr: The share of the move to try first.
        damping: The least damping.
        max_cg_iter: The most Hessian-vector products in one solve.
        tolerance_grad: Nothing moves once no gradient is larger.
    """

    closure_calls_backward = False

    def __init__(
        self, params: Parameters, lr: Rate = 1, damping: float = 0, max_cg_iter: int = 200, tolerance_grad: float = 0
    ) -> None:
        super().__init__(params, dict(lr=lr, damping=damping, max_cg_iter=max_cg_iter, tolerance_grad=tolerance_grad))

    def _descend(self, closure: Closure, options: Mapping[str, Any], parameters: Sequence[Tensor]) -> Any:
        state, parameters = self._state[parameters[0]], [each for each in parameters if each.requires_grad]

        def evaluate(position: Tensor) -> Point:
            loss = closure()
            gradients = grad(loss, parameters, allow_unused=True)
            return Point(position, float(loss), _core.flatten_like(parameters, gradients))

        self.zero_grad()
        loss = closure()
        gradient = self._gradient(loss, parameters)
        start = Point(_core.flatten_like(parameters, parameters), float(loss), gradient.detach())
        self._check_start(start)
        if options["lr"] == 0 or _core.peak(gradient) <= options["tolerance_grad"]:
            return loss

        def hessian_times(vector: Tensor) -> Tensor:
            if not gradient.requires_grad:
                return 0 * vector
            pieces = grad(gradient, parameters, vector, retain_graph=True, allow_unused=True)
            return _core.flatten_like(parameters, pieces)

        damping = max(state.get("damping", 0), options["damping"])
        move, damping = _solve(hessian_times, start.gradient, damping, options["max_cg_iter"])
        found = Surface(parameters, evaluate).search(
            start, move, options["lr"], flatness=math.inf, resolution=0, budget=math.inf
        )
        state["damping"] = _next_damping(damping, start.gradient, move, found.length / options["lr"])
        return loss

    def _gradient(self, loss: Any, parameters: Sequence[Tensor]) -> Tensor:
        """As one vector that can be differentiated again."""
        self._number_in(loss)
        if any(parameter.grad is not None for parameter in parameters):
            raise RuntimeError("Newton: the closure must return the loss without calling backward()")
        is_recorded = isinstance(loss, Tensor) and loss.requires_grad and parameters
        pieces = grad(loss, parameters, create_graph=True, allow_unused=True) if is_recorded else ()
        if all(piece is None for piece in pieces):
            raise RuntimeError("Newton: the closure's loss depends on none of the parameters; was it detached?")
        filled = (zeros_like(each) if piece is None else piece for each, piece in zip(parameters, pieces, strict=True))
        return _core.cat([piece.reshape(-1) for piece in filled])

    def _restore(self, states: dict[int, dict[str, Any]]) -> None:
        state = states.get(0, {})
        if set(states) - {0} or set(state) - {"damping"}:
            raise StateError(f"Newton: the state is another optimizer's; it holds {list(state)}")
        super()._restore({0: {name: checked_number("Newton", name, value, 0) for name, value in state.items()}})


def _solve(hessian_times: Product, gradient: Tensor, damping: float, most_products: int) -> tuple[Tensor, float]:
    """A move downhill, and the damping that it took to make the curvature positive."""
    size = _core.peak(gradient)
    downhill = gradient / -size  # so that no square overflows
    enough = _core.dot(downhill, downhill) * float(np.finfo(gradient.dtype).eps) ** 2
    move = None
    residual = direction = downhill
    square = _core.dot(residual, residual)
    for _ in range(most_products):
        product = _core.combine(1, hessian_times(direction), damping, direction)
        curvature = _core.dot(direction, product)
        if not math.isfinite(curvature):
            raise FloatingPointError(f"Newton: a second derivative of the loss is {curvature}")
        if curvature <= 0:
            # Start again, with that direction curving up as much as it curved down. A flat loss gets a unit move.
            damping = 2 * (damping - curvature / _core.dot(direction, direction)) or size
            move, residual, direction, square = None, downhill, downhill, _core.dot(downhill, downhill)
            continue
        length = square / curvature
        move = length * direction if move is None else _core.combine(1, move, length, direction)
        residual = _core.combine(1, residual, -length, product)
        square, before = _core.dot(residual, residual), square
        if square <= enough:
            break
        direction = _core.combine(1, residual, square / before, direction)
    return size * (downhill / damping if move is None else move), damping


def _next_damping(damping: float, gradient: Tensor, move: Tensor, share_taken: float) -> float:
    """After a shortened move, enough that the curvature along it would have given that length."""
    square = _core.dot(move, move)
    if share_taken >= 1 or not 0 < square < math.inf:
        return damping / 4
    if share_taken == 0:  # rounding hides any gain, and more damping would only slow a later step
        return damping
    return damping + max(-_core.dot(gradient, move) / square, 0) * min(1 / share_taken - 1, 1e3)
