"""A session's variables on disk: a safetensors file, whose metadata has the format version, a
checksum and the program's name."""

import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphc_runtime.files.tensors import reading_safetensors, usable, write_safetensors
from graphc_schema.atomic import (
    check_writable,
    failures_to_write,
    hidden_beside,
    transient,
    write_atomically,
)
from graphc_schema.diagnostics.diagnostic import as_unicode
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import foreign_state, state_of_another_name
from graphc_schema.diagnostics.specs.files import cannot_read, damaged_file, newer_file
from graphc_schema.types import Array, DType, TensorInfo

VERSION = 2
# One entry holds all, as `VERSION:CHECKSUM:NAME`: the library writes several in a random order.
_STAMP_KEY = "graphc_state"


class _Stamp(NamedTuple):
    """Format 1 has no name, and a file from another tool has neither."""

    checksum: str | None = None
    name: str | None = None


def write_state(
    path: Path, name: str, variables: Mapping[str, Array], metadata: Mapping[str, str] = {}
) -> None:
    check_writable(path)
    check_owner(path, name)
    stamp = f"{VERSION}:{checksum_of(variables)}:{_as_stored(name)}"
    with write_atomically(path) as stream:
        write_safetensors(stream, variables, {_STAMP_KEY: stamp, **metadata})


def read_state(
    path: Path,
    infos: Mapping[str, TensorInfo],
    *,
    allow_extra: bool = True,
    allow_missing: bool = False,
) -> dict[str, Array]:
    """Any program's state serves, as does a safetensors file from elsewhere."""
    with reading_safetensors(path) as (stored, metadata):
        checksum = _stamp_in(metadata, path).checksum
        tensors = {name: usable(stored[name]) for name in infos if name in stored}
        missing = [] if allow_missing and tensors else sorted(infos.keys() - stored.keys())
        extra = [] if allow_extra else sorted(stored.keys() - infos.keys())
        unlike = [
            (name, data.info, infos[name])
            for name, data in tensors.items()
            if not can_hold(infos[name], data.info)
        ]
        if missing or extra or unlike:
            raise foreign_state(path, missing, extra, unlike, bool(tensors))
        if checksum is not None and checksum != checksum_of(
            {k: usable(x).array for k, x in stored.items()}
        ):
            raise damaged_file(path, "state", "it is damaged: its checksum does not match")
        return {k: x.array.astype(infos[k].dtype.numpy, copy=False) for k, x in tensors.items()}


def can_hold(variable: TensorInfo, saved: TensorInfo) -> bool:
    """An `f32` variable holds every `f16` and `bf16` value exactly."""
    return variable == saved or (saved.dtype.is_half and variable == saved.with_dtype(DType.F32))


def check_owner(path: Path, name: str) -> None:
    """Refuses a file that holds the state of another name, or may do so in a newer format."""
    owner = _stamp_in(metadata_of(path), path).name
    if owner is not None and owner != _as_stored(name):
        raise state_of_another_name(path, owner, name)


def is_state(path: Path) -> bool:
    return _STAMP_KEY in metadata_of(path)


def metadata_of(path: Path) -> Mapping[str, str]:
    if path.is_file():
        with suppress(Fault), reading_safetensors(path) as (_, metadata):
            return metadata
    return {}


@contextmanager
def locked(path: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """The lock is the system's, so it ends with its process. It is on a file of its own, since the
    state's is replaced."""
    from filelock import FileLock, Timeout

    check_writable(path)
    if path.exists() and not path.is_file():
        raise cannot_read(path, "it is not a regular file")
    target = path.resolve()
    lock_path = hidden_beside(target, ".lock")
    lock = FileLock(lock_path, thread_local=False)
    with ExitStack() as held:
        with failures_to_write(path, OSError):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(lock.acquire(blocking=False))
            except Timeout:
                on_wait()
                held.enter_context(lock)
        # The file goes while it is still locked. Whoever then wins it sees that, and starts again.
        with transient(lock_path):
            yield


def _stamp_in(metadata: Mapping[str, str], path: Path) -> _Stamp:
    if _STAMP_KEY not in metadata:
        return _Stamp()
    version, _, rest = metadata[_STAMP_KEY].partition(":")
    if not re.fullmatch("[0-9]{1,9}", version):
        raise damaged_file(path, "state", f"`{version}` is not a format version")
    if int(version) > VERSION:
        raise newer_file(path, "state", int(version), VERSION)
    return _Stamp(*rest.split(":", 1))


def _as_stored(name: str) -> str:
    """A name may be that of a file, whose bytes need not be UTF-8."""
    return as_unicode(name).encode(errors="backslashreplace").decode()


def checksum_of(variables: Mapping[str, Array]) -> str:
    """The CRC-32 of the variables' bytes, in the order of their names."""
    checksum = 0
    for name in sorted(variables):
        contents = np.ascontiguousarray(variables[name]).reshape(-1).view(np.uint8)
        checksum = zlib.crc32(contents.data, checksum)
    return f"{checksum:08x}"
