"""Gives each input its columns of a table."""

import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from graphc_runtime.feeds import TableNumbers
from graphc_runtime.files.addresses import TABLE_SUFFIXES
from graphc_runtime.files.keys import Ranks, check_not_anothers, fields_of, find_keys, folded
from graphc_runtime.files.tables.delimited import DelimitedTable
from graphc_runtime.files.tables.lines import open_lines
from graphc_runtime.files.tables.picks import Pick, names_in, picked_columns
from graphc_runtime.files.tables.table import Sought, Table, column_name
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.feeding import missing_column, unreadable_feed
from graphc_schema.diagnostics.specs.files import unknown_file_kind
from graphc_schema.types import Array, DType, Number

Picks = Mapping[str, Pick | None]
"""By input. One that picks nothing takes the columns that its name and its rank ask for."""


def read_table(
    path: str | os.PathLike[str], columns: Pick | None = None, *, missing: Number | None = None
) -> Array:
    """Columns of a `.csv`, `.tsv` or `.parquet` file as a matrix, or as a vector if `columns` is
    text that picks one. `missing` stands for each value that the file lacks."""
    with raising(InputError):
        table = read_columns(Path(path), {"": columns}, {}, missing)[""]
    is_vector = isinstance(columns, str) and table.shape[1:] == (1,)
    return np.ascontiguousarray(table[:, 0] if is_vector else table)


def read_columns(
    path: Path, picks: Picks, ranks: Ranks, missing: Number | None
) -> dict[str, TableNumbers]:
    blocks = list(read_blocks(path, picks, ranks, missing))
    return {
        name: fitted(
            _marked(np.concatenate([x[name] for x in blocks]), first.dated), ranks.get(name)
        )
        for name, first in blocks[0].items()
    }


def fitted(table: TableNumbers, rank: int | None) -> TableNumbers:
    """One row or one column serves for a vector, and one cell for a scalar."""
    if rank in (0, 1) and table.ndim == 2 and 1 in table.shape:
        return _marked(table.reshape(() if rank == 0 and table.size == 1 else -1), table.dated)
    return table


def read_blocks(
    path: Path, picks: Picks, ranks: Ranks, missing: Number | None
) -> Iterator[dict[str, TableNumbers]]:
    """Some rows at a time, in one pass for all the inputs."""
    with _opened(path, _sought(picks, ranks)) as table:
        choices: dict[str, Sequence[int]] = {}
        for name, pick in picks.items():
            chosen = (
                _columns(name, table, ranks) if pick is None else _picked(name, pick, table, ranks)
            )
            for twice in chosen.keys() & choices.keys():
                raise unreadable_feed(f"input `{twice}`", "it is given twice")
            choices |= chosen
        dated = [
            next((column_name(at, table.headings) for at in columns if table.is_dated(at)), None)
            for columns in choices.values()
        ]
        for block in table.blocks(
            [*choices.values()], None if missing is None else _filling(missing)
        ):
            yield dict(zip(choices, map(_marked, block, dated), strict=True))


def _filling(missing: object) -> Number:
    """One that is whole becomes an integer, so that it can stand among labels."""
    if not isinstance(missing, numbers.Real):
        raise unreadable_feed("`missing`", f"{missing!r} is not a number")
    number = float(missing)
    return int(number) if number.is_integer() and abs(number) < 2**DType.F64.precision else number


def _marked(array: Array, dated: str | None) -> TableNumbers:
    marked = array.view(TableNumbers)
    marked.dated = dated
    return marked


@contextmanager
def _opened(path: Path, sought: Sought) -> Iterator[Table]:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise unknown_file_kind(path, TABLE_SUFFIXES)
    if path.suffix.lower() == ".parquet":
        from graphc_runtime.files.tables.parquet import open_parquet

        with open_parquet(path) as table:
            yield table
    else:
        with open_lines(path) as (separator, lines):
            yield DelimitedTable(path, separator, lines, sought)


def _sought(picks: Picks, ranks: Ranks) -> Sought:
    picked = {name for pick in picks.values() if pick is not None for name in names_in(pick)}
    fields = [field for name in picks for field in fields_of(name, ranks).values()]
    known = set(map(folded, (*ranks, *fields, *picked))) - {""}
    return Sought(lambda cell: folded(cell) in known, picked)


def _picked(name: str, pick: Pick, table: Table, ranks: Ranks) -> dict[str, Sequence[int]]:
    if fields := fields_of(name, ranks):
        fix = f"pick those of each field, as in `{next(iter(fields))}={table.path}:COLUMNS`"
        raise unreadable_feed(f"input `{name}`", "a record cannot take picked columns", fix)
    return {name: picked_columns(pick, table)}


def _columns(name: str, table: Table, ranks: Ranks) -> dict[str, Sequence[int]]:
    """The column that is headed with a vector's name, those of a record's fields, or all."""
    path, fields, is_flat = table.path, fields_of(name, ranks), ranks.get(name) in (0, 1)
    if (fields or is_flat) and (found := find_keys(name, table.headings, path, ranks)):
        return {field: [index] for field, index in found.items()}
    if fields:
        raise missing_column(path, next(iter(fields.values())), table.headings)
    columns = table.data_columns()
    headings = [table.headings[column] for column in columns] if table.headings else []
    if is_flat and len(headings) > 1 and not table.has_one_row:
        fault = missing_column(path, name, headings)
        raise fault.noting(f"`{name}={path}:HEADING` takes a column of another name")
    if is_flat or len(headings) == 1:
        check_not_anothers(name, headings, path, ranks)
    return {name: columns}
