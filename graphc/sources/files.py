"""Finds the files that a spec names, within the folder that it is allowed to read."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from graphc.sources.hub import HubFile
from graphc.sources.shards import is_index, open_shards
from graphc.sources.standard_library import library_addresses
from graphc_runtime.files.root import check_inside
from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import cannot_read, outside_root
from graphc_schema.reads import FileVersion, announce_read
from graphc_schema.spec.readers.text import identity, read_source

if TYPE_CHECKING:
    from graphc_runtime.feeds import TableNumbers
    from graphc_runtime.files.tensors import Stored

HUB_SCHEME = "hf://"

Question: TypeAlias = tuple[str | Path, ...]
"""A method of `Files`, and its arguments."""
_Method = TypeVar("_Method", bound=Callable[..., Any])


def is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def portable_name(source: str, folder: Path) -> str:
    """A source's name from the spec's folder, which does not depend on where that is."""
    if source in library_addresses() or source.startswith("<spec>"):
        return source
    return Path(os.path.relpath(source, folder)).as_posix()


def _asked_once(method: _Method) -> _Method:
    @wraps(method)
    def ask(self: Files, *arguments: Any) -> Any:
        question = (method.__name__, *(x for x in arguments if isinstance(x, str | Path)))
        if question not in self.answers:
            try:
                self.answers[question] = method(self, *arguments)
            except Error:
                self.has_failed = True
                raise
        return self.answers[question]

    return cast(_Method, ask)


class Files:
    """All that a build may learn of the file system: the cache relies on there being no other way.
    `root`, if given, refuses `hf://` and every file outside it."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        self.root = None if root is None else Path(root)
        self.answers: dict[Question, Any] = {}
        """Each stays as it was first given, whatever becomes of the files."""
        self.has_failed = False
        self._opened: dict[object, Stored] = {}

    @property
    def admitted(self) -> list[Path]:
        """The spec, its imports and its weights, as far as they have been asked for."""
        return [path for question, path in self.answers.items() if question[0] == "admit"]

    @property
    def models(self) -> list[FileVersion]:
        return [file for question, file in self.answers.items() if question[0] == "model"]

    @property
    def has_local_tensors(self) -> bool:
        """The Hub's cache is left out: a file there never changes."""
        return any(isinstance(key, Path) for key in self._opened) or bool(self.models)

    @_asked_once
    def mention(self, path: Path) -> None:
        """For a file that a command must not replace, even if nothing comes to read it."""
        announce_read(path)

    @_asked_once
    def identity(self, path: Path) -> str:
        return identity(path)

    @_asked_once
    def model(self, path: Path) -> FileVersion:
        """An ONNX model, or a file of its data."""
        return FileVersion(self.admit(path))

    @_asked_once
    def admit(self, path: Path) -> Path:
        check_inside(path, self.root)
        announce_read(path)
        return path

    @_asked_once
    def locate(self, written: str, folder: Path) -> Path:
        if written.startswith(HUB_SCHEME):
            return self.admit(self._hub_file(written).download())
        path = self.admit(folder / written)
        # Opening a pipe or a device could wait for ever.
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise cannot_read(path, "it is not a regular file")
        return path

    @_asked_once
    def source(self, path: Path) -> Source:
        return read_source(path)

    @_asked_once
    def tensors(self, written: str, folder: Path, span: Span | None) -> Stored:
        """Reads only headers; each tensor is read when its data is needed."""
        from graphc_runtime.files.tensors import open_tensors

        remote = written.startswith(HUB_SCHEME)
        key = written if remote else folder / written
        if key not in self._opened:
            if is_index(written):
                self._opened[key] = self._sharded(written, folder, span)
            elif remote:
                self._opened[key] = self._hub_file(written).tensors(span)
            else:
                self._opened[key] = open_tensors(self.locate(written, folder))
        return self._opened[key]

    @_asked_once
    def table(self, written: str, folder: Path, wanted: str) -> TableNumbers:
        """`wanted` is JSON, so that the cache can ask again: the name and the rank of what is
        read, a pick, and what fills gaps."""
        from graphc_runtime.files.tables.reading import read_columns

        name, rank, pick, missing = json.loads(wanted)
        ranks = {name: rank} if name else {}
        return read_columns(self.locate(written, folder), {name: pick}, ranks, missing)[name]

    def _sharded(self, written: str, folder: Path, span: Span | None) -> Stored:
        index = self.locate(written, folder)
        if not written.startswith(HUB_SCHEME):
            return open_shards(
                written, index, lambda name: self.tensors(f"./{name}", index.parent, span)
            )
        file = self._hub_file(written)
        return open_shards(
            written, index, lambda name: self.tensors(file.beside(name, index), folder, span)
        )

    def _hub_file(self, address: str) -> HubFile:
        if self.root:
            raise outside_root(address, self.root)
        return HubFile.parse(address)
