"""The journal of a variable that generated C changes in place."""

import ctypes

import numpy as np

from graphc_runtime.analysis.updates import MOST_CHANGED_SHARE
from graphc_runtime.backends.journals import Journal
from graphc_schema.types import Array

_RESTORE = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_BYTES_TO_SPARE = 64


class _Header(ctypes.Structure):
    """As in `run.h`."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("is_open", "used", "room", "itemsize", "bytes")),
        ("variable", ctypes.c_void_p),
    )


class NativeJournal(Journal):
    """After its `room` there is space for the whole variable, which only a run that has written
    very much will touch."""

    def __init__(self, value: Array, host: ctypes.CDLL) -> None:
        super().__init__(value)
        self._restore = _RESTORE(("graphc_restore", host))
        room = int(MOST_CHANGED_SHARE * value.nbytes)
        nbytes = ctypes.sizeof(_Header) + room + value.nbytes + _BYTES_TO_SPARE
        self.memory = np.empty(nbytes, np.uint8)
        self._header = header = _Header.from_buffer(self.memory.data)
        header.room, header.itemsize, header.bytes = room, value.itemsize, value.nbytes
        header.variable = self.array.ctypes.data
        self.clear()

    def restore(self, target: Array) -> None:
        self._restore(self.memory.ctypes.data, target.ctypes.data)

    def clear(self) -> None:
        self._header.used, self._header.is_open = 0, True
