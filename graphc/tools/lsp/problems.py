"""The compiler's problems, as an editor shows them."""

from __future__ import annotations

from lsprotocol import types

from graphc.compiler.queries.analysis import PlacedDiagnostic
from graphc.tools.lsp.positions import Positions
from graphc.tools.lsp.wording import uri_of
from graphc_schema.diagnostics.problem import PROBLEMS
from graphc_schema.diagnostics.specs.lints import unused

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "notice": types.DiagnosticSeverity.Information,
}


def to_protocol(problem: PlacedDiagnostic, positions: Positions) -> types.Diagnostic:
    found, related = problem.diagnostic, None
    message = found.message
    if found.span and found.span.source is not problem.span.source:
        message = f"in {found.span if found.span.source.text else found.span.file}: {message}"
        if uri := uri_of(found.span.file):
            place = types.Location(uri, positions.range(found.span))
            related = [types.DiagnosticRelatedInformation(place, found.message)]
    lines = [message, found.label, *(f"note: {note}" for note in found.notes)]
    lines.append(found.help and f"help: {found.help}")
    is_unused = PROBLEMS[found.code] == unused.__name__
    return types.Diagnostic(
        positions.range(problem.span),
        "\n".join(filter(None, lines)),
        severity=_SEVERITIES[problem.severity],
        code=found.code,
        source="graphc",
        tags=[types.DiagnosticTag.Unnecessary] if is_unused else None,
        related_information=related,
    )
