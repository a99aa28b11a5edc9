"""Keeps Ctrl-C and timeouts working while another library is busy."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")
_SECONDS_BETWEEN_LOOKS = 0.02


def run_stoppably(work: Callable[[], _Result], stop: Callable[[], object]) -> _Result:
    """Both reach a thread as exceptions between Python's own steps. So the work goes to another
    thread, and an exception in this one tells it to `stop`."""
    outcome: Future[_Result] = Future()
    is_over = threading.Lock()

    def run() -> None:
        try:
            outcome.set_result(work())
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
        stop()
        if thread.is_alive():
            thread.join()
        raise
    return outcome.result()
