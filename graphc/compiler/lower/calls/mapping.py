"""`vmap`: a graph is built for one row, and then transformed to take all rows at once."""

from __future__ import annotations

from graphc.compiler.lower.agreement import agree, disagreeing
from graphc.compiler.lower.calls.arguments import Argument
from graphc.compiler.lower.calls.callees import Callee, as_graph, find_callee
from graphc.compiler.lower.calls.graphs import prepare_use
from graphc.compiler.lower.calls.instances import Use, instantiate
from graphc.compiler.lower.calls.selection import with_selection
from graphc.compiler.lower.coercion import common_dtype, to_tensor, to_tensors
from graphc.compiler.lower.context import Context, Instance, pointing_at
from graphc.compiler.lower.results import as_result
from graphc.compiler.static.values import (
    Open,
    Record,
    Value,
    describe,
    holds_records,
    map_fields,
    tensors_in,
    walk,
    with_tensors,
)
from graphc.compiler.tree import Definition
from graphc.transforms.batching import call_on_rows
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import rows_differ, update_not_allowed
from graphc_schema.diagnostics.specs.naming import not_a_graph, too_few_inputs
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.shaping import BROADCAST_TO, STACK
from graphc_schema.spec.expressions.syntax import Call, GraphName
from graphc_schema.types import Dim, DType


def evaluate_vmap(cx: Context, call: Call) -> Value:
    callee, call = with_selection(cx, *_mapped_call(cx, call))
    if callee.graph.updates and not callee.graph.variables:
        raise _cannot_update(callee.graph.updates[0].name, callee)
    use = prepare_use(cx, callee, call, maps=True)
    rows, use = _with_rows(cx, use)
    instance = instantiate(cx, callee, _for_one_row(cx, use))
    for variable in instance.frame.updates:
        raise _cannot_update(variable.name, callee)
    instance = _with_tensors_for_found(cx, instance, call.span)
    inputs, captured = use.arguments.inputs.values(), instance.frame.captured
    mapped = [given.is_mapped for given in inputs for _ in tensors_in(given.value)]
    build = Builder(cx.frame.graph, cx.place_at(call.span), {})
    terms = call_on_rows(
        build,
        instance.frame.graph,
        [Term(build, cx.frame.use(tensor)) for tensor in (*use.tensors(), *captured)],
        mapped + [False] * len(captured),
        rows,
        cx.build.transforms_for(call.span),
    )
    outputs = (term.tensor for term in terms)
    result = as_result(callee.graph.outputs, [with_tensors(x, outputs) for x in instance.results])
    if callee.passing:
        callee.passing.result = describe(as_result(callee.graph.outputs, instance.results))
    if cx.unpacks and isinstance(result, list) and len(result) > 1:
        return [_as_rows(cx, item, rows, call.span) for item in result]
    return _as_rows(cx, result, rows, call.span)


def _with_tensors_for_found(cx: Context, instance: Instance, span: Span) -> Instance:
    """A size that a row has found is no longer one number. Such a graph serves no other use."""
    frame, found = instance.frame, Findings().found_within(instance.frame.graph)

    def converted(value: Value) -> Value:
        if isinstance(value, list):
            return [*map(converted, value)]
        if isinstance(value, Record):
            return map_fields(value, converted)
        is_found = isinstance(value, Open) and not found.isdisjoint(value.names)
        return to_tensor(cx.moved(frame), value, span) if is_found else value

    if not found:
        return instance
    results = [*map(converted, instance.results)]
    frame.graph.outputs = [frame.use(tensor) for _, tensor in tensors_in(results)]
    return instance._replace(results=results)


