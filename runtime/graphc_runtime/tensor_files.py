"""Reading and writing `.npy`, `.npz` and `.safetensors`. Opening a file reads its headers only."""

import errno
import json
import mmap
import operator
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, TypeAlias

import numpy as np

from graphc_schema.arrays import info_of, view_of
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.files import (
    damaged_file,
    read_failure,
    unknown_file_kind,
    unsupported_dtype,
)
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.ir.tensor import Data
from graphc_schema.types import DTYPE_NAMES, Array, DType, Shape, TensorInfo

Stored: TypeAlias = dict[str, Data | Fault]
"""A file's tensors by key. One of a dtype that graphc lacks is a fault, for whoever uses it."""

SUFFIXES = (".npy", ".npz", ".safetensors")
ONLY_KEY = ""
"""The key of the one tensor in a `.npy` file."""

SAFETENSORS_DTYPES = {dtype.upper(): dtype for dtype in DType}
_METADATA = "__metadata__"
_LFS_POINTER = b"version https://git-lfs"
_NPZ_COMPRESSIONS = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
_COPIED_AT_ONCE = 1 << 21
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


def open_tensors(path: Path, suffix: str | None = None) -> Stored:
    suffix = (suffix or path.suffix).lower()
    if suffix == ".safetensors":
        return open_safetensors(path)[0]
    if suffix == ".npy":
        return {ONLY_KEY: _open_npy(path, None)}
    if suffix != ".npz":
        raise unknown_file_kind(path, SUFFIXES)
    with _reading(path, ".npz"), zipfile.ZipFile(path) as archive:
        if {member.compress_type for member in archive.infolist()} - _NPZ_COMPRESSIONS:
            raise ValueError("it is compressed in a way that numpy does not write")
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        return {name.removesuffix(".npy"): _open_npy(path, name, archive) for name in members}


def usable(entry: Data | Fault) -> Data:
    if isinstance(entry, Fault):
        raise entry
    return entry


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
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


def _open_npy(
    path: Path, member: str | None, archive: zipfile.ZipFile | None = None
) -> Data | Fault:
    kind = ".npz" if member else ".npy"
    with _reading(path, kind), archive.open(member or "") if archive else path.open("rb") as stream:
        shape, dtype = _npy_header(stream)
        size = archive.getinfo(member or "").file_size if archive else path.stat().st_size
        if dtype.name not in DTYPE_NAMES:
            return unsupported_dtype(f"`{member or path}`", str(dtype))
        info = _declared_info(dtype.name, shape)
        if size - stream.tell() < info.nbytes:
            raise damaged_file(path, kind, f"it is truncated: it cannot hold {info}")
    absolute = path.absolute()

    def load() -> Array:
        with raising(SpecError), _reading(absolute, kind), ExitStack() as files:
            source: IO[bytes] = files.enter_context(absolute.open("rb"))
            if member:
                source = files.enter_context(zipfile.ZipFile(source).open(member))
            array = np.lib.format.read_array(source, allow_pickle=False)
            if info_of(array) != info:
                raise damaged_file(path, kind, "it has changed since the program was built")
            return array.astype(info.dtype.numpy, order="C", copy=False)

    return Data(info, load)


def _npy_header(stream: IO[bytes]) -> tuple[Shape, np.dtype[Any]]:
    formats = np.lib.format
    major, _ = formats.read_magic(stream)
    read = formats.read_array_header_1_0 if major == 1 else formats.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def open_safetensors(path: Path) -> tuple[Stored, dict[str, str]]:
    """The tensors and the metadata. The library's reader copies each tensor; this maps them."""
    with _reading(path, ".safetensors"), path.open("rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        header_size = int.from_bytes(stream.read(8), "little")
        if not 0 < header_size <= min(size - 8, _LARGEST_HEADER):
            raise ValueError("it is truncated, or of another kind")
        header = json.loads(stream.read(header_size))
        if not isinstance(header, dict):
            raise ValueError("its header is not a JSON object")
        metadata = dict(header.pop(_METADATA, None) or {})
        contents = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        stored = {
            key: _mapped(key, entry, contents, 8 + header_size) for key, entry in header.items()
        }
    return stored, {str(key): str(value) for key, value in metadata.items()}


def _mapped(key: str, entry: Any, contents: mmap.mmap, base: int) -> Data | Fault:
    if not isinstance(entry, dict) or not {"dtype", "shape", "data_offsets"} <= entry.keys():
        raise ValueError(f"the entry of `{key}` is malformed")
    if entry["dtype"] not in SAFETENSORS_DTYPES:
        return unsupported_dtype(f"`{key}`", str(entry["dtype"]))
    info = _declared_info(SAFETENSORS_DTYPES[entry["dtype"]], entry["shape"])
    start, end = (base + operator.index(offset) for offset in entry["data_offsets"])
    if start < base or end - start != info.nbytes:
        raise ValueError(f"the offsets of `{key}` do not fit {info}")
    if end > len(contents):
        raise ValueError(f"it is truncated before the end of `{key}`")

    def load() -> Array:
        view = view_of(contents, start, info)
        if view.flags.aligned:
            return view
        # BLAS would copy an unaligned weight on every use. Dropping the mapped pages on the way
        # keeps the weight from being in memory twice.
        copy = np.empty(view.size, view.dtype)
        for first in range(0, view.size, _COPIED_AT_ONCE):
            chunk = slice(first, first + _COPIED_AT_ONCE)
            copy[chunk] = view.reshape(-1)[chunk]
            if hasattr(mmap, "MADV_DONTNEED"):
                contents.madvise(mmap.MADV_DONTNEED)
        return copy.reshape(view.shape)

    return Data(info, load)


def write_safetensors(
    stream: IO[bytes], arrays: Mapping[str, Array], metadata: dict[str, str] | None = None
) -> None:
    import safetensors.numpy

    if _METADATA in arrays:
        raise OSError(errno.EINVAL, f"the safetensors format reserves the name `{_METADATA}`")
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    stream.write(safetensors.numpy.save(contiguous, metadata))


def write_npz(stream: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """The format has no bf16, so that is widened to f32, which is exact."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            stored = array.astype(np.float32) if info_of(array).dtype is DType.BF16 else array
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, stored, allow_pickle=False)
