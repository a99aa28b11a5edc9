"""Calls of a spec's own graphs and of imported ones."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import product

from graphc.compiler.lower.calls.arguments import (
    Argument,
    bind_arguments,
    infer_params,
    sizing_params,
)
from graphc.compiler.lower.calls.callees import Callee
from graphc.compiler.lower.calls.instances import Use, instantiate
from graphc.compiler.lower.calls.selection import with_selection
from graphc.compiler.lower.coercion import evaluate_dtype, flatten_list, toward
from graphc.compiler.lower.context import Context, Instance, pointing_at
from graphc.compiler.lower.results import as_result
from graphc.compiler.lower.state import check_reference, outer_updates, record_update
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import (
    Value,
    describe,
    select_path,
    signature,
    tensors_in,
    with_tensors,
)
from graphc.compiler.tree import Definition, GraphTree, Kind, TypeExpr
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.naming import param_is_settled, param_not_given, too_few_inputs
from graphc_schema.diagnostics.specs.typing_rules import type_mismatch
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.spec.expressions.syntax import Call, path_of
from graphc_schema.types import DType, Shape


def call_graph(cx: Context, callee: Callee, call: Call) -> Value:
    callee, call = with_selection(cx, callee, call)
    use = prepare_use(cx, callee, call)
    instance = instantiate(cx, callee, use)
    site = cx.frame.graph.call(instance.frame.graph, operands_of(cx, use, instance))
    results = results_of(cx, callee, use, instance, cx.placed(site.op, call.span))
    for (_, outer), (_, inner) in zip(
        tensors_in(results), tensors_in(instance.results), strict=True
    ):
        cx.build.untyped.add_result(cx, outer, inner)
    return as_result(callee.graph.outputs, results)


def prepare_use(cx: Context, callee: Callee, call: Call, maps: bool = False) -> Use:
    """Binds the arguments, settles every param, and gives weak arguments their declared dtypes.
    A call that `maps` passes one row of each argument by position."""
    try:
        return _prepare_use(cx, callee, call, maps)
    except Fault as fault:
        raise callee.blamed(fault, call) from None


def _prepare_use(cx: Context, callee: Callee, call: Call, maps: bool) -> Use:
    graph = callee.graph
    if graph.definition.is_broken or graph.is_incomplete:
        raise Poisoned
    arguments = bind_arguments(cx, callee, call, maps)
    inputs, params = arguments.inputs, _with_settled(callee, arguments.params)
    typed = {d: given for d, given in inputs.items() if d.kind is Kind.INPUT and d.content.type}
    if typed or graph.params:
        scope = Context(cx.frame, graph.body, callee.home)
        params = _settle_params(scope, callee, typed, params)
        for definition, (value, expr, is_mapped) in typed.items():
            with pointing_at(expr.span):
                if dtype := _declared_dtype(scope, definition.content.type):
                    inputs[definition] = Argument(
                        toward(cx, value, expr.span, dtype), expr, is_mapped
                    )
    _check_references(cx, callee, {**inputs, **arguments.variables})
    return Use(arguments._replace(params=params), cx.placement, call.span)


def _with_settled(callee: Callee, given: dict[Definition, Value]) -> dict[Definition, Value]:
    """An imported main graph has the params of its alias."""
    if callee.graph.body is not callee.home.namespace:
        return given
    for param, value in callee.home.settled.items():
        is_param = param.kind in (Kind.PARAM, Kind.SIZE)
        if is_param and signature(given.setdefault(param, value)) != signature(value):
            raise param_is_settled(param.name, callee.name, spell(value))
    return given


def _settle_params(
    scope: Context,
    callee: Callee,
    typed: Mapping[Definition, Argument],
    given: Mapping[Definition, Value],
) -> dict[Definition, Value]:
    """Each is given, inferred from a shape, or has its default. They are also put in `scope`."""
    graph, params = callee.graph, {}
    shapes = {definition.name: _shape_of(argument) for definition, argument in typed.items()}
    inferred = infer_params(graph, shapes, [d.name for d in given], scope.frame.known)
    for definition in graph.params:
        value = given.get(definition, inferred.get(definition.name, default_of(scope, definition)))
        if value is None and definition not in given:
            _explain_rank(graph, definition, typed, callee.name)
            raise param_not_given(definition.name, callee.name)
        params[definition] = value
        scope.values.put(definition.paths[0], value)
    return params


def default_of(scope: Context, param: Definition) -> Value:
    """The standard library's `dtype=f32` stands for the caller's `float`."""
    default: Value = param.default
    return str(scope.float_dtype) if default == "f32" and is_in_library(param.span) else default


def _declared_dtype(scope: Context, declared: TypeExpr) -> DType | None:
    """None where the graph's body computes the dtype, which then cannot be known before it."""
    path = path_of(declared.dtype)
    if path and path[0] in scope.namespace.values and path[0] not in scope.values.fields:
        return None
    return evaluate_dtype(scope, declared)


