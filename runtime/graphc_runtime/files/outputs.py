"""Writes the outputs of runs, which may be larger than memory, in the format of a file's suffix."""

import errno
import json
import math
import os
import stat
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from graphc_runtime.files.addresses import ROW_SUFFIXES
from graphc_runtime.files.rows import Rows, bytes_of, slabs_of
from graphc_runtime.files.tensors import METADATA_KEY
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.feeding import unfit_outputs
from graphc_schema.diagnostics.specs.files import unknown_file_kind
from graphc_schema.diagnostics.wording import counted
from graphc_schema.types import DTYPE_NAMES, DType


def check_format(path: Path, labels: Collection[str]) -> None:
    """Before the runs."""
    with raising(InputError):
        if path.suffix.lower() not in ROW_SUFFIXES:
            raise unknown_file_kind(path, ROW_SUFFIXES)
        if path.suffix.lower() == ".npy" and len(labels) != 1:
            reason = f"it holds one array, and the program has {counted(len(labels), 'output')}"
            raise unfit_outputs(path, reason)


@contextmanager
def writing_outputs(path: Path, outputs: Mapping[str, Rows]) -> Iterator[None]:
    """The file takes its place only if the block succeeds."""
    with write_atomically(path) as stream:
        match path.suffix.lower():
            case ".npy":
                write_npy(stream, *outputs.values())
            case ".npz":
                write_npz(stream, outputs)
            case ".safetensors":
                _write_safetensors(stream, outputs)
            case _:
                from graphc_runtime.files.tables.writing import write_table

                with raising(InputError):
                    write_table(stream, path, outputs)
        stream.flush()
        # Now, so that nothing slow or likely to fail comes after what the block saves.
        if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            os.fsync(stream.fileno())
        yield


def _write_elements(stream: IO[bytes], rows: Rows, dtype: DType) -> None:
    for slab in slabs_of(rows) if rows.shape else [rows]:
        stream.write(bytes_of(np.ascontiguousarray(slab, dtype.numpy)))


def write_npy(stream: IO[bytes], rows: Rows) -> None:
    """The format has no bf16, so that is widened to f32, which is exact."""
    dtype = DTYPE_NAMES[rows.dtype.name]
    dtype = DType.F32 if dtype is DType.BF16 else dtype
    header = {"descr": dtype.numpy.str, "fortran_order": False, "shape": rows.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    _write_elements(stream, rows, dtype)


def write_npz(stream: IO[bytes], outputs: Mapping[str, Rows]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for name, rows in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, rows)


def _write_safetensors(stream: IO[bytes], outputs: Mapping[str, Rows]) -> None:
    """The library needs all of them in memory. The widest dtypes go first, so each is aligned."""
    if METADATA_KEY in outputs:
        raise OSError(errno.EINVAL, f"the safetensors format reserves the name `{METADATA_KEY}`")
    ordered = sorted(outputs.items(), key=lambda item: -item[1].dtype.itemsize)
    entries, end = {}, 0
    for name, rows in ordered:
        offsets = end, (end := end + math.prod(rows.shape) * rows.dtype.itemsize)
        dtype = DTYPE_NAMES[rows.dtype.name].upper()
        entries[name] = {"dtype": dtype, "shape": rows.shape, "data_offsets": offsets}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    stream.write(len(header).to_bytes(8, "little") + header)
    for _, rows in ordered:
        _write_elements(stream, rows, DTYPE_NAMES[rows.dtype.name])
