"""Reads a `.csv` file of numbers. Each of its rows is data, a heading, a comment or an error."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path

from graphc_runtime.files.tables.cells import INTEGER, NUMBER, Cells, Kind, not_a_number
from graphc_runtime.files.tables.headings import (
    check_not_numbered_headings,
    commented_headings,
    count_index_columns,
    find_heading,
    holds_picked,
    is_text,
)
from graphc_runtime.files.tables.lines import SAMPLED_ROWS, Lines, Row, rows_of
from graphc_runtime.files.tables.table import Choices, Sought
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import unreadable_feed
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.reading import markdown_fence
from graphc_schema.diagnostics.wording import counted
from graphc_schema.types import Array, Number

_BATCH_CELLS = 1000
# A smaller file is read sooner than pyarrow is imported.
_LEAST_BYTES_FOR_BULK = 1 << 19
_TOTAL = re.compile(r"(?:grand )?total[es]?|sum|summe|gesamt\w*", re.IGNORECASE)
_SUMMARY_OR_CATEGORY = re.compile(r"all|mean|average", re.IGNORECASE)


class DelimitedTable:
    """Reads the top of a file, so that columns can be chosen by `headings` before the rest."""

    def __init__(self, path: Path, separator: str, lines: Lines, sought: Sought) -> None:
        self.path, self._separator, self._lines = path, separator, lines
        self._rows = rows = rows_of(str(path), lines, separator)
        texts, between, first = self._top(sought)
        ahead = [first, *islice(rows, SAMPLED_ROWS)]
        self._sample = [row for row in ahead if row.filled]
        self._heading = find_heading(texts, first, sought.is_input)
        self._model = self._heading or first
        self.width = len(self._model.filled)
        if self._heading:
            self.headings = self._heading.filled
        else:
            self.headings = commented_headings(between, separator, self.width)
            if texts:
                del between[:1]  # The empty row that sets a title apart.
            if not self.headings:
                check_not_numbered_headings(self._sample)
        self._kind_of = cache(partial(Kind.of, sample=self._sample))
        self.has_one_row = len(self._sample) == 1
        self._ahead = deque([*between, *ahead])

    def _top(self, sought: Sought) -> tuple[list[Row], list[Row], Row]:
        """The rows of text, the empty ones below those, and the first of data."""
        texts: list[Row] = []
        between: list[Row] = []
        picked = sought.picked
        for row in self._rows:
            if row.text.startswith("```"):
                raise markdown_fence().at(row.span)
            if not row.filled:
                between.append(row)
            elif (has_picked := holds_picked(row, picked)) or is_text(row, sought.is_input):
                row.check_is_text(row.text)
                texts.append(row)
                between.clear()
                picked = () if has_picked else picked
            else:
                return texts, between, row
        fault = unreadable_feed(f"`{self.path}`", "it holds no numbers")
        raise fault.at(whole_file(str(self.path)))

    def data_columns(self, left_out: Collection[int] = ()) -> list[int]:
        heading = None if 0 in left_out else self._heading
        skipped = count_index_columns(heading, self._sample) if heading else 0
        return [column for column in range(skipped, self.width) if column not in left_out]

    def is_dated(self, column: int) -> bool:
        return self._kind_of(column) is Kind.DATE

    def blocks(self, choices: Choices, missing: Number | None) -> Iterator[list[Array]]:
        kinds = {column: self._kind_of(column) for chosen in choices for column in chosen}
        cells = Cells(kinds, self.headings, self._separator, missing)
        rows = self._data(is_labelled=0 not in kinds, has_gaps=missing is not None)
        is_large = self.path.stat().st_size >= _LEAST_BYTES_FOR_BULK
        while batch := list(islice(rows, _BATCH_CELLS // self.width + 1)):
            last = batch[-1]
            yield [cells.matrix(batch, chosen) for chosen in choices]
            if is_large and not self._ahead and last.line == self._lines.number:
                from graphc_runtime.files.tables.bulk import BulkReader

                reader = BulkReader(self._separator, self.width, cells)
                yield from reader.blocks(self._lines, choices)
        if self._could_be_summary(last):
            fix = "start the line with `# ` if it sums up the others, or label it otherwise"
            raise last.unreadable(f"line {last.line} could be a summary or data", fix)
        cells.check_decimal_marks()

    def _data(self, is_labelled: bool, has_gaps: bool) -> Iterator[Row]:
        width = self.width
        empty: list[Row] = []
        comment_line = -1
        while row := self._ahead.popleft() if self._ahead else next(self._rows, None):
            cells = row.cells
            # The first test is only the quick one.
            if (cells and cells[0].strip()) or row.filled:
                if empty:
                    yield from self._gaps(empty, has_gaps)
                    empty.clear()
                if len(cells) != width and not len(row.filled) <= width < len(cells):
                    raise self._ragged(row)
                yield row
            elif row.is_comment:
                comment_line = row.line
                if self._could_be_data(row, is_labelled):
                    fix = "put its first cell in quotes, or a space after the `#` of a comment"
                    raise row.unreadable(f"line {row.line} could be a comment or data", fix)
            elif cells or (width == 1 and row.line != comment_line + 1):
                empty.append(row)
        if (empty := [row for row in empty if row.cells]) and not self._is_padding(empty):
            yield from self._gaps(empty, has_gaps)

    def _gaps(self, empty: Sequence[Row], are_allowed: bool) -> list[Row]:
        if not are_allowed:
            raise not_a_number("", empty[0])
        return [Row(row.file, row.line, row.text, [""] * self.width) for row in empty]

    def _ragged(self, row: Row) -> Fault:
        found = counted(max(len(row.filled), min(len(row.cells), self.width)), "value")
        fix = "give each line one cell for each column"
        if self._separator == "," and len(row.cells) > self.width == 1:
            fix += ", or add the first line `sep=;` if these are decimal commas"
        reason = f"line {row.line} has {found}, and line {self._model.line} has {self.width}"
        return row.unreadable(reason, fix)

    def _could_be_data(self, comment: Row, is_labelled: bool) -> bool:
        """As a row is that starts with `#1`, or with the label `#ff0000`."""
        has_number = re.search(r"(?:^\s*#|[,;\t|])[-+.]?\d", comment.text)
        is_as_wide = comment.text.count(self._separator) >= self.width - 1
        is_spaced = comment.text.lstrip().startswith("# ")
        is_alike = is_as_wide and not is_spaced and bool(is_labelled or has_number)
        return comment.line > self._model.line and is_alike

    def _could_be_summary(self, last: Row) -> bool:
        """A word such as `average` is a value if it follows a number, or if other rows have it."""
        cells = [cell.rstrip(":") for cell in last.filled]
        labels = set(takewhile(lambda cell: not NUMBER.fullmatch(cell), cells))
        labels -= {cell for row in self._sample if row is not last for cell in row.filled}
        return any(map(_TOTAL.fullmatch, cells)) or any(map(_SUMMARY_OR_CATEGORY.fullmatch, labels))

    def _is_padding(self, empty: Sequence[Row]) -> bool:
        """Spreadsheets write rows of bare separators below a table, and pandas does for NaN.

        But pandas writes none beyond the table's width, and NaN turns its integers into floats.
        """
        if len(empty[0].cells) != self.width:
            return True
        has_integers = any(INTEGER.fullmatch(cell) for row in self._sample for cell in row.filled)
        return has_integers and len(empty) > 1 and self.width > 1
