"""Finds the files that a spec names, within the folder that it is allowed to read."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from graphc.sources.hub import HubFile
from graphc.sources.shards import is_index, open_shards
from graphc_runtime.files.root import check_inside
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import cannot_read, outside_root
from graphc_schema.reads import announce_read
from graphc_schema.spec.readers.text import read_source

if TYPE_CHECKING:
    from graphc_runtime.files.tensors import Stored

HUB_SCHEME = "hf://"


def is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


class Files:
    """`root`, if given, refuses `hf://` and every file outside it."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root
        self.admitted: dict[Path, None] = {}
        """The spec, its imports and its weights, as far as they have been asked for."""
        self._opened: dict[object, Stored] = {}

    @property
    def has_local_tensors(self) -> bool:
        """The Hub's cache is left out: a file there never changes."""
        return any(isinstance(key, Path) for key in self._opened)

    def admit(self, path: Path) -> Path:
        check_inside(path, self.root)
        announce_read(path)
        self.admitted[path] = None
        return path

    def locate(self, written: str, folder: Path) -> Path:
        if written.startswith(HUB_SCHEME):
            return self.admit(self._hub_file(written).download())
        path = self.admit(folder / written)
        # Opening a pipe or a device could wait for ever.
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise cannot_read(path, "it is not a regular file")
        return path

    def source(self, path: Path) -> Source:
        return read_source(path)

    def tensors(self, written: str, folder: Path, span: Span) -> Stored:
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

    def _sharded(self, written: str, folder: Path, span: Span) -> Stored:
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
