"""The compiler's first phase, keeping what it usually forgets: where each name is mentioned."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from graphc.compiler.report import Report
from graphc.compiler.resolve.names import Names
from graphc.compiler.resolve.resolver import Resolver
from graphc.compiler.sources.files import Files
from graphc.compiler.tree import SpecFile
from graphc.tools.lsp.knowledge.files import identity
from graphc.tools.lsp.knowledge.parsing import Parses
from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.span import Span
from graphc_schema.spec.expressions.syntax import Call, Mention, Parsed
from graphc_schema.spec.origin import Document, Locator

_PARSES = Parses()


class _EditorNames(Names):
    def parse(self, text: str, locate: Locator) -> Parsed:
        return _PARSES.parse(text, locate)


class Scope(_EditorNames):
    """A scope that remembers what its expressions say, the wrong names too."""

    def __init__(self, parent: Names | None, report: Report) -> None:
        super().__init__(parent, report)
        self.mentions: list[Mention] = []
        self.calls: list[Call] = []
        self.words: set[str] = set()
        """Among them are the dtypes of its types, which are no expressions."""

    def mistakes_in(self, parsed: Parsed) -> list[Span]:
        self.mentions += parsed.mentions
        return super().mistakes_in(parsed)

    def check_call(self, call: Call) -> bool:
        self.calls.append(call)
        return super().check_call(call)

    def owner_of(self, name: str) -> Names | None:
        self.words.add(name)
        return super().owner_of(name)


class EditorResolver(Resolver):
    """Resolves one open file, and notes which of its imports leads to each other file."""

    def __init__(self, files: Files, report: Report) -> None:
        super().__init__(files, report)
        self._outermost: Scope | None = None
        self._import: str | None = None
        self.reached_through: dict[str, str] = {}
        """By the name of a source, the name of the open file's import that first led to it."""

    @property
    def scopes(self) -> list[Scope]:
        """Those of the open file."""
        found = self._outermost.file.scopes if self._outermost else ()
        return [scope for scope in found if isinstance(scope, Scope)]

    def resolve_open(self, document: Document, path: Path) -> SpecFile | None:
        # An import that leads back to the file is a cycle.
        self._importers[Path(identity(path))] = str(path)
        return self.resolve_document(document, path.stem, path.parent, from_file=True)

    def file_scope(self) -> Names:
        if self._import is not None:
            return _EditorNames(None, self._report)
        self._outermost = Scope(None, self._report)
        return self._outermost

    def resolve_path(self, path: Path) -> SpecFile | None:
        with self._importing(str(path)):
            return super().resolve_path(path)

    def resolve_library(self, address: str) -> SpecFile | None:
        with self._importing(address):
            return super().resolve_library(address)

    def resolve_model(self, path: Path) -> SpecFile | None:
        try:
            status = path.stat()
        except (OSError, ValueError):
            return super().resolve_model(path)
        file, report = _converted(path, status.st_mtime_ns, status.st_size)
        self._report.add(Error(report.diagnostics))
        return file

    @contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        outer = self._import
        self._import = outer or name
        self.reached_through.setdefault(name, self._import)
        try:
            yield
        finally:
            self._import = outer


@lru_cache(maxsize=4)
def _converted(path: Path, *version: int) -> tuple[SpecFile | None, Report]:
    """Converting an ONNX model takes far longer than the time between two keys."""
    report = Report()
    return Resolver(Files(), report).resolve_model(path), report
