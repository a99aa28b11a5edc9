"""Arrays that may be larger than memory, and are handled some rows at a time."""

from __future__ import annotations

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np

from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write, system_reason
from graphc_schema.types import Array, FixedShape

SLAB_BYTES = 1 << 22
_MOST_BYTES_IN_MEMORY = 1 << 18

Opener: TypeAlias = Callable[[], AbstractContextManager[Any]]
"""Gives a binary stream, and words its failures."""


class RowFile:
    """An array that lies in a file in row-major order. Slicing it reads those rows."""

    def __init__(self, open: Opener, dtype: np.dtype[Any], shape: FixedShape, offset: int = 0):
        self._open, self._offset = open, offset
        self.dtype, self.shape = dtype, shape

    @staticmethod
    def temporary(dtype: np.dtype[Any], row_shape: FixedShape) -> RowFile:
        """It has no rows yet, and no name, so that even a killed process leaves nothing."""
        stream = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115

        @contextmanager
        def opened() -> Iterator[Any]:
            try:
                yield stream
            except OSError as error:
                fault = cannot_write(tempfile.tempdir or "$TMPDIR", system_reason(error))
                fix = "the rows need temporary files: set `TMPDIR` to a folder with room for them"
                raise InputError(fault.helping(fix).diagnostics) from None

        def close() -> None:
            # On a full disk, it would try once more to write what is left.
            with suppress(OSError):
                stream.close()

        weakref.finalize(opened, close)
        return RowFile(opened, dtype, (0, *row_shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        return self.take([range(len(self))[rows]])

    def take(self, pieces: Sequence[range]) -> Array:
        """One after the other."""
        array = np.empty((sum(map(len, pieces)), *self.shape[1:]), self.dtype)
        space, size = bytes_of(array), row_bytes(self)
        with self._open() as stream:
            for piece in pieces:
                stream.seek(self._offset + piece.start * size)
                if stream.readinto(space[: len(piece) * size]) != len(piece) * size:
                    raise EOFError
                space = space[len(piece) * size :]
        return array

    def put(self, start: int, rows: Array) -> None:
        with self._open() as stream:
            stream.seek(self._offset + start * row_bytes(self))
            stream.write(bytes_of(np.ascontiguousarray(rows)))
            stream.flush()
        self.shape = (max(len(self), start + len(rows)), *self.shape[1:])

    def append(self, rows: Array) -> None:
        self.put(len(self), rows)

    def reshaped(self, shape: FixedShape, dtype: np.dtype[Any] | None = None) -> RowFile:
        """Another view of the same bytes."""
        return RowFile(self._open, self.dtype if dtype is None else dtype, shape, self._offset)


Rows: TypeAlias = "Array | RowFile"


def bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def whole(rows: Rows) -> Array:
    return rows[:] if isinstance(rows, RowFile) else rows


def row_bytes(rows: Rows) -> int:
    return rows.dtype.itemsize * math.prod(rows.shape[1:])


def stretches(rows: range, size: int) -> Iterator[range]:
    """The rows in order, in parts that fit in memory if each has `size` bytes. There is one at
    least."""
    step = max(SLAB_BYTES // max(size, 1), 1)
    return (rows[at : at + step] for at in range(0, len(rows) or 1, step))


def slabs_of(rows: Rows, first: int = 0) -> Iterator[Array]:
    return (rows[x.start : x.stop] for x in stretches(range(first, len(rows)), row_bytes(rows)))


def from_column_major(stored: RowFile) -> RowFile:
    """For an array whose file has its first axis last, and all others reversed too."""
    count, *row_shape = stored.shape
    elements = stored.reshaped((math.prod(stored.shape),))
    result = RowFile.temporary(stored.dtype, tuple(row_shape))
    for part in stretches(range(count), row_bytes(stored)):
        starts = range(part.start, len(elements), count or 1)
        columns = elements.take([range(start, start + len(part)) for start in starts])
        result.append(columns.reshape(*row_shape[::-1], len(part)).T)
    return result


def with_rows_at(rows: RowFile, axis: int) -> RowFile:
    """As `np.moveaxis(rows, 0, axis)`."""
    if not axis:
        return rows
    before, after = rows.shape[1 : axis + 1], rows.shape[axis + 1 :]
    result = RowFile.temporary(rows.dtype, after)
    start = 0
    for slab in slabs_of(rows):
        for at, part in enumerate(
            slab.reshape(len(slab), math.prod(before), *after).swapaxes(0, 1)
        ):
            result.put(at * len(rows) + start, part)
        start += len(slab)
    return result.reshaped((*before, len(rows), *after))
