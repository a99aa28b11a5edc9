"""Finds the specs among files and folders."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source
from graphc_schema.diagnostics.specs.limits import MAX_FILE_BYTES
from graphc_schema.spec.readers.text import SPEC_SUFFIXES

_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def find_specs(paths: Iterable[Path], *, only_specs: bool = False) -> list[Path]:
    """In a folder, only files that look like specs count; with `only_specs`, named files too."""
    found: dict[Path, None] = {}
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112
            found.update(dict.fromkeys(filter(_is_spec, _candidates(path))))
        elif not only_specs or _is_spec(path):
            found[path] = None
    return list(found)


def shared_out(
    params: Mapping[str, object], specs: Sequence[Path], root: Path | None
) -> dict[Path, Mapping[str, object]]:
    """Each spec gets the params that it has. One that none has goes to all, which refuse it."""
    if not params or len(specs) < 2:
        return dict.fromkeys(specs, params)
    from graphc.compiler.queries.resolved import ResolvedSpec

    names = {path: ResolvedSpec.from_path(path, root).param_names for path in specs}
    known = set().union(*names.values())
    spelled = {key: unicodedata.normalize("NFKC", key) for key in params}
    return {
        path: {
            key: params[key] for key, name in spelled.items() if name in own or name not in known
        }
        for path, own in names.items()
    }


def _candidates(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS
        )
        paths = (
            Path(parent, name) for name in sorted(files) if name.lower().endswith(SPEC_SUFFIXES)
        )
        yield from (path for path in paths if path.is_file())


def _is_spec(path: Path) -> bool:
    """A file that cannot be parsed counts if it seems to have the key, so that it is reported."""
    from graphc_schema.spec.readers.reader import is_spec
    from graphc_schema.spec.readers.text import read_source

    try:
        source = read_source(path)
    except Fault:
        with suppress(OSError), path.open("rb") as stream:
            text = stream.read(MAX_FILE_BYTES).decode(errors="replace")
            return "graphc" in text or is_spec(Source(str(path), text))
        return True
    return is_spec(source)
