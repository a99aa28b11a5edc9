"""The files that a program is made from: telling a command of each, and noticing that one has
changed."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from io import BufferedReader
from pathlib import Path

from graphc_schema.diagnostics.specs.files import cannot_read

_listener: ContextVar[Callable[[Path], None]] = ContextVar("listener", default=lambda path: None)


def announce_read(path: Path) -> None:
    _listener.get()(path)


@contextmanager
def listening_to_reads(listener: Callable[[Path], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class FileVersion:
    """A file as it was when it was first opened. Its parts can be read at any later time, and are
    all of that version. Between reads, nothing is open or mapped."""

    def __init__(self, path: Path) -> None:
        announce_read(path)
        self.path = path
        self._stamp: tuple[int, ...] | None = None

    @cached_property
    def absolute(self) -> Path:
        """The working directory may change between reads."""
        return self.path.absolute()

    @contextmanager
    def open(self) -> Iterator[BufferedReader]:
        """Raises `Fault` if the file has changed, or does so before the block ends."""
        with self.absolute.open("rb") as stream:
            self._check(stream)
            try:
                yield stream
            finally:
                self._check(stream)

    def _check(self, stream: BufferedReader) -> None:
        status = os.fstat(stream.fileno())
        # A copy can be given any time of modification, but not its time of change.
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        self._stamp = self._stamp or stamp
        if stamp != self._stamp:
            fault = cannot_read(self.path, "it has changed since it was first opened")
            raise fault.helping("load the program again, to use the file as it is now")
