"""The files of a spec as an editor has them: unsaved text first, and nothing from the network."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from graphc.sources.files import HUB_SCHEME, Files
from graphc.sources.hub import HubFile
from graphc.sources.shards import is_index
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import cannot_download
from graphc_schema.spec.readers.text import identity, source_of

if TYPE_CHECKING:
    from graphc_runtime.files.tensors import Stored


class EditorFiles(Files):
    """`unsaved` is the text of each open file, by its identity."""

    def __init__(self, unsaved: Mapping[str, str]) -> None:
        super().__init__()
        self._unsaved = unsaved
        self.needed: set[str] = set()
        """The identity of each file that the spec asked for, whether or not it exists."""
        self.notices: set[str] = set()
        """The messages that say only that a file has not been downloaded."""

    def source(self, path: Path) -> Source:
        text = self._unsaved.get(identity(path))
        return super().source(path) if text is None else source_of(str(path), text)

    def locate(self, written: str, folder: Path) -> Path:
        if written.startswith(HUB_SCHEME):
            return self._in_cache(HubFile.parse(written))
        self.needed.add(identity(folder / written))
        return super().locate(written, folder)

    def tensors(self, written: str, folder: Path, span: Span | None) -> Stored:
        if written.startswith(HUB_SCHEME) and not is_index(written):
            written = str(self.locate(written, folder).absolute())
        return super().tensors(written, folder, span)

    def _in_cache(self, file: HubFile) -> Path:
        try:
            if path := file.cached():
                return path
            fault = cannot_download(
                file.address,
                "the language server downloads nothing, so what depends on it is not checked",
                "`graphc build` fetches it",
            )
        except Fault as without_client:
            fault = without_client
        self.notices.add(fault.diagnostic.message)
        raise fault
