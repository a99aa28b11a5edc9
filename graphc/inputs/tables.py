"""Reads a `.csv` file of numbers. Each of its rows is data, a heading, a comment or an error."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from graphc.inputs.table_headings import (
    IsInput,
    check_not_numbered_headings,
    commented_headings,
    count_index_columns,
    find_heading,
    is_text,
)
from graphc.inputs.table_numbers import INTEGER, Numbers, not_a_number
from graphc.inputs.table_rows import SAMPLED_ROWS, Row
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import unreadable_feed
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.reading import markdown_fence
from graphc_schema.diagnostics.wording import counted
from graphc_schema.types import Array

_BATCH_CELLS = 1000
_TOTAL = re.compile(r"(?:grand )?total[es]?|sum|summe|gesamt\w*|all|mean|average", re.IGNORECASE)


class Table:
    """Reads the top of a file, so that columns can be chosen by `headings` before the rest."""

    def __init__(self, path: Path, separator: str, rows: Iterator[Row], is_input: IsInput) -> None:
        texts: list[Row] = []
        between: list[Row] = []
        for first in rows:
            if first.text.startswith("```"):
                raise markdown_fence().at(first.span)
            if not first.filled:
                between.append(first)
            elif is_text(first, is_input):
                texts.append(first)
                between.clear()
            else:
                break
        else:
            raise unreadable_feed(f"`{path}`", "it holds no numbers").at(whole_file(str(path)))
        ahead = [first, *islice(rows, SAMPLED_ROWS)]
        self._sample = [row for row in ahead if row.filled]
        self._separator = separator
        self._heading = find_heading(texts, first, is_input)
        self._model = self._heading or first
        self._width = len(self._model.filled)
        if self._heading:
            self.headings = self._heading.filled
        else:
            self.headings = commented_headings(between, separator, self._width)
            if texts:
                del between[:1]  # The empty row that sets a title apart.
            if not self.headings:
                check_not_numbered_headings(self._sample)
        self._rows = chain(between, ahead, rows)

    @property
    def has_one_row(self) -> bool:
        return len(self._sample) == 1

    def data_columns(self) -> range:
        skipped = count_index_columns(self._heading, self._sample) if self._heading else 0
        return range(skipped, self._width)

    def read(self, columns: Mapping[str, Sequence[int]]) -> dict[str, Array]:
        """A matrix for each choice of columns. The others may hold anything."""
        numbers = {name: Numbers(chosen, self._separator) for name, chosen in columns.items()}
        rows = self._data(is_labelled=not any(0 in chosen for chosen in columns.values()))
        while batch := list(islice(rows, _BATCH_CELLS // self._width + 1)):
            last = batch[-1]
            for chosen in numbers.values():
                chosen.add(batch)
        if any(_TOTAL.fullmatch(cell.rstrip(":")) for cell in last.filled):
            fix = "start the line with `# ` if it sums up the others, or label it otherwise"
            raise last.unreadable(f"line {last.line} could be a summary or data", fix)
        return {name: chosen.array() for name, chosen in numbers.items()}

    def _data(self, is_labelled: bool) -> Iterator[Row]:
        width = self._width
        empty: list[Row] = []
        comment_line = -1
        for row in self._rows:
            cells = row.cells
            # The first test is only the quick one.
            if (cells and cells[0].strip()) or row.filled:
                if empty:
                    raise not_a_number("", empty[0])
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
            raise not_a_number("", empty[0])

    def _ragged(self, row: Row) -> Fault:
        found = counted(max(len(row.filled), min(len(row.cells), self._width)), "value")
        fix = "give each line one cell for each column"
        if self._separator == "," and len(row.cells) > self._width == 1:
            fix += ", or add the first line `sep=;` if these are decimal commas"
        reason = f"line {row.line} has {found}, and line {self._model.line} has {self._width}"
        return row.unreadable(reason, fix)

    def _could_be_data(self, comment: Row, is_labelled: bool) -> bool:
        """As a row is that starts with `#1`, or with the label `#ff0000`."""
        has_number = re.search(r"(?:^\s*#|[,;\t|])[-+.]?\d", comment.text)
        is_as_wide = comment.text.count(self._separator) >= self._width - 1
        is_spaced = comment.text.lstrip().startswith("# ")
        is_alike = is_as_wide and not is_spaced and bool(is_labelled or has_number)
        return comment.line > self._model.line and is_alike

    def _is_padding(self, empty: Sequence[Row]) -> bool:
        """Spreadsheets write rows of bare separators below a table, and pandas does for NaN.

        But pandas writes none beyond the table's width, and NaN turns its integers into floats.
        """
        if len(empty[0].cells) != self._width:
            return True
        has_integers = any(INTEGER.fullmatch(cell) for row in self._sample for cell in row.filled)
        return has_integers and len(empty) > 1 and self._width > 1
