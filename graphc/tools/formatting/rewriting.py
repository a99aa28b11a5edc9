"""Carries the spacing of each string over to the file's text, and checks that nothing else
changed."""

import bisect
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from graphc.tools.formatting.roles import Role, Use, uses_in
from graphc.tools.formatting.spacing import Gap, respaced, tokens_of, wrong_gaps
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span, whole_file
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.spec.expressions.tokens import Token
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.text import source_of
from graphc_schema.spec.readers.yaml_reader import plain_scalar
from graphc_schema.spec.validation import validate

_VERBATIM = (Role.TEXT, Role.ASSERTION)


class _Parsed(NamedTuple):
    use: Use
    tokens: Sequence[Token]


def format_text(text: str, name: str) -> str:
    """The text with its expressions and types spaced canonically. Only blanks within lines change.

    `name` is the file's: its suffix tells JSON from YAML. No file is read. Raises `SpecError` if
    the text cannot be parsed; wrong names and types are no obstacle.
    """
    strings = _parse(source_of(name, text))
    edits = _edits(strings)
    if not edits:
        return text
    formatted = respaced(text, _in_raw_text(edits, text))
    with suppress(SpecError):
        if _meaning(_parse(source_of(name, formatted))) == _meaning(strings):
            return formatted
    fault = cannot_write(name, "formatted, it would not read as the same spec").helping(
        "look for an unpacking key, such as `a,b`, that overrides a merged one; space both by hand"
    )
    raise SpecError(fault.at(whole_file(name)).diagnostics)


def _parse(source: Source) -> list[_Parsed]:
    spec, origin, faults = validate(read_document(source))
    strings = []
    for use in uses_in(spec, origin) if spec and not faults else ():
        try:
            strings.append(_Parsed(use, tokens_of(use)))
        except Fault as fault:
            faults.append(fault.at(use.origin.span))
    if faults:
        # An aliased mistake is met once for each use.
        found = {(fault.diagnostic.span, fault.diagnostic.message): fault for fault in faults}
        diagnostics = (fault.diagnostic for fault in found.values())
        raise SpecError(sorted(diagnostics, key=lambda one: one.span.start if one.span else 0))
    return strings


def _meaning(strings: Sequence[_Parsed]) -> list[object]:
    return [
        (use.role, use.text if use.role in _VERBATIM else [token[:2] for token in tokens])
        for use, tokens in strings
    ]


def _edits(strings: Sequence[_Parsed]) -> list[Gap]:
    """A string is left alone if any of its uses needs it as it is."""
    kept = {use.origin.span for use, _ in strings if use.role in _VERBATIM}
    # A key that is an alias does not know where its anchor is.
    aliased_keys = {use.text for use, _ in strings if use.origin.style == "*"}
    distinct = {parsed.use.origin.span: parsed for parsed in strings}
    return sorted(
        edit
        for span, parsed in distinct.items()
        if span not in kept and parsed.use.text not in aliased_keys
        for edit in _edits_of(parsed)
    )


def _edits_of(parsed: _Parsed) -> Iterator[Gap]:
    (text, origin, _), tokens = parsed
    gaps = wrong_gaps(text, tokens)
    if not gaps or (not origin.style and not _stays_a_string(respaced(text, gaps))):
        return
    locate = origin.locator(text)
    for start, end, wanted in gaps:
        if end < len(text):
            last = locate(end, end + 1).start
        elif origin.style in ("'", '"'):
            last = origin.span.end - 1
        else:
            continue
        written = Span(origin.span.source, last - (end - start), last)
        if _is_written_plainly(text[start:end], written):
            yield Gap(written.start, written.end, wanted)


def _stays_a_string(plain: str) -> bool:
    """Without quotes, `+ 1` is a string, but `+1` is a number."""
    with suppress(Fault):
        return isinstance(plain_scalar(plain), str)
    return False


def _is_written_plainly(blanks: str, place: Span) -> bool:
    """Not so for a line break, the indentation after one, or an escape."""
    source, start, end = place
    return (
        "\n" not in blanks
        and source.text[start:end] == blanks
        and source.text[start - 1] not in " \t\n\\"
    )


def _in_raw_text(edits: Sequence[Gap], raw: str) -> list[Gap]:
    """Offsets count in text that has lost its byte order mark, and the CR of each CRLF."""
    mark = len(raw) - len(raw.lstrip("\ufeff"))
    breaks = [found.start() - mark - n for n, found in enumerate(re.finditer("\r\n", raw))]

    def moved(offset: int) -> int:
        return offset + mark + bisect.bisect_left(breaks, offset)

    return [Gap(moved(start), moved(end), wanted) for start, end, wanted in edits]
