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


class _Row(NamedTuple):
    span: Span
    cells: list[str]


def read_table(source: Source, rank: int | None) -> Any:
    """Nested lists of numbers. One row or one column serves for a vector, and one cell for a
    scalar."""
    delimiter, rows = _rows(source)
    header = None
    if rows and not any(_is_number(cell, delimiter) for cell in rows[0].cells):
        header, *rows = rows
    if not rows:
        raise unreadable_feed(f"`{source.name}`", "it holds no numbers").at(Span(source, 0, 0))
    first = header or rows[0]
    if header and not header.cells[0]:
        fix = "save the table without its index column, or name that column if it is data"
        raise unreadable_feed(f"`{source.name}`", "its first column has no heading", fix).at(
            header.span
        )
    for row in rows:
        if len(row.cells) != len(first.cells):
            reason = (
                f"line {row.span.line} has {counted(len(row.cells), 'value')}, and line "
                f"{first.span.line} has {len(first.cells)}"
            )
            raise unreadable_feed(f"`{source.name}`", reason).at(row.span)
    has_decimal_commas = delimiter != "," and _has_decimal_commas(source, rows)
    table = [[_number(cell, row, has_decimal_commas) for cell in row.cells] for row in rows]
    if rank in (0, 1) and 1 in (len(table), len(table[0])):
        numbers = [number for row in table for number in row]
        return numbers[0] if rank == 0 and len(numbers) == 1 else numbers
    return table


def _rows(source: Source) -> tuple[str, list[_Row]]:
    lines = [(found[0], Span(source, *found.span())) for found in re.finditer(r".+", source.text)]
    lines = [
        (text, span)
        for text, span in lines
        if text.strip(' \t,;"\xa0') and not text.lstrip().startswith("#")
    ]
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
            raise unreadable_feed(f"`{source.name}`", str(error)).at(span) from None
        rows.append(_Row(span, [cell.strip() for cell in cells]))
    # Spreadsheets pad every row with empty cells up to the widest that was ever used.
    width = max(
        (index + 1 for row in rows for index, cell in enumerate(row.cells) if cell), default=0
    )
    return delimiter, [row._replace(cells=row.cells[:width]) for row in rows]


def _is_number(cell: str, delimiter: str) -> bool:
    """Whether a cell is meant as data. Anything that starts like a number is, even if it is
    wrong."""
    return bool(_NUMBER.fullmatch(cell) or re.match(r"\W*[0-9]", cell)) or cell.lower() in (
        "true",
        "false",
    )


def _has_decimal_commas(source: Source, rows: Sequence[_Row]) -> bool:
    """`1,234` and, beside semicolons, `1.234` can be read two ways, unless another cell decides."""
    marked = [(cell, row) for row in rows for cell in row.cells if "," in cell]
    if marked and all(_GROUPED.fullmatch(cell) for cell, _ in marked):
        cell, row = marked[0]
        fix = "write decimals with a point, and no separators between thousands"
        raise unreadable_feed(
            f"`{source.name}`", f"`{cell}` could be a decimal or a whole number", fix
        ).at(row.span)
    return bool(marked)


def _number(cell: str, row: _Row, has_decimal_commas: bool) -> Number:
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    text = cell.translate({ord(","): ".", ord("."): ","}) if has_decimal_commas else cell
    what = f"`{row.span.file}`"
    if not _NUMBER.fullmatch(text):
        stray = next(filter(is_stray, cell), None)
        reason = (
            f"`{shorten(cell)}` on line {row.span.line} is not a number"
            if cell
            else f"line {row.span.line} has an empty cell"
        )
        raise (stray_character(stray) if stray else unreadable_feed(what, reason)).at(row.span)
    try:
        if text.lstrip("+-").isdigit():
            return read_integer_text(text)
        return read_float_text(text) if text[-1] in "0123456789." else float(text)
    except Fault as fault:
        raise fault.at(row.span) from None
