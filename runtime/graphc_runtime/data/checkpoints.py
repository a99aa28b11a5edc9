"""What an unfinished job keeps, so that it can go on as if it had never stopped.

Each job has a folder of its own, named by a digest of all that decides its results. There, a state
file holds the variables, and says how far the job has come and how many rows of each output lie in
the files beside it. Those only grow, and the state is replaced last, in one step.
"""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from graphc_runtime.files.rows import RowFile, row_bytes, slabs_of
from graphc_runtime.files.state import metadata_of, read_state, write_state
from graphc_runtime.files.tensors import reading
from graphc_schema.atomic import failures_to_write
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array, DType

_STATE = "state.safetensors"
_PROGRESS_KEY = "graphc_progress"


class Checkpoint(NamedTuple):
    done: int
    variables: Mapping[str, Array]
    gathered: Mapping[str, RowFile]


class Checkpoints:
    def __init__(self, root: Path, ir: Ir, job: Callable[[], str]) -> None:
        """`job` gives the digest, which takes a while, and which a short job never needs."""
        self._root, self._ir, self._job = root, ir, job
        self._saved_rows: Mapping[str, int] = {}

    @cached_property
    def folder(self) -> Path:
        return self._root / self._job()

    def latest(self) -> Checkpoint | None:
        if not (self._root.is_dir() and (path := self.folder / _STATE).exists()):
            return None
        try:
            infos = {tensor.id: self._ir.fed_info(tensor) for tensor in self._ir.variables}
            variables = read_state(path, infos)
            with reading(path, "checkpoint"):
                done, outputs = json.loads(metadata_of(path).get(_PROGRESS_KEY, ""))
                gathered = {name: self._read(name, *type) for name, type in outputs.items()}
        except Fault as fault:
            raise fault.helping(f"delete `{self.folder}` to start from the beginning") from None
        self._saved_rows = {name: len(rows) for name, rows in gathered.items()}
        return Checkpoint(done, variables, gathered)

    def others(self) -> list[Path]:
        return sorted(path.parent for path in self._root.glob(f"*/{_STATE}"))

    def _read(self, name: str, dtype: str, shape: list[int]) -> RowFile:
        opened = partial(self._path_of(name).open, "rb")
        stored = RowFile(opened, DType.parse(dtype).numpy, tuple(shape))
        rows = RowFile.temporary(stored.dtype, stored.shape[1:])
        for slab in slabs_of(stored):
            rows.append(slab)
        return rows

    def save(self, checkpoint: Checkpoint) -> None:
        done, variables, gathered = checkpoint
        with failures_to_write(self.folder, OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            for name, rows in gathered.items():
                self._write(name, rows)
        types = {name: (DType.parse(x.dtype.name), x.shape) for name, x in gathered.items()}
        progress = {_PROGRESS_KEY: json.dumps([done, types])}
        write_state(self.folder / _STATE, self._ir.name, variables, progress)
        self._saved_rows = {name: len(rows) for name, rows in gathered.items()}

    def _write(self, name: str, rows: RowFile) -> None:
        with self._path_of(name).open("ab") as stream:
            stream.truncate((saved := self._saved_rows.get(name, 0)) * row_bytes(rows))
            for slab in slabs_of(rows, saved):
                stream.write(slab.tobytes())
            stream.flush()
            os.fsync(stream.fileno())

    def _path_of(self, output: str) -> Path:
        return self.folder / f"{self._ir.output_labels.index(output)}.rows"

    def remove(self) -> None:
        """Those of other jobs stay."""
        if self._root.is_dir():
            # Without its state, what a kill leaves of the rest is no checkpoint.
            with suppress(OSError):
                (self.folder / _STATE).unlink(missing_ok=True)
                shutil.rmtree(self.folder, ignore_errors=True)
                self._root.rmdir()
