"""Writing a file so that a reader sees the old contents or the new, never a part."""

import errno
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write, system_reason

# Short enough for a hidden file's name to be legal, even at four bytes a character.
_CHARACTERS_KEPT = 40

_transients: list[Path] = []


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    check_writable(path)
    with failures_to_write(path, OSError):
        mode = _mode_of(path)
        if mode is not None and not stat.S_ISREG(mode):
            # A device or a pipe must be written to, not replaced.
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = hidden_beside(target, f".{os.urandom(6).hex()}.tmp")
        with transient(draft):
            with draft.open("xb") as stream:
                if mode is not None:
                    draft.chmod(stat.S_IMODE(mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)


def hidden_beside(path: Path, suffix: str) -> Path:
    name = path.name
    if len(name) > _CHARACTERS_KEPT:
        name = f"{name[:_CHARACTERS_KEPT]}{zlib.crc32(os.fsencode(name)):08x}"
    return path.with_name(f".{name}{suffix}")


@contextmanager
def transient(path: Path) -> Iterator[None]:
    """Removes the file after the block."""
    _transients.append(path)
    try:
        yield
    finally:
        _remove_once(path)


def remove_transients() -> None:
    """For a process that is about to end inside such blocks."""
    for path in _transients[::-1]:
        _remove_once(path)


def _remove_once(path: Path) -> None:
    with suppress(ValueError, OSError):
        _transients.remove(path)
        path.unlink()


def check_writable(path: Path) -> None:
    """Finds out before long work, and not after it, that its result could not be saved."""
    with failures_to_write(path, OSError, ValueError):
        mode = _mode_of(path)
        if mode is not None and stat.S_ISDIR(mode):
            raise IsADirectoryError(errno.EISDIR, "it is a folder")
        places = [] if mode is None else [path]
        if mode is None or stat.S_ISREG(mode):
            places.append(next(folder for folder in path.resolve().parents if folder.exists()))
        if not all(os.access(place, os.W_OK) for place in places):
            raise PermissionError(errno.EACCES, "permission denied")


def _mode_of(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise NotADirectoryError(errno.ENOTDIR, "a part of its path is not a folder") from None


@contextmanager
def failures_to_write(path: Path, *kinds: type[OSError | ValueError]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise InputError(cannot_write(path, system_reason(error)).diagnostics) from None
