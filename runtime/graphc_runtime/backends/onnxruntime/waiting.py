"""Keeps Ctrl-C and timeouts working while ONNX Runtime is busy."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from onnxruntime import RunOptions  # type: ignore[import-untyped]

_Result = TypeVar("_Result")
_SECONDS_BETWEEN_LOOKS = 0.02


def run_stoppably(work: Callable[[RunOptions], _Result], options: RunOptions) -> _Result:
    """Both reach a thread as exceptions between Python's own steps. So the work goes to another
    thread, and an exception in this one tells it to stop before its next node."""
    outcome: Future[_Result] = Future()
    is_over = threading.Lock()

    def run() -> None:
        try:
            outcome.set_result(work(options))
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            is_over.release()

    is_over.acquire()
    thread = threading.Thread(target=run, daemon=True)
    try:
        thread.start()
        while not is_over.acquire(timeout=_SECONDS_BETWEEN_LOOKS):
            pass
    except BaseException:
        options.terminate = True
        if thread.is_alive():
            thread.join()
        raise
    return outcome.result()
