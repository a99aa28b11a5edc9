"""What each word of a spec stands for: its types, its doc and its definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphc.compiler.signatures import declared_type
from graphc.compiler.tree import (
    Namespace,
)
from graphc.tools.lsp.knowledge.analysis import Analysis
from graphc.tools.lsp.knowledge.callees import Callee, find_callee
from graphc.tools.lsp.knowledge.fields import owner_of, written_fields
from graphc.tools.lsp.knowledge.labels import labels_touching, name_span
from graphc.tools.lsp.wording import types_of
from graphc_schema.diagnostics.span import Span, whole_file
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.spec.expressions.syntax import Call, Mention

_MOST_TYPES = 24


class Symbol(NamedTuple):
    """`code` and `doc` are what a hover shows."""

    span: Span
    code: Sequence[str] = ()
    doc: str | None = None
    definition: Span | None = None


class Symbols:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.source = analysis.source

    def expression_at(self, offset: int) -> Symbol | None:
        """For an operator or a bracket, the expression that it makes."""
        node = self.analysis.values.innermost(self.source, offset)
        if node is None:
            return None
        text = shorten(node.span.text_on_one_line, 60)
        return Symbol(node.span, _typed(text, types_of(self.analysis.values.of_node(node))))

    def name_at(self, offset: int) -> Symbol | None:
        def holds(span: Span) -> bool:
            return span.source is self.source and span.start <= offset < span.end

        for scope in self.analysis.scopes:
            namespace = scope.namespace
            for mention in scope.mentions:
                for length, span in reversed(list(enumerate(mention.spans, 1))):
                    if holds(span):
                        return self._value(namespace, mention, length)
            for call in scope.calls:
                if symbol := self._in_call(namespace, call, offset):
                    return symbol
            for name, graph in namespace.graphs.items():
                if holds(span := graph.definition.span):
                    return _callee(span, find_callee(namespace, (name,)))
        for label in labels_touching(self.analysis, offset, offset):
            if holds(label.span):
                types = types_of(label.values) or [*filter(None, [label.declared])]
                return Symbol(label.span, _typed(label.name, types), label.kind, label.span)
        for key, span, name in self.analysis.imports:
            if holds(key) or holds(span):
                return Symbol(key if holds(key) else span, [name], "an import", whole_file(name))
        if values := self.analysis.values.field_at(self.source, offset):
            span, found = values
            return Symbol(span, _typed(span.text, types_of(found)))
        return None

    def _value(self, namespace: Namespace, mention: Mention, length: int) -> Symbol | None:
        path, span = tuple(mention.path[:length]), mention.spans[length - 1]
        owner = owner_of(namespace, path[0])
        if owner is None:
            return None
        definition, observed = owner.find(path), self.analysis.values
        values = observed.of_name(owner, path)
        # `x.T` is no field.
        if not values and length > 1 and (field := observed.field_at(self.source, span.start)):
            values = field[1]
        declared = definition and declared_type(definition)
        code = _typed(".".join(path), types_of(values) or ([declared] if declared else []))
        if definition:
            return Symbol(span, code, definition.kind, name_span(definition, path))
        # A field that is written nowhere, such as a weight's, leads to its record.
        places = (written_fields(owner, path[:n]).get(path[n]) for n in range(length - 1, 0, -1))
        return Symbol(span, code, None, next(filter(None, places), owner.values[path[0]].span))

    def _in_call(self, namespace: Namespace, call: Call, offset: int) -> Symbol | None:
        if call.callee_span.start <= offset < call.callee_span.end:
            return _callee(call.callee_span, find_callee(namespace, call.callee, call.kind))
        for keyword in call.keywords:
            if keyword.span.start <= offset < keyword.span.start + len(keyword.name):
                callee = find_callee(namespace, call.callee, call.kind)
                symbol = _callee(keyword.span, callee)
                if symbol and callee and callee.graph:
                    named = callee.graph.body.find(tuple(keyword.name.split(".")))
                    return symbol._replace(definition=named.span if named else None)
                return symbol
        return None


def _typed(name: str, types: Sequence[str]) -> list[str]:
    lines = [f"{name}: {type}" for type in types[:_MOST_TYPES]] or [name]
    return lines + [f"and {len(types) - _MOST_TYPES} more"] * (len(types) > _MOST_TYPES)


def _callee(span: Span, callee: Callee | None) -> Symbol | None:
    if callee is None:
        return None
    definition = callee.graph.definition.span if callee.graph else None
    if definition and callee.graph and callee.graph.body.parent is None:
        definition = whole_file(definition.file)
    return Symbol(span, [callee.signature], callee.doc, definition)
