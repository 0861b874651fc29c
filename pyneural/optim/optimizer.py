"""What all optimizers share: groups of parameters, the step count that schedules read, and saved state."""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pyneural import _core
from pyneural._arrays import row_major_copy
from pyneural._checks import checked_number
from pyneural._core import Tensor
from pyneural.nn.native import is_built_in
from pyneural.nn.state import StateError
from pyneural.optim.groups import ParamGroup, Rate, rate_at

__all__ = ["ClosureOptimizer", "Optimizer"]

Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


_NEWER_OPTIONS = ("maximize", "decoupled_weight_decay")  # which the states of older PyTorch releases lack


class Optimizer:
    """The base of all optimizers. One of your own overrides `step`, and keeps what it needs in `state[parameter]`."""

    closure_calls_backward = True
    """If not, the closure only returns the loss, and `step` differentiates it as often as it needs."""

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor | set) or not isinstance(params, Iterable) or hasattr(params, "parameters"):
            raise TypeError(
                f"{self._name}: expected model.parameters(), tensors or groups, got {type(params).__name__}"
            )
        given: list[Any] = list(params)
        if not given:
            raise ValueError(f"{self._name}: got no parameters")
        self.defaults = self._checked(defaults)
        self._options: list[dict[str, Any]] = []  # of each group
        self._state: dict[Tensor, dict[str, Any]] = defaultdict(dict)
        self._native = _core.Optimizer()
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    def __init_subclass__(cls) -> None:
        if "step" in vars(cls) and not is_built_in(cls):
            cls.step = _counted(cls.step)  # type: ignore[method-assign]

    @property
    def _name(self) -> str:
        return type(self).__name__

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters. `closure` computes the loss and its gradients again, and its result is returned."""
        raise NotImplementedError(f"{self._name} has no step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients or, with False, fills them with zeros."""
        if set_to_none:
            return self._native.zero_grad()
        for parameter in self.parameters():
            if parameter.grad is not None:
                parameter.grad = parameter.grad.detach().zero_()
        return None

    # Groups and options

    @property
    def param_groups(self) -> tuple[ParamGroup, ...]:
        """The groups, whose options can be read and set. `add_param_group` adds one."""
        return tuple(ParamGroup(self, index) for index in range(len(self._options)))

    def parameters(self) -> list[Tensor]:
        """The parameters of all groups."""
        return [parameter for options in self._options for parameter in options["params"]]

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Adds "params", with options of their own."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError(f"{self._name}: a group is a dict with the key 'params', got {param_group!r}")
        unknown = [name for name in param_group if name not in (*self.defaults, "params", "name")]
        if unknown and is_built_in(type(self)):
            raise ValueError(f"{self._name} has no option {unknown[0]!r}; it has {', '.join(self.defaults)}")
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError(f"{self._name}: a set's order changes from run to run, so its state could not be loaded")
        listed = [given] if isinstance(given, Tensor) else list(given)
        for parameter in listed:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"{self._name}: can only train tensors, got {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError(
                    f"{self._name}: a tensor of shape {parameter.shape} is the result of an op, not a leaf"
                )
        parameters = tuple(dict.fromkeys(listed))
        if not set(parameters).isdisjoint(self.parameters()):
            raise ValueError(f"{self._name}: a parameter is in more than one group")
        self._add_group(self._checked({**self.defaults, **param_group, "params": parameters}))

    def _add_group(self, options: dict[str, Any]) -> None:
        self._options.append(options)
        self._native.add_group(options["params"])
        self._configure(len(self._options) - 1)

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        """The options as they will be kept, or an error."""
        if "lr" not in options or callable(options["lr"]):
            return options
        return {**options, "lr": checked_number(self._name, "lr", options["lr"], 0)}

    def _configure(self, index: int) -> None:
        """Hears that a group's options have changed."""

    @property
    def lr(self) -> Any:
        """The first group's present learning rate. Setting it, to a number or a schedule, sets every group's."""
        return self.param_groups[0]["lr"]

    @lr.setter
    def lr(self, rate: Rate) -> None:
        for group in self.param_groups:
            group["lr"] = rate

    @property
    def steps_taken(self) -> int:
        """What a schedule is a function of."""
        return self._native.steps_taken

    # For the native training loop

    def _native_step(self) -> _core.Optimizer | None:
        """What does the same as `step()` without Python, if anything does."""
        return None

    def _upcoming_rates(self, count: int) -> NDArray[np.float64] | None:
        """Each group's rate for the next steps, as (count, groups). None if no group has a schedule."""
        if not any(group.is_scheduled for group in self.param_groups):
            return None
        steps = range(self.steps_taken, self.steps_taken + count)
        rates = [rate_at(options["lr"], step) for step in steps for options in self._options]
        return np.array(rates).reshape(count, len(self._options))

    # State

    @property
    def state(self) -> Mapping[Tensor, Any]:
        """What it keeps for each parameter."""
        return self._state

    def _restore(self, states: dict[int, dict[str, Any]]) -> None:
        """Takes over the states of the parameters at these places, or raises and changes nothing."""
        parameters = self.parameters()
        self._state = defaultdict(dict, {parameters[index]: _revived(state) for index, state in states.items()})

    def state_dict(self) -> dict[str, Any]:
        """Copies of the state and options, in PyTorch's form. A schedule is code, so only its present rate is there."""
        places = {parameter: index for index, parameter in enumerate(self.parameters())}
        return {
            "state": {places[parameter]: _stored(state) for parameter, state in self.state.items() if state},
            "param_groups": [
                _stored({**group, "params": [places[parameter] for parameter in group["params"]]})
                for group in self.param_groups
            ],
            "steps_taken": self.steps_taken,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Goes on from a `state_dict`, ours or PyTorch's. A group that has a schedule keeps it."""
        if not {"state", "param_groups"} <= set(state_dict):
            raise StateError(f"{self._name}: expected an optimizer's state_dict, got the keys {list(state_dict)[:8]}")
        saved = list(state_dict["param_groups"])
        theirs, ours = ([len(group["params"]) for group in groups] for groups in (saved, self.param_groups))
        if theirs != ours:
            raise StateError(f"{self._name}: the state has groups of {theirs} parameters, but this optimizer of {ours}")
        options = [self._loaded_options(group, other) for group, other in zip(self.param_groups, saved, strict=True)]
        states = {int(index): dict(state) for index, state in state_dict["state"].items()}
        if not set(states) <= set(range(sum(ours))):
            raise StateError(f"{self._name}: the state names parameters {sorted(states)}, but there are {sum(ours)}")
        steps = int(
            state_dict.get("steps_taken", max((int(state.get("step", 0)) for state in states.values()), default=0))
        )
        self._restore(states)
        self._native.steps_taken = steps
        self._options = options
        for index in range(len(options)):
            self._configure(index)

    def _loaded_options(self, group: ParamGroup, saved: Mapping[str, Any]) -> dict[str, Any]:
        missing = [name for name in self.defaults if name not in (*saved, *_NEWER_OPTIONS)]
        if missing:
            raise StateError(f"{self._name}: the state is another optimizer's; it lacks {', '.join(missing)}")
        own = ("params", "lr") if group.is_scheduled else ("params",)
        loaded = {name: _revived(value) for name, value in saved.items() if name not in own}
        return self._checked({**group.options, **loaded})

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("_native", "_options", "_state")}
        return {"own": own, "groups": self._options, "saved": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["own"], _native=_core.Optimizer(), _options=[], _state=defaultdict(dict))
        for options in state["groups"]:
            self._add_group(options)
        self._restore(state["saved"]["state"])
        self._native.steps_taken = state["saved"]["steps_taken"]

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self.param_groups))})"


class ClosureOptimizer(Optimizer):
    """One whose `step(closure)` computes the loss several times."""


def _counted(step: Callable[..., Any]) -> Callable[..., Any]:
    """A user's own step, made to advance the schedules."""

    @functools.wraps(step)
    def counting(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        before = self.steps_taken
        result = step(self, *args, **kwargs)
        self._native.steps_taken = max(self.steps_taken, before + 1)
        return result

    return counting


def _stored(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _stored(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_stored(item) for item in value]
    return row_major_copy(value) if isinstance(value, Tensor | np.ndarray) else copy.deepcopy(value)


def _revived(value: Any) -> Any:
    """Float arrays become tensors again."""
    if isinstance(value, dict):
        return {name: _revived(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_revived(item) for item in value]
    is_tensor = isinstance(value, np.ndarray) and value.dtype in (np.float32, np.float64)
    return _core.copy_of(value, value.dtype) if is_tensor else copy.deepcopy(value)
