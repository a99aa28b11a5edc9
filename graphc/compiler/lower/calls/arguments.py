"""Matches the arguments of a call with the inputs and params of a graph."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from graphc.compiler.lower.agreement import agree, disagreeing
from graphc.compiler.lower.calls.callees import Builtin, Callee, passed_as
from graphc.compiler.lower.calls.constants import shared_constants
from graphc.compiler.lower.calls.imports import variable_in
from graphc.compiler.lower.coercion import conform, to_python
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.static.values import Record, Value, available, select_path
from graphc.compiler.tree import OUTPUTS, Definition, GraphTree, Kind
from graphc_schema.diagnostics.specs.control import changes_type
from graphc_schema.diagnostics.specs.naming import (
    graph_not_given,
    input_given_twice,
    not_a_graph,
    param_conflict,
    positions_without_order,
    too_few_inputs,
    too_many_inputs,
    unknown_keyword,
)
from graphc_schema.spec.expressions.syntax import Call, Constant, Expr, GraphName, NamePath, path_of
from graphc_schema.types import Dim, PartialShape
from graphc_schema.types.sizes import Truth


class Argument(NamedTuple):
    value: Value
    expr: Expr
    is_mapped: bool = False
    """Whether `vmap` gives the graph one row of it."""


class Arguments(NamedTuple):
    inputs: dict[Definition, Argument]
    """After them, the constants of an imported main graph that the call names."""
    params: dict[Definition, Value]
    graphs: Mapping[str, Callee | Builtin] = {}
    variables: Mapping[Definition, Argument] = {}
    """What stands for variables of an imported main graph, and for the constants that it shares
    with its alias. It captures them."""


def bind_arguments(cx: Context, callee: Callee, call: Call, maps: bool) -> Arguments:
    name, graph = callee.name, callee.graph
    if callee.passing or maps or any(keyword.name == OUTPUTS for keyword in call.keywords):
        _check_keywords(callee, call)
    graphs = _bind_graphs(cx, callee, call)
    keywords = [keyword for keyword in call.keywords if keyword.name not in graphs]
    exprs = [*call.arguments, *(keyword.value for keyword in keywords)]
    values = [Argument(*pair) for pair in zip(cx.evaluate_all(exprs), exprs, strict=True)]
    positional = [given._replace(is_mapped=maps) for given in values[: len(call.arguments)]]
    bound = _by_position(callee, positional)
    named = [*graph.inputs, *graph.params, *graph.variables, *graph.constants]
    for keyword, argument in zip(keywords, values[len(call.arguments) :], strict=True):
        path = tuple(keyword.name.split("."))
        for definition, part in _spread(named, path, argument):
            if definition in bound:
                raise input_given_twice(name, definition.name).at(keyword.span)
            bound[definition] = part
    if missing := [d.name for d in graph.inputs if d not in bound and not d.content.default]:
        raise too_few_inputs(name, missing)
    params = {}
    for definition in graph.params:
        if given := bound.get(definition):
            with pointing_at(given.expr.span):
                params[definition] = to_python(
                    cx, given.value, f"param `{definition.name}` of `{name}`"
                )
    variables = {d: _like_variable(cx, callee, d, bound[d]) for d in graph.variables if d in bound}
    for definition, value in shared_constants(callee, bound):
        own = bound if definition.kind is Kind.INPUT else variables
        own[definition] = Argument(value, Constant(call.span, None))
    inputs = {d: bound[d] for d in (*graph.inputs, *graph.constants) if d in bound}
    return Arguments(inputs, params, graphs, variables)


def _like_variable(cx: Context, callee: Callee, variable: Definition, given: Argument) -> Argument:
    like, span = available(variable_in(callee.home, variable)), given.expr.span
    with pointing_at(span):
        name = f"{callee.name}.{variable.name}"
        value = conform(cx, given.value, like, span, partial(changes_type, "variable"), name)
    return given._replace(value=value)


def _check_keywords(callee: Callee, call: Call) -> None:
    """The resolver could not, since it did not know the graph."""
    for keyword in call.keywords:
        if keyword.name not in (known := callee.graph.keywords(keyword.role)):
            raise unknown_keyword(callee.name, keyword.name, known).at(keyword.span)


def _bind_graphs(cx: Context, callee: Callee, call: Call) -> dict[str, Callee | Builtin]:
    graphs = {}
    for name in (definition.name for definition in callee.graph.graph_arguments):
        given = [keyword for keyword in call.keywords if keyword.name == name]
        if not given:
            raise graph_not_given(name, callee.name)
        if given[1:]:
            raise input_given_twice(callee.name, name).at(given[1].span)
        if not isinstance(value := given[0].value, GraphName):
            taker = f"`{name}` of `{callee.name}`"
            raise not_a_graph(value.span.text_on_one_line, taker).at(value.span)
        with pointing_at(value.span):
            graphs[name] = passed_as(cx, name, value)
    return graphs


def _by_position(callee: Callee, arguments: Sequence[Argument]) -> dict[Definition, Argument]:
    """A record fills all the dotted inputs that make up one name."""
    name, graph = callee.name, callee.graph
    bound: dict[Definition, Argument] = {}
    open_ = (definition for definition in graph.inputs if definition not in bound)
    for argument in arguments:
        definition = next(open_, None)
        if definition is None:
            raise too_many_inputs(name, len(arguments), [d.name for d in graph.inputs])
        path = definition.paths[0]
        bound.update(
            _spread(
                graph.inputs, path[:1] if isinstance(argument.value, Record) else path, argument
            )
        )
    takes_one_record = len(arguments) == 1 and len(bound) == len(graph.inputs)
    if arguments and not graph.inputs_ordered and not takes_one_record:
        names = [d.name for d in graph.inputs]
        by_name = not (callee.passing or arguments[0].is_mapped)
        raise positions_without_order(f"the inputs of `{name}`", names, by_name)
    return bound


def _spread(
    definitions: Sequence[Definition], path: NamePath, argument: Argument
) -> Iterator[tuple[Definition, Argument]]:
    for definition in definitions:
        if definition.paths[0][: len(path)] == path:
            part = select_path(argument.value, definition.paths[0][len(path) :], argument.expr.span)
            yield definition, argument._replace(value=part)


def sizing_params(graph: GraphTree, definition: Definition) -> list[str | None]:
    """For each dimension of an input, the graph's own param that stands alone there, if one
    does."""
    declared = definition.content.type
    own = {param.name for param in graph.params if not isinstance(param.content, list)}
    names = [".".join(path_of(dim) or ()) for dim in declared.dims] if declared else []
    return [name if name in own else None for name in names]


def infer_params(
    graph: GraphTree,
    shapes: Mapping[str, PartialShape],
    given: Collection[str],
    known: Truth = True,
) -> dict[str, Dim]:
    """The params that the shapes of some inputs decide, but for those that the caller has set."""
    found: dict[str, tuple[str, Dim]] = {}
    for definition in graph.inputs:
        params, shape = sizing_params(graph, definition), shapes.get(definition.name)
        if shape is None or len(shape) != len(params):
            continue
        for param, size in zip(params, shape, strict=True):
            if param and size is not None and param not in given:
                first = found.setdefault(param, (definition.name, size))
                if not agree((first[1],), (size,), known):
                    noun = "size" if any(d.name == param for d in graph.sizes) else "param"
                    fault = param_conflict(noun, param, *first, definition.name, size)
                    raise disagreeing(fault, (first[1],), (size,), known)
    return {param: size for param, (_, size) in found.items()}
