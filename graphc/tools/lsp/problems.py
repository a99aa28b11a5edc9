"""The compiler's diagnostics, each at a place in the open file."""

from __future__ import annotations

from typing import NamedTuple

from lsprotocol import types

from graphc.tools.lsp.knowledge.analysis import Analysis
from graphc.tools.lsp.knowledge.files import uri_of
from graphc.tools.lsp.positions import Positions
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import PROBLEMS
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.lints import unused

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Problem(NamedTuple):
    """`span` is not the diagnostic's own where that lies in an imported file."""

    diagnostic: Diagnostic
    span: Span
    severity: types.DiagnosticSeverity

    def to_protocol(self, positions: Positions) -> types.Diagnostic:
        found, related = self.diagnostic, None
        message = found.message
        if found.span and found.span.source is not self.span.source:
            message = f"in {found.span if found.span.source.text else found.span.file}: {message}"
            if uri := uri_of(found.span.file):
                place = types.Location(uri, positions.range(found.span))
                related = [types.DiagnosticRelatedInformation(place, found.message)]
        lines = [message, found.label, *(f"note: {note}" for note in found.notes)]
        lines.append(found.help and f"help: {found.help}")
        is_unused = PROBLEMS[found.code] == unused.__name__
        return types.Diagnostic(
            positions.range(self.span),
            "\n".join(filter(None, lines)),
            severity=self.severity,
            code=found.code,
            source="graphc",
            tags=[types.DiagnosticTag.Unnecessary] if is_unused else None,
            related_information=related,
        )


def problems_of(analysis: Analysis) -> list[Problem]:
    """As in `graphc check`, warnings wait until there is no error, whose echoes they may be."""
    notices: dict[str, Problem] = {}
    errors, warnings = [], []
    for found in analysis.findings.everything:
        problem = Problem(found, _place(analysis, found), _SEVERITIES[found.severity])
        if found.message in analysis.files.notices:
            mild = problem._replace(severity=types.DiagnosticSeverity.Information)
            notices.setdefault(found.message, mild)
        elif found.severity == "error":
            errors.append(problem)
        elif problem.span == found.span:
            warnings.append(problem)
    return sorted([*(errors or warnings), *notices.values()], key=lambda p: p.span.start)


def _place(analysis: Analysis, found: Diagnostic) -> Span:
    """A mistake elsewhere shows at the call whose arguments led to it, or else at the import."""
    if found.span and found.span.source is analysis.source:
        return found.span
    if call := analysis.findings.calls[found]:
        return call
    behind = found.span and analysis.import_behind(found.span)
    return behind.span if behind else Span(analysis.source, 0, 0)
