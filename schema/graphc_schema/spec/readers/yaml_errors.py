"""YAML's complaints in our words, above all where it took an expression for its own syntax."""

import itertools
import json
import re
from collections.abc import Callable, Iterator
from functools import partial

import yaml

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.limits import nested_too_deeply
from graphc_schema.diagnostics.specs.reading import (
    is_stray,
    malformed_document,
    needs_quotes,
    stray_character,
)
from graphc_schema.spec.expressions.parser import parse_expression
from graphc_schema.spec.expressions.syntax import ListOf

_LONGEST_LINE = 2000
_LARGEST_RETRIED = 2 << 20
_MOST_RETRIES = 6
_VALUE_START = re.compile(r"(?:: +|^ *- +|[\[{,] *)(?=\S)")

_REASONS = (
    (
        "mapping values are not allowed",
        "a colon and a space start a mapping here",
        "check the indentation, or quote the value",
    ),
    (
        "block sequence entries",
        "a dash and a space start a list here",
        "start the list on its own line, or quote the value",
    ),
    ("expected ':'", "this line has no colon", "write `name: value`, with a space after the colon"),
    ("',' or ']'", "a `[` is not closed, or a comma is missing", None),
    ("',' or '}'", "a `{` is not closed, or a comma is missing", None),
    ("expected key", "this does not line up with the keys before it", "check the indentation"),
    ("'-' indicator", "this does not line up with the list before it", "check the indentation"),
    ("escape", "a backslash starts an unknown escape", "use single quotes, or `/` in a path"),
    ("hexdecimal", "a backslash starts an unknown escape", "use single quotes, or `/` in a path"),
    ("end of stream", "a quote is never closed", None),
    ("document indicator", "a quote is never closed", None),
    ("cannot start any token", "no value can start with this character", "quote the value"),
    ("document start", "this does not line up with the lines before it", "check the indentation"),
    ("node content", "a value is missing", None),
)


def explain_yaml_error(
    error: yaml.MarkedYAMLError, source: Source, text: str, first_error: Callable[[str], int]
) -> Fault:
    """`text` is what YAML was given: the source's, with some values blanked out."""
    complaint = f"{error.problem} {error.context}"
    at = error.problem_mark.index if error.problem_mark else 0
    is_unclosed = "flow" in complaint and at >= len(text.rstrip())
    is_cut_short = re.search("expected ':'|end of stream|document indicator", complaint)
    if error.context_mark and (is_unclosed or is_cut_short):
        at = error.context_mark.index
    at = min(at, len(text.rstrip()) - 1)
    if "nesting" in complaint:
        return nested_too_deeply("lists and mappings").at(Span(source, at, at + 1))
    start = text.rfind("\n", 0, at) + 1
    line = text[start : start + _LONGEST_LINE].partition("\n")[0]
    # A strange space after a colon joins its line to the next, where the error then shows.
    previous = max(text.rfind("\n", 0, max(0, start - 1)) + 1, start - _LONGEST_LINE)
    for offset, char in enumerate(text[previous:start] + line.partition(" #")[0], previous):
        if is_stray(char) and (offset >= start or text[offset - 1] == ":"):
            return stray_character(char).at(Span(source, offset, offset + 1))
    if (tab := line.find("\t", 0, len(line) - len(line.lstrip()))) >= 0:
        fault = malformed_document("YAML", "a tab cannot indent", "indent with spaces")
        return fault.at(Span(source, start + tab, start + tab + 1))
    if len(text) <= _LARGEST_RETRIED:
        for span in itertools.islice(_values_around(source, start, line, at), _MOST_RETRIES):
            value = span.text
            mended = text[: span.start] + _quoted(value) + text[span.end :]
            if first_error(mended) > span.end + 2 or first_error(mended) == len(mended):
                return needs_quotes(_cause(value), _quoted(value)).at(span)
    reason, fix = next(
        ((ours, fix) for theirs, ours, fix in _REASONS if theirs in complaint),
        ("this is not expected here", None),
    )
    if "flow" in complaint and error.context_mark and error.context_mark.index < start:
        at = error.context_mark.index
    return malformed_document("YAML", reason, fix).at(Span(source, at, at + 1))


def split_expression(scalar: str, span: Span) -> Fault | None:
    """The fault for a plain scalar that YAML cut short inside brackets, at a comma or a colon."""
    text = span.source.text
    opened = scalar.count("(") + scalar.count("[") - scalar.count(")") - scalar.count("]")
    if opened <= 0 or not text[span.end : span.end + 80].lstrip().startswith((",", ":")):
        return None
    rest = text[span.start : span.start + _LONGEST_LINE]
    value = rest[: _extent(rest)]
    if len(value) <= span.end - span.start or not _is_expression(value):
        return None
    whole = span._replace(end=span.start + len(value))
    return needs_quotes(_cause(value), _quoted(value)).at(whole)


def _values_around(source: Source, start: int, line: str, at: int) -> Iterator[Span]:
    """The stretches of a line around an offset that could be meant as one value, widest first."""
    for found in _VALUE_START.finditer(line):
        first = start + found.end()
        value = line[found.end() :][: _extent(line[found.end() :])]
        is_template = re.fullmatch(r"\{\w+\}\S+|\S+\{\w+\}\S*", value)
        if first <= at <= first + len(value) and (
            is_template or _is_expression(value, whole_list=False)
        ):
            yield Span(source, first, first + len(value))


def _extent(text: str) -> int:
    """The length of the value that a text starts with: up to a comma, a closer or a comment."""
    depth = 0
    for index, char in enumerate(text):
        depth += (char in "([{") - (char in ")]}")
        if depth < 0 or (not depth and char in ",\n") or text.startswith(" #", index):
            return len(text[:index].rstrip())
    return len(text.rstrip())


def _is_expression(text: str, whole_list: bool = True) -> bool:
    try:
        expression = parse_expression(text, partial(Span, Source(""))).expr
    except Fault:
        return False
    return whole_list or not isinstance(expression, ListOf)


def _cause(value: str) -> str:
    if value.startswith("- "):
        return "a dash and a space start a list"
    if value[0] in "[{\"'":
        kind = {"[": "a list", "{": "a mapping"}.get(value[0], "a string")
        return f"a value that starts with `{value[0]}` is {kind}, and nothing may follow it"
    if ": " in value:
        return "a colon and a space start a mapping"
    if "[" in value or "{" in value:
        return "inside `{...}` or `[...]`, a bracket or a comma ends the value"
    return "inside `{...}` or `[...]`, a comma ends the value"


def _quoted(value: str) -> str:
    value = " ".join(value.split("\n"))
    is_single_quoted = '"' in value and "'" not in value
    return f"'{value}'" if is_single_quoted else json.dumps(value, ensure_ascii=False)
