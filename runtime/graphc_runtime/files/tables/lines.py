"""Splits a `.csv` file into rows of cells, a line at a time."""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Self, TextIO

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import unreadable_feed
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import read_failure
from graphc_schema.diagnostics.specs.reading import not_text
from graphc_schema.reads import announce_read

SAMPLED_ROWS = 100
# `#N/A`, `#DIV/0!` and their translations, LibreOffice's `Err:502`, and a column too narrow.
ERROR_VALUE = r"#[^\s\d#a-z,;|][^\sa-z,;|]+|#\w+[!?]|#Error|#(?i:n/a)[^,;\t|]*|Err:\d+|##+"

# A row may start with such a value, or with the heading `#`.
_COMMENT = re.compile(rf"\s*(?!(?:{ERROR_VALUE})(?: *[,;\t|]| +[-+.\d#]|\s*$)|#[,;\t|])#")
_OPENING_QUOTE = re.compile(r'(?<![^\s,;|])"')
_QUOTED = re.compile(_OPENING_QUOTE.pattern + r'(?:[^"]++|"")*+"')
_SPACED_NUMBERS = re.compile(r"(?:(?:[-+.\de]+|[-+]?inf|nan|true|false)(?: +|$)){2,}+", re.I)
_SPACED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?: \d{3}){1,2}(?:\.\d+)?")


@dataclass(slots=True)
class Row:
    """An empty line has no cells, and neither has a comment."""

    file: str
    line: int
    text: str
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """Without blanks, and without the empty cells that spreadsheets pad a row with."""
        cells = [cell.strip() for cell in self.cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    @property
    def is_comment(self) -> bool:
        return not self.cells and "#" in self.text

    @property
    def span(self) -> Span:
        text = self.text.rstrip("\r\n")
        # The lines above, which may be millions, only need to be counted.
        return Span(Source(self.file, text, range(1 - self.line, 1)), 0, len(text))

    def check_is_text(self, part: str) -> None:
        if "\ufffd" in part:
            raise not_text("some bytes of this line are no characters").at(self.span)

    def unreadable(self, reason: str, fix: str | None = None) -> Fault:
        return unreadable_feed(f"`{self.file}`", reason, fix).at(self.span)


class Lines:
    """Those of a text, which can also be taken in bulk, and put back."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._ahead: deque[str] = deque()
        self.number = 0
        """Of the last one that was taken."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if not (line := self._ahead.popleft() if self._ahead else self._text.readline()):
            raise StopIteration
        self.number += 1
        return line

    def preview(self) -> Iterator[str]:
        """Leaves them to be taken."""
        yield from self._ahead
        for line in iter(self._text.readline, ""):
            self._ahead.append(line)
            yield line

    def take_block(self, length: int) -> str:
        """Whole lines, which are not counted. There are none while some wait to be taken singly."""
        return "" if self._ahead else self._text.read(length) + self._text.readline()

    def put_back(self, block: str) -> None:
        self._ahead += io.StringIO(block, newline="")


@contextmanager
def open_lines(path: Path) -> Iterator[tuple[str, Lines]]:
    """The file's separator, and its lines."""
    announce_read(path)
    try:
        with path.open("rb") as stream:
            encoding = json.detect_encoding(stream.peek(4))
            # What is replaced is refused later, if it stands in a heading or a picked cell.
            lines = Lines(text := io.TextIOWrapper(stream, encoding, "replace", newline=""))
            lines.put_back(first := text.readline().lstrip("\ufeff"))
            if declared := re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', first):
                next(lines)
            yield declared[1] if declared else _separator(lines.preview()), lines
    except OSError as error:
        raise read_failure(path, error) from None


def _separator(lines: Iterator[str]) -> str:
    """The last line of the sample is past any title. A comma comes last, as it may be a decimal's.

    `csv.Sniffer` is no help: it takes a digit or a point for the separator of a single column.
    """
    has_word = re.compile(r"\w").search
    top = islice((x for x in lines if has_word(x) and not _COMMENT.match(x)), SAMPLED_ROWS)
    unquoted = re.split(r"[\r\n]+", _QUOTED.sub("0", "".join(top)))
    sample = [line.strip() for line in unquoted if has_word(line)]
    # The sample may end within a cell of several lines.
    sample = list(takewhile(lambda line: not _OPENING_QUOTE.search(line), sample)) or sample
    last = sample[-1] if sample else ""
    if marks := [mark for mark in ";\t|," if mark in last]:
        return max(marks, key=lambda mark: _share_alike(sample, mark))
    is_spaced = _SPACED_NUMBERS.fullmatch(last)
    return " " if is_spaced and not all(map(_SPACED_THOUSANDS.fullmatch, sample)) else ","


def _share_alike(lines: Sequence[str], mark: str) -> tuple[bool, bool]:
    """Whether the mark stands in most of the lines, and whether as often in every one."""
    counts = [line.count(mark) for line in lines]
    return 2 * sum(map(bool, counts)) >= len(lines), len(set(counts)) == 1


def rows_of(file: str, lines: Lines, separator: str) -> Iterator[Row]:
    text = ""
    for following in lines:
        line, previous, text = lines.number, text, following
        row = Row(file, line, text, [])
        if text.isspace() and (separator != "\t" or separator not in text):
            # Python's `csv` ends lines with CR CR LF, unless it is told otherwise on Windows.
            if text == "\r\n" and previous.endswith("\r"):
                continue
        elif "#" not in text or not _COMMENT.match(text):
            try:
                row.cells = split(text, separator, lines)
            except csv.Error as error:
                fix = 'close each quote at the end of its cell, and write one inside a cell as `""`'
                raise row.unreadable(f"line {line} is not valid CSV ({error})", fix) from None
        yield row


def split(text: str, separator: str, rest: Iterator[str]) -> list[str]:
    """The cells of a line. A quoted one may go on in the `rest` of the file."""
    if '"' not in text:
        return text.split() if separator == " " else text.rstrip("\r\n").split(separator)
    lines = chain([text.strip(" \r\n") + "\n"], rest)
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
