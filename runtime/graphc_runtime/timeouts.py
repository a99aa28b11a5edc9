"""Stopping the Python code of one thread after a time."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import ClassVar, Self, TypeVar

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


class Timeout(BaseException):
    seconds: ClassVar[float]


class Deadline:
    """A time after which work on this thread is stopped. None is never."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._worker: int | None = None
        self._has_passed = False

    def __enter__(self) -> Self:
        if self._seconds is not None:
            # The interpreter raises a class, not an instance, so the class carries the figure.
            self._timeout = type("Timeout", (Timeout,), {"seconds": self._seconds})
            self._timer = threading.Timer(min(self._seconds, threading.TIMEOUT_MAX), self._expire)
            self._timer.daemon = True
            self._timer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._timer:
            self._timer.cancel()

    def run(self, work: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        """Raises `Timeout` inside `work`, once the numpy call that is under way has returned."""
        if self._timer is None:
            return work(argument)
        try:
            with self._lock:
                if self._has_passed:
                    raise self._timeout
                self._worker = threading.get_ident()
            return work(argument)
        finally:
            with self._lock:
                self._worker = None

    def _expire(self) -> None:
        with self._lock:
            self._has_passed = True
            if self._worker is not None:
                interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
                interrupt(ctypes.c_ulong(self._worker), ctypes.py_object(self._timeout))
