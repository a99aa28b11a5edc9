"""Builds each kind of definition, and gives its names their values."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from graphc.compiler.lower.call_stack import as_reached
from graphc.compiler.lower.calls.arguments import sizing_params
from graphc.compiler.lower.calls.constants import define_constant
from graphc.compiler.lower.calls.imports import define_alias, state_of, variable_in
from graphc.compiler.lower.calls.uncalled import check_if_uncalled
from graphc.compiler.lower.coercion import (
    declared_as,
    evaluate_condition,
    evaluate_type,
    mismatched,
    static_integer,
)
from graphc.compiler.lower.context import Context
from graphc.compiler.lower.results import unpack
from graphc.compiler.lower.sizes import assume, define_size
from graphc.compiler.lower.state import note_effect
from graphc.compiler.lower.tensor_sources import (
    evaluate_default,
    evaluate_varying,
)
from graphc.compiler.lower.variables import evaluate_variable
from graphc.compiler.report import Poisoned
from graphc.compiler.static.replicas import refuse_per_replica_ops
from graphc.compiler.static.values import Record, Unavailable, Value, describe, walk
from graphc.compiler.tree import (
    Alias,
    Assertion,
    Definition,
    InputDeclaration,
    Kind,
    Qualified,
    Settings,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.specs.control import ipu_beyond_target
from graphc_schema.diagnostics.specs.naming import (
    graph_not_given,
    input_without_type,
    param_not_given,
)
from graphc_schema.diagnostics.specs.typing_rules import type_mismatch
from graphc_schema.ir.op import Placement
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.tensor import StreamMode, Tensor, TensorKind, may_be_default
from graphc_schema.ops.checks import ASSERT
from graphc_schema.types import TensorInfo
from graphc_schema.types.sizes.proofs import refuted

_GIVEN_KINDS = (Kind.PARAM, Kind.SIZE, Kind.INPUT, Kind.CONSTANT)


def define(cx: Context, definition: Definition) -> None:
    """A definition that fails poisons its names, and the build goes on with the others."""
    builder = _BUILDERS.get(definition.kind)
    if builder is None and not definition.is_broken:
        return
    try:
        if builder is None or definition.is_broken:
            raise Poisoned
        builder(cx, definition)
        if cx.build.outline and _is_outlined(cx, definition):
            cx.note(definition.name, definition.kind, _bound_value(cx, definition), definition.span)
        return
    except Fault as fault:
        cx.build.fail(fault.at(definition.span))
    except Poisoned:
        pass
    cx.poison(definition)
    if definition.kind is Kind.TARGET:
        cx.build.target_is_known = False


def _is_outlined(cx: Context, definition: Definition) -> bool:
    """The variables of an import are listed under its alias."""
    if definition.kind is Kind.VARIABLE:
        return not cx.nesting and _bound_value(cx, definition) is not ...
    return definition.kind in _GIVEN_KINDS


def _param(cx: Context, definition: Definition) -> None:
    if _bound_value(cx, definition) is ...:
        if definition.content is None:
            raise param_not_given(definition.name, None)
        cx.values.put(definition.paths[0], definition.content)


def _graph(cx: Context, definition: Definition) -> None:
    if cx.frame is cx.build.main and definition in cx.build.file.main.graph_arguments:
        raise graph_not_given(definition.name, None)
    check_if_uncalled(cx, definition)


def _bound_value(cx: Context, definition: Definition) -> Value:
    """What the caller gave, or `...`."""
    return cx.values.get(definition.paths[0], ...)


def _input(cx: Context, definition: Definition) -> None:
    declaration: InputDeclaration = definition.content
    is_main = cx.frame is cx.build.main
    if is_main and declaration.type is None:
        raise input_without_type(definition.name)
    info = declaration.type and evaluate_type(cx, declaration.type)
    value = _bound_value(cx, definition)
    if value is not ...:
        if info:
            cx.values.put(definition.paths[0], _typed_argument(cx, definition, value, info))
        return
    if declaration.default:
        if is_main and info:
            value = evaluate_default(cx, declaration.default, info)
            fits = isinstance(value, Tensor) and may_be_default(value.info, info)
        else:
            value = evaluate_varying(cx, declaration.default, info)
            fits = info is None or (isinstance(value, Tensor) and value.info == info)
        if not fits and is_main and _is_resized(cx, definition):
            value = None
        elif info and not fits:
            fault = type_mismatch(f"the default of `{definition.name}`", info, describe(value))
            raise mismatched(cx, fault, info, value).at(declaration.default.span)
    if is_main and info:
        stream = cx.frame.graph.add_input(definition.name, info)
        stream.span, stream.stream_mode = definition.span, StreamMode(declaration.stream)
        stream.stored = value.stored if isinstance(value, Tensor) else None
        value = stream
    cx.values.put(definition.paths[0], value)


def _typed_argument(cx: Context, definition: Definition, value: Value, info: TensorInfo) -> Tensor:
    """A wrong one is the caller's mistake, and is reported there."""
    tensor = declared_as(cx, value, cx.given[definition], info)
    if tensor.info != info:
        fault = type_mismatch(f"input `{definition.name}`", info, describe(tensor))
        fault = mismatched(cx, fault, info, tensor)
        call = cx.build.calls[-1]
        if call.passing and call.is_passed:
            fault = call.passing.blamed(fault, call.span, definition.span)
        else:
            fault = fault.noting(f"it is declared at {definition.span}").at(cx.given[definition])
        cx.build.report.add(as_reached(fault, cx.build.calls[:-1]))
        raise Poisoned
    return tensor


