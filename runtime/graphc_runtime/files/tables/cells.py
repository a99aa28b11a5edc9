"""Turns the cells of a `.csv` file into arrays, a batch of rows at a time."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum, auto

import numpy as np

from graphc_runtime.files.tables.lines import Row
from graphc_runtime.files.tables.table import column_name
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import MISSING_VALUE_ADVICE
from graphc_schema.diagnostics.specs.reading import is_stray, stray_character
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.types import Array, DType, Number
from graphc_schema.types.number_text import read_float_text, read_integer_text

ABSENT = ("", "NA", "N/A", "#N/A", "<NA>", "NaN", "NaT", "NULL", "None", "\\N", "?", "-")
"""How programs and people write that there is no value, in any case."""
INTEGER = re.compile(r"[-+]?[0-9]+")
NUMBER = re.compile(
    r"[-+]?(?:(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)|true|false",
    re.IGNORECASE | re.ASCII,
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:[.,'\s][0-9]{3})+(?:[.,][0-9]+)?")
_ABSENT = frozenset(map(str.lower, ABSENT))
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_OTHER_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}\b")
_BOOLS = {"true": True, "false": False, "1": True, "0": False}
_PLAIN_NUMBERS = "write commas between cells, a point in decimals, and nothing in thousands"
_DIGITS_WITHIN_I64 = 18


class Kind(Enum):
    """What a column holds, as its first rows show."""

    NUMBER = auto()
    BOOL = auto()
    DATE = auto()
    TEXT = auto()

    @staticmethod
    def of(column: int, sample: Sequence[Row]) -> Kind:
        cells = {row.cells[column]: None for row in sample if column < len(row.cells)}
        present = [word for cell in cells if (word := cell.strip().lower()) not in _ABSENT]
        if "true" in present or "false" in present:
            return Kind.BOOL
        if not present or any(map(NUMBER.fullmatch, present)):
            return Kind.NUMBER
        return Kind.DATE if _DATE.match(present[0]) else Kind.TEXT


class Cells:
    """Reads those of some columns. Numbers are integers for as long as each is written as one."""

    def __init__(
        self,
        kinds: Mapping[int, Kind],
        headings: Sequence[str],
        separator: str,
        missing: Number | None,
    ) -> None:
        self.kinds, self.missing, self._headings = kinds, missing, headings
        self._first_with: dict[str, tuple[str, Row]] = {}
        # `1,234` and, beside semicolons, `1.234` can be read two ways, until another cell decides.
        self._doubted = {",", "."} if separator == ";" else {","}

    @property
    def decimal_mark(self) -> str | None:
        """Once the cells have settled it."""
        marks = "".join(self._first_with)
        return marks if len(marks) == 1 and marks not in self._doubted else None

    def matrix(self, rows: Sequence[Row], columns: Sequence[int]) -> Array:
        cells = [row.cells[column] for row in rows for column in columns]

        def value(index: int) -> Number:
            row, place = divmod(index, len(columns))
            return self._value(cells[index].strip(), rows[row], columns[place])

        are_numbers = all(self.kinds[column] is Kind.NUMBER for column in columns)
        matrix = _parsed_by_numpy(cells) if are_numbers else None
        if matrix is None:
            matrix = _as_array([value(index) for index in range(len(cells))])
            cells = [cell if NUMBER.fullmatch(cell.strip()) else "" for cell in cells]
        else:
            # numpy reads `1e999` as infinity, and `nan` may have to be filled in.
            for index in np.flatnonzero(~np.isfinite(matrix)).tolist():
                matrix[index] = value(index)
        for mark in filter("".join(cells).__contains__, ",."):
            first = next(index for index, cell in enumerate(cells) if mark in cell)
            self._first_with.setdefault(mark, (cells[first].strip(), rows[first // len(columns)]))
            if any(mark in cell and not _GROUPED.fullmatch(cell.strip()) for cell in cells):
                self._doubted.discard(mark)
        return matrix.reshape(len(rows), len(columns))

    def _value(self, cell: str, row: Row, column: int) -> Number:
        kind, word = self.kinds[column], cell.lower()
        if word in _ABSENT:
            if self.missing is None and word != "nan":
                raise not_a_number(cell, row)
            return math.nan if self.missing is None else self.missing
        row.check_is_text(cell)
        if kind is Kind.DATE:
            return _seconds(cell, row)
        if kind is Kind.BOOL and word not in _BOOLS:
            raise row.unreadable(f"`{shorten(cell)}` on line {row.line} is not true or false")
        if kind is Kind.BOOL or word in ("true", "false"):
            return _BOOLS[word]
        if NUMBER.fullmatch(cell):
            return _number(cell, row)
        other = f"leave its column out, as in `{row.file}:-{column_name(column, self._headings)}`"
        raise not_a_number(cell, row, other if kind is Kind.TEXT and len(row.filled) > 1 else None)

    def check_decimal_marks(self) -> None:
        """After the last row."""
        for mark, (cell, row) in self._first_with.items():
            if mark in self._doubted:
                reason = f"`{cell}` could be a decimal or a whole number"
                raise row.unreadable(reason, _PLAIN_NUMBERS)
        if len(self._first_with) > 1:
            (comma, row), (point, other) = self._first_with[","], self._first_with["."]
            reason = f"`{comma}` has a decimal comma, and `{point}` on line {other.line} a point"
            raise row.unreadable(reason, _PLAIN_NUMBERS)


def _as_array(numbers: Sequence[Number]) -> Array:
    """numpy would make floats of integers past `i64`."""
    low, high = DType.I64.bounds
    fit = all(low <= number <= high for number in numbers if type(number) is int)
    return np.array(numbers) if fit else np.array([+number for number in numbers], object)


def _parsed_by_numpy(cells: Sequence[str]) -> Array | None:
    """None has them read one by one: for gaps, for long integers, and to word an error.

    The text decides the dtype, because numpy's integer parser takes more than integers.
    """
    text = ";".join(cells)
    is_whole = not re.search(r"[^-+0-9;\s]", text)
    if text.strip() and not (is_whole and max(map(len, cells)) > _DIGITS_WITHIN_I64):
        with suppress(ValueError):
            dtype = np.int64 if is_whole else np.float64
            batch = np.loadtxt([text.replace(",", ".")], dtype, None, ";", ndmin=1)
            return batch if len(batch) == len(cells) else None
    return None


def _number(cell: str, row: Row) -> Number:
    try:
        if INTEGER.fullmatch(cell):
            return read_integer_text(cell)
        return float(cell) if cell[-1].isalpha() else read_float_text(cell.replace(",", "."))
    except Fault as fault:
        raise fault.at(row.span) from None


def _seconds(cell: str, row: Row) -> Number:
    """Since 1970. A time without a zone is taken as UTC."""
    with suppress(ValueError):
        if _DATE.match(cell):
            moment = datetime.fromisoformat(cell.removesuffix(" UTC"))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            return seconds if moment.microsecond else int(seconds)
    fix = "write it as `2024-12-31` or `2024-12-31T23:59:59Z`"
    raise row.unreadable(f"`{shorten(cell)}` on line {row.line} is not a date", fix)


def not_a_number(cell: str, row: Row, fix: str | None = None) -> Fault:
    if not cell:
        return row.unreadable(f"line {row.line} has an empty cell", MISSING_VALUE_ADVICE)
    if _GROUPED.fullmatch(cell):
        reason = f"`{shorten(cell)}` on line {row.line} has its thousands set apart"
        return row.unreadable(reason, _PLAIN_NUMBERS)
    if stray := next(filter(is_stray, cell), None):
        return stray_character(stray).at(row.span)
    if _OTHER_DATE.match(cell):
        fix = "write dates as `2024-12-31`" + (f", or {fix}" if fix else "")
    if cell.lower() in _ABSENT:
        fix = MISSING_VALUE_ADVICE
    fix = fix or "write a plain number or `nan`, or start the line with `# ` if it is not data"
    return row.unreadable(f"`{shorten(cell)}` on line {row.line} is not a number", fix)
