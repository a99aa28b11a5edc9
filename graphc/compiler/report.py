"""Collects the diagnostics of one build."""

from collections.abc import Iterator
from contextlib import contextmanager

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import Error, SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span


class Poisoned(Exception):
    """A value is missing because of a mistake that has been reported. It makes no echo."""


class Report:
    def __init__(self) -> None:
        self._found: dict[tuple[str, object], Diagnostic] = {}

    def add(self, fault: Error) -> None:
        """A mistake that is met again, in another trip or specialisation, is kept once."""
        for diagnostic in fault.diagnostics:
            place = diagnostic.span if diagnostic.span and diagnostic.span.end else diagnostic
            self._found.setdefault((diagnostic.code, place), diagnostic)

    @contextmanager
    def catching(self, span: Span | None = None) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.add(fault.at(span))
        except Poisoned:
            pass

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self._found.values())

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """In the order of the text. Beside an error, a warning may be its echo, and is left out."""
        severity = "error" if self.has_errors else "warning"
        kept = [
            diagnostic for diagnostic in self._found.values() if diagnostic.severity == severity
        ]
        return sorted(kept, key=lambda d: (d.span.file, d.span.start) if d.span else ("", 0))

    def raise_errors(self) -> None:
        if self.has_errors:
            raise SpecError(self.diagnostics)

    def copy(self) -> "Report":
        twin = Report()
        twin._found = dict(self._found)
        return twin
