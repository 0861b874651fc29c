"""The base of the optimizers whose step is one native pass over all parameters."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from pyneural import _core
from pyneural._arrays import as_numbers
from pyneural._checks import checked_number
from pyneural._core import Tensor
from pyneural.autograd import enable_grad
from pyneural.nn.parameter import is_unsized
from pyneural.nn.state import StateError
from pyneural.optim.groups import rate_at
from pyneural.optim.optimizer import Optimizer

_FLAGS = ("nesterov", "amsgrad", "centered", "maximize", "decoupled_weight_decay")
_FRACTIONS = ("rho", "alpha", "dampening")


class FusedOptimizer(Optimizer):
    _rule: ClassVar[str]
    _moments: ClassVar[tuple[str, ...]]  # PyTorch's names, in the order of csrc/kernels/update.h
    _is_scheduled = False

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters that have a gradient. `closure`, if given, runs first, and its result is returned."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        if self._is_scheduled:
            for index, options in enumerate(self._options):
                self._native.set_rate(index, rate_at(options["lr"], self.steps_taken))
        self._native.step()
        return loss

    def _native_step(self) -> _core.Optimizer | None:
        is_own = getattr(self.step, "__func__", None) is FusedOptimizer.step
        return self._native if is_own and getattr(self.zero_grad, "__func__", None) is Optimizer.zero_grad else None

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        checked = dict(super()._checked(options))
        for name in checked.keys() & {"eps", "weight_decay", "momentum", "lr_decay", "initial_accumulator_value"}:
            checked[name] = checked_number(self._name, name, checked[name], 0)
        for name in checked.keys() & _FRACTIONS:
            checked[name] = checked_number(self._name, name, checked[name], 0, 1)
        for name in checked.keys() & _FLAGS:
            checked[name] = bool(checked[name])
        if "betas" in checked:
            checked["betas"] = tuple(checked_number(self._name, "betas", beta, 0, 1) for beta in checked["betas"])
            if len(checked["betas"]) != 2 or 1 in checked["betas"]:
                raise ValueError(f"{self._name}: betas must be two numbers below 1, got {options['betas']}")
        if checked.get("nesterov") and (checked["momentum"] == 0 or checked["dampening"] != 0):
            raise ValueError(
                f"{self._name}: nesterov needs a momentum and no dampening, "
                f"got momentum={checked['momentum']} and dampening={checked['dampening']}"
            )
        return checked

    def _configure(self, index: int) -> None:
        group = self.param_groups[index]
        beta1, beta2 = group.get("betas", (0, group.get("rho", group.get("alpha", 0))))
        self._native.set_options(index, self._rule, {**group, "beta1": beta1, "beta2": beta2})
        self._is_scheduled = any(group.is_scheduled for group in self.param_groups)

    @property
    def state(self) -> Mapping[Tensor, Mapping[str, Any]]:
        """Each parameter's step count and moments. The arrays share the optimizer's memory; the rest is read-only."""
        states = {}
        for index, parameter in enumerate(self.parameters()):
            step, moments = self._native.state(index)
            kept = {name: moment for name, moment in zip(self._moments, moments, strict=False) if moment is not None}
            states[parameter] = MappingProxyType({"step": step, **kept} if step else {})
        return MappingProxyType(states)

    def _restore(self, states: dict[int, dict[str, Any]]) -> None:
        restored = [
            self._checked_state(parameter, states.get(index, {})) for index, parameter in enumerate(self.parameters())
        ]
        for index, (step, moments) in enumerate(restored):
            self._native.set_state(index, step, moments)

    def _checked_state(self, parameter: Tensor, state: dict[str, Any]) -> tuple[int, list[Any]]:
        moments = {name: as_numbers(value) for name, value in state.items() if name != "step" and value is not None}
        for name, moment in moments.items():
            if name not in self._moments:
                raise StateError(f"{self._name}: the state is another optimizer's; it holds {name!r}")
            if moment.dtype.kind != "f" or (moment.shape != parameter.shape and not is_unsized(parameter)):
                raise StateError(
                    f"{self._name}: {name} is {moment.dtype} {moment.shape}, for a parameter of shape {parameter.shape}"
                )
        step = int(np.asarray(state.get("step", bool(moments))))  # PyTorch's SGD keeps no count
        if step < 0:
            raise StateError(f"{self._name}: a step count is {step}")
        return step, [moments.get(name) for name in (*self._moments, "", "")[:3]]
