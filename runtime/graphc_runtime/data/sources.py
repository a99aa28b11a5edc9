"""The data that `--each` names. The shapes of its rows are known first, since a build may need
them; the rows follow once the inputs' dtypes are."""

from __future__ import annotations

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from graphc_runtime.feeds import conform, shapes_of
from graphc_runtime.files import tensors
from graphc_runtime.files.addresses import ROW_SUFFIXES, Address
from graphc_runtime.files.keys import Ranks, choose_entries, fields_of
from graphc_runtime.files.rows import RowFile
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import unknown_feed, unreadable_feed
from graphc_schema.diagnostics.specs.files import unknown_file_kind
from graphc_schema.types import Array, DType, FixedShape, Number, TensorInfo


class Source(NamedTuple):
    origin: str
    """What messages call it."""
    row_shape: FixedShape
    is_table: bool = False

    def fitted(self, rank: int) -> tuple[bool, FixedShape]:
        """Whether an input of that rank takes a batch or a single row, and a row's shape."""
        shape = () if self.row_shape == (1,) and rank < 2 else self.row_shape
        return rank > len(shape), shape

    def conformed(self, rows: Any, name: str, dtype: DType) -> Array:
        shape = shapes_of({name: rows}).get(name, ())
        try:
            return conform(rows, TensorInfo(dtype, shape), f"input `{name}`")
        except Fault as fault:
            raise fault.noting(f"it takes its rows from {self.origin}") from None


class Sources:
    """Each is a file, or anything that has a shape and gives its rows when it is sliced."""

    def __init__(self, given: Mapping[str, Any], ranks: Ranks, missing: Number | None) -> None:
        """`ranks` are those of one replica."""
        self.by_input: dict[str, Source] = {}
        self.files: list[Path] = []
        self._ranks = ranks
        self._rows: dict[str, Any] = {}
        self._tables: list[Iterator[Mapping[str, Array]]] = []
        picks: dict[Path, dict[str, str | None]] = defaultdict(dict)
        if not hasattr(given, "items"):
            raise unreadable_feed("`each`", "it must map the names of inputs to their rows")
        for key, value in given.items():
            name = key if key in ranks else unicodedata.normalize("NFKC", key)
            is_file = isinstance(value, str | os.PathLike)
            if name not in ranks and not (is_file and fields_of(name, ranks)):
                raise unknown_feed("input", name, ranks)
            if not is_file:
                self._add_rows(name, f"the {type(value).__name__} for `{name}`", value)
                continue
            self.files.append((address := Address.parse(value)).path)
            if address.is_table:
                picks[address.path][name] = address.pick
            else:
                self._add_tensors(name, address)
        for path, picked in picks.items():
            self._add_table(path, picked, missing)

    def _add(self, name: str, source: Source) -> None:
        if self.by_input.setdefault(name, source) is not source:
            raise unreadable_feed(f"input `{name}`", "it is given twice")

    def _add_rows(self, name: str, origin: str, rows: Any) -> None:
        if not (shape := shapes_of({name: rows}).get(name)):
            reason = "its rows differ in length" if shape is None else "it has no rows to cut"
            raise unreadable_feed(origin, reason)
        self._add(name, Source(origin, shape[1:]))
        self._rows[name] = rows

    def _add_tensors(self, name: str, address: Address) -> None:
        if address.suffix not in tensors.SUFFIXES:
            raise unknown_file_kind(address.path, ROW_SUFFIXES)
        stored = tensors.open_tensors(address.path)
        for field, key in choose_entries(
            name, {x: x for x in stored}, address, self._ranks
        ).items():
            tensors.usable(stored[key])
            origin = f"`{Address(address.path, key or None)}`"
            self._add_rows(field, origin, tensors.open_rows(address.path, key))

    def _add_table(
        self, path: Path, picks: Mapping[str, str | None], missing: Number | None
    ) -> None:
        from graphc_runtime.files.tables.reading import read_blocks

        blocks = read_blocks(path, picks, self._ranks, missing)
        first = next(blocks)
        for name, block in first.items():
            self._add(name, Source(f"`{path}`", block.shape[1:], is_table=True))
        self._tables.append(chain([first], blocks))

    def rows(self, dtypes: Mapping[str, DType]) -> dict[str, Any]:
        """Reads each table to its end, into temporary files. So it is parsed once for all epochs,
        and a fault in its last line is found before the first run."""
        rows = dict(self._rows)
        for name, source in self.by_input.items():
            if source.is_table:
                rows[name] = RowFile.temporary(dtypes[name].numpy, source.row_shape)
            elif not hasattr(rows[name], "shape"):
                rows[name] = source.conformed(rows[name], name, dtypes[name])
        for blocks in chain.from_iterable(self._tables):
            for name, block in blocks.items():
                rows[name].append(self.by_input[name].conformed(block, name, dtypes[name]))
        return rows
