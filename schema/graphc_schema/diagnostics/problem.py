"""How a problem is defined: a function from facts to words, under a stable code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import NamedTuple, ParamSpec

from graphc_schema.diagnostics.diagnostic import Diagnostic, Severity
from graphc_schema.diagnostics.errors import Error, InternalError
from graphc_schema.diagnostics.fixes import Advice
from graphc_schema.diagnostics.span import Span

Facts = ParamSpec("Facts")

PROBLEMS: dict[str, str] = {}
"""The name of each problem whose family has been imported, by code."""


class Words(NamedTuple):
    message: str
    label: str | None = None
    help: str | None = None
    notes: tuple[str, ...] = ()


class Fault(Error, ValueError):
    """A problem on its way to being reported. Whoever knows its place adds that with `at`."""

    def __init__(self, diagnostic: Diagnostic) -> None:
        super().__init__([diagnostic])
        self.args = (diagnostic,)

    @property
    def diagnostic(self) -> Diagnostic:
        return self.diagnostics[0]

    def at(self, span: Span | None) -> Fault:
        """This fault with a place. One that has a place keeps it, as the more exact."""
        return self if self.diagnostic.span else Fault(replace(self.diagnostic, span=span))

    def reword(self, other: Fault) -> None:
        """Takes the other's diagnostic, and stays a fault of its own class."""
        Fault.__init__(self, other.diagnostic)

    def noting(self, *notes: str) -> Fault:
        return Fault(replace(self.diagnostic, notes=self.diagnostic.notes + notes))

    def helping(self, text: str | None) -> Fault:
        fixes = text.fixes if isinstance(text, Advice) else ()
        return Fault(replace(self.diagnostic, help=text and str(text), fixes=fixes))


def problem(
    code: str, severity: Severity = "error"
) -> Callable[[Callable[Facts, Words]], Callable[Facts, Fault]]:
    def define(describe: Callable[Facts, Words]) -> Callable[Facts, Fault]:
        if PROBLEMS.setdefault(code, describe.__name__) != describe.__name__:
            raise InternalError(f"{code} is defined twice")

        @wraps(describe)
        def make(*args: Facts.args, **kwargs: Facts.kwargs) -> Fault:
            message, label, help_text, notes = describe(*args, **kwargs)
            diagnostic = Diagnostic(code, severity, message, label=label, notes=notes)
            return Fault(diagnostic).helping(help_text)

        return make

    return define


@contextmanager
def raising(kind: type[Error], span: Span | None = None) -> Iterator[None]:
    """Turns a fault into the public error of the boundary that it crosses."""
    try:
        yield
    except Fault as fault:
        raise kind(fault.at(span).diagnostics) from None
