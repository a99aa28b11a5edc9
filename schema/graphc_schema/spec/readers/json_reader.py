"""JSON, by JSON's rules. The standard library judges the text; a scan then finds the places."""

import json
import re

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.limits import nested_too_deeply
from graphc_schema.diagnostics.specs.reading import (
    is_stray,
    malformed_document,
    second_document,
    stray_character,
)
from graphc_schema.spec.assembly import Assembler
from graphc_schema.spec.origin import Document, Origin
from graphc_schema.types.number_text import read_float_text, read_integer_text

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|[^][{}\s,:"]+')
_WORDS = {"true": True, "false": False, "null": None}


def read_json(source: Source, *, allow_non_finite: bool = False) -> Document:
    """`NaN` and `Infinity` are not JSON, but Python writes them into files of data."""
    try:
        json.loads(source.text, parse_int=len)
    except json.JSONDecodeError as error:
        raise _translated(error, source) from None
    except RecursionError:
        raise nested_too_deeply("lists and mappings") from None
    assembler = Assembler()
    for found in _TOKEN.finditer(source.text):
        token, span = found[0], Span(source, *found.span())
        if token in "[{":
            assembler.begin([] if token == "[" else {}, span)
        elif token in "]}":
            assembler.end(span.end)
        elif assembler.wants_key:
            assembler.key(json.loads(token), span)
        else:
            # For a param, "inf" in quotes would be a string.
            is_param = token[-1] in "Ny" and "params" in assembler.keys[-2:]
            origin = Origin(span, '"' if token[0] == '"' else "")
            try:
                assembler.add(_scalar(token, allow_non_finite or is_param), origin)
            except Fault as fault:
                raise fault.at(span) from None
    assert assembler.root is not None
    return Document(*assembler.root, assembler.faults)


def _scalar(token: str, allow_non_finite: bool) -> object:
    if token[0] == '"':
        return json.loads(token) if "\\" in token else token[1:-1]
    if token in _WORDS:
        return _WORDS[token]
    if not token[-1].isdigit():
        if allow_non_finite:
            return float(token)
        fix = 'write `"inf"` or `"nan"`, in quotes'
        raise malformed_document("JSON", f"it has no `{token}`", fix)
    return read_integer_text(token) if token.lstrip("-").isdigit() else read_float_text(token)


def _translated(error: json.JSONDecodeError, source: Source) -> Fault:
    text, at = source.text, error.pos
    char, span = text[at : at + 1], Span(source, at, at + 1)
    if char and is_stray(char) and not error.msg.startswith("Invalid control"):
        return stray_character(char).at(span)
    if error.msg.startswith("Extra data"):
        if char == "{":
            return second_document().at(span)
        return _malformed("text follows its end", span)
    if char in ("/", "#"):
        return _malformed("it has no comments", span, "use a `doc` or an `x-` key, or write YAML")
    if char == "'":
        return _malformed("its strings take double quotes", span)
    if (char in ("]", "}") and text[:at].rstrip().endswith(",")) or "trailing comma" in error.msg:
        comma = text.rindex(",", 0, at + 1)
        span = Span(source, comma, comma + 1)
        return _malformed("a comma follows the last item", span, "remove it")
    if not char:
        return _malformed("it ends too early", Span(source, len(text.rstrip()), len(text.rstrip())))
    reason = next((ours for theirs, ours in _REASONS if theirs in error.msg), "a value is missing")
    return _malformed(reason, span)


_REASONS = (
    ("','", "a comma or a closing bracket is missing"),
    ("':'", "a colon is missing"),
    ("property name", "a key must be in double quotes"),
    ("Unterminated", "this string is never closed"),
    ("control character", "a string holds a line break or a tab"),
    ("escape", "a backslash starts an unknown escape"),
)


def _malformed(reason: str, span: Span, fix: str | None = None) -> Fault:
    return malformed_document("JSON", reason, fix).at(span)
