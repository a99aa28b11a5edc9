"""The open files, and what is known of each."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from pygls.uris import to_fs_path

from graphc.compiler.queries.analysis import Analysis
from graphc.tools.lsp.mending import mend
from graphc_schema.spec.readers.reader import is_spec
from graphc_schema.spec.readers.text import identity, source_of


class OpenFile:
    """One version of a text. It is analysed when something is first asked of it."""

    def __init__(self, uri: str, text: str, version: int, unsaved: Mapping[str, str]) -> None:
        self.uri = uri
        self.text = text
        self.version = version
        self.unsaved = unsaved
        # A text that has never been saved has its paths start at the working directory.
        self.source = source_of(to_fs_path(uri) or str(Path("untitled").absolute()), text)
        self.identity = identity(self.source.name)
        self._analyses: list[Analysis] = []
        self.is_refreshed = False
        """Whether it is to be analysed again though its text is the same."""

    @cached_property
    def is_spec(self) -> bool:
        return is_spec(self.source)

    @cached_property
    def analysis(self) -> Analysis:
        """Of the text as it stands."""
        return self._noted(Analysis(self.source, self.unsaved))

    @cached_property
    def mended(self) -> Analysis:
        """Of as much of the text as can be read."""
        if not self.analysis.is_readable and (document := mend(self.source)):
            return self._noted(Analysis(document.origin.span.source, self.unsaved, document))
        return self.analysis

    def needs(self, path: str) -> bool:
        """Whether what is known so far has asked for the file of this identity."""
        return any(analysis.needs(path) for analysis in self._analyses)

    def _noted(self, analysis: Analysis) -> Analysis:
        self._analyses.append(analysis)
        return analysis


class Workspace:
    def __init__(self) -> None:
        self.files: dict[str, OpenFile] = {}
        self.stale: dict[str, None] = {}
        """The files whose diagnostics the editor has yet to be told, the last edited first."""
        self._unsaved: dict[str, str] = {}

    def put(self, uri: str, text: str, version: int) -> None:
        file = self.files[uri] = OpenFile(uri, text, version, self._unsaved)
        self._unsaved[file.identity] = text
        self.stale = {uri: None} | self.stale
        self.forget(file.identity)

    def close(self, uri: str) -> None:
        self.stale.pop(uri, None)
        if file := self.files.pop(uri, None):
            self._unsaved.pop(file.identity, None)
            self.forget(file.identity)

    def forget(self, changed: str | None = None) -> None:
        """Drops what is known of the files that need a changed one, or else of all."""
        for uri, file in self.files.items():
            if changed is None or file.needs(changed):
                self.files[uri] = OpenFile(uri, file.text, file.version, self._unsaved)
                self.files[uri].is_refreshed = True
                self.stale[uri] = None
