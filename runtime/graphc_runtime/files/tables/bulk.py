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

from graphc_runtime.files.tables.arrow import is_date, to_matrix
from graphc_runtime.files.tables.cells import ABSENT, Cells, Kind
from graphc_runtime.files.tables.lines import Lines
from graphc_runtime.files.tables.table import Choices
from graphc_schema.types import Array, DType

# A block should stay in the processor's cache, and each column costs a call.
_CHARACTERS_PER_COLUMN = 1 << 14
_SHORTEST_BLOCK, _LONGEST_BLOCK = 1 << 18, 1 << 22
_ABSENT = sorted({*ABSENT, *map(str.lower, ABSENT), *map(str.upper, ABSENT)})
_TYPES = {
    Kind.NUMBER: (pa.int64(), pa.float64(), pa.null()),
    Kind.BOOL: (pa.bool_(), pa.null()),
    Kind.DATE: (pa.null(),),
    Kind.TEXT: (pa.null(),),
}
_NEWLINE = ord("\n")
_EMPTY_LINE = re.compile(r"\n[\r\n]")


class BulkReader:
    def __init__(self, separator: str, width: int, cells: Cells) -> None:
        self._separator, self._width, self._cells = separator, width, cells
        inside = f'[^{re.escape(separator)}\r\n"]'
        self._doubts = {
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
            batch = self._parsed(rest[:cut]) if cut and self._is_plain(rest) else None
            if batch is None or not (matrices := self._matrices(batch, choices)):
                break
            lines.number += len(matrices[0])
            rest = rest[cut:]
            yield matrices
        lines.put_back(rest)

    def _is_plain(self, text: str) -> bool:
        return not any(
            key in text and re.search(doubt, text) for key, doubt in self._doubts.items()
        )

    def _parsed(self, text: str) -> Any:
        """A batch with a row for each line, or None."""
        kinds, missing = self._cells.kinds, self._cells.missing
        names = [*map(str, range(self._width))]
        try:
            table = csv.read_csv(
                pa.BufferReader(data := text.encode()),
                csv.ReadOptions(column_names=names, block_size=len(data)),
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
        is_cut_in_quotes = '"' in text and text.count('"') % 2
        if is_cut_in_quotes or len(table) != np.count_nonzero(
            np.frombuffer(data, "u1") == _NEWLINE
        ):
            return None
        if missing is not None and _EMPTY_LINE.search(f"\n{text}"):
            return None
        [batch] = table.combine_chunks().to_batches()
        return batch

    def _matrices(self, batch: Any, choices: Choices) -> list[Array] | None:
        cells, types = self._cells, batch.schema.types
        for type, kind in zip(types, cells.kinds.values(), strict=True):
            if type not in _TYPES[kind] and not (kind is Kind.DATE and is_date(type)):
                return None
        places = {column: place for place, column in enumerate(cells.kinds)}
        matrices = [
            to_matrix(batch.select([places[at] for at in x]), cells.missing) for x in choices
        ]
        if pa.float64() not in types:
            return matrices
        # Longer integers have come as floats, and `1e999` as infinity.
        are_exact = not any((np.abs(x) >= float(DType.I64.bounds[1])).any() for x in matrices)
        return matrices if cells.decimal_mark and are_exact else None
