"""The entries in a folder of the user's cache: adding, checking and evicting them.

An entry is one file, `<key>-<checksum><suffix>`, which a rename puts in place whole. So builds need
no lock, and a fork or a crash cannot leave one held: at worst, two of them do the same work.
"""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from graphc_runtime.files.user_cache import cache_folder
from graphc_schema.diagnostics.problem import Fault

MOST_BYTES = 256 << 20
MOST_ENTRIES = 4096
_ENTRY = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}(\.so)?")
_SCRATCH_PREFIX = "building-"
_SECONDS_UNTIL_ABANDONED = 24 * 3600


def digest(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def is_usable(name: str) -> bool:
    """Of the cache's folder of that name."""
    with suppress(Fault):
        return cache_folder(name).is_dir()
    return False


def recall(name: str, key: str) -> bytes | None:
    """What was last remembered under the key."""
    with suppress(Fault, OSError):
        for _, contents in sound_entries(cache_folder(name), key):
            return contents
    return None


def remember(name: str, key: str, contents: bytes) -> None:
    """Does nothing where the cache cannot be used."""
    with suppress(Fault, OSError):
        folder = cache_folder(name)
        with scratch_in(folder) as scratch:
            (draft := Path(scratch, "draft")).write_bytes(contents)
            for outdated in _entries_of(folder, key):
                remove(outdated)
            add_entry(folder, key, draft, 0o600)
        evict(folder)


def sound_entries(folder: Path, key: str) -> Iterator[tuple[Path, bytes]]:
    """Each counts as used. The damaged ones on the way are removed."""
    for path in _entries_of(folder, key):
        with suppress(OSError):
            contents = path.read_bytes()
            if path.stem == f"{key}-{digest(contents)}":
                os.utime(path)
                yield path, contents
                continue
        remove(path)


def _entries_of(folder: Path, key: str) -> list[Path]:
    names = os.listdir(folder)  # noqa: PTH208
    return [folder / name for name in names if name.startswith(key)]


def add_entry(folder: Path, key: str, draft: Path, mode: int) -> Path:
    draft.chmod(mode)
    return draft.replace(folder / f"{key}-{digest(draft.read_bytes())}{draft.suffix}")


def scratch_in(parent: Path | None) -> tempfile.TemporaryDirectory[str]:
    prefix = _SCRATCH_PREFIX if parent else "graphc-"
    return tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True)


def evict(folder: Path) -> None:
    """Removes the least recently used entries past the bounds, and what killed builds left."""
    entries = []
    abandoned_before = time.time() - _SECONDS_UNTIL_ABANDONED
    for entry in list(os.scandir(folder)):
        with suppress(OSError):
            status = entry.stat(follow_symlinks=False)
            if _ENTRY.fullmatch(entry.name):
                entries.append((status.st_mtime_ns, status.st_size, entry.name))
            elif entry.name.startswith(_SCRATCH_PREFIX) and status.st_mtime < abandoned_before:
                remove(folder / entry.name)
    total = 0
    for count, (_, size, name) in enumerate(sorted(entries, reverse=True), start=1):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            remove(folder / name)


def remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
