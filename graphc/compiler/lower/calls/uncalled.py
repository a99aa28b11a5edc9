"""Types a graph that nothing calls, if its own text says what it takes."""

from __future__ import annotations

from dataclasses import replace

from graphc.compiler.lower.call_stack import OpenCall
from graphc.compiler.lower.calls.arguments import Argument, Arguments, sizing_params
from graphc.compiler.lower.calls.callees import Callee
from graphc.compiler.lower.calls.instances import Use, instantiate
from graphc.compiler.lower.coercion import evaluate_type
from graphc.compiler.lower.context import Context, Frame
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.report import Report
from graphc.compiler.static.values import Value
from graphc.compiler.tree import Definition, GraphTree
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.spec.expressions.syntax import Constant

# A caller mends these by passing a static value: as a size, or as a condition or a loop's bound.
_NOT_STATIC = {"G0309"}
_LEFT_TO_THE_RUN = {"G0406", "G0410"}
_SIZE_WITH_MANY_FACTORS = 48


def check_if_uncalled(cx: Context, definition: Definition) -> None:
    """An imported file's graphs are checked when that file is."""
    graph = cx.namespace.graphs.get(definition.name)
    is_own = definition.span.file == cx.build.file.main.definition.span.file
    if definition.is_used or not is_own or graph is None or not _is_fully_typed(graph):
        return
    errors = _errors(cx, graph, {})
    # Arguments decide these params, so their defaults may be no more than placeholders.
    sizes = {name for d in graph.inputs for name in sizing_params(graph, d)}
    inferred: dict[Definition, Value] = {
        param: _SIZE_WITH_MANY_FACTORS for param in graph.params if param.name in sizes
    }
    if errors and inferred:
        again = {found.span for found in _errors(cx, graph, inferred)}
        errors = [found for found in errors if found.span in again]
    no_call = str(OpenCall(graph.name, definition.span))
    for found in errors:
        notes = tuple(note for note in found.notes if note != no_call)
        cx.build.report.add(Fault(replace(found, notes=notes)))


def _errors(cx: Context, graph: GraphTree, params: dict[Definition, Value]) -> list[Diagnostic]:
    build, span, excused = cx.build, graph.definition.span, set()
    report, build.report = build.report, Report()
    try:
        with build.report.catching(span):
            use = Use(_stand_ins(cx, graph, params), cx.placement, span)
            for info in (tensor.info for tensor in use.tensors()):
                is_data = info.dtype.is_float and info.shape
                excused |= _NOT_STATIC if is_data else _NOT_STATIC | _LEFT_TO_THE_RUN
            instantiate(cx, Callee(graph.name, graph, cx), use)
        return [found for found in build.report.diagnostics if found.code not in excused]
    finally:
        build.report = report


def _is_fully_typed(graph: GraphTree) -> bool:
    return (
        not (graph.is_incomplete or graph.is_argument or graph.graph_arguments)
        and not any(d.is_broken for d in (*graph.params, *graph.inputs))
        and all(param.content is not None for param in graph.params)
        and all(d.content.type or d.content.default for d in graph.inputs)
    )


def _stand_ins(cx: Context, graph: GraphTree, params: dict[Definition, Value]) -> Arguments:
    """A tensor for each typed input."""
    aside = Graph(cx.build.ir, "arguments")
    scope, inputs = Context(Frame(cx.build, aside, known=cx.frame.known), graph.body, cx), {}
    for param, value in params.items():
        scope.values.put(param.paths[0], value)
    for definition in dependencies_first([*graph.params, *graph.inputs]):
        if definition in graph.inputs and definition.content.type:
            tensor = aside.add_input(definition.name, evaluate_type(scope, definition.content.type))
            scope.values.put(definition.paths[0], tensor)
            inputs[definition] = Argument(tensor, Constant(definition.span, None))
        else:
            cx.build.define(scope, definition)
    return Arguments({d: inputs[d] for d in graph.inputs if d in inputs}, params)
