"""Collects the diagnostics of one build."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import Error, SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.python_limits import collection_paused, deep_recursion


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

    def revise(self, change: Callable[[Diagnostic], Diagnostic]) -> None:
        self._found = {key: change(diagnostic) for key, diagnostic in self._found.items()}

    def __iter__(self) -> Iterator[Diagnostic]:
        """Errors and warnings alike, in the order in which they were found."""
        return iter(self._found.values())

    @contextmanager
    def catching(self, span: Span | None = None) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            self.add(fault.at(span))
        except Poisoned:
            pass

    @contextmanager
    def compiling(self, span: Span) -> Iterator[None]:
        """Surrounds a whole phase. A fault that ends it and has no place gets this one."""
        with deep_recursion(), collection_paused(), self.catching(span):
            yield

    @property
    def has_errors(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """In the order of the text. Beside an error, a warning may be its echo, and is left out."""
        severity = "error" if self.has_errors else "warning"
        kept = [diagnostic for diagnostic in self if diagnostic.severity == severity]
        return sorted(kept, key=lambda d: (d.span.file, d.span.start) if d.span else ("", 0))

    def raise_errors(self) -> None:
        if self.has_errors:
            raise SpecError(self.diagnostics)

    def copy(self) -> "Report":
        copied = Report()
        copied._found = dict(self._found)
        return copied
