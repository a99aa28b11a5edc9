"""Where compiled code is kept between processes. What lies there gets run, so only its user may be
able to change it."""

import os
import stat
from pathlib import Path

import platformdirs

from graphc_schema.diagnostics.runs.dispatching import unusable_cache
from graphc_schema.diagnostics.specs.files import system_reason

_PRIVATE = 0o700
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
# Windows has access lists instead, and a user's cache folder is private there from the start.
_HAS_OWNERS = hasattr(os, "geteuid")


def cache_folder(name: str) -> Path:
    """`$GRAPHC_CACHE_DIR/name`, or else `graphc/name` in the platform's cache folder. Makes it if
    need be. Raises `Fault` for one that is not private."""
    root = _root()
    folder = root / name
    try:
        root.mkdir(_PRIVATE, parents=True, exist_ok=True)
        if _HAS_OWNERS:
            _check_root(root)
        folder.mkdir(_PRIVATE, exist_ok=True)
        if _HAS_OWNERS:
            _check_folder(folder)
    except OSError as error:
        raise unusable_cache(folder, system_reason(error)) from None
    return folder.absolute()


def _root() -> Path:
    if named := os.environ.get("GRAPHC_CACHE_DIR"):
        return Path(named)
    try:
        return platformdirs.user_cache_path("graphc", appauthor=False)
    except RuntimeError:
        raise unusable_cache("~/.cache/graphc", "this user has no home folder") from None


def _check_root(root: Path) -> None:
    """Whoever can write here can swap the folders within, unless it is sticky, as `/tmp` is."""
    status = root.stat()
    if status.st_uid not in (os.geteuid(), 0):
        raise unusable_cache(root, "it belongs to another user")
    if status.st_mode & _WRITABLE_BY_OTHERS and not status.st_mode & stat.S_ISVTX:
        raise unusable_cache(root, "other users can write to it")


def _check_folder(folder: Path) -> None:
    if {folder.lstat().st_uid, folder.stat().st_uid} != {os.geteuid()}:
        raise unusable_cache(folder, "it belongs to another user")
    if folder.stat().st_mode & _WRITABLE_BY_OTHERS:
        raise unusable_cache(folder, "other users can write to it")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise unusable_cache(folder, "permission denied")
