"""The `.gcir` file: a fixed prefix, the program as JSON, aligned arrays, and a checksum."""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.errors import IrError, SpecError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.specs.files import damaged_file, newer_file, read_failure
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.formats.encoding import Decoder, Encoder, decode_info
from graphc_schema.ir.formats.version1 import recover_provenance
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Data
from graphc_schema.ir.verifier import verify
from graphc_schema.reads import FileVersion
from graphc_schema.types import Array, TensorInfo
from graphc_schema.types.arrays import is_all_zero, read_array

MAGIC = b"\x89GCIR\r\n\x1a"
VERSION = 3
_READABLE = range(1, VERSION + 1)

_PREFIX = struct.Struct("<8sIQQ")  # magic, version, bytes of JSON, bytes of the whole file
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
_CHUNK = 16 << 20
_LEAST_BYTES_OF_ZEROS = 1 << 16


def save_gcir(ir: Ir, path: Path, rename: Callable[[str], str] = str) -> None:
    encoder = Encoder(rename)
    document = encoder.program(ir)
    # Such as the first value of a cache.
    zeros = {data: at for data, at in encoder.arrays.items() if _is_long_and_zero(data)}
    document |= {"zeros": [*zeros.values()]} if zeros else {}
    header = json.dumps(document, separators=(",", ":")).encode()
    stored = [data for data in encoder.arrays if data not in zeros]
    offsets, end = _layout(len(header), [data.info for data in stored])
    checksum = written = 0
    with write_atomically(path) as stream:

        def write(chunk: bytes | memoryview) -> None:
            nonlocal checksum, written
            stream.write(chunk)
            checksum, written = zlib.crc32(chunk, checksum), written + len(chunk)

        write(_PREFIX.pack(MAGIC, VERSION, len(header), end + _CHECKSUM.size) + header)
        for data, offset in zip(stored, offsets, strict=True):
            write(bytes(offset - written))
            write(np.ascontiguousarray(data.array).reshape(-1).view(np.uint8).data)
        stream.write(_CHECKSUM.pack(checksum))


def _is_long_and_zero(data: Data) -> bool:
    return data.info.fixed_nbytes >= _LEAST_BYTES_OF_ZEROS and is_all_zero(data.array)


def load_gcir(path: Path) -> Ir:
    """Raises a fault that names what is wrong with the file. Arrays are read on demand."""
    file = FileVersion(path)
    try:
        with file.open() as stream:
            version, header_size, size = _check_file(path, stream)
            stream.seek(_PREFIX.size)
            header = stream.read(min(header_size, size))
    except OSError as error:
        raise read_failure(path, error) from None
    try:
        document = json.loads(header)
        infos = [decode_info(entry) for entry in document["arrays"]]
        zeros = set(document.get("zeros", ()))
        offsets, end = _layout(header_size, (x for at, x in enumerate(infos) if at not in zeros))
        if end + _CHECKSUM.size != size:
            raise IrError("its arrays do not fill it")
        places = iter(offsets)
        arrays = [
            Data(info, partial(np.zeros, info.fixed_shape, info.dtype.numpy))
            if at in zeros
            else data_at(file, next(places), info)
            for at, info in enumerate(infos)
        ]
        ir = Decoder(document, arrays).program()
        verify(ir)
        if version == 1:
            recover_provenance(ir)
        return ir
    except Fault as fault:
        raise damaged_file(path, ".gcir", fault.diagnostic.message) from None
    except IrError as error:
        raise damaged_file(path, ".gcir", str(error)) from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise damaged_file(path, ".gcir", f"its program is malformed ({error!r})") from None


def data_at(file: FileVersion, offset: int, info: TensorInfo) -> Data:
    return Data(info, partial(_load_array, file, offset, info))


def _load_array(file: FileVersion, offset: int, info: TensorInfo) -> Array:
    with raising(SpecError):
        try:
            with file.open() as stream:
                return read_array(stream, offset, info)
        except OSError as error:
            raise read_failure(file.path, error) from None


def _check_file(path: Path, stream: BinaryIO) -> tuple[int, int, int]:
    prefix, actual = stream.read(_PREFIX.size), os.fstat(stream.fileno()).st_size
    if not MAGIC.startswith(prefix[: len(MAGIC)]):
        raise damaged_file(
            path, ".gcir", "it does not start like one; it is damaged or of another kind"
        )
    if len(prefix) < _PREFIX.size:
        raise damaged_file(path, ".gcir", f"it is truncated to {counted(actual, 'byte')}")
    _, version, header_size, size = _PREFIX.unpack(prefix)
    if version not in _READABLE:
        # A file that is whole but for this field was not written by a newer release.
        restored = (_PREFIX.pack(MAGIC, known, header_size, size) for known in _READABLE)
        if version > VERSION and not any(_checksum_matches(p, stream, actual) for p in restored):
            raise newer_file(path, ".gcir", version, VERSION)
        raise damaged_file(path, ".gcir", "it is damaged: its format version is wrong")
    if actual != size:
        state = "truncated or damaged" if actual < size else "damaged"
        raise damaged_file(path, ".gcir", f"it is {state}: it has {actual:,} bytes, not {size:,}")
    if not _checksum_matches(prefix, stream, size):
        raise damaged_file(path, ".gcir", "it is damaged: its checksum does not match")
    return version, header_size, size


def _checksum_matches(prefix: bytes, stream: BinaryIO, size: int) -> bool:
    stream.seek(_PREFIX.size)
    # Reading in chunks keeps unused weights out of memory.
    checksum, left = zlib.crc32(prefix), size - _PREFIX.size - _CHECKSUM.size
    while left > 0 and (chunk := stream.read(min(left, _CHUNK))):
        checksum, left = zlib.crc32(chunk, checksum), left - len(chunk)
    return stream.read() == _CHECKSUM.pack(checksum)


def _layout(header_size: int, infos: Iterable[TensorInfo]) -> tuple[list[int], int]:
    """Where each array starts, and where the last one ends."""
    offsets, end = [], _PREFIX.size + header_size
    for info in infos:
        offsets.append(end + -end % _ALIGNMENT)
        end = offsets[-1] + info.fixed_nbytes
    return offsets, end
