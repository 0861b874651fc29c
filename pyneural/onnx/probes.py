"""Inputs like the example, of other sizes and values, and which of their sizes the model leaves free."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pyneural import _core
from pyneural._arrays import as_numbers
from pyneural.nn import Module
from pyneural.onnx.recording import Array, ExportError, Recording
from pyneural.tensors import tensor
from pyneural.training.data import dtype_of

Place: TypeAlias = tuple[int, int]  # an input, and one of its axes
Sizes: TypeAlias = Mapping[Place, int]

_PASSES = 5  # two settle how one size follows from another, and the rest check it
_FARTHEST, _MOST_BYTES = 1100, 64 << 20


@dataclass
class Dimension:
    """Axes that change together, and sizes at which the model runs."""

    name: str
    places: tuple[Place, ...]
    sizes: list[int]
    is_optional: bool = False  # an image's size, or a count of features: it may be fixed if the model needs that


class Probes:
    def __init__(self, model: Module, example: Any) -> None:
        given = example if isinstance(example, tuple) else (example,)
        self.model = model
        self.arrays = [np.asarray(x.toarray() if hasattr(x, "toarray") else x) for x in given]
        if not given or any(array.ndim == 0 or array.size == 0 for array in self.arrays):
            raise ExportError(
                f"the example must be a batch with values in it, got shapes {[x.shape for x in self.arrays]}"
            )
        self._dtype = dtype_of(model)
        self._random = np.random.default_rng(0)
        self._run(self._resized({}))  # sizes lazy layers, and lets a bad example raise its own error

    def free_dimensions(self) -> list[Dimension]:
        rows = len(self.arrays[0])
        left = [(index, axis) for index, array in enumerate(self.arrays) for axis in range(array.ndim)]
        counts = range(1, len(self.arrays) + 3)
        # The rows are mostly on each input's first axis, but a recurrent layer's state has them on its second.
        first_axes = tuple(place for place in left if place[1] == 0 and self._size(place) == rows)
        others = (places for count in counts for places in self._alike(left, count) if (0, 0) in places)
        grown = (
            places for places in itertools.chain([first_axes], others) if self._runs_on(dict.fromkeys(places, rows + 1))
        )
        batch = next((self._dimension(places, {}) for places in grown), None)
        is_time_first = any(getattr(module, "batch_first", True) is False for module in self.model.modules())
        if not batch and not is_time_first:
            raise ExportError(
                f"the model runs on the example's {rows} rows but not on {rows + 1}, so it has frozen the batch size; "
                "take sizes from the input's shape, or write -1 for them"
            )
        free = [batch] if batch else []
        # With more than one row, a size of 1 that broadcasts does not pass for a fixed one.
        base = {place: min(batch.sizes) for place in batch.places} if batch else {}
        for count in counts:
            left = [place for place in left if not any(place in found.places for found in free)]
            for places in self._alike(left, count):
                is_taken = any(place in found.places for found in free for place in places)
                if not is_taken and (dimension := self._dimension(places, base)):
                    free.append(dimension)
        self._name(free, is_time_first)
        return free

    def recordings(self, free: list[Dimension]) -> list[Recording]:
        """The first has the example's values. No two dimensions change alike, so a size shows which one it follows."""
        columns: list[tuple[int, ...]] = []
        for dimension in free:
            orders = [tuple(self._random.permutation(np.resize(dimension.sizes, _PASSES)).tolist()) for _ in range(20)]
            columns.append(
                min(orders, key=lambda own: max((abs(np.corrcoef(own, other)[0, 1]) for other in columns), default=0))
            )
        lowest = [self._lowest_value(index) for index in range(len(self.arrays))]
        recordings = [
            self._record(_by_place(free, [column[index] for column in columns]), lowest if index else [])
            for index in range(_PASSES)
        ]
        least = [min(dimension.sizes) for dimension in free]
        for index, dimension in enumerate(free):
            if not dimension.is_optional:
                recordings += self._far_out(_by_place(free, least), dimension, recordings[0], columns[index][0], lowest)
            single = _by_place(free, least) | dict.fromkeys(dimension.places, 1)
            if (
                dimension.name == "batch"
                and self._runs_on(single)
                and _arithmetic(self._record(single, [])) != _arithmetic(recordings[0])
            ):
                raise ExportError(
                    "the model's Python runs other ops on one row than on more, and the graph would freeze one way; "
                    "it cannot loop or branch on a size"
                )
        return recordings

    def _far_out(
        self, sizes: Sizes, dimension: Dimension, known: Recording, known_size: int, lowest: list[int | None]
    ) -> list[Recording]:
        """One more pass, as far along a dimension as the model and memory allow, to find limits in its Python."""
        held = sum(known.arrays[place].nbytes for place in known.from_input)
        size = min(_FARTHEST, _MOST_BYTES * known_size // held)
        while size > max(dimension.sizes):
            far = {**sizes, **dict.fromkeys(dimension.places, size)}
            if self._runs_on(far):
                return [self._record(far, lowest)]
            size //= 2
        return []

    def _record(self, sizes: Sizes, lowest: list[int | None]) -> Recording:
        """With no `lowest` values, it keeps the example's."""
        arrays = [self._varied(*pair) for pair in itertools.zip_longest(self._resized(sizes), lowest)]
        try:
            return Recording(self.model, self._arguments(arrays))
        except ExportError:
            raise
        except Exception as error:
            raise ExportError(f"recording the model on shapes {[x.shape for x in arrays]} failed: {error}") from error

    def _size(self, place: Place) -> int:
        return int(self.arrays[place[0]].shape[place[1]])

    def _alike(self, places: list[Place], count: int) -> Iterator[tuple[Place, ...]]:
        for _, group in itertools.groupby(sorted(places, key=self._size), self._size):
            yield from itertools.combinations(group, count)

    def _dimension(self, places: tuple[Place, ...], base: Sizes) -> Dimension | None:
        def runs(size: int) -> bool:
            return size > 1 and self._runs_on({**base, **dict.fromkeys(places, size)})

        # Pooling lets a fixed size vary a little, so a free one must go far. It may have a limit, or come in multiples.
        n = self._size(places[0])
        far = next(filter(runs, [2 * n + 3, 2 * n, n // 2]), None)
        if far is None:
            return None
        others = dict.fromkeys([n + 1, n // 2 + 1, n - 1, n + 2, n + 5, 3 * n, 4 * n, n // 4, n - 2])
        sizes = [far, *itertools.islice(filter(runs, (size for size in others if size not in (n, far))), 3)]
        return Dimension("", places, [*sizes, n] if n > 1 else sizes)

    def _name(self, free: list[Dimension], is_time_first: bool) -> None:
        for dimension in free:
            index, axis = dimension.places[0]
            rank = self.arrays[index].ndim
            names = (
                ["batch", "channels", "height", "width"]
                if rank == 4
                else ["length", "batch"]
                if is_time_first and rank > 1
                else ["batch"]
            )
            is_features = rank == 3 and axis == 2 and any((index, 1) in other.places for other in free)
            name = names[axis] if axis < len(names) else "features" if is_features else "length"
            dimension.is_optional = name not in ("batch", "length")
            dimension.name = f"{name}_{index}_{axis}" if any(other.name == name for other in free) else name

    def _resized(self, sizes: Sizes) -> list[Array]:
        arrays = [as_numbers(array) for array in self.arrays]
        for (index, axis), size in sizes.items():
            before = self._size((index, axis))
            arrays[index] = arrays[index].take(np.arange(size) % before, axis)
            # Lengths and positions must stay inside an axis that shrinks.
            for other, array in enumerate(arrays):
                if size < before and other != index and array.dtype == np.int64 and array.max() <= before:
                    arrays[other] = np.minimum(array, max(size - 1, 1))
        return arrays

    def _varied(self, array: Array, lowest: int | None) -> Array:
        """Ids stay within the example's, which are known to be valid. They go down to 0, the usual padding."""
        if lowest is None:
            return array
        if array.dtype == bool:
            return np.asarray(self._random.random(array.shape) < 0.5)
        if array.dtype.kind != "f":
            return np.where(
                array < 0, array, self._random.integers(lowest, np.maximum(array, 1), endpoint=True)
            ).astype(array.dtype)
        spread = float(np.abs(array[np.isfinite(array)]).max(initial=0)) or 1.0
        outliers = np.where(self._random.random(array.shape) < 0.02, 1e6, 1)  # or a clip would pass for a copy
        return np.asarray(array + spread * outliers * self._random.standard_normal(array.shape))

    def _lowest_value(self, index: int) -> int | None:
        """0, or 1 for lengths. None if the model takes no other values than the example's."""
        for lowest in (0, 1):
            arrays = self._resized({})
            varied = self._varied(arrays[index], lowest)
            trials = (
                [np.where(varied < 0, varied, lowest).astype(varied.dtype), varied]
                if varied.dtype.kind in "iu"
                else [varied]
            )
            if all(self._runs([*arrays[:index], trial, *arrays[index + 1 :]]) for trial in trials):
                return lowest
        return None

    def _arguments(self, arrays: list[Array]) -> list[Any]:
        return [tensor(array, self._dtype) if array.dtype.kind == "f" else array.copy() for array in arrays]

    def _run(self, arrays: list[Array]) -> None:
        with _core.Evaluating():
            self.model(*self._arguments(arrays))

    def _runs(self, arrays: list[Array]) -> bool:
        try:
            self._run(arrays)
        except Exception:  # a model may refuse an input in any way
            return False
        return True

    def _runs_on(self, sizes: Sizes) -> bool:
        return self._runs(self._resized(sizes))


def _by_place(free: list[Dimension], sizes: list[int]) -> dict[Place, int]:
    return {place: size for dimension, size in zip(free, sizes, strict=True) for place in dimension.places}


def _arithmetic(recording: Recording) -> list[str]:
    """Its ops on the input, but for those that a size of 1 can make needless."""
    calls = (call for call in recording.calls if recording.from_input.intersection(call.inputs))
    return [
        call.name for call in calls if call.name not in ("alias", "clone", "reshape", "squeeze", "unsqueeze", "values")
    ]
