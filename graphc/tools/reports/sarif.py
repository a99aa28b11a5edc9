"""SARIF 2.1.0, which code scanning reads."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from graphc import __version__
from graphc.tools.reports.common import full_message, repository_path
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.manual import manual_pages

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def sarif_log(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    severities = {diagnostic.code: diagnostic.severity for diagnostic in diagnostics}
    codes = sorted(severities)
    driver = {
        "name": "graphc",
        "version": __version__,
        "rules": [_rule(code, severities[code]) for code in codes],
    }
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(diagnostic, codes.index(diagnostic.code)) for diagnostic in diagnostics
        ],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(code: str, severity: str) -> dict[str, Any]:
    page = manual_pages()[code]
    return {
        "id": code,
        "shortDescription": {"text": _literal(page.title)},
        "help": {"text": _literal(page.text), "markdown": _literal(page.text)},
        "defaultConfiguration": {"level": severity},
    }


def _result(diagnostic: Diagnostic, rule_index: int) -> dict[str, Any]:
    result: dict[str, Any] = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.severity,
        "message": {"text": _literal(_without_links(full_message(diagnostic)))},
    }
    if span := diagnostic.span:
        region = {
            "startLine": span.line,
            "startColumn": span.column,
            "endLine": span.end_line,
            "endColumn": span.end_column,
        }
        result["locations"] = [
            {"physicalLocation": {"artifactLocation": {"uri": _uri(span.file)}, "region": region}}
        ]
    return result


def _uri(file: str) -> str:
    path = Path(repository_path(file))
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))


def _literal(text: str) -> str:
    """A single brace would be a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")


def _without_links(text: str) -> str:
    """Even in plain text, a viewer shows `[text](target)` as a link."""
    return re.sub(r"([][\\])", r"\\\1", text) if "](" in text else text
