"""Places in source text."""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple


class Source:
    """A named text. One restored from a `.gcir` file knows where its lines start, but no text."""

    __slots__ = ("_line_starts", "name", "text")

    def __init__(self, name: str, text: str = "", line_starts: Sequence[int] | None = None) -> None:
        self.name = name
        self.text = text
        self._line_starts = line_starts

    @property
    def line_starts(self) -> Sequence[int]:
        if self._line_starts is None:
            self._line_starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        return self._line_starts

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of a character, both counted from 1."""
        line = bisect.bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def line_text(self, line: int) -> str:
        start = self.line_starts[line - 1]
        end = self.text.find("\n", start)
        return self.text[start : end if end >= 0 else None]


class Span(NamedTuple):
    """The characters from `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def file(self) -> str:
        return self.source.name

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def text_on_one_line(self) -> str:
        return " ".join(self.text.split())

    @property
    def line(self) -> int:
        return self.source.position(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.position(self.start)[1]

    @property
    def end_line(self) -> int:
        return self.source.position(self.end)[0]

    @property
    def end_column(self) -> int:
        """The column just past the last character."""
        return self.source.position(self.end)[1]

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def __repr__(self) -> str:
        return f"Span({self})"


def whole_file(name: str) -> Span:
    """The place of a problem that belongs to a file, and to no line of it."""
    return Span(Source(name), 0, 0)
