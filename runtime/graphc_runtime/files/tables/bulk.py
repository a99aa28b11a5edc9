"""Has pyarrow parse the plain stretches of a large `.csv` file.

The reader of single rows stays the judge: it gets each block that the two could read differently,
and so words every error.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from graphc_runtime.files.tables.arrow import is_date, side_by_side, to_numpy
from graphc_runtime.files.tables.cells import ABSENT, Cells, Kind
from graphc_runtime.files.tables.lines import Lines
from graphc_runtime.files.tables.table import Choices
from graphc_schema.types import Array, DType

# A block should stay in the processor's cache, and each column costs a call.
_CHARACTERS_PER_COLUMN = 1 << 14
_SHORTEST_BLOCK, _LONGEST_BLOCK = 1 << 18, 1 << 22
_ABSENT = sorted({*ABSENT, *map(str.lower, ABSENT), *map(str.upper, ABSENT)})
_TYPES = {
    Kind.NUMBER: pa.types.is_int64,
    Kind.BOOL: pa.types.is_boolean,
    Kind.DATE: is_date,
    Kind.TEXT: pa.types.is_null,
}
_NEWLINE = ord("\n")
_EMPTY_LINE = re.compile(r"\A\s*[\r\n]|\n[\r\n]|\r\r")


class BulkReader:
    def __init__(self, separator: str, width: int, cells: Cells) -> None:
        self._separator, self._width, self._cells = separator, width, cells
        inside = f'[^{re.escape(separator)}\r\n"]'
        self._doubts = {
            "\ufffd": "\ufffd",
            "#": r"(?m)^\s*#",
            "x": "0x",
            "X": "0X",
            "(": r"(?i)nan\(",
            "+": r"\+(?<![eE0-9]\+)",
            '"': f'"(?<={inside}"){inside}',
        }
        """Comments, what pyarrow alone takes for a number, and quotes within cells. Each has a
        character that is quicker to look for."""

    def blocks(self, lines: Lines, choices: Choices) -> Iterator[list[Array]]:
        """Up to the first block in doubt. The file's last row is left too, as it may be a sum."""
        length = min(max(self._width * _CHARACTERS_PER_COLUMN, _SHORTEST_BLOCK), _LONGEST_BLOCK)
        rest = ""
        while more := lines.take_block(length):
            rest += more
            cut = rest.rfind("\n", 0, len(rest.rstrip(f'{self._separator}"\t\r\n '))) + 1
            if not (cut and self._is_plain(rest) and (columns := self._parsed(rest[:cut]))):
                break
            matrices = [side_by_side([columns[at] for at in chosen]) for chosen in choices]
            lines.number += len(matrices[0])
            rest = rest[cut:]
            yield matrices
        lines.put_back(rest)

    def _is_plain(self, text: str) -> bool:
        return not any(
            key in text and re.search(doubt, text) for key, doubt in self._doubts.items()
        )

    def _parsed(self, text: str) -> dict[int, Array] | None:
        kinds, missing = self._cells.kinds, self._cells.missing
        names = [*map(str, range(self._width))]
        try:
            table = csv.read_csv(
                pa.BufferReader(data := text.encode()),
                csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
                csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                csv.ConvertOptions(
                    include_columns=[*map(str, kinds)],
                    null_values=[] if missing is None or self._separator == " " else _ABSENT,
                    decimal_point=self._cells.decimal_mark or ".",
                    check_utf8=False,
                ),
            )
        except ValueError:
            return None
        columns = dict(
            zip(kinds, (x.chunk(0) for x in table.combine_chunks().columns), strict=True)
        )
        is_cut_in_quotes = '"' in text and text.count('"') % 2
        if is_cut_in_quotes or len(table) != np.count_nonzero(
            np.frombuffer(data, "u1") == _NEWLINE
        ):
            return None
        if any(x.null_count for x in columns.values()) and _EMPTY_LINE.search(text):
            return None
        if not all(self._is_as_expected(x, kinds[at]) for at, x in columns.items()):
            return None
        return {at: to_numpy(column, missing) for at, column in columns.items()}

    def _is_as_expected(self, column: Any, kind: Kind) -> bool:
        if kind is Kind.NUMBER and pa.types.is_float64(column.type):
            # Longer integers have come as floats, and `1e999` as infinity.
            largest = np.abs(to_numpy(column, 0)).max()
            return bool(self._cells.decimal_mark and largest < DType.I64.bounds[1])
        return bool(pa.types.is_null(column.type) or _TYPES[kind](column.type))
