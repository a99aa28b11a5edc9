"""All that the compiler finds out about one text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from graphc.compiler.pipeline import lower
from graphc.compiler.report import Report
from graphc.compiler.resolve.leaves import items_of
from graphc.compiler.sources import standard_library
from graphc.compiler.tree import SpecFile
from graphc.tools.lsp.knowledge.files import EditorFiles
from graphc.tools.lsp.knowledge.observations import Observations
from graphc.tools.lsp.knowledge.resolving import EditorResolver
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import Error, SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.spec.origin import Document
from graphc_schema.spec.readers.reader import read_document


class Import(NamedTuple):
    """`span` is that of the path, and `name` that of the imported source."""

    key: Span
    span: Span
    name: str


class _Findings(Report):
    """Keeps warnings beside errors, and which call in the open file led to each."""

    def __init__(self, observations: Observations) -> None:
        super().__init__()
        self._observations = observations
        self.calls: dict[Diagnostic, Span | None] = {}

    def add(self, fault: Error) -> None:
        super().add(fault)
        for diagnostic in fault.diagnostics:
            self.calls.setdefault(diagnostic, self._observations.current_call)

    @property
    def everything(self) -> list[Diagnostic]:
        return list(self._found.values())


class Analysis:
    """`source` is named by its path. A `document` stands for what it reads as, and may hold an
    expression that is the text of `extra`. Names are resolved at once, and typed on demand."""

    def __init__(
        self,
        source: Source,
        unsaved: Mapping[str, str],
        document: Document | None = None,
        extra: Source | None = None,
    ) -> None:
        self.source = source
        self.folder = Path(source.name).parent
        self.files = EditorFiles(unsaved)
        self.file: SpecFile | None = None
        self.document = document
        self._observations = Observations({source, extra or source})
        self._findings = _Findings(self._observations)
        self._is_typed = False
        self._resolver = EditorResolver(self.files, self._findings)
        with self._compiling():
            self._resolve()
        self.scopes = self._resolver.scopes

    @property
    def values(self) -> Observations:
        self._type()
        return self._observations

    @property
    def findings(self) -> _Findings:
        self._type()
        return self._findings

    def _resolve(self) -> None:
        try:
            self.document = self.document or read_document(self.source)
        except SpecError as error:
            self._findings.add(error)
            return
        self.file = self._resolver.resolve_open(self.document, Path(self.source.name))

    def _type(self) -> None:
        if self.file and not self._is_typed:
            self._is_typed = True
            with self._compiling():
                lower(self.file, {}, self.files, self._findings, self._observations.evaluators)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        with (
            deep_recursion(),
            collection_paused(),
            self._findings.catching(Span(self.source, 0, 0)),
        ):
            yield

    @cached_property
    def imports(self) -> list[Import]:
        return list(self._imports())

    def _imports(self) -> Iterator[Import]:
        if self.document is None or not isinstance(self.document.data, dict):
            return
        section = self.document.data.get("imports")
        if isinstance(section, list):
            section = [entry if isinstance(entry, dict) else {} for entry in section]
        elif not isinstance(section, dict):
            return
        for _, written, origin in items_of(section, self.document.origin["imports"]):
            if not isinstance(written, str):
                continue
            if written.startswith(standard_library.SCHEME):
                yield Import(origin.key, origin.span, written)
                continue
            with suppress(Fault):
                yield Import(origin.key, origin.span, str(self.files.locate(written, self.folder)))

    def import_behind(self, span: Span) -> Import | None:
        """The import that brought in the file of a place."""
        # What comes from an ONNX model is named by the model, and then by its place in it.
        through = {
            first
            for name, first in self._resolver.reached_through.items()
            if span.file == name or span.file.startswith(f"{name} ")
        }
        return next((found for found in self.imports if found.name in through), None)
