"""All that the compiler finds out about one text in an editor."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from graphc.compiler.lower.observations import Observations
from graphc.compiler.pipeline import lower
from graphc.compiler.queries.editor_files import EditorFiles
from graphc.compiler.queries.models import resolve_model
from graphc.compiler.report import Report
from graphc.compiler.resolve.resolver import Resolver
from graphc.compiler.tree import SpecFile
from graphc_schema.diagnostics.diagnostic import Diagnostic, Severity
from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.origin import Document


class PlacedDiagnostic(NamedTuple):
    """`span` is in the analysed text, even where the diagnostic's own is in an imported file. A
    `notice` says only that a file has not been downloaded."""

    diagnostic: Diagnostic
    span: Span
    severity: Severity | Literal["notice"]


class _Findings(Report):
    """Keeps which call in the text led to each diagnostic."""

    def __init__(self, observations: Observations) -> None:
        super().__init__()
        self._observations = observations
        self.calls: dict[Diagnostic, Span | None] = {}

    def add(self, fault: Error) -> None:
        super().add(fault)
        for diagnostic in fault.diagnostics:
            self.calls.setdefault(diagnostic, self._observations.current_call)


class Analysis:
    """`source` is named by its path. A `document` stands for what it reads as, and may hold an
    expression that is the text of `probe`. Names are resolved at once, and typed on demand.

    `file`, `scopes`, `imports` and `values` are the compiler's record, for the other queries."""

    def __init__(
        self,
        source: Source,
        unsaved: Mapping[str, str],
        document: Document | None = None,
        probe: Source | None = None,
    ) -> None:
        self.source = source
        self.file: SpecFile | None = None
        self._files = EditorFiles(unsaved)
        self._observations = Observations({source, probe or source})
        self._findings = _Findings(self._observations)
        self._is_typed = False
        resolver = Resolver(self._files, self._findings, _read_model)
        with self._findings.compiling(Span(source, 0, 0)):
            if document := document or resolver.read(source):
                self.file = resolver.resolve_file(document, Path(source.name))
        self.is_readable = document is not None
        self.scopes, self.imports = resolver.scopes, resolver.imports

    @property
    def values(self) -> Observations:
        self._type()
        return self._observations

    def _type(self) -> None:
        if self.file and not self._is_typed:
            self._is_typed = True
            with self._findings.compiling(Span(self.source, 0, 0)):
                lower(self.file, {}, self._files, self._findings, self._observations)

    def needs(self, identity: str) -> bool:
        """Whether it has asked for this file so far, be there one or not."""
        return identity in self._files.needed

    def problems(self) -> list[PlacedDiagnostic]:
        """As in `graphc check`, warnings wait until there is no error, whose echo they may be."""
        self._type()
        notices: dict[str, PlacedDiagnostic] = {}
        errors, warnings = [], []
        for found in self._findings:
            problem = PlacedDiagnostic(found, self._place(found), found.severity)
            if found.message in self._files.notices:
                notices.setdefault(found.message, problem._replace(severity="notice"))
            elif found.severity == "error":
                errors.append(problem)
            elif problem.span == found.span:
                warnings.append(problem)
        return sorted([*(errors or warnings), *notices.values()], key=lambda p: p.span.start)

    def _place(self, found: Diagnostic) -> Span:
        """A mistake elsewhere shows at the call whose arguments led to it, or at the import."""
        if found.span and found.span.source is self.source:
            return found.span
        if call := self._findings.calls[found]:
            return call
        start = through = Span(self.source, 0, 0)
        for key, span, name in self.imports:
            through = span if key.source is self.source else through
            # What comes from an ONNX model is named by the model, and then by its place in it.
            if f"{found.file} ".startswith(f"{name} "):
                return through
        return start


def _read_model(path: Path, report: Report) -> SpecFile | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return resolve_model(path, report)
    file, found = _converted(path, status.st_mtime_ns, status.st_size)
    report.add(Error(found.diagnostics))
    return file


@lru_cache(maxsize=4)
def _converted(path: Path, *version: int) -> tuple[SpecFile | None, Report]:
    """Converting an ONNX model takes far longer than the time between two keys."""
    report = Report()
    return resolve_model(path, report), report
