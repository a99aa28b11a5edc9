"""Compiled libraries, kept on disk between processes."""

import ctypes
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from graphc_runtime.backends.native.host.toolchain import Source, Toolchain, files_of
from graphc_runtime.files.cache_entries import (
    add_entry,
    digest,
    evict,
    remove,
    scratch_in,
    sound_entries,
)
from graphc_runtime.files.user_cache import cache_folder
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.compiling import nowhere_to_build, unloadable_library
from graphc_schema.diagnostics.runs.dispatching import unusable_cache
from graphc_schema.diagnostics.specs.files import system_reason

_loaded: dict[str, ctypes.CDLL] = {}
_warned_of: set[str] = set()


class CacheWarning(UserWarning):
    """Compiled code cannot be kept, so each process compiles it again."""


def load_libraries(toolchain: Toolchain, *sources: Source) -> list[ctypes.CDLL]:
    """A library for each C source, which stays loaded: the same source gives the same one again.
    Raises `BackendError`."""
    keys = [library_key(toolchain, source) for source in sources]
    wanted = dict(zip(keys, sources, strict=True))
    if _missing(wanted):
        try:
            _load_through_cache(toolchain, wanted)
        except Fault as fault:
            with raising(BackendError):
                _load_without_cache(toolchain, _missing(wanted))
            _warn_once(fault)
    return [_loaded[key] for key in keys]


def library_key(toolchain: Toolchain, source: Source) -> str:
    parts = (part for file in files_of(source) for part in file)
    return digest("\0".join([toolchain.identity, *parts]).encode())


def cached_libraries(keys: Sequence[str]) -> list[ctypes.CDLL] | None:
    """None if one would have to be built."""
    with suppress(Fault, OSError):
        for key in keys:
            if key not in _loaded:
                _load_entry(_folder(), key)
    return [_loaded[key] for key in keys] if _loaded.keys() >= set(keys) else None


def _folder() -> Path:
    """Raises `Fault` if it is of no use."""
    folder = cache_folder("native")
    try:
        if os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
            raise unusable_cache(folder, "its file system does not let code run")
    except OSError as error:
        raise unusable_cache(folder, system_reason(error)) from None
    return folder


def _missing(sources: Mapping[str, Source]) -> dict[str, Source]:
    return {key: source for key, source in sources.items() if key not in _loaded}


def _load(key: str, path: Path) -> None:
    _loaded.setdefault(key, ctypes.CDLL(str(path)))


def _load_through_cache(toolchain: Toolchain, sources: Mapping[str, Source]) -> None:
    """Raises `Fault` if the folder is of no use."""
    folder = _folder()
    try:
        for key in _missing(sources):
            _load_entry(folder, key)
        if missing := _missing(sources):
            _build_entries(toolchain, folder, missing)
            evict(folder)
    except OSError as error:
        raise unusable_cache(folder, system_reason(error)) from None


def _load_entry(folder: Path, key: str) -> None:
    # Loading a truncated library would end the process, so the checksum comes first.
    for path, _ in sound_entries(folder, key):
        with suppress(OSError):
            _load(key, path)
            return
        remove(path)


def _build_entries(toolchain: Toolchain, folder: Path, sources: Mapping[str, Source]) -> None:
    with scratch_in(folder) as scratch:
        libraries = toolchain.compile(list(sources.values()), Path(scratch))
        for key, library in zip(sources, libraries, strict=True):
            entry = add_entry(folder, key, library, 0o700)
            try:
                _load(key, entry)
            except OSError:
                remove(entry)
                raise


def _load_without_cache(toolchain: Toolchain, sources: Mapping[str, Source]) -> None:
    try:
        with scratch_in(None) as scratch:
            libraries = toolchain.compile(list(sources.values()), Path(scratch))
            for key, library in zip(sources, libraries, strict=True):
                if not library.exists():
                    raise unloadable_library("the compiler wrote no library")
                # The loader knows a library by its path, and a temporary name may come again.
                path = library.replace(library.with_stem(key))
                try:
                    _load(key, path)
                except OSError as error:
                    raise unloadable_library(str(error).removeprefix(f"{path}: ")) from None
    except OSError as error:
        raise nowhere_to_build(system_reason(error)) from None


def _warn_once(fault: Fault) -> None:
    if fault.diagnostic.message not in _warned_of:
        _warned_of.add(fault.diagnostic.message)
        noted = fault.noting("the program was built in a temporary folder, and is not kept")
        warning = CacheWarning(str(replace(noted.diagnostic, severity="warning")))
        warnings.warn(warning, stacklevel=3)
