"""Ends a command promptly and tidily on a signal or a timeout, even while numpy is busy."""

from __future__ import annotations

import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import NoReturn, TextIO, TypeVar

from graphc.cli.terminal import RUN_FAILED, exit_at_once, say, show_diagnostics
from graphc_schema.atomic import remove_transients
from graphc_schema.diagnostics.runs.running import timed_out

_Result = TypeVar("_Result")
_STACK_BYTES = 64 << 20
_GRACE_SECONDS = 1.0
_SECONDS_BETWEEN_LOOKS = 0.05
_SECONDS_TO_UNWIND = 3.0
_SECONDS_TO_SAVE = 60.0
_STATUS_OF_NO_SIGNAL = 128
_ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"

_is_saving = threading.Event()


class _Stopped(KeyboardInterrupt):
    """Whatever tidies up after Ctrl-C does so after this too."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


def stop_on_signals() -> None:
    """Has SIGTERM and SIGHUP act as Ctrl-C does. One that is ignored, as by `nohup`, stays so."""
    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) is signal.SIG_DFL
    ]

    def stop(number: int, frame: object) -> None:
        # `timeout` and systemd send two, and the second must not cut the tidying short.
        for other in numbers:
            signal.signal(other, lambda number, frame: None)
        raise _Stopped(number)

    for number in numbers:
        signal.signal(number, stop)
    ends = socket.socketpair()
    ends[1].setblocking(False)
    signal.set_wakeup_fd(ends[1].detach())
    threading.Thread(target=_exit_after_a_signal, args=ends[:1], daemon=True).start()


def _exit_after_a_signal(wakeups: socket.socket) -> None:
    """For a main thread that is stuck in one long call, or in writing to a full pipe."""
    [number] = wakeups.recv(1)
    time.sleep(_SECONDS_TO_UNWIND)
    if _is_saving.is_set():
        time.sleep(_SECONDS_TO_SAVE)
    remove_transients()
    os._exit(_STATUS_OF_NO_SIGNAL + number)


def allow_time_to_save() -> None:
    """After a signal, for a checkpoint. A second Ctrl-C still ends the command."""
    _is_saving.set()


def exit_interrupted(interrupt: KeyboardInterrupt) -> NoReturn:
    number = interrupt.signal if isinstance(interrupt, _Stopped) else signal.SIGINT
    status = _STATUS_OF_NO_SIGNAL + number
    remove_transients()
    # After SIGHUP, there may be no terminal to write to.
    with suppress(OSError):
        say("interrupted" if number == signal.SIGINT else f"stopped by {number.name}")
        for note in getattr(interrupt, "__notes__", ()):
            say(note)
        exit_at_once(status)
    os._exit(status)


def interruptibly(work: Callable[[], _Result], timeout: float | None = None) -> _Result:
    """Python handles a signal only between its own steps, and one numpy call can take minutes.
    So the work goes to another thread, and this one waits. The work must write no files."""
    from graphc_runtime.timeouts import Interrupter

    results: list[_Result] = []
    errors: list[BaseException] = []
    interrupter, is_over, context = Interrupter(), threading.Event(), copy_context()

    def run() -> None:
        try:
            results.append(interrupter.run(context.run, work))
        except BaseException as error:
            errors.append(error)
        is_over.set()

    threading.stack_size(_STACK_BYTES)
    streams = sys.stdout, sys.stderr
    # The run has a moment to notice its own timeout, which gives a better message: with a place.
    give_up = math.inf if timeout is None else time.monotonic() + timeout + _GRACE_SECONDS
    try:
        threading.Thread(target=run, daemon=True).start()
        # The system may hand a signal to any thread, which would not end a wait of this one.
        while not is_over.wait(_SECONDS_BETWEEN_LOOKS) and time.monotonic() < give_up:
            pass
    except KeyboardInterrupt:
        # The work has a moment to end what it has started, such as a C compiler.
        interrupter.interrupt(KeyboardInterrupt)
        if not is_over.wait(_GRACE_SECONDS):
            # Python drops an exception that lands in a finaliser.
            interrupter.interrupt(KeyboardInterrupt)
        _restore_terminal(*streams)
        raise
    if not is_over.is_set() and timeout is not None:
        _restore_terminal(*streams)
        show_diagnostics(timed_out(timeout).diagnostics)
        remove_transients()
        exit_at_once(RUN_FAILED)
    if errors:
        raise errors[0]
    return results[0]


def _restore_terminal(stdout: TextIO, stderr: TextIO) -> None:
    """The thread that is left behind may be drawing a progress bar, which takes over the streams
    and hides the cursor."""
    sys.stdout, sys.stderr = stdout, stderr
    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        sys.stderr.write(_ERASE_LINE_AND_SHOW_CURSOR)
