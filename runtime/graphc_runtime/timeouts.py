"""Stopping the Python code of other threads, at once or after a time."""

from __future__ import annotations

import ctypes
import numbers
import threading
from collections.abc import Callable
from typing import ClassVar, Self, TypeVar

from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.runs.feeding import unreadable_feed

SECONDS_BETWEEN_INTERRUPTS = 0.5
_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


class Timeout(BaseException):
    seconds: ClassVar[float]


class Interrupter:
    """Raises an exception in the threads that are inside `run`, and in any that come later."""

    def __init__(self) -> None:
        self.raised: type[BaseException] | None = None
        self._lock = threading.Lock()
        self._workers: set[int] = set()

    def run(self, work: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        worker = threading.get_ident()
        try:
            with self._lock:
                if self.raised:
                    raise self.raised
                self._workers.add(worker)
            return work(argument)
        finally:
            with self._lock:
                self._workers.discard(worker)

    def interrupt(self, kind: type[BaseException]) -> None:
        with self._lock:
            self.raised = kind
            for worker in self._workers:
                interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
                interrupt(ctypes.c_ulong(worker), ctypes.py_object(kind))


def check_seconds(seconds: float | None, what: str) -> None:
    if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
        reason = f"{seconds!r} is not a positive number of seconds"
        raise InputError(unreadable_feed(what, reason).diagnostics)


class Deadline:
    """A time after which work on this thread is stopped. None is never."""

    def __init__(self, seconds: float | None) -> None:
        check_seconds(seconds, "the timeout")
        self._seconds = None if seconds is None else float(min(seconds, threading.TIMEOUT_MAX))
        self._is_over: threading.Event | None = None
        self._timeout: type[Timeout] = Timeout
        self._interrupter = Interrupter()

    @property
    def passed(self) -> type[Timeout] | None:
        """What to raise, once the time is up."""
        return self._timeout if self._interrupter.raised else None

    def is_within(self, seconds: float) -> bool:
        """Counted from its start."""
        return self._seconds is not None and self._seconds <= seconds

    def __enter__(self) -> Self:
        if self._seconds is not None:
            # The interpreter raises a class, not an instance, so the class carries the figure.
            self._timeout = type("Timeout", (Timeout,), {"seconds": self._seconds})
            self._is_over = threading.Event()
            arguments = self._is_over, self._seconds
            threading.Thread(target=self._watch, args=arguments, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_over:
            self._is_over.set()

    def run(self, work: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        """Raises `Timeout` inside `work`, once the numpy call that is under way has returned."""
        if self._is_over is None:
            return work(argument)
        return self._interrupter.run(work, argument)

    def _watch(self, is_over: threading.Event, seconds: float) -> None:
        # Python drops an exception that lands in a finaliser, so one interrupt may not be enough.
        while not is_over.wait(seconds):
            self._interrupter.interrupt(self._timeout)
            seconds = SECONDS_BETWEEN_INTERRUPTS


NEVER = Deadline(None)
