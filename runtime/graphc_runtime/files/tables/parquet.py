"""Reads a `.parquet` file, a batch of rows at a time."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from graphc_runtime.files.tables.arrow import first_null, is_date, is_plain, to_matrix, to_numpy
from graphc_runtime.files.tables.table import Choices
from graphc_runtime.files.tensors import damaged_or_pointer
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import MISSING_VALUE_ADVICE, unreadable_feed
from graphc_schema.diagnostics.specs.files import read_failure
from graphc_schema.reads import FileVersion
from graphc_schema.types import Array, FixedShape, Number

_BUFFER_BYTES = 1 << 16
_VALUES_PER_BATCH = 1 << 20
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType


class ParquetTable:
    def __init__(self, path: Path, file: Any) -> None:
        self.path, self._file, self._schema = path, file, file.schema_arrow
        self._types = self._schema.types
        self.headings: list[str] = self._schema.names
        self.width = len(self.headings)
        self.has_one_row = file.metadata.num_rows == 1
        self._row_shapes: dict[str, FixedShape] = {}
        if not (file.metadata.num_rows and self.width):
            raise self._unreadable("it holds no numbers")

    def data_columns(self, left_out: Collection[int] = ()) -> list[int]:
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        return [
            at for at, name in enumerate(self.headings) if name not in index and at not in left_out
        ]

    def is_dated(self, column: int) -> bool:
        return is_date(self._types[column])

    def blocks(self, choices: Choices, missing: Number | None) -> Iterator[list[Array]]:
        columns = sorted({column for chosen in choices for column in chosen})
        names = [self.headings[column] for column in columns]
        for name in names:
            if len(self._schema.get_all_field_indices(name)) > 1:
                raise self._unreadable(f"it holds `{name}` twice", "rename one of them")
        # The first row shows how long the lists are.
        self._block(next(self._batches(names, 1)).select(names), 0, missing)
        values = sum(math.prod(shape) for shape in self._row_shapes.values())
        groups = [[self.headings[column] for column in chosen] for chosen in choices]
        are_plain = all(is_plain(self._types[column]) for column in columns)
        start = 0
        for batch in self._batches(names, _VALUES_PER_BATCH // max(values, 1) + 1):
            if are_plain and (missing is not None or not any(x.null_count for x in batch.columns)):
                yield [to_matrix(batch.select(group), missing) for group in groups]
            else:
                yield [self._block(batch.select(group), start, missing) for group in groups]
            start += len(batch)

    def _batches(self, names: list[str], rows: int) -> Iterator[Any]:
        return filter(len, self._file.iter_batches(rows, columns=names, use_threads=False))

    def _block(self, batch: Any, start: int, missing: Number | None) -> Array:
        """A single column of lists keeps its axes."""
        named = zip(batch.columns, batch.schema.names, strict=True)
        arrays = [self._array(column, name, start, missing) for column, name in named]
        if len(arrays) == 1 and arrays[0].ndim > 1:
            return arrays[0]
        return np.hstack([array.reshape(len(batch), -1) for array in arrays])

    def _array(self, column: Any, name: str, start: int, missing: Number | None) -> Array:
        shape = [len(column)]
        while isinstance((column := _unwrapped(column)).type, _LISTS):
            lengths = column.value_lengths()
            if column.null_count or len(lengths.unique()) > 1:
                raise self._unreadable(f"the lists in the column `{name}` differ in length")
            shape.append(lengths[0].as_py() if len(lengths) else 0)
            column = column.flatten()
        if self._row_shapes.setdefault(name, tuple(shape[1:])) != tuple(shape[1:]):
            raise self._unreadable(f"the lists in the column `{name}` differ in length")
        if not is_plain(column.type):
            fix = f"leave it out, as in `{self.path}:-{name}`"
            raise self._unreadable(f"the column `{name}` holds {column.type}, not numbers", fix)
        if column.null_count and missing is None:
            row = start + first_null(column) // math.prod(shape[1:]) + 1
            raise self._unreadable(f"row {row:,} has no value for `{name}`", MISSING_VALUE_ADVICE)
        return to_numpy(column, missing).reshape(shape)

    def _unreadable(self, reason: str, fix: str | None = None) -> Fault:
        return unreadable_feed(f"`{self.path}`", reason, fix)


def _unwrapped(column: Any) -> Any:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_decimal(column.type):
        if column.type.scale == 0:
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.int64())
        # Through text, each is rounded once, as in a `.csv` file.
        return column.cast(pa.string()).cast(pa.float64())
    return column


@contextmanager
def open_parquet(path: Path) -> Iterator[ParquetTable]:
    try:
        with FileVersion(path).open() as stream:
            options = {"pre_buffer": False, "page_checksum_verification": True}
            yield ParquetTable(path, ParquetFile(stream, buffer_size=_BUFFER_BYTES, **options))
    except Fault:
        raise
    except (OSError, ValueError, pa.ArrowException) as error:
        if getattr(error, "errno", None):
            raise read_failure(path, error) from None
        raise damaged_or_pointer(path, ".parquet", str(error).partition("\n")[0]) from None
