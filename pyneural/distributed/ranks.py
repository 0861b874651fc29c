"""The processes that train together, and how they keep in step."""

from __future__ import annotations

import builtins
import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from pyneural import _core
from pyneural._extras import import_extra

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

T = TypeVar("T")


class Ranks:
    """A process on its own."""

    rank, size = 0, 1

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value]

    def share(self, value: T, root: int = 0) -> T:
        return value

    def together(self) -> contextlib.AbstractContextManager[None]:
        """An exception on any rank inside this block is raised on all."""
        return contextlib.nullcontext()

    def sharing_cores(self) -> contextlib.AbstractContextManager[None]:
        """Inside this block, ranks on one host divide its cores between them."""
        return contextlib.nullcontext()


class Totals(NamedTuple):
    """Of one step, over the ranks."""

    batches: float
    weight: float
    weighted_loss: float


class _AnotherRankFailed(BaseException):
    pass


class MpiRanks(Ranks):
    """Each collective starts with a roll call of one fixed size.

    A rank that fails answers the next roll call in place of whatever it would have done, so that none is left waiting.
    """

    def __init__(self, comm: Intracomm) -> None:
        MPI = import_extra("mpi4py.MPI", "mpi", "comm=")
        if not isinstance(comm, MPI.Intracomm) or comm == MPI.COMM_NULL:
            raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, got {comm!r}")
        self._comm, self._in_place = comm, MPI.IN_PLACE
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        self._answers = np.zeros((self.size, 2 + len(Totals._fields)))
        self._is_interrupted = False

    def gather(self, value: T) -> list[T]:
        self._roll_call()
        values: list[T] = self._comm.allgather(value)
        return values

    def share(self, value: T, root: int = 0) -> T:
        self._roll_call()
        shared: T = self._comm.bcast(value, root)
        return shared

    def sum_gradients(
        self, parameters: Sequence[_core.Tensor], weight: float | None, loss: float = 0.0, *, averages: bool = True
    ) -> Totals:
        """Replaces the gradients with their weighted mean, or their sum. A rank without a batch has no weight."""
        gradients = _core.GradientBuffers(parameters)
        own = Totals(weight is not None, weight or 0.0, (weight or 0.0) * loss)
        totals = self._roll_call(own, gradients.fingerprint)
        if totals.batches:
            for buffer in gradients.pack(own.weight / totals.weight if averages and totals.weight else own.weight):
                self._comm.Allreduce(self._in_place, buffer)
            gradients.unpack()
        return totals

    def fair_thread_count(self) -> int:
        """This rank's part of the cores that it shares with others on its host."""
        host = os.uname().nodename
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        neighbours = [theirs for name, theirs in self.gather((host, cores)) if name == host]
        rivals = sum(not cores.isdisjoint(theirs) for theirs in neighbours)
        return max(1, min(_core.get_num_threads(), _core.cpu_count() // rivals, _core.cpu_quota() // len(neighbours)))

    @contextlib.contextmanager
    def sharing_cores(self) -> Iterator[None]:
        before, fair = _core.get_num_threads(), self.fair_thread_count()
        if fair < before:
            _core.set_num_threads(fair)
        try:
            yield
        finally:
            if fair < before:
                _core.set_num_threads(before)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        with self._interrupts_at_roll_calls():
            try:
                yield
                self._roll_call()
            except _AnotherRankFailed:
                raise self._shared_error(None) from None
            except BaseException as error:
                self._answers[self.rank, 0] = True
                self._comm.Allgather(self._in_place, self._answers)
                shared = self._shared_error(error)
                if shared is error:
                    raise
                raise shared from error

    def _roll_call(self, own: Totals = Totals(0, 0, 0), fingerprint: int = 0) -> Totals:  # noqa: B008
        if self._is_interrupted:
            raise KeyboardInterrupt
        self._answers[self.rank] = (False, fingerprint, *own)
        self._comm.Allgather(self._in_place, self._answers)
        failures, fingerprints, *parts = self._answers.T.tolist()
        if any(failures):
            raise _AnotherRankFailed
        if fingerprints.count(fingerprint) < self.size:
            odd = next(rank for rank, theirs in enumerate(fingerprints) if theirs != fingerprints[0])
            raise ValueError(f"the parameters that rank {odd} trains differ from rank 0's in number, shape or dtype")
        return Totals(*map(sum, parts))

    def _shared_error(self, error: BaseException | None) -> BaseException:
        """What to raise here. It has the same built-in type on every rank, so that all take the same `except`."""
        report = None if error is None else (_built_in_type(error).__name__, f"{type(error).__name__}: {error}")
        reports = self._comm.allgather(report)
        if error is not None and reports.count(report) == self.size:
            return error
        failures = [(rank, report[0], report[1]) for rank, report in enumerate(reports) if report]
        message = "; ".join(f"rank {rank} failed with {cause.removesuffix(': ')}" for rank, _, cause in failures[:3])
        kind: type[BaseException] = getattr(builtins, failures[0][1])
        if isinstance(error, kind) and type(error).__str__ is BaseException.__str__:
            error.args = (message,)  # it stays of the user's own class
            return error
        return kind(message) if kind is not Exception else RuntimeError(message)

    @contextlib.contextmanager
    def _interrupts_at_roll_calls(self) -> Iterator[None]:
        """Holds a first Ctrl-C back, since between a roll call and its collective it would leave the others waiting."""

        def hold_back(*_: Any) -> None:
            self._is_interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, hold_back)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._is_interrupted:
            raise KeyboardInterrupt


def _built_in_type(error: BaseException) -> type[BaseException]:
    """The nearest one that can be made from a message alone."""
    kinds = (kind for kind in type(error).__mro__ if issubclass(kind, BaseException) and kind.__module__ == "builtins")
    return next(kind for kind in kinds if not kind.__name__.endswith(("codeError", "TranslateError", "Group")))
