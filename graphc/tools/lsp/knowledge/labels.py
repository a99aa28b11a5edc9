"""The names in a stretch of text that are given a value there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphc.compiler.signatures import declared_type
from graphc.compiler.static.values import Value
from graphc.compiler.tree import (
    Definition,
    Entry,
    IfTree,
    InlineTree,
    Kind,
    LoopTree,
    Namespace,
    NodeTree,
    Qualified,
    SwitchTree,
)
from graphc.tools.lsp.knowledge.analysis import Analysis
from graphc_schema.diagnostics.span import Span
from graphc_schema.spec.expressions.syntax import NamePath

_UNLABELLED = (Kind.GRAPH, Kind.RECORD)


class Label(NamedTuple):
    """A name at the place that gives it a value. It is `typed` if its type or value shows there."""

    span: Span
    name: str
    kind: str
    values: list[Value]
    declared: str | None = None
    typed: bool = False


def labels_touching(analysis: Analysis, start: int, end: int) -> list[Label]:
    """In the order of the text. What an anchor defines in several places is one label."""
    merged: dict[Span, Label] = {}
    for label in _Search(analysis, start, end).labels():
        if (first := merged.setdefault(label.span, label)) is not label:
            merged[label.span] = first._replace(values=first.values + label.values)
    return sorted(merged.values(), key=lambda label: label.span.start)


class _Search:
    def __init__(self, analysis: Analysis, start: int, end: int) -> None:
        self._analysis, self._start, self._end = analysis, start, end

    def _touches(self, span: Span) -> bool:
        return span.start <= self._end and self._start <= span.end

    def labels(self) -> Iterator[Label]:
        if self._analysis.file:
            yield from self._entries(self._analysis.file.main.outputs.entries, "an output")
        for scope in self._analysis.scopes:
            for graph in scope.namespace.graphs.values():
                yield from self._entries(graph.outputs.entries, "an output")
            for definition in scope.namespace.definitions:
                if self._touches(definition.span) and definition.kind not in _UNLABELLED:
                    yield from self._names(scope.namespace, definition)
                if definition.kind is Kind.NODE:
                    yield from self._inside(definition.content)

    def _names(self, namespace: Namespace, definition: Definition) -> Iterator[Label]:
        declared = declared_type(definition)
        for path in definition.paths:
            yield Label(
                name_span(definition, path),
                ".".join(path),
                definition.kind,
                self._analysis.values.of_name(namespace, path),
                declared,
                typed=bool(declared) or definition.kind in (Kind.PARAM, Kind.INDEX),
            )

    def _inside(self, node: NodeTree | None) -> Iterator[Label]:
        match node:
            case Qualified():
                yield from self._inside(node.node)
            case IfTree():
                yield from (*self._inside(node.then), *self._inside(node.otherwise))
            case SwitchTree():
                for branch in (*node.cases, node.default):
                    yield from self._inside(branch)
            case InlineTree():
                yield from self._entries(node.outputs.entries, "an output")
            case LoopTree():
                yield from self._entries(node.next, "a carry's next value")
                yield from self._entries(node.stacks, "one row of a stack")

    def _entries(self, entries: Sequence[Entry], kind: str) -> Iterator[Label]:
        for entry in entries:
            # An entry that stands for a mistake has its section's place.
            is_wanted = entry.path and self._touches(entry.span)
            if is_wanted and (values := self._analysis.values.of_node(entry.value)):
                yield Label(entry.span, entry.name, kind, values)


def name_span(definition: Definition, path: NamePath) -> Span:
    """The place of one of the names of a node that unpacks."""
    source, start, _ = definition.span
    if len(definition.paths) > 1:
        words = list(re.finditer(r"""[^\s,"']+""", definition.span.text))
        if len(words) == len(definition.paths):
            word = words[list(definition.paths).index(path)]
            return Span(source, start + word.start(), start + word.end())
    return definition.span
