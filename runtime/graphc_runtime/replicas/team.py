"""One run of a process's replicas. Each has a thread, and the caller's thread holds their meetings:
it alone speaks to other ranks, and nothing is ever raised into it by a timeout."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import NamedTuple, TypeAlias

import numpy as np

from graphc_runtime.backends.reports import Report, reached
from graphc_runtime.failures import FAILURES, as_run_error
from graphc_runtime.replicas.combining import combine
from graphc_runtime.replicas.ranks import DISORDER, Ranks
from graphc_runtime.semantics.kernels.collectives import CURRENT_REPLICA
from graphc_runtime.timeouts import SECONDS_BETWEEN_INTERRUPTS, Deadline, Interrupter
from graphc_schema.diagnostics.errors import RunError
from graphc_schema.diagnostics.runs.replicating import too_many_replicas
from graphc_schema.ir.op import Op
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of

Work: TypeAlias = Callable[[int], Sequence[Array]]

_FINISHED = -1
_SECONDS_BETWEEN_LOOKS = 0.02
# After one failure the others may go on this long, so that which is reported is not a race.
_SECONDS_OF_GRACE = 0.5


class _Stopped(BaseException):
    """Ends a replica because of what happened to another."""


class _Arrival(NamedTuple):
    """A replica is at a collective, has failed, or else has its results."""

    replica: int
    arrays: Sequence[Array] = ()
    op: Op | None = None
    failure: BaseException | None = None

    @property
    def key(self) -> int:
        return DISORDER if self.failure else self.op.id if self.op else _FINISHED

    def report(self) -> Report:
        if op := self.op:
            return reached(self.replica, op, info_of(self.arrays[0]))
        if isinstance(self.failure, FAILURES):
            return Report("replica", self.replica, "failed", error=as_run_error(self.failure))
        return Report("replica", self.replica, "stopped" if self.failure else "finished")


class _Member:
    def __init__(self, index: int, arrivals: SimpleQueue[_Arrival]) -> None:
        self.index = index
        self.answers: SimpleQueue[Array | None] = SimpleQueue()
        self._arrivals = arrivals

    def live(self, work: Work, interrupter: Interrupter) -> None:
        CURRENT_REPLICA.set(self)
        try:
            arrival = _Arrival(self.index, interrupter.run(work, self.index))
        except BaseException as failure:
            arrival = _Arrival(self.index, failure=failure)
        self._arrivals.put(arrival)

    def meet(self, op: Op, x: Array) -> Array:
        # A copy, since an interrupt may free the operand while the meeting reads it.
        self._arrivals.put(_Arrival(self.index, [np.array(x, order="C")], op))
        if (answer := self.answers.get()) is None:
            raise _Stopped
        return answer


class Team:
    def __init__(self, replicas: range, ranks: Ranks, deadline: Deadline) -> None:
        self._ranks, self._deadline = ranks, deadline
        self._arrivals: SimpleQueue[_Arrival] = SimpleQueue()
        self._members = [_Member(index, self._arrivals) for index in replicas]
        self._interrupter = Interrupter()
        self._threads: list[threading.Thread] = []
        self._next_interrupt = 0.0

    def run(self, work: Work) -> list[Sequence[Array]]:
        """Each replica's results, once every replica of every rank has finished."""
        try:
            self._start(work)
            while True:
                arrivals = self._wait_for_all()
                self._meet(arrivals)
                if (op := arrivals[0].op) is None:
                    return [arrival.arrays for arrival in arrivals]
                rows = [arrival.arrays[0].reshape(-1) for arrival in arrivals]
                with self._ranks.transferring():
                    answers = combine(op, rows, self._ranks)
                for member, answer in zip(self._members, answers, strict=True):
                    member.answers.put(answer)
        finally:
            self._disband()

    def _start(self, work: Work) -> None:
        for member in self._members:
            thread = threading.Thread(
                target=member.live,
                args=(work, self._interrupter),
                name=f"replica {member.index}",
                daemon=True,
            )
            try:
                thread.start()
            except RuntimeError:
                fault = too_many_replicas(len(self._members), "the system has too few threads")
                raise RunError(fault.diagnostics) from None
            self._threads.append(thread)

    def _wait_for_all(self) -> list[_Arrival]:
        arrived: dict[int, _Arrival] = {}
        stop_at = math.inf
        while len(arrived) < len(self._members):
            if timeout := self._deadline.passed:
                self._interrupt(timeout)
            elif time.monotonic() > stop_at:
                self._interrupt(_Stopped)
            try:
                arrival = self._arrivals.get(timeout=_SECONDS_BETWEEN_LOOKS)
            except Empty:
                is_doomed = self._ranks.is_alarmed()
            else:
                arrived[arrival.replica] = arrival
                if is_doomed := arrival.failure is not None:
                    self._ranks.raise_alarm()
            if is_doomed:
                stop_at = min(stop_at, time.monotonic() + _SECONDS_OF_GRACE)
        return [arrived[member.index] for member in self._members]

    def _meet(self, arrivals: Sequence[_Arrival]) -> None:
        for arrival in arrivals:
            if arrival.failure and not isinstance(arrival.failure, (*FAILURES, _Stopped)):
                raise arrival.failure
        key, *others = {arrival.key for arrival in arrivals}
        if others:
            self._ranks.raise_alarm()
        self._ranks.meet(DISORDER if others else key, lambda: [a.report() for a in arrivals])

    def _interrupt(self, kind: type[BaseException]) -> None:
        if (now := time.monotonic()) >= self._next_interrupt:
            self._next_interrupt = now + SECONDS_BETWEEN_INTERRUPTS
            self._interrupter.interrupt(kind)

    def _disband(self) -> None:
        """No thread outlives the run, since each reads the caller's arrays."""
        for member in self._members:
            member.answers.put(None)
        for thread in self._threads:
            thread.join(_SECONDS_BETWEEN_LOOKS)
            while thread.is_alive():
                self._interrupt(_Stopped)
                thread.join(_SECONDS_BETWEEN_LOOKS)
