"""Writes arrays side by side, as the columns of a table."""

import csv
import io
import math
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from graphc_runtime.files.rows import Rows, row_bytes, stretches
from graphc_runtime.files.tables.arrow import from_numpy
from graphc_schema.diagnostics.runs.feeding import unfit_outputs
from graphc_schema.diagnostics.wording import counted
from graphc_schema.types import DTYPE_NAMES, Array

_MOST_COLUMNS = 1 << 18
# A spreadsheet would take such a heading for a formula.
_STARTS_OF_FORMULAS = tuple("=+-@\t\r")


def write_table(stream: IO[bytes], path: Path, outputs: Mapping[str, Rows]) -> None:
    """A scalar stands in every row."""
    lengths = {len(rows): name for name, rows in reversed([*outputs.items()]) if rows.shape}
    if len(lengths) > 1:
        found = [f"`{name}` has {counted(length, 'row')}" for length, name in lengths.items()]
        raise unfit_outputs(path, " and ".join(found[::-1][:2]))
    parts = _parts(outputs, next(iter(lengths), 1))
    if path.suffix.lower() == ".parquet":
        _write_parquet(stream, parts)
    else:
        for number, part in enumerate(parts):
            write_lines(stream, path, part, has_headings=not number)


def _parts(outputs: Mapping[str, Any], length: int) -> Iterator[dict[str, Array]]:
    for part in stretches(range(length), sum(map(row_bytes, outputs.values()))):
        yield {
            name: rows[part.start : part.stop] if rows.shape else np.full(len(part), rows)
            for name, rows in outputs.items()
        }


def _widened(array: Array) -> Array:
    return array.astype(np.float32) if DTYPE_NAMES[array.dtype.name].is_half else array


def _write_parquet(stream: IO[bytes], parts: Iterator[dict[str, Array]]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (
        pa.Table.from_arrays([from_numpy(_widened(x)) for x in part.values()], list(part))
        for part in parts
    )
    first = next(tables)
    with ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def write_lines(
    stream: IO[bytes], path: Path, arrays: Mapping[str, Array], *, has_headings: bool
) -> None:
    """Of a `.csv` or `.tsv` file. Each number has the fewest digits that read back as it."""
    separator = "\t" if path.suffix.lower() == ".tsv" else ","
    widths = [math.prod(array.shape[1:]) for array in arrays.values()]
    if sum(widths) > _MOST_COLUMNS:
        reason = f"it would have {sum(widths):,} columns, and the limit is {_MOST_COLUMNS:,}"
        raise unfit_outputs(path, reason)
    if has_headings:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator="\n").writerow(_headings(arrays))
        stream.write(text.getvalue().encode(errors="backslashreplace"))
    matrices = (
        _widened(x).reshape(len(x), n) for x, n in zip(arrays.values(), widths, strict=True)
    )
    columns = [from_numpy(column) for matrix in matrices for column in matrix.T]
    table, lines = pa.Table.from_arrays(columns, [""] * len(columns)), pa.BufferOutputStream()
    write_csv(table, lines, WriteOptions(include_header=False, delimiter=separator))
    stream.write(lines.getvalue())


def _headings(arrays: Mapping[str, Array]) -> Iterator[str]:
    for name, array in arrays.items():
        text = "'" * name.startswith(_STARTS_OF_FORMULAS) + name
        for index in np.ndindex(array.shape[1:]):
            yield text + "".join(f"[{at}]" for at in index)
