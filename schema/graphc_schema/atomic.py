"""Writing a file so that a reader sees the old contents or the new, never a part."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.files import cannot_write, system_reason


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file() and not path.is_dir():
            # A device or a pipe must be written to, not replaced.
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
        try:
            with draft.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(cannot_write(path, system_reason(error)).diagnostics) from None


def check_writable(path: Path) -> None:
    """Finds out before long work, and not after it, that its result could not be saved."""
    real = Path(os.path.realpath(path))
    nearest_existing = next(place for place in (real, *real.parents) if os.path.lexists(place))
    if nearest_existing == real:
        reason = "it is a folder" if real.is_dir() else None
    elif not nearest_existing.is_dir():
        reason = f"`{nearest_existing}` is not a folder"
    else:
        reason = None
    if reason or not os.access(nearest_existing, os.W_OK):
        raise InputError(cannot_write(path, reason or "permission denied").diagnostics)
