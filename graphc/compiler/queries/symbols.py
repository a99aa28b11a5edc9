"""What each word of a spec stands for: its types, its doc and its definition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphc.compiler.queries.analysis import Analysis
from graphc.compiler.queries.callees import Callee, declared_type, find_callee
from graphc.compiler.queries.fields import written_fields
from graphc.compiler.queries.labels import labels_touching, name_span
from graphc.compiler.queries.type_names import types_of, types_of_name
from graphc.compiler.tree import Namespace
from graphc_schema.diagnostics.span import Span, whole_file
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.spec.expressions.syntax import Call, GraphName, NamePath, spelling

_MOST_TYPES = 24


class Symbol(NamedTuple):
    """`code` has its signature, or its name with each of its types."""

    span: Span
    code: Sequence[str] = ()
    doc: str | None = None
    definition: Span | None = None


def expression_at(analysis: Analysis, offset: int) -> Symbol | None:
    """For an operator or a bracket, the expression that it makes."""
    node = analysis.values.innermost(analysis.source, offset)
    if node is None:
        return None
    text = shorten(node.span.text_on_one_line, 60)
    return Symbol(node.span, _typed(text, types_of(analysis.values.of_node(node))))


def name_at(analysis: Analysis, offset: int) -> Symbol | None:
    def holds(span: Span) -> bool:
        return span.source is analysis.source and span.start <= offset < span.end

    for scope in analysis.scopes:
        namespace = scope.namespace
        for parts in map(spelling, scope.mentions):
            while parts and not holds(parts[-1][1]):
                parts.pop()
            if parts:
                return _value(analysis, namespace, tuple(name for name, _ in parts), parts[-1][1])
        for call in scope.calls:
            if symbol := _in_call(namespace, call, offset):
                return symbol
        for name, graph in namespace.graphs.items():
            if holds(span := graph.definition.span):
                return _callee(span, find_callee(namespace, (name,)))
    for label in labels_touching(analysis, offset, offset):
        if holds(label.span):
            types = label.types or [*filter(None, [label.declared])]
            return Symbol(label.span, _typed(label.name, types), label.kind, label.span)
    for key, span, name in analysis.imports:
        if holds(key) or holds(span):
            return Symbol(key if holds(key) else span, [name], "an import", whole_file(name))
    if values := analysis.values.field_at(analysis.source, offset):
        span, found = values
        return Symbol(span, _typed(span.text, types_of(found)))
    return None


def _value(analysis: Analysis, namespace: Namespace, path: NamePath, span: Span) -> Symbol | None:
    owner, length = namespace.owner_of(path[0]), len(path)
    alias = namespace.find_alias(path[0])
    if alias and length > 1 and path[1] in alias.file.readable:
        _, values = analysis.values.field_at(analysis.source, span.start) or (span, [])
        written = alias.file.main.body.find(path[1:]) or alias.file.readable[path[1]][0]
        return Symbol(span, _typed(".".join(path), types_of(values)), written.kind, written.span)
    if owner is None:
        return Symbol(span, [alias.name], "an import", alias.definition.span) if alias else None
    definition, observed = owner.find(path), analysis.values
    values = observed.of_name(owner, path)
    # `x.T` is no field.
    if not values and length > 1 and (field := observed.field_at(analysis.source, span.start)):
        values = field[1]
    declared = definition and declared_type(definition)
    code = _typed(
        ".".join(path), types_of_name(definition, values) or ([declared] if declared else [])
    )
    if definition:
        return Symbol(span, code, definition.kind, name_span(definition, path))
    # A field that is written nowhere, such as a weight's, leads to its record.
    places = (written_fields(owner, path[:n]).get(path[n]) for n in range(length - 1, 0, -1))
    return Symbol(span, code, None, next(filter(None, places), owner.values[path[0]].span))


def _in_call(namespace: Namespace, call: Call, offset: int) -> Symbol | None:
    if call.callee_span.start <= offset < call.callee_span.end:
        return _callee(call.callee_span, find_callee(namespace, call.callee, call.kind))
    for keyword in call.keywords:
        if keyword.span.start <= offset < keyword.span.start + len(keyword.name):
            # The keywords of `vmap` are those of the graph that it maps.
            mapped = [x.path for x in call.arguments[:1] if isinstance(x, GraphName)]
            path, kind = (mapped[0], None) if mapped else (call.callee, call.kind)
            callee = find_callee(namespace, path, kind)
            symbol = _callee(keyword.span, callee)
            if symbol and callee and callee.graph:
                named = callee.graph.body.find(tuple(keyword.name.split(".")))
                passed = (d for d in callee.graph.graph_arguments if d.name == keyword.name)
                named = next(passed, named)
                return symbol._replace(definition=named.span if named else None)
            return symbol
    return None


def _typed(name: str, types: Sequence[str]) -> list[str]:
    lines = [f"{name}: {type}" for type in types[:_MOST_TYPES]] or [name]
    return lines + [f"and {len(types) - _MOST_TYPES} more"] * (len(types) > _MOST_TYPES)


def _callee(span: Span, callee: Callee | None) -> Symbol | None:
    return Symbol(span, [callee.signature], callee.doc, callee.definition) if callee else None
