"""Resolves a graph's `gradient`."""

from __future__ import annotations

from graphc.compiler.resolve.leaves import resolve_entries, resolve_expression
from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import GradientRule, GraphTree, Kind
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.spec import models
from graphc_schema.spec.origin import Origin

_KEYS = Kind.INPUT, Kind.NODE


def resolve_gradient(
    names: Names, graph: GraphTree, model: models.Graph, origin: Origin
) -> GradientRule | None:
    scope, outputs = names.child(), graph.outputs.entries
    scope.rule_of = graph.definition
    labels = [entry for entry in outputs if not names.namespace.owner_of(entry.path[0])]
    for entry in outputs:
        scope.declare(Kind.GRADIENT, f"d.{entry.name}", entry.span)
    for entry in labels:
        if entry.path[0] != "d":
            scope.declare(Kind.NODE, entry.name, entry.span)
    for definition in scope.namespace.definitions:
        definition.is_used = True
    scope.current = scope.add(Kind.RESULTS, origin.key)
    entries, keys = resolve_entries(scope, model.gradient, origin), []
    own = [d for d in names.namespace.definitions if d.kind in _KEYS]
    for entry in entries or ():
        if any(path[0] == entry.path[0] for definition in own for path in definition.paths):
            keys.append((resolve_expression(names, entry.name, Origin(entry.span)), entry))
        elif entry.path[0] not in names.file.excused:
            known = [".".join(path) for definition in own for path in definition.paths]
            fault = unknown_member(entry.name, "input or node", "the graph", known)
            names.report.add(fault.at(entry.span))
    return GradientRule(origin.key, scope.namespace, keys) if keys else None
