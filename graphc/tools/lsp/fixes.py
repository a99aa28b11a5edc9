"""Turns the help of a diagnostic into an edit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.span import Span


class Fix(NamedTuple):
    title: str
    span: Span
    text: str


def fixes_for(diagnostic: Diagnostic) -> Iterator[Fix]:
    span, advice = diagnostic.span, diagnostic.help or ""
    if span is None:
        return
    if advice.startswith("quote it: "):
        yield Fix("Quote the value", span, advice.removeprefix("quote it: "))
    if advice.startswith("did you mean "):
        for meant in re.findall(r"`([^`]+)`", advice):
            # A very long name is cut short in a message.
            if not meant.endswith("...") and (slip := _slip(span, meant)):
                yield Fix(f"Change to `{meant}`", slip, meant)


def _slip(span: Span, meant: str) -> Span | None:
    """The part of a place that a suggestion is for. The place may also hold quotes, a folder, a
    keyword, or the import before a graph's name."""
    source, start, _ = span
    words = re.finditer(r"""[^\s"'/=*,()\[\]{}]+""", span.text)
    parts = []
    for word in words:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", word[0]))]
        # Leave at least as many dots as the suggestion has.
        for at in starts[: max(1, len(starts) - meant.count("."))]:
            parts.append(Span(source, start + word.start() + at, start + word.end()))

    def likeness(part: Span) -> float:
        return SequenceMatcher(None, part.text[:200], meant).ratio()

    return max(parts, key=likeness, default=None)
