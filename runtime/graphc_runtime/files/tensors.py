"""Reading and writing `.npy`, `.npz` and `.safetensors`. Opening a file reads its headers only, and
each tensor is read when it is needed, from the same version of the file."""

import errno
import json
import operator
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from graphc_runtime.files.rows import SLAB_BYTES, RowFile, from_column_major
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.specs.files import (
    damaged_file,
    read_failure,
    unknown_file_kind,
    unsupported_dtype,
)
from graphc_schema.ir.tensor import Data
from graphc_schema.reads import FileVersion
from graphc_schema.types import DTYPE_NAMES, Array, DType, FixedShape, Shape, TensorInfo
from graphc_schema.types.arrays import info_of, read_array

Stored: TypeAlias = dict[str, Data | Fault]
"""A file's tensors by key. One of a dtype that graphc lacks is a fault, for whoever uses it."""

_Entry = TypeVar("_Entry")

SUFFIXES = (".npy", ".npz", ".safetensors")
ONLY_KEY = ""
"""The key of the one tensor in a `.npy` file."""

SAFETENSORS_DTYPES = {dtype.upper(): dtype for dtype in DType}
METADATA_KEY = "__metadata__"
_LFS_POINTER = b"version https://git-lfs"
_NPZ_COMPRESSIONS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
_LARGEST_HEADER = 100_000_000
_DAMAGE = (
    ValueError,
    EOFError,
    OverflowError,
    OSError,
    TypeError,
    SyntaxError,
    TokenError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


def open_tensors(path: Path) -> Stored:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise unknown_file_kind(path, SUFFIXES)
    file = FileVersion(path)
    with reading(path, suffix), file.open() as stream:
        if suffix == ".npy":
            return {ONLY_KEY: _npy_entry(file, None, stream, os.fstat(stream.fileno()).st_size)}
        if suffix == ".npz":
            return _npz_entries(file, stream)
        return _safetensors_entries(stream, partial(_load_safetensor, file))[0]


def open_rows(path: Path, key: str) -> RowFile:
    """A tensor that `open_tensors` has found usable, to be read in parts. One that does not lie
    plainly in its file is copied to a temporary one."""
    suffix, file = path.suffix.lower(), FileVersion(path)

    @contextmanager
    def opened() -> Iterator[BufferedReader]:
        with reading(path, suffix), file.open() as stream:
            yield stream

    with opened() as stream:
        if suffix == ".safetensors":
            offset, info = usable(_safetensors_places(stream)[0][key])
            return RowFile(opened, info.dtype.numpy, info.fixed_shape, offset)
        is_packed = suffix == ".npz"
        with (
            zipfile.ZipFile(stream).open(f"{key}.npy")
            if is_packed
            else nullcontext(stream) as array
        ):
            shape, is_column_major, dtype = _npy_header(array)
            rows = RowFile(opened, dtype, shape, array.tell())
            if is_packed:
                copy = RowFile.temporary(np.dtype(np.uint8), ())
                while part := array.read(SLAB_BYTES):
                    copy.append(np.frombuffer(part, np.uint8))
                rows = copy.reshaped(shape, dtype)
    return from_column_major(rows) if is_column_major and shape else rows


@contextmanager
def reading_safetensors(path: Path) -> Iterator[tuple[Stored, dict[str, str]]]:
    """The tensors and the metadata. Within the block, they outlast the file's replacement."""
    with reading(path, ".safetensors"), path.open("rb") as stream:
        yield _safetensors_entries(stream, partial(read_array, stream))


def usable(entry: _Entry | Fault) -> _Entry:
    if isinstance(entry, Fault):
        raise entry
    return entry


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    try:
        path.stat()
    except (OSError, ValueError) as error:
        raise read_failure(path, error) from None
    try:
        yield
    except Fault:
        raise
    except _DAMAGE as error:
        # A damaged archive can send its reader to a negative offset.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise read_failure(path, error) from None
        raise damaged_or_pointer(path, kind, str(error) or "it ends too early") from None


def damaged_or_pointer(path: Path, kind: str, reason: str) -> Fault:
    if _is_lfs_pointer(path):
        fault = damaged_file(path, kind, "it is a Git LFS pointer")
        return fault.helping("fetch the real file with `git lfs pull`")
    return damaged_file(path, kind, reason)


def _declared_info(dtype: str, shape: Shape) -> TensorInfo:
    if any(size < 0 for size in shape):
        raise ValueError(f"it declares the shape {list(shape)}")
    return TensorInfo(dtype, shape)


def _is_lfs_pointer(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return stream.read(len(_LFS_POINTER)) == _LFS_POINTER
    return False


@contextmanager
def _reopened(file: FileVersion, kind: str) -> Iterator[BufferedReader]:
    with raising(SpecError), reading(file.absolute, kind), file.open() as stream:
        yield stream


def _npz_entries(file: FileVersion, stream: IO[bytes]) -> Stored:
    stored = {}
    with zipfile.ZipFile(stream) as archive:
        if {member.compress_type for member in archive.infolist()} - _NPZ_COMPRESSIONS:
            raise ValueError("it is compressed in a way that numpy does not write")
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    size = archive.getinfo(name).file_size
                    stored[name.removesuffix(".npy")] = _npy_entry(file, name, member, size)
    return stored


def _npy_entry(file: FileVersion, member: str | None, stream: IO[bytes], size: int) -> Data | Fault:
    shape, _, dtype = _npy_header(stream)
    if dtype.name not in DTYPE_NAMES:
        return unsupported_dtype(f"`{member or file.path}`", str(dtype))
    info = _declared_info(dtype.name, shape)
    if size - stream.tell() < info.nbytes:
        raise ValueError(f"it is truncated: it cannot hold {info}")

    def load() -> Array:
        with _reopened(file, ".npz" if member else ".npy") as whole, ExitStack() as stack:
            source = stack.enter_context(zipfile.ZipFile(whole).open(member)) if member else whole
            array = np.lib.format.read_array(source, allow_pickle=False)
            if info_of(array) != info:
                raise ValueError("it has changed since it was first opened")
            return array.astype(info.dtype.numpy, order="C", copy=False)

    return Data(info, load)


def _npy_header(stream: IO[bytes]) -> tuple[FixedShape, bool, np.dtype[Any]]:
    """The bool says whether the order is column-major."""
    formats = np.lib.format
    major, _ = formats.read_magic(stream)
    read = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
    return read(stream)


def _safetensors_entries(
    stream: BufferedReader, read: Callable[[int, TensorInfo], Array]
) -> tuple[Stored, dict[str, str]]:
    places, metadata = _safetensors_places(stream)
    stored = {
        key: place if isinstance(place, Fault) else Data(place.info, partial(read, *place))
        for key, place in places.items()
    }
    return stored, metadata


class _Place(NamedTuple):
    offset: int
    info: TensorInfo


def _safetensors_places(stream: BufferedReader) -> tuple[dict[str, _Place | Fault], dict[str, str]]:
    """The library's reader maps the file, so a process dies if that is truncated."""
    size = os.fstat(stream.fileno()).st_size
    header_size = int.from_bytes(stream.read(8), "little")
    if not 0 < header_size <= min(size - 8, _LARGEST_HEADER):
        raise ValueError("it is truncated, or of another kind")
    header = json.loads(stream.read(header_size))
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    metadata = dict(header.pop(METADATA_KEY, None) or {})
    base = 8 + header_size

    def place_of(key: str, entry: Any) -> _Place | Fault:
        if not isinstance(entry, dict) or not {"dtype", "shape", "data_offsets"} <= entry.keys():
            raise ValueError(f"the entry of `{key}` is malformed")
        if entry["dtype"] not in SAFETENSORS_DTYPES:
            return unsupported_dtype(f"`{key}`", str(entry["dtype"]))
        info = _declared_info(SAFETENSORS_DTYPES[entry["dtype"]], entry["shape"])
        start, end = (base + operator.index(offset) for offset in entry["data_offsets"])
        if start < base or end - start != info.nbytes:
            raise ValueError(f"the offsets of `{key}` do not fit {info}")
        if end > size:
            raise ValueError(f"it is truncated before the end of `{key}`")
        return _Place(start, info)

    places = {key: place_of(key, entry) for key, entry in header.items()}
    return places, {str(key): str(value) for key, value in metadata.items()}


def _load_safetensor(file: FileVersion, offset: int, info: TensorInfo) -> Array:
    with _reopened(file, ".safetensors") as stream:
        return read_array(stream, offset, info)


def write_safetensors(
    stream: IO[bytes], arrays: Mapping[str, Array], metadata: dict[str, str] | None = None
) -> None:
    import safetensors.numpy

    if METADATA_KEY in arrays:
        raise OSError(errno.EINVAL, f"the safetensors format reserves the name `{METADATA_KEY}`")
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    stream.write(safetensors.numpy.save(contiguous, metadata))
