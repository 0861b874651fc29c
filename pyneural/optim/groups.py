"""A set of parameters that share options."""

import math
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, TypeAlias

from pyneural._checks import checked_number

if TYPE_CHECKING:
    from pyneural.optim.optimizer import Optimizer


Rate: TypeAlias = float | Callable[[int], float]


def rate_at(rate: Rate, step: int) -> float:
    if not callable(rate):
        return rate
    value = rate(step)
    is_plainly_good = type(value) is float and 0 <= value < math.inf  # the full check costs more than a schedule
    return value if is_plainly_good else checked_number("the schedule", f"lr at step {step}", value, 0)


class ParamGroup(MutableMapping[str, Any]):
    """Reads like PyTorch's dict. A new option is checked and takes effect at once, and "lr" reads as a number."""

    def __init__(self, optimizer: "Optimizer", index: int) -> None:
        self._optimizer, self._index = optimizer, index

    @property
    def options(self) -> dict[str, Any]:
        """As they were given: "lr" may be a function."""
        return self._optimizer._options[self._index]

    @property
    def is_scheduled(self) -> bool:
        """Whether its rate is a function of the step count."""
        return callable(self.options.get("lr"))

    def __getitem__(self, name: str) -> Any:
        return rate_at(self.options["lr"], self._optimizer.steps_taken) if name == "lr" else self.options[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "params":
            raise KeyError("a group's parameters cannot be replaced; use add_param_group")
        self._optimizer._options[self._index] = self._optimizer._checked({**self.options, name: value})
        self._optimizer._configure(self._index)

    def __delitem__(self, name: str) -> None:
        if name == "params" or name in self._optimizer.defaults:
            raise KeyError(f"a group cannot do without {name!r}")
        del self.options[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.options)

    def __len__(self) -> int:
        return len(self.options)

    def __repr__(self) -> str:
        return repr({name: value for name, value in self.options.items() if name != "params"})
