"""Resolves the `op`, `call` and `repeat` nodes into the call that an expression would make."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from typing import Any

from graphc.compiler.resolve.leaves import resolve_expression
from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import Kind
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import Attribute
from graphc_schema.spec.expressions.syntax import Broken, Call, Constant, Expr, Keyword
from graphc_schema.spec.origin import Origin, items_of
from graphc_schema.spec.vocabulary import parameter_names, stands_for_itself


def resolve_call(
    names: Names, node: Any, origin: Origin, key: str, roles: Mapping[str, str | None]
) -> Expr:
    span, written = origin[key].span, getattr(node, key)
    path = tuple(unicodedata.normalize("NFKC", written).split("."))
    arguments = [
        resolve_expression(names, value, origin["inputs"][i]) for i, value in enumerate(node.inputs)
    ]
    call = Call(span, path, span, arguments, [], "op" if key == "op" else "graph")
    keywords = []
    for section, role in roles.items():
        for name, value, place in items_of(getattr(node, section), origin[section]):
            name = unicodedata.normalize("NFKC", name)
            if (
                isinstance(value, str)
                and _expects_text(names, call, name, value)
                and not _is_text_expression(names, value)
            ):
                keywords.append(Keyword(place.key, name, Constant(place.span, value), role))
            else:
                keywords.append(
                    Keyword(place.key, name, resolve_expression(names, value, place), role)
                )
    call = call._replace(keywords=keywords)
    return call if names.check_call(call) else Broken(span, arguments)


def _expects_text(names: Names, call: Call, name: str, text: str) -> bool:
    if graph := names.find_graph(call):
        return any(param.name == name and isinstance(param.content, str) for param in graph.params)
    definition = SPEC_OPS.get(call.callee[0])
    attribute = parameter_names(definition).get(name) if definition else None
    return isinstance(attribute, Attribute) and stands_for_itself(text, attribute)


def _is_text_expression(names: Names, text: str) -> bool:
    """Where a string is expected, text stands for itself, unless it is quoted or names a param."""
    owner = names.owner_of(text)
    is_param = owner is not None and owner.namespace.values[text].kind is Kind.PARAM
    return text[:1] in ("'", '"') or is_param
