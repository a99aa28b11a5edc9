"""YAML with the scalars of 1.2's core schema, built from PyYAML's event stream."""

import math
import re
from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

import yaml

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import PROBLEMS, Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.limits import (
    MAX_ALIASED_VALUES,
    MAX_NESTING,
    alias_blow_up,
    nested_too_deeply,
)
from graphc_schema.diagnostics.specs.reading import (
    empty_document,
    is_stray,
    malformed_document,
    needs_quotes,
    second_document,
    stray_character,
    wrong_form,
    yaml_tag,
)
from graphc_schema.diagnostics.wording import did_you_mean
from graphc_schema.spec.assembly import (
    MERGE,
    MISREAD,
    Assembler,
    describe_data,
    is_ignored,
    values_in,
)
from graphc_schema.spec.origin import Document, Origin
from graphc_schema.spec.readers.yaml_errors import explain_yaml_error, split_expression
from graphc_schema.types.number_text import read_float_text, read_integer_text

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

_WORDS: dict[str, object] = {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_WORDS |= {"": None, "~": None, ".nan": math.nan, ".NaN": math.nan, ".NAN": math.nan}
_WORDS |= {
    sign + word: -math.inf if sign == "-" else math.inf
    for sign in ("", "+", "-")
    for word in (".inf", ".Inf", ".INF")
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
)
_UNREADABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
_MOST_REREADS = 50
_MOST_REREAD_BYTES = 500_000
_PROPERTIES = re.compile(r"(?:[&!]\S*(?:\s+|$))*")


def plain_scalar(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or not (number := _NUMBER.fullmatch(text)):
        return text
    if number.lastgroup:
        return read_integer_text(text, 10 if number.lastgroup == "decimal" else 0)
    return read_float_text(text)


def read_yaml(source: Source) -> Document:
    text = source.text
    if found := _UNREADABLE.search(text):
        raise stray_character(found[0]).at(Span(source, *found.span()))
    if "\t" in text:
        text = "\n".join(line.rstrip(" \t").ljust(len(line)) for line in text.split("\n"))
    # A value that needs quotes is blanked out, and the file is read again for its other mistakes.
    unquoted: dict[int, Fault] = {}
    while True:
        reader = _Reader(source, text, unquoted)
        try:
            return reader.read()
        except Fault as error:
            fault = error
        except yaml.MarkedYAMLError as error:
            fault = explain_yaml_error(error, source, text, _first_error)
        span = fault.diagnostic.span
        is_last = len(unquoted) >= min(_MOST_REREADS, _MOST_REREAD_BYTES // len(text))
        is_unquoted = PROBLEMS[fault.diagnostic.code] == needs_quotes.__name__
        if not is_unquoted or span is None or span.start in unquoted or is_last:
            faults = [*unquoted.values(), *reader.faults, fault.at(Span(source, 0, 0))]
            raise SpecError(fault.diagnostic for fault in faults)
        unquoted[span.start] = fault
        text = text[: span.start] + "_" * (span.end - span.start) + text[span.end :]


def _first_error(text: str) -> int:
    """The offset up to which a text is well-formed."""
    try:
        for _ in yaml.parse(text, _Loader):
            pass
    except yaml.MarkedYAMLError as error:
        return error.problem_mark.index if error.problem_mark else 0
    return len(text)


class _Anchored(NamedTuple):
    data: Any
    origin: Origin
    size: int
    depth: int


class _Reader:
    def __init__(self, source: Source, text: str, unquoted: Mapping[int, Fault]) -> None:
        self._source = source
        self._next_event = _Loader(text).get_event
        self._assembler = Assembler()
        self._anchors: dict[str, _Anchored | None] = {}
        self._open_anchors: list[str | None] = []
        self._aliased = 0
        self._unquoted = unquoted
        self.faults = self._assembler.faults
        self._end = 0

    def read(self) -> Document:
        assembler, root = self._assembler, None
        while type(event := self._next_event()) is not yaml.StreamEndEvent:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._begin(event)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._finish(event)
            elif kind is yaml.AliasEvent:
                self._alias(event)
            elif kind is yaml.DocumentStartEvent:
                document_start = Span(self._source, event.start_mark.index, event.end_mark.index)
            elif kind is yaml.DocumentEndEvent and assembler.root and assembler.root[0] is not None:
                if root:
                    assembler.faults.append(second_document().at(document_start))
                    break
                root = assembler.root
        if root is None:
            raise empty_document()
        return Document(*root, [*self._unquoted.values(), *self.faults])

    def _span(self, event: Any) -> Span:
        span = Span(self._source, event.start_mark.index, event.end_mark.index)
        if event.tag is None and event.anchor is None:
            return span
        text = self._source.text
        properties = _PROPERTIES.match(text, span.start, span.end)
        if event.tag is not None and properties:
            tag = next(word for word in [*properties[0].split(), "!"] if word.startswith("!"))
            start = text.find(tag, span.start)
            self.faults.append(yaml_tag(tag).at(Span(self._source, start, start + len(tag))))
        return span._replace(start=properties.end() if properties else span.start)

    def _scalar(self, event: Any) -> None:
        assembler, reported = self._assembler, len(self.faults)
        text, style, span = event.value, event.style or "", self._span(event)
        self._end = span.end
        if not style and ("(" in text or "[" in text) and (fault := split_expression(text, span)):
            raise fault
        if not style and not text.isascii():
            self._check_characters(span)
        if assembler.wants_key:
            assembler.key(MERGE if text == "<<" and not style else text, span)
            value, origin = text, None
        else:
            try:
                value = text if style else plain_scalar(text)
            except Fault as fault:
                self.faults.append(fault.at(span))
            if len(self.faults) > reported or span.start in self._unquoted:
                value = MISREAD
            assembler.add(value, origin := Origin(span, style))
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, origin or Origin(span, style), 1, 0)

    def _check_characters(self, span: Span) -> None:
        """To YAML, a word processor's space or quote is text. It would turn a number into a string,
        or change where an entry belongs."""
        keys, is_key = self._assembler.keys, self._assembler.wants_key
        if any(map(is_ignored, keys)) or (not is_key and keys[-1:] in (["doc"], ["name"])):
            return
        for at, char in enumerate(span.text, span.start):
            if is_stray(char) and (at == span.start or not char.isprintable()):
                fault = stray_character(char).at(Span(self._source, at, at + 1))
                if is_key or self._assembler.depth == 0:
                    raise fault
                self.faults.append(fault)
                return

    def _begin(self, event: Any) -> None:
        is_mapping = type(event) is yaml.MappingStartEvent
        self._assembler.begin({} if is_mapping else [], self._span(event))
        self._open_anchors.append(event.anchor)
        if event.anchor:
            self._anchors[event.anchor] = None

    def _finish(self, event: Any) -> None:
        # Only a closing bracket has a width. A block ends with its last scalar.
        if event.end_mark.index > event.start_mark.index:
            self._end = event.end_mark.index
        data, origin = self._assembler.end(self._end)
        if anchor := self._open_anchors.pop():
            self._anchors[anchor] = _Anchored(data, origin, *_measure(data))

    def _alias(self, event: Any) -> None:
        span = Span(self._source, event.start_mark.index, event.end_mark.index)
        self._end = span.end
        anchored = self._anchors.get(event.anchor)
        if anchored is None and event.anchor in self._anchors:
            reason = f"`*{event.anchor}` stands inside its own anchor"
            raise malformed_document("YAML", reason).at(span)
        if anchored is None:
            reason = f"no anchor `&{event.anchor}` comes before this alias"
            fix = did_you_mean(event.anchor, self._anchors)
            raise malformed_document("YAML", reason, fix).at(span)
        self._aliased += anchored.size
        if self._aliased > MAX_ALIASED_VALUES:
            raise alias_blow_up().at(span)
        if self._assembler.depth + anchored.depth > MAX_NESTING:
            raise nested_too_deeply("lists and mappings").at(span)
        if not self._assembler.wants_key:
            origin = copy(anchored.origin)
            origin.alias = span
            self._assembler.add(anchored.data, origin)
        elif isinstance(anchored.data, str):
            self._assembler.key(anchored.data, span)
        else:
            raise wrong_form("a name as the key", describe_data(anchored.data)).at(span)


def _measure(data: Any) -> tuple[int, int]:
    """How many values some data holds, and how deeply it is nested."""
    count, depth, level = 0, 0, [data]
    while level:
        count += len(level)
        containers = [value for value in level if isinstance(value, dict | list)]
        depth += bool(containers)
        level = values_in(containers)
    return count, depth