def _mapped_call(cx: Context, call: Call) -> tuple[Callee, Call]:
    """`vmap(f, xs)` as `f(xs)`."""
    if len(call.arguments) < 2:
        fault = too_few_inputs("vmap", ["f", "xs"][len(call.arguments) :])
        raise fault.helping("arguments by position are mapped, and those by name are shared")
    graph, *arguments = call.arguments
    if not isinstance(graph, GraphName):
        raise not_a_graph(graph.span.text_on_one_line, "the first argument of `vmap`").at(
            graph.span
        )
    call = call._replace(callee=graph.path, arguments=arguments, kind=None)
    return as_graph(cx, find_callee(cx, graph.path), call), call


def _cannot_update(name: str, callee: Callee) -> Fault:
    fix = "give the new values as results, and update the variable from their sum or mean"
    return update_not_allowed(name, f"`{callee.name}` under `vmap`", fix)


def _with_rows(cx: Context, use: Use) -> tuple[Dim, Use]:
    """The number of rows. Each mapped argument becomes tensors that have so many."""
    inputs, first = dict(use.arguments.inputs), None
    for definition, given in inputs.items():
        if not given.is_mapped:
            continue
        span, tensors = given.expr.span, []
        with pointing_at(span):
            value = _tensors_to_map(cx, given)
            for name, tensor in tensors_in(value, definition.name):
                length, *row = tensor.info.shape
                first = first or (name, length)
                if not agree((first[1],), (length,), cx.frame.known):
                    fault = rows_differ(*first, name, length)
                    raise disagreeing(fault, (first[1],), (length,), cx.frame.known)
                tensors.append(cx.reshaped(tensor, (first[1], *row), span))
        inputs[definition] = given._replace(value=with_tensors(value, iter(tensors)))
    assert first
    return first[1], use._replace(arguments=use.arguments._replace(inputs=inputs))


def _tensors_to_map(cx: Context, given: Argument) -> Value:
    if isinstance(given.value, list) and holds_records(given.value):
        raise wrong_value("a tensor to map", "a list of records", "map `stack(...)` of the list")
    value = to_tensors(cx, given.value, given.expr.span)
    for found in [leaf for _, leaf in walk(value)] or [value]:
        if not (isinstance(found, Tensor) and found.info.shape):
            fix = "to share it among the rows, pass it by name"
            raise wrong_value("a tensor with rows to map", describe(found), fix)
    return value


def _for_one_row(cx: Context, use: Use) -> Use:
    """A row is an input of a graph that nothing calls, and so is never static."""
    aside = Graph(cx.build.ir, "rows")

    def row_of(definition: Definition, given: Argument) -> Argument:
        rows = (
            aside.add_input(name, tensor.info.with_shape(tensor.info.shape[1:]))
            for name, tensor in tensors_in(given.value, definition.name)
        )
        return given._replace(value=with_tensors(given.value, rows)) if given.is_mapped else given

    inputs = {d: row_of(d, given) for d, given in use.arguments.inputs.items()}
    return use._replace(arguments=use.arguments._replace(inputs=inputs))


def _as_rows(cx: Context, value: Value, rows: Dim, span: Span, dtype: DType | None = None) -> Value:
    """The tensors of a result have their rows already. A weak number gets one for each, and a list
    becomes one tensor for each, as in a loop's `stack`."""
    if isinstance(value, Record):
        return map_fields(value, lambda field: _as_rows(cx, field, rows, span))
    if isinstance(value, Tensor | str | None):
        return value
    if not isinstance(value, list) or not (tensors_in(value) or holds_records(value)):
        row = to_tensor(cx, value, span, dtype)
        return cx.emit(BROADCAST_TO, [row], span, shape=(rows, *row.info.shape)).output
    dtype = None if holds_records(value) else dtype or common_dtype(cx, value)
    items = [_as_rows(cx, item, rows, span, dtype) for item in value]
    tensors = [item for item in items if isinstance(item, Tensor)]
    if len(tensors) < len(items) or len({tensor.info for tensor in tensors}) > 1:
        return Record({str(number): item for number, item in enumerate(items)})
    return cx.emit(STACK, tensors, span, axis=1).output
