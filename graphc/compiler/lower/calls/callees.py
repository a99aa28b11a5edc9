"""What a name in a call stands for: a graph with its scope, or a built-in that was passed."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from graphc.compiler.lower.call_stack import Passing
from graphc.compiler.lower.calls.imports import home_of
from graphc.compiler.lower.context import Context
from graphc.compiler.report import Poisoned
from graphc.compiler.tree import (
    Definition,
    Entry,
    GraphTree,
    InputDeclaration,
    Kind,
    Namespace,
    Outputs,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.naming import unknown_keyword
from graphc_schema.spec.expressions.syntax import Call, GraphName, Name, NamePath
from graphc_schema.spec.vocabulary import builtin_keywords


class Callee(NamedTuple):
    """A graph, and the instance of the scope that it is written in."""

    name: str
    graph: GraphTree
    home: Context
    passing: Passing | None = None

    @property
    def identity(self) -> Hashable:
        return self.graph, self.home

    def blamed(self, fault: Fault, call: Call) -> Fault:
        """For a call that does not fit the graph."""
        return self.passing.blamed(fault, call.span) if self.passing else fault


class Builtin(NamedTuple):
    """An op or a function."""

    name: str
    passing: Passing | None = None

    @property
    def identity(self) -> Hashable:
        return self.name

    def called_as(self, call: Call) -> Call:
        """A call of a graph argument, as one of the built-in itself."""
        known = builtin_keywords(self.name)
        for keyword in call.keywords:
            if known is not None and keyword.name not in known:
                raise unknown_keyword(self.name, keyword.name, known).at(keyword.span)
        return call._replace(callee=(self.name,), kind=None)


def find_graph(cx: Context, path: NamePath) -> tuple[GraphTree, Context] | None:
    """The graph of a name, and the scope that defines or imports it."""
    context: Context | None = cx
    while context:
        namespace = context.namespace
        if namespace.has_callable(path[0]):
            graph = namespace.find_graph(path)
            return (graph, context) if graph else None
        context = context.parent
    return None


def find_callee(cx: Context, path: NamePath) -> Callee | Builtin:
    if (found := find_graph(cx, path)) is None:
        return Builtin(path[0])
    graph, home = found
    if file := home.namespace.imports.get(path[0]):
        home = home_of(home, file, graph, path)
    if not graph.is_argument:
        return Callee(".".join(path), graph, home)
    if graph.name not in home.graphs:
        raise Poisoned
    return home.graphs[graph.name]


def passed_as(cx: Context, keyword: str, graph: GraphName) -> Callee | Builtin:
    """One that is passed on keeps the place where it was first passed."""
    callee = find_callee(cx, graph.path)
    if callee.passing:
        return callee
    defined = callee.graph.definition.span if isinstance(callee, Callee) else None
    return callee._replace(passing=Passing(keyword, callee.name, graph.span, defined))


def as_graph(cx: Context, callee: Callee | Builtin, call: Call) -> Callee:
    """Where a graph is needed, a built-in gets one that takes the arguments of this call."""
    if isinstance(callee, Callee):
        return callee
    span = callee.passing.span if callee.passing else call.span
    positions = [f"_{number}" for number in range(len(call.arguments))]
    graph = GraphTree(Definition(Kind.GRAPH, [(callee.name,)], span), Namespace(None))
    for name in dict.fromkeys([*positions, *(keyword.name for keyword in call.keywords)]):
        graph.inputs.append(Definition(Kind.INPUT, [(name,)], span, InputDeclaration(span, None)))
    result = callee.called_as(call)._replace(
        span=span,
        arguments=[Name(span, name) for name in positions],
        keywords=[keyword._replace(value=Name(span, keyword.name)) for keyword in call.keywords],
    )
    graph.outputs = Outputs([Entry((callee.name,), span, result)], ordered=True)
    home = Context(cx.frame, Namespace(None), None)
    home.float_dtype = cx.float_dtype
    return Callee(callee.name, graph, home, callee.passing)
