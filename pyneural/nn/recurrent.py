"""RNN, GRU and LSTM: over whole sequences, and as cells that take one step."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from pyneural import _core
from pyneural._arrays import TensorLike
from pyneural._checks import checked_layer_count, checked_number, checked_size
from pyneural._core import Tensor
from pyneural.nn import init
from pyneural.nn.batch_first import checked_batch_first
from pyneural.nn.layer import complete_once
from pyneural.nn.module import Module
from pyneural.nn.parameter import Parameter

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell"]

_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class _Recurrent(Module):
    """Holds a set of weights for each suffix of their names."""

    _gates: ClassVar[int]
    _ranks: ClassVar[tuple[int, int]]  # of an input without and with a batch
    _cell: str

    def __init__(
        self, input_size: int | None, hidden_size: int, bias: bool, suffixes: list[str], dtype: DTypeLike | None
    ) -> None:
        self.input_size = input_size
        self.hidden_size = checked_size(type(self).__name__, "hidden_size", hidden_size)
        self.bias = bool(bias)
        self._names = tuple(kind + suffix for suffix in suffixes for kind in _KINDS)
        for name in self._names:
            setattr(self, name, Parameter.unsized(dtype) if bias or name.startswith("weight") else None)
        if input_size is not None:
            self._complete((self._gates * hidden_size, input_size))

    def reset_parameters(self) -> None:
        """Draws new weights and biases, uniform within 1 / sqrt(hidden_size)."""
        bound = self.hidden_size**-0.5
        for parameter in self._weights():
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def _complete(self, weight_shape: tuple[int, ...]) -> None:
        input_size = checked_size(type(self).__name__, "input_size", weight_shape[1])
        sums, directions = self._gates * self.hidden_size, 1 + self._names[-1].endswith("reverse")
        weights = self._weights()
        for index in range(len(weights) // len(_KINDS)):
            w_ih, w_hh, *biases = weights[index * len(_KINDS) : (index + 1) * len(_KINDS)]
            inputs = input_size if index < directions else directions * self.hidden_size
            # The kernels read a matrix as (inputs, sums).
            w_ih.allocate((sums, inputs), memory_order=(1, 0))
            w_hh.allocate((sums, self.hidden_size), memory_order=(1, 0))
            for bias in biases if self.bias else ():
                bias.allocate((sums,))
        self.reset_parameters()
        self.input_size = input_size  # last, since it tells other threads that the weights are ready

    def _weights(self) -> list[Any]:
        return [getattr(self, name) for name in self._names]

    def _weights_for(self, input: TensorLike) -> list[Any]:
        if self.input_size is None:
            if np.ndim(input) not in self._ranks:
                wanted = " or ".join(map(str, self._ranks))
                raise ValueError(
                    f"{type(self).__name__}: an input of shape {np.shape(input)} must have {wanted} dimensions"
                )
            complete_once(self, lambda: (self._gates * self.hidden_size, np.shape(input)[-1]))
        return self._weights()

    def _pair(self, hx: Any) -> tuple[Any, Any]:
        """The state as (h, c)."""
        is_pair = isinstance(hx, tuple) or (self._cell == "lstm" and isinstance(hx, list))
        if hx is not None and (is_pair != (self._cell == "lstm") or (is_pair and len(hx) != 2)):
            wanted = "a pair (h, c)" if self._cell == "lstm" else "one tensor"
            got = f"{len(hx)} items" if is_pair else type(hx).__name__
            raise TypeError(
                f"{type(self).__name__}: the state must be {wanted}, got {got}; lengths are given as lengths="
            )
        return (hx[0], hx[1]) if is_pair else (hx, None)


class _Elman(_Recurrent):
    _gates = 1

    @property
    def nonlinearity(self) -> str:
        """Either "tanh" or "relu"."""
        return self._cell

    @nonlinearity.setter
    def nonlinearity(self, name: str) -> None:
        if name not in ("tanh", "relu"):
            raise ValueError(f"{type(self).__name__}: nonlinearity must be 'tanh' or 'relu', got {name!r}")
        self._cell = name


class _Stack(_Recurrent):
    _ranks = (2, 3)

    def __init__(
        self,
        input_size: int | None,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool | None = None,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        name = type(self).__name__
        self.batch_first = checked_batch_first(name, batch_first)
        self.num_layers = checked_layer_count(name, num_layers)
        self.dropout = checked_number(name, "dropout", dropout, 0, 1)
        self.bidirectional = bool(bidirectional)
        if dropout and num_layers == 1:
            warnings.warn(f"{name}: dropout acts between layers, so with num_layers=1 it does nothing", stacklevel=2)
        directions = ["", "_reverse"][: 1 + self.bidirectional]
        super().__init__(
            input_size,
            hidden_size,
            bias,
            [f"_l{layer}{way}" for layer in range(num_layers) for way in directions],
            dtype,
        )

    def forward(self, input: TensorLike, hx: Any = None, *, lengths: Any = None) -> tuple[Tensor, Any]:
        """Returns the last layer's output at each step, and every layer's last state.

        `hx` is the first state, zeros by default. With `lengths`, each sequence ends at its own: past it the input
        is never read and the output is 0.
        """
        dropout = self.dropout if self._training else 0.0
        weights = self._weights_for(input)
        output, h, c = _core.recurrent(
            self._cell, weights, self.bidirectional, self.batch_first, dropout, input, *self._pair(hx), lengths
        )
        return output, h if c is None else (h, c)

    def flatten_parameters(self) -> None:
        """For code written for PyTorch. The weights are always laid out for the kernels."""


class RNN(_Elman, _Stack):
    """Elman layers: `h = nonlinearity(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)`."""

    def __init__(
        self,
        input_size: int | None,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool | None = None,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, dtype=dtype)


class GRU(_Stack):
    """Gated recurrent units. The gates' weights are stacked in the order reset, update, new."""

    _gates, _cell = 3, "gru"


class LSTM(_Stack):
    """Long short-term memory, whose state is a pair (h, c). The gates are in the order input, forget, cell, output."""

    _gates, _cell = 4, "lstm"


class _Cell(_Recurrent):
    _ranks = (1, 2)

    def __init__(
        self, input_size: int | None, hidden_size: int, bias: bool = True, *, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias, [""], dtype)

    def forward(self, input: TensorLike, hx: Any = None) -> Any:
        """The next state, from an input of shape (batch, features) and a state of shape (batch, hidden)."""
        h, c = _core.recurrent_step(self._cell, self._weights_for(input), input, *self._pair(hx))
        return h if c is None else (h, c)


class RNNCell(_Elman, _Cell):
    """One step of an `RNN`."""

    def __init__(
        self,
        input_size: int | None,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, dtype=dtype)


class GRUCell(_Cell):
    """One step of a `GRU`."""

    _gates, _cell = 3, "gru"


class LSTMCell(_Cell):
    """One step of an `LSTM`."""

    _gates, _cell = 4, "lstm"