def _is_resized(cx: Context, definition: Definition) -> bool:
    """Whether this build is for another size of a main input, which a default need not have."""
    main = cx.build.file.main
    sizes = set(sizing_params(main, definition)).difference(cx.build.ir.sizes)
    return any(p.name in sizes and _bound_value(cx, p) != p.default for p in main.params)


def _variable(cx: Context, definition: Definition) -> None:
    if isinstance(alias := definition.content, Alias):
        if alias.owns_variables:
            cx.values.put(definition.paths[0], state_of(cx, alias))
    elif cx.parent is None:
        _stored(cx, definition)
    elif _bound_value(cx, definition) is ...:
        # A call of an imported main graph captures the variables of its alias.
        cx.values.put(definition.paths[0], variable_in(cx.parent, definition))


def _stored(cx: Context, definition: Definition) -> None:
    first_op, is_variable = len(cx.frame.graph.ops), definition.kind is Kind.VARIABLE
    if is_variable:
        value = evaluate_variable(cx, definition.content)
    else:
        value = evaluate_varying(cx, definition.content)
    cx.name_tensors(value, definition.name, first_op)
    for name, leaf in walk(value, definition.name):
        if is_variable and isinstance(leaf, Unavailable):
            leaf.refuse()
        if isinstance(leaf, Tensor) and leaf.is_constant and leaf.graph is cx.frame.graph:
            leaf.span = definition.span
            if not is_variable:
                cx.frame.graph.name_tensor(leaf, Label(name, cx.nesting))
            else:
                _name_variable(leaf, ".".join(map(str, (*cx.nesting, name))))
                leaf.kind = TensorKind.VARIABLE
                cx.build.statics.links.pop(leaf, None)
                cx.build.untyped.settle(leaf)
                cx.build.variable_of[leaf] = leaf
    cx.values.put(definition.paths[0], value)


def _name_variable(variable: Tensor, name: str) -> None:
    """Its id is its name for callers, which a node that is named like an alias must give up."""
    graph = variable.graph
    if name in graph.tensors and graph.tensors[name] is not variable:
        graph.tensors.rename(graph.tensors[name], graph.unique_id(name))
    graph.name_tensor(variable, Label(name))


def _node(cx: Context, definition: Definition) -> None:
    frame, build, paths = cx.frame, cx.build, definition.paths
    first_op, first_update, choices = (
        len(frame.graph.ops),
        len(frame.update_log),
        build.static_choices,
    )
    cx.node, cx.unpacks = ".".join(paths[0]), len(paths) > 1
    value = cx.evaluate(definition.content)
    if not cx.unpacks:
        cx.name_results(value, cx.node, first_op, definition.span)
        cx.values.put(paths[0], value)
    else:
        cx.unpacks = False
        for path, part in zip(paths, unpack(value, len(paths)), strict=True):
            cx.name_results(part, ".".join(path), first_op, definition.span)
            cx.values.put(path, part)
    if len(frame.update_log) > first_update or build.static_choices > choices:
        note_effect(cx, definition, first_update, build.static_choices > choices)


def _assertion(cx: Context, definition: Definition) -> None:
    assertion: Assertion = definition.content
    cx.node = "assert"
    condition = evaluate_condition(cx, assertion.condition)
    if isinstance(condition, Tensor):
        cx.emit(ASSERT, [condition], assertion.condition.span, text=assertion.text)
    elif not (
        cx.ensures(condition, assertion.text, assertion.condition.span)
        or assume(cx, condition, assertion)
    ):
        cx.under_false_assertion.update(definition.dependencies or [definition])
        fault = refuted(assertion_failed(assertion.text), cx.frame.known, condition)
        raise fault.at(assertion.condition.span)


def _place(cx: Context, definition: Definition) -> None:
    cx.placement = evaluate_place(cx, definition.content)


def _target(cx: Context, definition: Definition) -> None:
    if cx.frame is not cx.build.main:
        return
    settings: Settings = definition.content
    ipus, replicas = (
        static_integer(cx, settings.values[key], f"`{key}`", 1) for key in ("ipus", "replicas")
    )
    # Only what the target depends on has been built.
    refuse_per_replica_ops(cx.frame.graph.ops, "the `target`")
    cx.build.ir.target = cx.build.ir.target._replace(ipus=ipus, replicas=replicas)


def evaluate_place(cx: Context, settings: Settings) -> Placement:
    own = Placement(
        **{key: static_integer(cx, expr, f"`{key}`", 0) for key, expr in settings.values.items()}
    )
    ipus = cx.build.ir.target.ipus
    if own.ipu is not None and own.ipu >= ipus and cx.build.target_is_known:
        raise ipu_beyond_target(own.ipu, ipus).at(settings.values["ipu"].span)
    return own.inside(cx.placement)


def evaluate_qualified(cx: Context, node: Qualified) -> Value:
    if node.place:
        cx = cx.moved(placement=evaluate_place(cx, node.place))
    value = cx.evaluate(node.node)
    if node.type is None:
        return value
    info = evaluate_type(cx, node.type)
    if not isinstance(value, Record):
        value = declared_as(cx, value, node.span, info)
    if not isinstance(value, Tensor) or value.info != info:
        fault = type_mismatch(f"`{cx.node}`", info, describe(value))
        raise mismatched(cx, fault, info, value).at(node.type.span)
    return value


_BUILDERS: dict[Kind, Callable[[Context, Definition], None]] = {
    Kind.PARAM: _param,
    Kind.SIZE: define_size,
    Kind.INPUT: _input,
    Kind.CONSTANT: partial(define_constant, as_written=_stored),
    Kind.VARIABLE: _variable,
    Kind.IMPORT: define_alias,
    Kind.NODE: _node,
    Kind.GRAPH: _graph,
    Kind.ASSERTION: _assertion,
    Kind.PLACE: _place,
    Kind.TARGET: _target,
}
