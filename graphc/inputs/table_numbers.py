"""Turns the cells of a table into an array, a batch of rows at a time."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from graphc.inputs.table_rows import Row
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.reading import stray_character
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.spec.assembly import read_float_text, read_integer_text
from graphc_schema.spec.expressions.tokens import is_stray
from graphc_schema.types import Array, Number

INTEGER = re.compile(r"[-+]?[0-9]+")
NUMBER = re.compile(
    r"[-+]?(?:(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)|true|false",
    re.IGNORECASE | re.ASCII,
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:[.,'\s][0-9]{3})+(?:[.,][0-9]+)?")
_PLAIN_NUMBERS = "write commas between cells, a point in decimals, and nothing in thousands"
_DIGITS_WITHIN_I64 = 18


class Numbers:
    """The numbers in some columns. They are integers for as long as each is written as one."""

    def __init__(self, columns: Sequence[int], separator: str) -> None:
        self._columns = columns
        self._batches: list[Array] = []
        self._first_with: dict[str, tuple[str, Row]] = {}
        # `1,234` and, beside semicolons, `1.234` can be read two ways, until another cell decides.
        self._doubted = {",", "."} if separator == ";" else {","}

    def add(self, rows: Sequence[Row]) -> None:
        cells = [row.cells[column] for row in rows for column in self._columns]

        def placed(index: int) -> tuple[str, Row]:
            return cells[index].strip(), rows[index // len(self._columns)]

        text = ";".join(cells)
        batch = _parsed_by_numpy(text, cells)
        if batch is None:
            batch = np.array([_number(*placed(index)) for index in range(len(cells))], object)
        else:
            for index in np.flatnonzero(np.isinf(batch)).tolist():
                _number(*placed(index))  # numpy reads `1e999` as infinity.
        self._batches.append(batch)
        for mark in filter(text.__contains__, ",."):
            first = next(index for index, cell in enumerate(cells) if mark in cell)
            self._first_with.setdefault(mark, placed(first))
            if any(mark in cell and not _GROUPED.fullmatch(cell.strip()) for cell in cells):
                self._doubted.discard(mark)

    def array(self) -> Array:
        for mark, (cell, row) in self._first_with.items():
            if mark in self._doubted:
                reason = f"`{cell}` could be a decimal or a whole number"
                raise row.unreadable(reason, _PLAIN_NUMBERS)
        if len(self._first_with) > 1:
            (comma, row), (point, other) = self._first_with[","], self._first_with["."]
            reason = f"`{comma}` has a decimal comma, and `{point}` on line {other.line} a point"
            raise row.unreadable(reason, _PLAIN_NUMBERS)
        return np.concatenate(self._batches).reshape(-1, len(self._columns))


def _parsed_by_numpy(text: str, cells: Sequence[str]) -> Array | None:
    """None leaves the cells to `_number`: for bools, for long integers, and to word an error.

    The text decides the dtype, because numpy's integer parser takes more than integers.
    """
    is_whole = not re.search(r"[^-+0-9;\s]", text)
    if text.strip() and not (is_whole and max(map(len, cells)) > _DIGITS_WITHIN_I64):
        with suppress(ValueError):
            dtype = np.int64 if is_whole else np.float64
            batch = np.loadtxt([text.replace(",", ".")], dtype, None, ";", ndmin=1)
            return batch if len(batch) == len(cells) else None
    return None


def _number(cell: str, row: Row) -> Number:
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    if not NUMBER.fullmatch(cell):
        raise not_a_number(cell, row)
    try:
        if INTEGER.fullmatch(cell):
            return read_integer_text(cell)
        return float(cell) if cell[-1].isalpha() else read_float_text(cell.replace(",", "."))
    except Fault as fault:
        raise fault.at(row.span) from None


def not_a_number(cell: str, row: Row) -> Fault:
    if not cell:
        fix = "write a number or `nan` for each missing value, or delete the line"
        return row.unreadable(f"line {row.line} has an empty cell", fix)
    if _GROUPED.fullmatch(cell):
        reason = f"`{shorten(cell)}` on line {row.line} has its thousands set apart"
        return row.unreadable(reason, _PLAIN_NUMBERS)
    if stray := next(filter(is_stray, cell), None):
        return stray_character(stray).at(row.span)
    fix = "write a plain number or `nan`, or start the line with `# ` if it is not data"
    return row.unreadable(f"`{shorten(cell)}` on line {row.line} is not a number", fix)
