"""Resolves the `op`, `call` and `repeat` nodes into the call that an expression would make."""

from __future__ import annotations

from typing import Any

from graphc.compiler.resolve.leaves import resolve_expression
from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import Kind
from graphc_schema.diagnostics.specs.reading import wrong_form
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import Attribute
from graphc_schema.spec.expressions.syntax import (
    Broken,
    Call,
    Constant,
    Expr,
    GraphName,
    Keyword,
    Parsed,
)
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.origin import Origin, items_of
from graphc_schema.spec.vocabulary import parameter_names, stands_for_itself


def resolve_call(names: Names, node: Any, origin: Origin, key: str) -> Expr:
    """`key` is the one that names the callee."""
    span, path = origin[key].span, tuple(normal_name(getattr(node, key)).split("."))
    arguments = [
        graph_name(value, origin["inputs"][i])
        if (key, path, i) == ("op", ("vmap",), 0) and isinstance(value, str)
        else resolve_expression(names, value, origin["inputs"][i])
        for i, value in enumerate(node.inputs)
    ]
    keywords: list[Keyword] = []
    call = Call(span, path, span, arguments, keywords, "op" if key == "op" else "graph")
    roles = {"attrs": None} if key == "op" else {"bind": "input", "params": "param"}
    for section, role in roles.items():
        for name, value, place in items_of(getattr(node, section), origin[section]):
            name = normal_name(name)
            if _is_misplaced_graph(names, call, name, place):
                return Broken(span, arguments)
            is_text = isinstance(value, str) and _expects_text(names, call, name, value)
            expr = resolve_argument(names, value, place, is_text)
            keywords.append(Keyword(place.key, name, expr, role))
    for name, value, place in () if key == "op" else items_of(node.graphs, origin["graphs"]):
        keywords.append(Keyword(place.key, normal_name(name), graph_name(value, place), "graph"))
    is_sound = not names.mistakes_in(Parsed(call, (), [call]))
    return call if is_sound else Broken(span, arguments)


def graph_name(text: str, place: Origin) -> GraphName:
    return GraphName(place.span, tuple(normal_name(text).split(".")))


def resolve_argument(names: Names, value: object, place: Origin, expects_text: bool) -> Expr:
    if expects_text and isinstance(value, str) and not _is_text_expression(names, value):
        return Constant(place.span, value)
    return resolve_expression(names, value, place)


def _is_misplaced_graph(names: Names, call: Call, name: str, place: Origin) -> bool:
    graph = names.find_graph(call.callee, call.kind)
    if graph is None or name not in graph.keywords("graph"):
        return False
    fix = f"write `graphs: {{{name}: ...}}`"
    names.report.add(wrong_form("an input or a param", "a graph argument", fix).at(place.key))
    return True


def _expects_text(names: Names, call: Call, name: str, text: str) -> bool:
    if graph := names.find_graph(call.callee, call.kind):
        return any(param.name == name and isinstance(param.content, str) for param in graph.params)
    definition = SPEC_OPS.get(call.callee[0])
    attribute = parameter_names(definition).get(name) if definition else None
    return isinstance(attribute, Attribute) and stands_for_itself(text, attribute)


def _is_text_expression(names: Names, text: str) -> bool:
    """Where a string is expected, text stands for itself, unless it is quoted or names a param."""
    owner = names.owner_of(text)
    is_param = owner is not None and owner.namespace.values[text].kind is Kind.PARAM
    return text[:1] in ("'", '"') or is_param
