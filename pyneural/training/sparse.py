"""Lets a model that starts with a Linear layer read a wide sparse matrix without making it dense."""

from __future__ import annotations

from pyneural import _core, nn
from pyneural.training.checks import layers_in_order
from pyneural.training.sources import Rows, Source, SparseSource

# Up to here, the dense product is about as quick.
_WIDEST_DENSE = 128


class SparseModel:
    def __init__(self, source: SparseSource, first: nn.Linear, rest: list[_core.Step]) -> None:
        self._source, self._first, self._rest = source, first, rest

    def inference_batch_size(self) -> int:
        entries_in_row = self._source.matrix.nnz // max(len(self._source), 1)
        return _core.inference_batch_size((len(self._source), entries_in_row), False)

    def step_for(self, rows: Rows) -> _core.Step:
        """The whole model, as a function of the places of these rows: 0, 1, 2..."""
        part, first = self._source.select(rows), self._first
        head = _core.sparse_linear_step(part.indptr, part.indices, part.data, part.shape[1], first.weight, first.bias)
        return _core.chain([head, *self._rest])


def sparse_model(model: nn.Module, inputs: list[Source]) -> SparseModel | None:
    source = inputs[0]
    if len(inputs) > 1 or not isinstance(source, SparseSource) or len(source.shape) != 2:
        return None
    if source.shape[1] <= _WIDEST_DENSE or model._native() is None:
        return None
    layers = layers_in_order(model)
    if not layers or type(layers[0]) is not nn.Linear:
        return None
    return SparseModel(source, layers[0], [step for layer in layers[1:] if (step := layer._native()) is not None])