def _check_references(cx: Context, callee: Callee, inputs: Mapping[Definition, Argument]) -> None:
    named = [variable for variable in callee.graph.variables if variable in inputs]
    for entry, definition in product(callee.graph.updates, [*callee.graph.inputs, *named]):
        path = definition.paths[0]
        if entry.path and path[: len(entry.path)] == entry.path[: len(path)]:
            if definition not in inputs:
                raise too_few_inputs(callee.name, [definition.name])
            value, expr, _ = inputs[definition]
            updated = select_path(value, entry.path[len(path) :], expr.span)
            check_reference(cx, expr, updated, callee.name, entry.name)


def _shape_of(given: Argument) -> Shape:
    with pointing_at(given.expr.span):
        shape, items = flatten_list(given.value)
    whole = shape + next((item.info.shape for item in items if isinstance(item, Tensor)), ())
    return whole[given.is_mapped :]


def _explain_rank(
    graph: GraphTree, param: Definition, typed: Mapping[Definition, Argument], name: str
) -> None:
    """A param that an argument should have decided is missing because that argument's rank is
    wrong."""
    for definition, given in typed.items():
        if param.name in (dims := sizing_params(graph, definition)):
            expected = f"a tensor of {counted(len(dims), 'axis', 'axes')}"
            expected += " in each row" * given.is_mapped
            fault = type_mismatch(
                f"input `{definition.name}` of `{name}`", expected, describe(given.value)
            )
            raise fault.at(given.expr.span)


def operands_of(cx: Context, use: Use, instance: Instance) -> list[Tensor]:
    return [*map(cx.frame.use, use.tensors()), *cx.frame.captures_of(instance.frame)]


def results_of(cx: Context, callee: Callee, use: Use, instance: Instance, op: Op) -> list[Value]:
    """The instance's results at one site, whose updates are recorded."""
    outputs, arguments = iter(op.outputs), use.tensors()
    results = [with_tensors(value, outputs) for value in instance.results]
    passed = [arguments[index] for index in instance.references]
    captured = [update.before for update in outer_updates(instance.frame).values()]
    for before, after in zip(passed + captured, outputs, strict=True):
        try:
            record_update(cx, before, after, use.span)
        except Fault as fault:
            if cx.frame.frozen or not callee.graph.variables:
                raise
            raise fault.helping(_how_to_chain(cx, callee, before)) from None
    return results


def _how_to_chain(cx: Context, callee: Callee, before: Tensor) -> str:
    variable = cx.build.variable_of[before]
    own = variable.name.removeprefix("".join(f"{part}." for part in callee.home.nesting))
    name, node = own.partition(".")[0], cx.frame.updates[variable].node
    return (
        f"pass it by name, as in `{callee.name}(..., {name}=after({node}, {callee.name}.{name}))`"
    )
