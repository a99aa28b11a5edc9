"""A program on a device: a runner, and which values of the variables it has."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from graphc_runtime.backends.ipu.device.process import Died, Refused, Runner
from graphc_runtime.backends.ipu.device.snapshots import History, Snapshot
from graphc_runtime.backends.ipu.device.streams import Streams
from graphc_schema.types import Array

Start = Callable[[Callable[[Runner], None]], None]
"""Hands over a new runner, so that it can be killed, and then has it load the program."""


class Attachment:
    """Its methods raise `Refused` or `Died`. Whatever interrupts one, and wherever, the next starts
    a new runner."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._runner: Runner | None = None
        self._is_ready = False
        self._lock = threading.Lock()
        self._worker: int | None = None
        self._held: Snapshot | None = None
        self.latest: Snapshot | None = None
        """What the last run left, or began with if it failed."""

    @property
    def is_at_work_in_this_thread(self) -> bool:
        return self._worker == threading.get_ident()

    @contextmanager
    def _working(self, start: Start) -> Iterator[Runner]:
        with self._lock:
            try:
                self._worker = threading.get_ident()
                was_ready, self._is_ready = self._is_ready, False
                if not was_ready:
                    self._stop()
                    start(self._take)
                assert self._runner
                yield self._runner
                self._is_ready = True
            finally:
                self._worker = None

    def _take(self, runner: Runner) -> None:
        self._runner = runner

    def open(self, start: Start) -> None:
        with self._working(start):
            pass

    def run(
        self, start: Start, before: Snapshot, feeds: Mapping[str, Array]
    ) -> tuple[list[Array], Snapshot]:
        """The anchors, and the variables afterwards."""
        with self._working(start) as runner:
            self.latest = before
            self._restore(runner, before)
            self._held, began = None, time.monotonic()
            anchors = runner.call("run", feeds)
            if self._streams.has_failed(anchors):
                self._held = None if self._streams.changes_weights else before
                return anchors, before
            after = before
            if self._streams.updated:
                history = before.history.after(feeds, time.monotonic() - began)
                after = Snapshot(history or self._copied(runner, before))
            self._held = self.latest = after
        return anchors, after

    def read(self, start: Start, snapshot: Snapshot) -> None:
        """Leaves the values in its history."""
        with self._working(start) as runner:
            self._read(runner, snapshot)

    def _read(self, runner: Runner, snapshot: Snapshot) -> None:
        self._restore(runner, snapshot)
        if snapshot.history.runs:
            snapshot.history = self._copied(runner, snapshot)

    def _restore(self, runner: Runner, snapshot: Snapshot) -> None:
        if self._held is snapshot:
            return
        self._held, (weights, runs, *_) = None, snapshot.history
        runner.call("write", {id: self._streams.to_weight(id, x) for id, x in weights.items()})
        for feeds in runs:
            runner.call("run", feeds)
        if runs:
            snapshot.history = self._copied(runner, snapshot)
        self._held = snapshot

    def _copied(self, runner: Runner, earlier: Snapshot) -> History:
        ids = self._streams.updated
        arrays = map(self._streams.from_weight, ids, runner.read(ids))
        return History({**earlier.history.weights, **dict(zip(ids, arrays, strict=True))})

    def close(self) -> None:
        """Brings the variables home first, if it can. The next call attaches again."""
        if (runner := self._runner) and not self._is_ready:
            # Another thread may be waiting for it, as in the command line after Ctrl-C.
            runner.kill()
        with self._lock:
            was_ready, self._is_ready = self._is_ready, False
            try:
                if was_ready and self._runner and self.latest and self.latest.history.runs:
                    with suppress(Refused, Died):
                        self._read(self._runner, self.latest)
            finally:
                self._stop()

    def _stop(self) -> None:
        runner, self._runner, self._held = self._runner, None, None
        if runner:
            runner.close()
