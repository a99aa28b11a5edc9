"""Which rows each run gets. That follows from a few numbers, so a resumed job finds it again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphc_schema.types import Array

WINDOW_BYTES = 1 << 22
_MOST_ROWS_IN_A_WINDOW = 1 << 17
_PIECES_IN_A_WINDOW = 64


class Window(NamedTuple):
    """Rows that are in memory together."""

    pieces: tuple[range, ...]
    order: Array | None = None
    """In which the runs take the rows of the joined pieces. With None, there is one piece."""

    @property
    def rows(self) -> Array:
        """Their numbers in the data, in that order."""
        return np.concatenate([np.arange(x.start, x.stop) for x in self.pieces])[self.order]

    def without_first(self, rows: int) -> "Window":
        if self.order is None:
            return Window((self.pieces[0][rows:],))
        return Window(self.pieces, self.order[rows:])


class Schedule(NamedTuple):
    rows: int
    batch: int = 1
    epochs: int = 1
    seed: int | None = None
    """None leaves the rows in order."""
    row_bytes: int = 1
    """In the dtypes of the inputs, so that the format of a file does not change the order."""

    @property
    def runs_per_epoch(self) -> int:
        return -(-self.rows // self.batch)

    @property
    def runs(self) -> int:
        return self.epochs * self.runs_per_epoch

    @property
    def last_batch(self) -> int:
        return (self.rows - 1) % self.batch + 1

    @property
    def window_rows(self) -> int:
        """Whole batches."""
        rows = min(WINDOW_BYTES // self.row_bytes, _MOST_ROWS_IN_A_WINDOW)
        return max(rows // self.batch, 1) * self.batch

    def rows_in(self, runs: range) -> Array:
        """Of each."""
        is_last = np.arange(runs.start + 1, runs.stop + 1) % self.runs_per_epoch == 0
        return np.where(is_last, self.last_batch, self.batch)

    def windows(self, epoch: int) -> Iterator[Window]:
        if self.seed is None:
            rows, step = range(self.rows), self.window_rows
            return (Window((rows[at : at + step],)) for at in rows[::step])
        # Unlike a `Generator`, this gives the same numbers in every version of numpy.
        return self._shuffled(np.random.RandomState([self.seed, epoch]))

    def _shuffled(self, random: np.random.RandomState) -> Iterator[Window]:
        length = self.window_rows
        pieces: list[range] = []
        room = length
        for piece in self._pieces(length, random):
            while piece:
                pieces.append(piece[:room])
                piece, room = piece[room:], room - len(pieces[-1])
                if not room:
                    yield Window(tuple(pieces), random.permutation(length))
                    pieces, room = [], length
        if pieces:
            yield Window(tuple(pieces), random.permutation(length - room))

    def _pieces(self, window: int, random: np.random.RandomState) -> Iterator[range]:
        """They come in turn from all stretches of the file, so that even a sorted one mixes."""
        rows = range(self.rows)
        if self.rows <= window:
            return iter([rows])
        step = max(window // _PIECES_IN_A_WINDOW, 1)
        stretches = np.array_split(np.arange(len(rows[::step])), window // step)
        turns = [(random.permutation(len(x)) + random.rand()) / max(len(x), 1) for x in stretches]
        starts = step * np.argsort(np.concatenate(turns), kind="stable")
        return (rows[start : start + step] for start in starts)
