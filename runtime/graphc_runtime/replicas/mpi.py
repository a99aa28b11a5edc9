"""Ranks that keep in step through MPI. Whatever they do together starts with a meeting, at which
each says what it has come for, so that a failure or a difference is an error on all of them."""

from __future__ import annotations

import platform
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np
from mpi4py import MPI
from threadpoolctl import ThreadpoolController

from graphc_runtime.backends.reports import Report, portable, verdict
from graphc_runtime.cores import allowed_cores, share_of_cores
from graphc_runtime.replicas.ranks import ALONE, DISORDER, Ranks
from graphc_runtime.replicas.wire import Wire
from graphc_runtime.timeouts import NEVER, Deadline
from graphc_schema.diagnostics.errors import Error
from graphc_schema.types import Array

_Result = TypeVar("_Result")
# Below the keys of collectives, and of the end of a run.
_FIRST_KEY_OF_A_STEP = -2
_ATTRIBUTE_KEY = MPI.Comm.Create_keyval()


class MpiRanks(Ranks):
    @staticmethod
    def of(communicator: Any) -> Ranks:
        """One for each communicator, so that all its sessions keep one order of meetings."""
        if communicator.size == 1:
            return ALONE
        if communicator.Get_attr(_ATTRIBUTE_KEY) is None:
            communicator.Set_attr(_ATTRIBUTE_KEY, MpiRanks(Wire(communicator)))
        return cast(Ranks, communicator.Get_attr(_ATTRIBUTE_KEY))

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self.index, self.size = wire.index, wire.size
        self._verdict: Exception | None = None
        machine, own = platform.node(), allowed_cores()
        places = wire.share((machine, own))
        del places[self.index]
        self._cores = share_of_cores(own, [cores for name, cores in places if name == machine])
        self._blas = ThreadpoolController().select(user_api="blas")

    def cores(self) -> int:
        return self._cores

    @contextmanager
    def running(self, deadline: Deadline, replicas: int) -> Iterator[None]:
        # A lower limit that the user has set stays.
        limits = [max(1, self._cores // replicas), *(x["num_threads"] for x in self._blas.info())]
        with self._blas.limit(limits=min(limits)), self.together("ended a run", deadline):
            yield

    @contextmanager
    def together(self, done: str, deadline: Deadline = NEVER) -> Iterator[None]:
        outer, self._wire.deadline = self._wire.deadline, deadline
        try:
            yield
        except Exception as error:
            if error is not self._verdict and not self._wire.has_left:
                self._fail(error)
            raise
        except BaseException:
            self._wire.leave()
            raise
        else:
            key = _FIRST_KEY_OF_A_STEP - zlib.crc32(done.encode(errors="replace"))
            self.meet(key, lambda: [Report("rank", self.index, done)])
        finally:
            self._wire.deadline = outer

    def _fail(self, error: Exception) -> None:
        """Joins the others at their next meeting, whatever it is for."""
        shared = portable(error, self.index)
        self.raise_alarm()
        try:
            self.meet(DISORDER, lambda: [Report("rank", self.index, "failed", error=shared)])
        except Error:
            if shared is error:
                raise
            self._verdict = error

    def on_first(self, done: str, work: Callable[[], _Result]) -> _Result:
        with self.together(done):
            result = None if self.index else work()
        return cast(_Result, self._wire.broadcast(result))

    def meet(self, key: int, reports: Callable[[], Sequence[Report]]) -> None:
        if self._wire.all_have(key) and key != DISORDER:
            return
        gathered = [report for own in self._wire.share(reports()) for report in own]
        self._verdict = error = verdict(gathered)
        raise error from None

    @contextmanager
    def transferring(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._wire.leave()
            raise

    def raise_alarm(self) -> None:
        self._wire.raise_alarm()

    def is_alarmed(self) -> bool:
        return self._wire.is_alarmed()

    def gather(self, rows: Sequence[Array]) -> Array:
        gathered = self._wire.all_gather(np.stack(rows))
        return gathered.reshape(self.size * len(rows), *rows[0].shape)

    def exchange(self, parts: Array) -> Array:
        return self._wire.all_to_all(parts)
