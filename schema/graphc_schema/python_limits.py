"""The settings of Python itself that building a large program needs changed for a while."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The limits on nesting keep every walk far below this. Python's own frames are on the heap.
_DEPTH = 20_000

_lock = threading.Lock()
_saved_limits: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    with _lock:
        _saved_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_DEPTH, _saved_limits[-1]))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_saved_limits.pop())


@contextmanager
def collection_paused() -> Iterator[None]:
    """A build makes millions of objects and frees few, so the cycle collector only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
