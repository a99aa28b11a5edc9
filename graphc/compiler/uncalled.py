"""Types a graph that nothing calls, if its own text says what it takes."""

from __future__ import annotations

from dataclasses import replace

from graphc.compiler.arguments import Argument, Arguments
from graphc.compiler.call_stack import OpenCall
from graphc.compiler.coercion import evaluate_type
from graphc.compiler.context import Context, Frame
from graphc.compiler.instances import Callee, Use, instantiate
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.report import Report
from graphc.compiler.tree import Definition, GraphTree
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.spec.syntax import Constant

# A caller mends these by passing a static value: as a size, a condition or a loop's bound.
_MENDED_BY_STATIC_ARGUMENTS = {"G0309", "G0404", "G0406", "G0410", "G1703"}


def check_if_uncalled(cx: Context, definition: Definition) -> None:
    """An imported file's graphs are checked when that file is."""
    build, graph = cx.build, cx.namespace.graphs.get(definition.name)
    is_own = definition.span.file == build.file.main.definition.span.file
    if definition.is_used or not is_own or graph is None or not _is_fully_typed(graph):
        return
    report, build.report = build.report, Report()
    try:
        with build.report.catching(definition.span):
            use = Use(_stand_ins(cx, graph), cx.placement, definition.span)
            instantiate(cx, Callee(graph.name, graph, cx), use)
    finally:
        trial, build.report = build.report, report
    no_call = str(OpenCall(graph.name, definition.span))
    for found in trial.diagnostics:
        if found.code not in _MENDED_BY_STATIC_ARGUMENTS or not graph.inputs:
            report.add(Fault(replace(found, notes=tuple(n for n in found.notes if n != no_call))))


def _is_fully_typed(graph: GraphTree) -> bool:
    return (
        not graph.is_incomplete
        and not any(d.is_broken for d in (*graph.params, *graph.inputs))
        and all(param.content is not None for param in graph.params)
        and all(d.content.type or d.content.default for d in graph.inputs)
    )


def _stand_ins(cx: Context, graph: GraphTree) -> Arguments:
    """A tensor for each typed input, at the defaults of the params."""
    aside = Graph(cx.build.ir, "arguments")
    scope, inputs = Context(Frame(cx.build, aside), graph.body, cx), {}
    for definition in dependencies_first([*graph.params, *graph.inputs]):
        if definition in graph.inputs and definition.content.type:
            tensor = aside.add_input(definition.name, evaluate_type(scope, definition.content.type))
            scope.values.put(definition.paths[0], tensor)
            inputs[definition] = Argument(tensor, Constant(definition.span, None))
        else:
            cx.build.define(scope, definition)
    return Arguments({d: inputs[d] for d in graph.inputs if d in inputs}, {})
