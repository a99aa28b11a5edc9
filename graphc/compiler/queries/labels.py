"""The names in a stretch of text that are given a value there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from graphc.compiler.queries.analysis import Analysis
from graphc.compiler.queries.callees import declared_type
from graphc.compiler.queries.type_names import types_of, types_of_name
from graphc.compiler.tree import Alias, Definition, Kind
from graphc_schema.diagnostics.span import Span
from graphc_schema.spec.expressions.syntax import NamePath

_UNLABELLED = (Kind.GRAPH, Kind.RECORD)


class Label(NamedTuple):
    """A name at the place that gives it a value. It is `typed` if its type or value shows there."""

    span: Span
    name: str
    kind: str
    types: list[str]
    declared: str | None = None
    typed: bool = False


def labels_touching(analysis: Analysis, start: int, end: int) -> list[Label]:
    """In the order of the text. What an anchor defines in several places is one label."""
    merged: dict[Span, Label] = {}
    for label in _labels(analysis, start, end):
        if (first := merged.setdefault(label.span, label)) is not label:
            merged[label.span] = first._replace(types=[*dict.fromkeys(first.types + label.types)])
    return sorted(merged.values(), key=lambda label: label.span.start)


def _labels(analysis: Analysis, start: int, end: int) -> Iterator[Label]:
    def touches(span: Span) -> bool:
        return span.start <= end and start <= span.end

    for scope in analysis.scopes:
        for kind, entries in scope.labelled:
            # An entry that stands for a mistake has its section's place.
            for entry in (entry for entry in entries if entry.path and touches(entry.span)):
                if values := analysis.values.of_node(entry.value):
                    yield Label(entry.span, entry.name, kind, types_of(values))
        for named in scope.namespace.definitions:
            is_import = isinstance(named.content, Alias)
            if touches(named.span) and named.kind not in _UNLABELLED and not is_import:
                declared = declared_type(named)
                typed = bool(declared) or named.kind in (Kind.PARAM, Kind.SIZE, Kind.INDEX)
                for path in named.paths:
                    types = types_of_name(named, analysis.values.of_name(scope.namespace, path))
                    span = name_span(named, path)
                    yield Label(span, ".".join(path), named.kind, types, declared, typed)


def name_span(definition: Definition, path: NamePath) -> Span:
    """The place of one of the names of a node that unpacks."""
    source, start, _ = definition.span
    if len(definition.paths) > 1:
        words = list(re.finditer(r"""[^\s,"']+""", definition.span.text))
        if len(words) == len(definition.paths):
            word = words[list(definition.paths).index(path)]
            return Span(source, start + word.start(), start + word.end())
    return definition.span
