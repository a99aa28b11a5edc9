"""`outputs=` in a call, which asks for values from inside the graph."""

from __future__ import annotations

from dataclasses import replace

from graphc.compiler.lower.calls.callees import Callee
from graphc.compiler.lower.coercion import to_python
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.static.values import Value, describe
from graphc.compiler.tree import OUTPUTS, Entry, GraphTree, Kind, Namespace, Outputs
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import input_given_twice, unknown_member
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.spec.expressions.syntax import (
    Call,
    Constant,
    Expr,
    Keyword,
    ListOf,
    Name,
    Select,
)
from graphc_schema.spec.expressions.tokens import normal_name


def with_selection(cx: Context, callee: Callee, call: Call) -> tuple[Callee, Call]:
    """A copy of the graph that gives what the call asks for, and the rest of the call."""
    graph = callee.graph
    if not (asked := [k for k in call.keywords if graph.is_selected_by(k.name)]):
        return callee, call
    if asked[1:]:
        raise input_given_twice(callee.name, OUTPUTS).at(asked[1].span)
    with pointing_at(span := asked[0].value.span):
        if graph.gradient:
            fix = "its rule is for its own outputs; add the value to those"
            raise wrong_value("a graph without a `gradient`", f"`{callee.name}`", fix)
        names = to_python(cx, cx.evaluate(asked[0].value), f"`{OUTPUTS}`")
        if isinstance(names, list) and names:
            result: Expr = ListOf(span, [_inner_value(callee, name, span) for name in names])
        else:
            result = _inner_value(callee, names, span)
    selected = replace(graph, outputs=Outputs([Entry((OUTPUTS,), span, result)], ordered=True))
    others = [keyword for keyword in call.keywords if keyword is not asked[0]]
    return callee._replace(graph=selected), call._replace(keywords=others)


def _inner_value(callee: Callee, name: Value, span: Span) -> Expr:
    """An expression of the graph's own scope."""
    if not isinstance(name, str):
        raise wrong_value("the name of a node", describe(name), 'quote it, as in `outputs="h"`')
    name, body = normal_name(name), callee.graph.body
    labels = {entry.name: entry.value for entry in callee.graph.outputs.entries}
    if name in labels:
        return labels[name]
    first, *fields = name.split(".")
    if first not in body.values:
        nodes = (own for own, value in body.values.items() if value.kind is Kind.NODE)
        raise unknown_member(first, "node", f"`{callee.name}`", dict.fromkeys([*labels, *nodes]))
    expr: Expr = Name(span, first)
    for at, field in enumerate(fields):
        node = body.find((first, *fields[:at]))
        if node and len(node.paths) == 1 and _looks_inside(body, node.content, field):
            rest = Keyword(span, OUTPUTS, Constant(span, ".".join(fields[at:])))
            inner: Call = node.content
            return inner._replace(keywords=[*inner.keywords, rest])
        expr = Select(span, expr, field, span)
    return expr


def _looks_inside(body: Namespace, node: object, field: str) -> bool:
    """Whether the node calls a graph, and the field is a name of that graph and not of its
    results."""
    if not isinstance(node, Call) or (graph := _graph_of(body, node)) is None:
        return False
    labels = [entry.path[0] for entry in graph.outputs.entries]
    is_plain = graph.is_selected_by(OUTPUTS) and all(k.name != OUTPUTS for k in node.keywords)
    return is_plain and not (len(labels) > 1 and field in labels)


def _graph_of(body: Namespace, call: Call) -> GraphTree | None:
    owner = next((outer for outer in body.outwards() if outer.has_callable(call.callee[0])), None)
    return owner.find_graph(call.callee) if owner and call.kind != "op" else None
