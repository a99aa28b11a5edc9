"""What a call can name: a graph of the spec or of an import, an op, or a built-in function."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graphc.compiler.signatures import graph_signature
from graphc.compiler.tree import GraphTree, Namespace
from graphc.compiler.vocabulary import FUNCTIONS
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import Arity, Operand
from graphc_schema.spec.expressions.syntax import NamePath


class Callee(NamedTuple):
    signature: str
    doc: str | None
    keywords: list[str]
    graph: GraphTree | None = None


def find_callee(namespace: Namespace, path: NamePath, kind: str | None = None) -> Callee | None:
    """`kind` is `op` or `graph` where a long-form node says which it must be."""
    name, member = path[0], ".".join(path[1:])
    for outer in () if kind == "op" else namespace.outwards():
        if outer.has_callable(name):
            graph = outer.find_graph(path)
            return _graph(".".join(path), graph) if graph else None
    if member or kind == "graph":
        return None
    if function := FUNCTIONS.get(name):
        return Callee(function.signature, function.doc, list(function.keywords or ()))
    if op := SPEC_OPS.get(name):
        named = [p for p in op.parameters if not (isinstance(p, Operand) and p.arity is Arity.REST)]
        return Callee(op.signature, op.doc, [parameter.name for parameter in named])
    return None


def callee_names(namespace: Namespace) -> Iterator[str]:
    """The spec's own come first, from the innermost."""
    for outer in namespace.outwards():
        yield from (*outer.graphs, *outer.imports)
    yield from sorted([*SPEC_OPS, *FUNCTIONS])


def _graph(name: str, graph: GraphTree) -> Callee:
    keywords = [keyword for keyword in graph.keywords() if "." not in keyword]
    results = ", ".join(entry.name for entry in graph.outputs.entries)
    signature = graph_signature(name, graph) + (f" -> {results}" if results else "")
    return Callee(signature, graph.doc, keywords, graph)
