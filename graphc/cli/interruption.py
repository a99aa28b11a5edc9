"""Keeps Ctrl-C and timeouts prompt while numpy is busy."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import TextIO, TypeVar

from graphc.cli.terminal import RUN_FAILED, exit_at_once, show_diagnostics
from graphc_schema.diagnostics.running import timed_out

_Result = TypeVar("_Result")
_STACK_BYTES = 64 << 20
_GRACE_SECONDS = 1.0
_ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


def interruptibly(work: Callable[[], _Result], timeout: float | None = None) -> _Result:
    """Python handles a signal only between its own steps, and one numpy call can take minutes.
    So the work goes to another thread, and this one waits. The work must write no files."""
    results: list[_Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    threading.stack_size(_STACK_BYTES)
    thread = threading.Thread(target=run, daemon=True)
    streams = sys.stdout, sys.stderr
    thread.start()
    # The run has a moment to notice its own timeout, which gives a better message: with a place.
    patience = None if timeout is None else min(timeout + _GRACE_SECONDS, threading.TIMEOUT_MAX)
    try:
        thread.join(patience)
    except KeyboardInterrupt:
        _restore_terminal(*streams)
        raise
    if thread.is_alive() and timeout is not None:
        _restore_terminal(*streams)
        show_diagnostics(timed_out(timeout).diagnostics)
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
