"""Makes a text that is being typed readable, by blanking lines. No character moves."""

from __future__ import annotations

import re
from collections.abc import Iterator

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.origin import Document
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.yaml_reader import read_yaml

_MOST_READS = 40
_MOST_CHARACTERS_READ = 1_000_000
_LINES_SUSPECTED = 4
_ENTRY = re.compile(r"""\s*(?:- +)?(?:"[^"]*"|\w[\w., ]*): +(?=\S)""")


def read(source: Source) -> Document | int:
    """The document, or the offset at which reading stopped."""
    try:
        return read_document(source)
    except SpecError as error:
        stop = error.diagnostics[-1].span
    if source.name.lower().endswith(".json"):
        # YAML forgives the commas that typing and blanking leave behind.
        try:
            with raising(SpecError, Span(source, 0, 0)):
                return read_yaml(source)
        except SpecError as error:
            stop = error.diagnostics[-1].span
    return stop.start if stop else 0


def mend(source: Source) -> Document | None:
    """Blanks whichever line lets reading go furthest, until it reaches the end."""
    stop = read(source) if source.text.strip() else 0
    reads = min(_MOST_READS, _MOST_CHARACTERS_READ // (len(source.text) + 1))
    while isinstance(stop, int):
        best, furthest = source, stop
        for text in _without_a_line(source, stop):
            if (reads := reads - 1) < 0 or not text.strip():
                return None
            outcome = read(candidate := Source(source.name, text))
            if not isinstance(outcome, int):
                return outcome
            if outcome > furthest:
                best, furthest = candidate, outcome
        if best is source:
            return None
        source, stop = best, furthest
    return stop


def _without_a_line(source: Source, stop: int) -> Iterator[str]:
    """A mistake often shows some lines after it, and an open quote or bracket any number."""
    last = source.position(min(stop, len(source.text)))[0]
    written = [n for n in range(last, 0, -1) if source.line_text(n).strip()[:1] not in ("", "#")]
    unclosed = [n for n in written if _is_unclosed(source.line_text(n))]
    suspects = [*written[:1], *unclosed[:_LINES_SUSPECTED], *written[:_LINES_SUSPECTED]]
    for number in dict.fromkeys(suspects):
        line, start = source.line_text(number), source.line_starts[number - 1]
        before, after = source.text[:start], source.text[start + len(line) :]
        if entry := _ENTRY.match(line):
            # The name stays defined, as something that cannot be known.
            comma = "," * (line.rstrip().endswith(",") and len(line) > entry.end() + 1)
            yield before + f"{entry[0]}_{comma}".ljust(len(line)) + after
        yield before + " " * len(line) + after


def _is_unclosed(line: str) -> bool:
    code = line.partition(" #")[0]
    opened = sum(map(code.count, "[{")) - sum(map(code.count, "]}"))
    return opened > 0 or code.count('"') % 2 == 1 or code.count("'") % 2 == 1
