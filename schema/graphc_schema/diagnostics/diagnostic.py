"""A reported problem, and its form on a terminal."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphc_schema.diagnostics.fixes import Fix
from graphc_schema.diagnostics.span import Span

Severity: TypeAlias = Literal["error", "warning"]
Painter: TypeAlias = Callable[[str, str], str]
"""Takes a piece of text and its role (`error`, `warning`, `frame` or `strong`), and styles it."""

_EXCERPT_WIDTH = 120


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One problem. `label` stands under the marked characters; lines and columns count from 1."""

    code: str
    severity: Severity
    message: str
    span: Span | None = None
    label: str | None = None
    help: str | None = None
    notes: tuple[str, ...] = ()
    fixes: tuple[Fix, ...] = ()
    """What `help` suggests, the likeliest first."""

    @property
    def file(self) -> str | None:
        return self.span.file if self.span else None

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        return self.span.column if self.span else None

    @property
    def end_line(self) -> int | None:
        return self.span.end_line if self.span else None

    @property
    def end_column(self) -> int | None:
        return self.span.end_column if self.span else None

    def to_dict(self) -> dict[str, object]:
        """The entry that `graphc check --format json` prints."""
        return {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "file": self.file and as_unicode(self.file),
            "line": self.line,
            "column": self.column,
            "end_line": self.end_line,
            "end_column": self.end_column,
            "help": self.help,
            "notes": [self.label, *self.notes] if self.label else list(self.notes),
        }

    def render(self, paint: Painter = lambda text, role: text) -> str:
        heading = paint(f"{self.severity}[{self.code}]", self.severity)
        lines = [heading + paint(f": {printable(self.message)}", "strong")]
        margin = " " * len(str(self.line or ""))
        notes = self.notes
        if self.span:
            place = str(self.span) if self.span.end or self.span.source.text else self.span.file
            lines.append(f"{margin}{paint('-->', 'frame')} {printable(place)}")
        if self.span and self.span.source.text:
            text, indent, width = _excerpt(self.span)
            marks = f"{'^' * width} {printable(self.label or '')}".rstrip()
            bar = paint(f"{margin} |", "frame")
            lines.append(bar)
            lines.append(f"{paint(f'{self.line} |', 'frame')} {text}".rstrip())
            lines.append(f"{bar} {' ' * indent}{paint(marks, self.severity)}")
        elif self.label:
            notes = (self.label, *notes)
        footers = [("note", note) for note in notes] + ([("help", self.help)] if self.help else [])
        for kind, text in footers:
            lines.append(
                f"{margin} {paint('=', 'frame')} {paint(kind, 'strong')}: {printable(text)}"
            )
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.render()


def printable(text: str) -> str:
    """Spells out control characters, so that a user's text cannot steer a terminal or a log."""
    if text.isprintable():
        return text
    text = as_unicode(text)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_unicode(text: str) -> str:
    """Under an ASCII locale, Python keeps the bytes of a file's name as surrogates."""
    try:
        return text.encode(errors="surrogateescape").decode(errors="surrogateescape")
    except UnicodeError:
        return text


def _excerpt(span: Span) -> tuple[str, int, int]:
    """The span's first line as shown, the cells before the span, and the cells that it covers."""
    line = span.source.line_text(span.line)
    start = span.column - 1
    end = min(len(line), start + span.end - span.start, start + _EXCERPT_WIDTH)
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(before) > _EXCERPT_WIDTH:
        before = "..." + before[-_EXCERPT_WIDTH // 3 :]
    if len(after) > _EXCERPT_WIDTH:
        after = after[: _EXCERPT_WIDTH // 3] + "..."
    before, marked, after = (
        printable(part.replace("\t", "    ")) for part in (before, marked, after)
    )
    return before + marked + after, _cells(before), max(1, _cells(marked))


def _cells(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )
