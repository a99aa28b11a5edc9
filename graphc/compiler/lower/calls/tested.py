"""The call that a test makes of one graph. Its arguments are the program's inputs and, where they
are by reference, its variables."""

from __future__ import annotations

from graphc.compiler.lower.calls.callees import Callee, find_callee
from graphc.compiler.lower.calls.graphs import call_graph, default_of
from graphc.compiler.lower.coercion import evaluate_type
from graphc.compiler.lower.context import Context
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.static.values import Record, Value
from graphc.compiler.tree import Definition, Given, Namespace, StandIn, TestedCall
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import too_few_inputs
from graphc_schema.diagnostics.specs.sizing import depends_on_sizes
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.spec.expressions.syntax import Constant, Expr, Keyword, Name, Select
from graphc_schema.types import TensorInfo


def evaluate_stand_in(cx: Context, node: StandIn) -> Value:
    parts = Record()
    for name, part in _below(node.name, node.given).items():
        parts.put(_path(name), _fed(cx, name, part, node) if isinstance(part, TensorInfo) else part)
    return parts.get(_path(node.name))


def evaluate_tested_call(cx: Context, node: TestedCall) -> Value:
    callee = find_callee(cx, node.call.callee)
    assert isinstance(callee, Callee)
    graph, span = callee.graph, node.span
    given = [d for d in graph.inputs if _below(d.name, node.given)]
    if missing := [d.name for d in graph.inputs if d not in given and not d.content.default]:
        raise too_few_inputs(callee.name, missing)
    # An argument by reference must be a name, so the arguments have a scope.
    caller = Context(cx.frame, Namespace(cx.namespace), cx)
    caller.namespace.values = {d.paths[0][0]: d for d in given}
    caller.values = _arguments(cx, callee, node, given)
    keywords = [
        *node.call.keywords,
        *(Keyword(span, name, Constant(span, x), "param") for name, x in node.params.items()),
        *(Keyword(span, d.name, _mention(d, span), "input") for d in given),
    ]
    result = call_graph(caller, callee, node.call._replace(keywords=keywords))
    if len(graph.outputs.entries) != 1:
        return result
    labelled = Record()
    labelled.put(graph.outputs.entries[0].path, result)
    return labelled


def _arguments(cx: Context, callee: Callee, node: TestedCall, given: list[Definition]) -> Record:
    """The types of inputs are written in the graph's own scope, and may read one another."""
    graph, arguments = callee.graph, Record()
    scope = Context(cx.frame, graph.body, callee.home)
    for param in graph.params:
        if (value := node.params.get(param.name, default_of(scope, param))) is not None:
            scope.values.put(param.paths[0], value)
    captured = {d.name for d in cx.build.file.main.inputs}
    for definition in dependencies_first(given):
        name, path = definition.name, definition.paths[0]
        if definition not in given:
            cx.build.define(scope, definition)
            continue
        if name in captured:
            value = cx.values.get(path)
        else:
            declared = definition.content.type
            types = {name: evaluate_type(scope, declared)} if declared else node.given
            by_reference = graph.updates_input(definition)
            value = evaluate_stand_in(cx, StandIn(definition.span, name, types, by_reference))
        scope.values.put(path, value)
        arguments.put(path, value)
    return arguments


def _fed(cx: Context, name: str, info: TensorInfo, node: StandIn) -> Tensor:
    """The test sets a variable before it runs, as it feeds an input."""
    graph = cx.frame.graph
    if name in graph.tensors:
        graph.tensors.rename(graph.tensors[name], graph.unique_id(name))
    if not node.is_variable:
        tensor = graph.add_input(name, info)
    elif info.is_fixed:
        tensor = cx.frame.constant(Data.of_numbers([0], info))
        graph.name_tensor(tensor, Label(name))
        tensor.kind, cx.build.variable_of[tensor] = TensorKind.VARIABLE, tensor
    else:
        sizes = [name for dim in info.shape for name in getattr(dim, "names", ())]
        raise depends_on_sizes(f"`{name}`", sizes, "give each size a value in the test's `params`")
    tensor.span = node.span
    return tensor


def _below(name: str, given: Given) -> Given:
    return {key: part for key, part in given.items() if f"{key}.".startswith(f"{name}.")}


def _path(name: str) -> tuple[str, ...]:
    return tuple(name.split("."))


def _mention(definition: Definition, span: Span) -> Expr:
    root, *fields = definition.paths[0]
    expr: Expr = Name(span, root)
    for field in fields:
        expr = Select(span, expr, field, span)
    return expr
