"""A set of parameters that share options."""

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from pyneural._checks import checked_number

if TYPE_CHECKING:
    from pyneural.optim.optimizer import Optimizer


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

    def rate_at(self, step: int) -> float:
        """The learning rate of a step."""
        rate = self.options["lr"]
        return checked_number("the schedule", f"lr at step {step}", rate(step), 0) if callable(rate) else float(rate)

    def __getitem__(self, name: str) -> Any:
        return self.rate_at(self._optimizer.steps_taken) if name == "lr" else self.options[name]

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
