"""One step of each optimizer against PyTorch's, on the parameters of three dense layers."""

from functools import partial
from typing import Any

from bench.case import Case, Work
from bench.versus_torch import at_sizes, custom, optimizer


def clipping(shapes: list[tuple[int, ...]], m: Any) -> Work:
    parameters = [m.nn.Parameter(m.zeros(*shape)) for shape in shapes]
    for parameter in parameters:
        parameter.grad = m.randn(*parameter.shape)
    return lambda: m.nn.utils.clip_grad_norm_(parameters, 1.0)


def lbfgs(d: int, m: Any) -> Work:
    """Ten iterations from the same start, on a bowl too narrow to finish in them."""
    curvature, start = m.linspace(1, 1000, d * d), m.ones(d * d)

    def minimize() -> None:
        w = m.nn.Parameter(start.clone())
        solver = m.optim.LBFGS([w], max_iter=10, line_search_fn="strong_wolfe")

        def closure() -> Any:
            solver.zero_grad()
            loss = (curvature * w * w).mean()
            loss.backward()
            return loss

        solver.step(closure)

    return minimize


def cases(d: int) -> list[Case]:
    shapes = [(d, d), (d,)] * 3
    return [
        optimizer("SGD", "SGD", shapes, lr=1e-3),
        optimizer("SGD-momentum", "SGD", shapes, lr=1e-3, momentum=0.9),
        optimizer("SGD-nesterov", "SGD", shapes, lr=1e-3, momentum=0.9, nesterov=True, weight_decay=1e-4),
        *(optimizer(kind, kind, shapes) for kind in ("Adam", "AdamW", "Adagrad", "Adadelta", "RMSprop")),
        custom("LBFGS", partial(lbfgs, d)),
        custom("clip_grad_norm_", partial(clipping, shapes)),
    ]


CASES = at_sizes(cases, small=(64,), large=(1024,))
