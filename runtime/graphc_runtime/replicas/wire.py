"""The messages between ranks. No call blocks inside MPI, so that Ctrl-C, a timeout and the news
that a rank has left are all noticed while waiting."""

import atexit
import math
import os
import pickle
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

from graphc_runtime import thresholds
from graphc_runtime.timeouts import NEVER
from graphc_schema.diagnostics.errors import BackendError, RunError
from graphc_schema.diagnostics.runs.replicating import rank_lost
from graphc_schema.diagnostics.runs.running import timed_out
from graphc_schema.types import Array

_ALARM, _LEFT = 1, 2
_SECONDS_SPINNING = 0.02
_SECONDS_ASLEEP = 0.0005
# After a timeout, the others have this long to come and agree on it.
_SECONDS_OF_PATIENCE = 3.0
# Windows yields by sleeping for no time, which on Linux takes 50 microseconds.
_yield_core = getattr(os, "sched_yield", lambda: time.sleep(0))


class Wire:
    """Beside the collective calls there are notices, which name the call that they are about."""

    def __init__(self, communicator: Any) -> None:
        self._comm = communicator.Dup()
        self.index: int = self._comm.rank
        self.size: int = self._comm.size
        self.deadline = NEVER
        self._call = 0
        self._alarms: set[int] = set()
        self._departures: dict[int, int] = {}
        # MPI may use the buffers of a request for as long as it is pending.
        self._pending: list[tuple[Any, ...]] = []
        atexit.register(self.leave)

    @property
    def has_left(self) -> bool:
        return self.index in self._departures

    def all_have(self, key: int) -> bool:
        """Waits for every rank, and gives whether all have this key."""
        sent = _bytes_of(np.array([key], np.int64))
        keys = self._transfer(self._comm.Iallgather, sent, may_sleep=True)
        return bool((keys.view(np.int64) == key).all())

    def all_gather(self, array: Array) -> Array:
        """Each rank's array, of one type on all, along a new first axis."""
        rows = self._in_pieces(self._comm.Iallgather, _bytes_of(array))
        return rows.reshape(-1).view(array.dtype).reshape(self.size, *array.shape)

    def all_to_all(self, parts: Array) -> Array:
        sent = _bytes_of(parts).reshape(self.size, parts.nbytes // self.size)
        received = self._in_pieces(self._comm.Ialltoall, sent)
        return received.reshape(-1).view(parts.dtype).reshape(parts.shape)

    def share(self, value: object) -> list[Any]:
        """Each rank's small object."""
        data = pickle.dumps(value)
        longest = int(self.all_gather(np.array(len(data), np.int64)).max())
        rows = self.all_gather(np.frombuffer(data.ljust(longest), np.uint8))
        return [pickle.loads(row.data) for row in rows]

    def broadcast(self, value: object) -> Any:
        """Rank 0's object, which may be large."""
        data = np.frombuffer(bytearray(pickle.dumps(value)), np.uint8)
        size = self.share(data.size)[0]
        data = np.empty(size, np.uint8) if self.index else data
        for start in range(0, size, thresholds.LARGEST_MPI_BYTES):
            self._complete(self._comm.Ibcast, data[start : start + thresholds.LARGEST_MPI_BYTES])
        return pickle.loads(data.data) if self.index else value

    def _in_pieces(self, start: Callable[..., Any], sent: Array) -> Array:
        width = thresholds.LARGEST_MPI_BYTES // self.size
        pieces = [
            self._transfer(start, np.ascontiguousarray(sent[..., first : first + width]))
            for first in range(0, sent.shape[-1] or 1, width)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)

    def _transfer(self, start: Callable[..., Any], sent: Array, may_sleep: bool = False) -> Array:
        received = np.empty((self.size, sent.shape[-1]), np.uint8)
        self._complete(start, sent, received, may_sleep=may_sleep)
        return received

    def _complete(
        self, start: Callable[..., Any], *buffers: Array, may_sleep: bool = False
    ) -> None:
        """Data moves only while MPI is polled, so a rank sleeps only until the others come."""
        if self.has_left:
            raise self._loss()
        request = start(*buffers)
        try:
            self._wait(request, may_sleep)
        except BaseException:
            self._pending.append((request, buffers))
            self.leave()
            raise
        self._alarms.discard(self._call)
        self._call += 1

    def _wait(self, request: Any, may_sleep: bool) -> None:
        slow_from, give_up_at = time.monotonic() + _SECONDS_SPINNING, math.inf
        while not request.Test():
            if (now := time.monotonic()) < slow_from:
                _yield_core()
                continue
            self._read_notices()
            if self._is_deserted():
                raise self._loss()
            if timeout := self.deadline.passed:
                give_up_at = min(give_up_at, now + _SECONDS_OF_PATIENCE)
                if now > give_up_at:
                    raise RunError(
                        timed_out(timeout.seconds).noting("waiting for a rank").diagnostics
                    )
            time.sleep(_SECONDS_ASLEEP * may_sleep)

    def _is_deserted(self) -> bool:
        """A rank that left after this call has done its part of it."""
        return any(call <= self._call for call in self._departures.values())

    def _loss(self) -> BackendError:
        first = min(self._departures, key=lambda r: (self._departures[r], r == self.index))
        return BackendError(rank_lost(first, "has left the job").diagnostics)

    def raise_alarm(self) -> None:
        if self._call not in self._alarms:
            self._alarms.add(self._call)
            self._notify(_ALARM)

    def is_alarmed(self) -> bool:
        self._read_notices()
        return self._call in self._alarms or self._is_deserted()

    def leave(self) -> None:
        """This rank will come to no more calls."""
        if not self.has_left and not MPI.Is_finalized():
            self._departures[self.index] = self._call
            self._notify(_LEFT)

    def _notify(self, tag: int) -> None:
        notice = np.array([self._call], np.int64)
        self._pending = [entry for entry in self._pending if not entry[0].Test()]
        for rank in range(self.size):
            if rank != self.index:
                self._pending.append((self._comm.Isend(notice, rank, tag), notice))

    def _read_notices(self) -> None:
        status, notice = MPI.Status(), np.empty(1, np.int64)
        while message := self._comm.Improbe(status=status):
            message.Recv(notice)
            if status.tag == _LEFT:
                self._departures[status.source] = int(notice[0])
            elif notice[0] >= self._call:
                self._alarms.add(int(notice[0]))


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
