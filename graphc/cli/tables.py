"""Reads a `.csv` file of numbers, as spreadsheets save one."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from graphc_schema.diagnostics.feeding import unreadable_feed
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.reading import stray_character
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.wording import counted, shorten
from graphc_schema.spec.assembly import read_float_text, read_integer_text
from graphc_schema.spec.tokens import is_stray
from graphc_schema.types import Number

_NUMBER = re.compile(
    r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)", re.IGNORECASE
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# A quoted cell may hold a line break.
_LINE = re.compile(r'(?:[^"\n]+|(?<![^\n,;\t|])"[^"]*"(?![^\n,;\t|])|")++')
_MISSING = re.compile(r"n/?a|null|none|-+|\?", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#[\xa1\xbf]?[A-Z][A-Z/0-9_]+[!?]?(?=[,;\t|]|$)")
_MISSING_IN_ONE_COLUMN = '""'


class _Row(NamedTuple):
    span: Span
    cells: list[str]


def read_table(source: Source, rank: int | None) -> Any:
    """Nested lists of numbers. One row or one column serves for a vector, and one cell for a
    scalar."""
    delimiter, rows = _rows(source)
    start = next((at for at, row in enumerate(rows) if _is_data(row)), None)
    if start is None:
        raise _unreadable(Span(source, 0, 0), "it holds no numbers")
    headings, rows = rows[:start], rows[start:]
    _check_columns(headings, rows)
    if not headings:
        _check_not_numbered_headings(rows)
    has_decimal_commas = delimiter != "," and _has_decimal_commas(rows, delimiter)
    table = [[_number(cell, row, has_decimal_commas) for cell in row.cells] for row in rows]
    if rank in (0, 1) and 1 in (len(table), len(table[0])):
        numbers = [number for row in table for number in row]
        return numbers[0] if rank == 0 and len(numbers) == 1 else numbers
    return table


def _rows(source: Source) -> tuple[str, list[_Row]]:
    lines = [(found[0], Span(source, *found.span())) for found in _LINE.finditer(source.text)]
    lines = [(text, span) for text, span in lines if not _is_blank_or_comment(text.strip())]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0][0].strip())):
        delimiter, lines = declared[1], lines[1:]
    else:
        last = re.sub(r'"[^"]*"', "", lines[-1][0]).strip() if lines else ""
        delimiter = next((candidate for candidate in ";\t|," if candidate in last), ",")
    rows = []
    for text, span in lines:
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise _unreadable(span, str(error)) from None
        rows.append(_Row(span, [cell.strip() for cell in cells]))
    # Spreadsheets pad every row with empty cells up to the widest that was ever used.
    width = max(
        (index + 1 for row in rows for index, cell in enumerate(row.cells) if cell), default=0
    )
    return delimiter, [row._replace(cells=row.cells[:width]) for row in rows]


def _is_blank_or_comment(line: str) -> bool:
    if line.startswith("#"):
        return not _SPREADSHEET_ERROR.match(line)
    return line != _MISSING_IN_ONE_COLUMN and not line.strip(' \t,;"\xa0')


def _is_data(row: _Row) -> bool:
    """Anything that starts like a number is data even if it is wrong, and so is a row of missing
    values: taking either for headings would drop it."""
    return all(not cell or _MISSING.fullmatch(cell) for cell in row.cells) or any(
        cell.lower() in ("true", "false")
        or re.match(r"\W*\d", cell)
        or _NUMBER.fullmatch(cell)
        or _SPREADSHEET_ERROR.fullmatch(cell)
        for cell in row.cells
    )


def _check_columns(headings: Sequence[_Row], rows: Sequence[_Row]) -> None:
    """Titles and units may stand around the headings, which are as wide as the data."""
    fitting = [row for row in headings if len(row.cells) == len(rows[0].cells)]
    first = (fitting or headings[-1:] or rows)[0]
    for row in rows:
        if len(row.cells) != len(first.cells):
            found = f"line {row.span.line} has {counted(len(row.cells), 'value')}"
            raise _unreadable(
                row.span, f"{found}, and line {first.span.line} has {len(first.cells)}"
            )
    if fitting:
        fullest = max(fitting, key=lambda row: sum(map(bool, row.cells)))
        if not fullest.cells[0]:
            fix = "save the table without its index column, or name that column if it is data"
            raise _unreadable(fullest.span, "its first column has no heading", fix)


def _check_not_numbered_headings(rows: Sequence[_Row]) -> None:
    """pandas heads columns that have no names with 0, 1, 2."""
    first, *rest = rows
    is_counting = first.cells == [str(index) for index in range(len(first.cells))]
    has_fractions_only = all("." in cell for row in rest for cell in row.cells)
    if is_counting and len(first.cells) > 1 and rest and has_fractions_only:
        fix = "delete the line if it holds headings, or write its 0 as `0.0` if it is data"
        raise _unreadable(first.span, f"line {first.span.line} could be headings or data", fix)


def _has_decimal_commas(rows: Sequence[_Row], delimiter: str) -> bool:
    """`1,234` and, beside semicolons, `1.234` can be read two ways, unless another cell decides."""
    for mark in ",." if delimiter == ";" else ",":
        if marked := [(cell, row) for row in rows for cell in row.cells if mark in cell]:
            if all(_GROUPED.fullmatch(cell) for cell, _ in marked):
                cell, row = marked[0]
                fix = "write commas between cells, a point in decimals, and nothing in thousands"
                raise _unreadable(row.span, f"`{cell}` could be a decimal or a whole number", fix)
            return mark == ","
    return False


def _unreadable(span: Span, reason: str, fix: str | None = None) -> Fault:
    return unreadable_feed(f"`{span.file}`", reason, fix).at(span)


def _number(cell: str, row: _Row, has_decimal_commas: bool) -> Number:
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    text = cell.translate({ord(","): ".", ord("."): ","}) if has_decimal_commas else cell
    if not _NUMBER.fullmatch(text):
        stray = next(filter(is_stray, cell), None)
        reason = (
            f"`{shorten(cell)}` on line {row.span.line} is not a number"
            if cell
            else f"line {row.span.line} has an empty cell"
        )
        raise stray_character(stray).at(row.span) if stray else _unreadable(row.span, reason)
    try:
        if text.lstrip("+-").isdigit():
            return read_integer_text(text)
        return read_float_text(text) if text[-1] in "0123456789." else float(text)
    except Fault as fault:
        raise fault.at(row.span) from None
