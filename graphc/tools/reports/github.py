"""GitHub Actions' workflow commands, which annotate a pull request."""

from graphc.tools.reports.common import full_message, repository_path
from graphc_schema.diagnostics.diagnostic import Diagnostic, printable

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def github_annotation(diagnostic: Diagnostic) -> str:
    properties: dict[str, object] = {}
    if span := diagnostic.span:
        properties = {
            "file": repository_path(span.file),
            "line": span.line,
            "endLine": span.end_line,
        }
        # GitHub takes columns only within a line, and counts the last one in.
        if span.line == span.end_line:
            properties |= {"col": span.column, "endColumn": max(span.column, span.end_column - 1)}
    properties["title"] = diagnostic.code
    listed = ",".join(
        f"{key}={printable(str(value)).translate(_IN_PROPERTY)}"
        for key, value in properties.items()
    )
    return f"::{diagnostic.severity} {listed}::{full_message(diagnostic).translate(_IN_MESSAGE)}"
