"""Writing a file so that a reader sees the old contents or the new, never a part."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.files import cannot_write, system_reason

# Short enough for a draft's name to be legal, even at four bytes a character.
_NAME_KEPT_IN_DRAFT = 40


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    check_writable(path)
    with _failures_to_write(path, OSError):
        mode = _mode_of(path)
        if mode is not None and not stat.S_ISREG(mode):
            # A device or a pipe must be written to, not replaced.
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:_NAME_KEPT_IN_DRAFT]}.{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as stream:
                if mode is not None:
                    draft.chmod(stat.S_IMODE(mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Finds out before long work, and not after it, that its result could not be saved."""
    with _failures_to_write(path, OSError, ValueError):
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
def _failures_to_write(path: Path, *kinds: type[OSError | ValueError]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise InputError(cannot_write(path, system_reason(error)).diagnostics) from None
