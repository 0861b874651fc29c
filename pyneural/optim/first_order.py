"""The first-order optimizers, with PyTorch's arguments and maths. `lr` may also be a function of the step count."""

from typing import Any

from pyneural._core import Tensor
from pyneural.optim.fused import FusedOptimizer
from pyneural.optim.groups import Rate
from pyneural.optim.optimizer import Parameters

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "RMSprop"]


class SGD(FusedOptimizer):
    """Gradient descent, with optional momentum."""

    _rule, _moments = "sgd", ("momentum_buffer",)

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            dict(
                lr=lr,
                momentum=momentum,
                dampening=dampening,
                weight_decay=weight_decay,
                nesterov=nesterov,
                maximize=maximize,
            ),
        )


class Adam(FusedOptimizer):
    """Steps by the running mean of the gradient over the root of its running mean square."""

    _rule, _moments = "adam", ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad, maximize=maximize)
        super().__init__(params, dict(options, decoupled_weight_decay=decoupled_weight_decay))


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, and not through the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)


class Adagrad(FusedOptimizer):
    """Divides each step by the root of the sum of all squared gradients so far."""

    _rule, _moments = "adagrad", ("sum",)

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        options = dict(lr=lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps, maximize=maximize)
        super().__init__(params, dict(options, initial_accumulator_value=initial_accumulator_value))

    def _checked_state(self, parameter: Tensor, state: dict[str, Any]) -> tuple[int, list[Any]]:
        step, moments = super()._checked_state(parameter, state)
        return (step, moments) if step else (0, [None] * len(moments))  # our first step adds the initial value itself


class Adadelta(FusedOptimizer):
    """Scales each step by the size of recent steps over the size of recent gradients."""

    _rule, _moments = "adadelta", ("square_avg", "acc_delta")

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize))


class RMSprop(FusedOptimizer):
    """Divides each step by the root of the gradient's running mean square."""

    _rule, _moments = "rmsprop", ("square_avg", "momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: Parameters,
        lr: Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum, centered=centered)
        super().__init__(params, dict(options, maximize=maximize))
