"""A table of a job's scalar outputs, which grows while the job runs."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from graphc_runtime.data.schedule import Schedule
from graphc_runtime.files.addresses import TEXT_SUFFIXES
from graphc_runtime.files.rows import RowFile, row_bytes, stretches
from graphc_runtime.files.tables.writing import write_lines
from graphc_schema.atomic import check_writable, failures_to_write
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.specs.files import unknown_file_kind
from graphc_schema.types import Array


class Log:
    """A resumed job writes it anew from its checkpoint, so each run has exactly one line."""

    def __init__(self, path: Path, schedule: Schedule, has_epochs: bool) -> None:
        if path.suffix.lower() not in TEXT_SUFFIXES:
            raise InputError(unknown_file_kind(path, TEXT_SUFFIXES).diagnostics)
        check_writable(path)
        self._path, self._schedule, self._has_epochs = path, schedule, has_epochs
        self._written = 0, 0
        """Runs, and bytes."""

    def extend_to(self, done: int, scalars: Mapping[str, RowFile]) -> None:
        logged, size = self._written
        if done == logged:
            return
        with failures_to_write(self._path, OSError), raising(InputError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as stream:
                # An interrupt may have left a part of a line.
                stream.truncate(size)
                for part in stretches(
                    range(logged, done), 16 + sum(map(row_bytes, scalars.values()))
                ):
                    columns = {name: rows[part.start : part.stop] for name, rows in scalars.items()}
                    counters = self._counters(part, columns.keys())
                    write_lines(stream, self._path, counters | columns, has_headings=not part.start)
                self._written = done, stream.seek(0, os.SEEK_END)

    def _counters(self, runs: range, taken: Collection[str]) -> dict[str, Array]:
        numbers = np.arange(runs.start, runs.stop)
        counters = {"run": numbers + 1, "epoch": numbers // self._schedule.runs_per_epoch + 1}
        named = {"_" * (name in taken) + name: x for name, x in counters.items()}
        return dict([*named.items()][: 1 + self._has_epochs])
