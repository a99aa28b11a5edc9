"""Resolves bodies, and each kind of node."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from graphc.compiler.resolve.aliases import declare_records
from graphc.compiler.resolve.calls import resolve_call
from graphc.compiler.resolve.gradient import resolve_gradient
from graphc.compiler.resolve.leaves import (
    is_ordered,
    resolve_entries,
    resolve_expression,
    resolve_optional,
    resolve_settings,
    resolve_source,
    resolve_type,
)
from graphc.compiler.resolve.lints import check_conditions_change
from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import (
    Assertion,
    Definition,
    Entry,
    GraphTree,
    IfTree,
    InlineTree,
    InputDeclaration,
    Kind,
    LoopTree,
    Namespace,
    NodeTree,
    Outputs,
    Qualified,
    Repetition,
    SwitchTree,
)
from graphc_schema.diagnostics.errors import InternalError
from graphc_schema.diagnostics.specs.control import cannot_unroll, endless_loop
from graphc_schema.diagnostics.specs.naming import invalid_name, name_taken, unknown_member
from graphc_schema.diagnostics.specs.reading import wrong_form
from graphc_schema.ops.definition import spell
from graphc_schema.spec import models
from graphc_schema.spec.expressions.syntax import Broken, Call
from graphc_schema.spec.expressions.tokens import parse_name
from graphc_schema.spec.forms import Model
from graphc_schema.spec.origin import BARE, Origin, items_of

_Pending: TypeAlias = list[tuple[Definition, Any, Origin]]


def _declare(
    names: Names, kind: Kind, section: Any, origin: Origin, beside: Names | None = None
) -> _Pending:
    for name in {name for key in origin.rejected for name in re.findall(r"\w+", key)}:
        names.lose(name)
    return [
        (definition, value, place)
        for key, value, place in items_of(section, origin)
        if (definition := names.declare(kind, key, place.key, beside))
    ]


def declare_graph(
    names: Names, definition: Definition, model: models.Graph, origin: Origin
) -> tuple[GraphTree, Callable[[], None]]:
    """Declares what callers need to know of a graph. The function resolves the rest."""
    graph = GraphTree(
        definition, names.namespace, inputs_ordered=is_ordered(model.inputs), doc=model.doc
    )
    params = _declare(names, Kind.PARAM, model.params, origin["params"])
    written = model.sizes if isinstance(model, models.Spec) else {}
    sizes = _declare(names, Kind.SIZE, written, origin["sizes"])
    inputs = _declare(names, Kind.INPUT, model.inputs, origin["inputs"])
    for param, default, _ in params:
        param.content = default
    graph.params, graph.inputs = ([item[0] for item in own] for own in (params + sizes, inputs))
    graph.is_incomplete = any(origin[key].rejected for key in ("params", "sizes", "inputs"))
    graph.is_incomplete |= len(params + sizes + inputs) < sum(
        map(len, (model.params, written, model.inputs))
    )
    definition.acts = bool(model.updates)
    for key, nested, place in items_of(model.graphs, origin["graphs"]):
        if nested is None and (argument := _declare_callable(names, key, place, origin["graphs"])):
            graph.graph_arguments.append(argument)
            body = Namespace(names.namespace)
            names.namespace.graphs[argument.name] = GraphTree(argument, body, is_argument=True)

    def finish() -> None:
        pending = inputs + sizes
        if isinstance(model, models.Spec):
            pending += _declare(names, Kind.VARIABLE, model.variables, origin["variables"])
        _body(names, model, origin, pending)
        if model.place:
            names.current = names.add(Kind.PLACE, origin["place"].key)
            names.current.content = resolve_settings(names, model.place, origin["place"])
        names.current = names.add(Kind.RESULTS, definition.span)
        graph.outputs = _outputs(names, model, origin)
        graph.updates = _updates(names, model, origin["updates"])
        graph.recompute = model.recompute
        if model.gradient:
            graph.gradient = resolve_gradient(names, graph, model, origin["gradient"])

    return graph, finish


def _updates(names: Names, model: models.Graph, origin: Origin) -> list[Entry]:
    kind = Kind.VARIABLE if isinstance(model, models.Spec) else Kind.INPUT
    entries = resolve_entries(names, model.updates, origin)
    if entries is None:
        return [Entry((), origin.key, Broken(origin.key))]
    return [_checked_target(names, entry, kind) for entry in entries]


def _checked_target(names: Names, entry: Entry, kind: Kind) -> Entry:
    """An entry of `updates` or `next` must name something of the right kind, or a part of
    one."""
    targets = [d for d in names.namespace.definitions if d.kind is kind]
    matches = [d for d in targets if d.paths[0][: len(entry.path)] == entry.path[: len(d.paths[0])]]
    for match in matches:
        names.depend_on(match, entry.span)
    if matches:
        return entry
    if entry.path[0] not in names.file.excused:
        owner = "the loop" if kind is Kind.CARRY else "the graph"
        fault = unknown_member(entry.name, kind.name.lower(), owner, [d.name for d in targets])
        names.report.add(fault.at(entry.span))
    return Entry((), entry.span, Broken(entry.span))


def _outputs(names: Names, model: models.InlineGraph, origin: Origin) -> Outputs:
    entries = resolve_entries(names, model.outputs, origin["outputs"])
    if entries is None:
        entries = [Entry(("outputs",), origin.key, Broken(origin.key))]
    names.labelled.append(("an output", entries))
    return Outputs(entries, is_ordered(model.outputs))


def _body(
    names: Names,
    model: models.Body,
    origin: Origin,
    declared: _Pending,
    beside: Names | None = None,
) -> None:
    pending = [
        *declared,
        *_declare(names, Kind.CONSTANT, model.constants, origin["constants"], beside),
        *_declare(names, Kind.NODE, model.nodes, origin["nodes"], beside),
    ]
    declare_records(names)
    for definition, finish in _declare_graphs(names, model, origin["graphs"]):
        names.current = definition
        finish()
    for definition, value, place in pending:
        names.current = definition
        if definition.kind is Kind.NODE:
            definition.content = _node(names, value, place)
        elif definition.kind is Kind.INPUT:
            definition.content = _input(names, value, place)
            definition.doc = value.doc if isinstance(value, models.Input) else None
        elif definition.kind is Kind.SIZE:
            with names.report.catching(place.key):
                parse_name(definition.name, dotted=False)
            bounds = value if isinstance(value, models.SizeBounds) else models.SizeBounds()
            definition.content, definition.doc = resolve_settings(names, bounds, place), bounds.doc
        else:
            definition.content = resolve_source(names, value, place)
    for index, condition in enumerate(model.assert_):
        place = origin["assert"][index]
        names.current = names.add(Kind.ASSERTION, place.span)
        text = " ".join(condition.split()) if isinstance(condition, str) else spell(condition)
        names.current.content = Assertion(
            place.span, resolve_expression(names, condition, place), text
        )
        for outer in names.outwards():
            if outer.current:
                outer.current.acts = True


def _declare_graphs(
    names: Names, owner: models.Body, origin: Origin
) -> list[tuple[Definition, Callable[[], None]]]:
    names.file.excused.update(origin.rejected)
    pending = []
    for key, model, place in items_of(owner.graphs, origin):
        if model is None and not isinstance(owner, models.Graph):
            names.file.excused.add(key)
            fix = "a loop or a branch has no caller; declare it in the graph around this one"
            names.report.add(wrong_form("a graph", "null", fix).at(place.key))
        elif model is not None and (definition := _declare_callable(names, key, place, origin)):
            graph, finish = declare_graph(names.child(), definition, model, place)
            names.namespace.graphs[definition.name] = graph
            pending.append((definition, finish))
    return pending


def _declare_callable(names: Names, key: str, place: Origin, section: Origin) -> Definition | None:
    with names.report.catching(place.key):
        names.file.excused.add(key)
        [name] = parse_name(key, dotted=False)
        if names.namespace.has_callable(name):
            first = names.namespace.graphs.get(name)
            span = first.definition.span if first else section.key
            raise name_taken(name, "a graph" if first else "an import", span)
        names.file.excused.discard(key)
        return names.add(Kind.GRAPH, place.key, [(name,)])
    return None


def _input(names: Names, form: Any, origin: Origin) -> InputDeclaration:
    if not isinstance(form, models.Input):
        declared = None if form is BARE else resolve_type(names, form, origin)
        return InputDeclaration(origin.span, declared)
    declared, default = resolve_type(names, form.type, origin["type"]), None
    if form.default is not None:
        default = resolve_source(names, form.default, origin["default"])
    return InputDeclaration(origin.span, declared, default, form.stream)


def _node(names: Names, node: models.Branch, origin: Origin) -> NodeTree:
    if isinstance(node, str) or not isinstance(node, Model):
        return resolve_expression(names, node, origin)
    if isinstance(node, models.InlineGraph):
        inner = names.child()
        _body(inner, node, origin, [])
        inner.current = inner.add(Kind.RESULTS, origin.key)
        return InlineTree(origin.key, inner.namespace, _outputs(inner, node, origin))
    tree = _long_form(names, node, origin)
    if node.type is None and node.place is None:
        return tree
    place = resolve_settings(names, node.place, origin["place"]) if node.place else None
    return Qualified(tree.span, tree, resolve_type(names, node.type, origin["type"]), place)


def _long_form(names: Names, node: models.LongNode, origin: Origin) -> NodeTree:
    match node:
        case models.ExprNode():
            return resolve_expression(names, node.expr, origin["expr"])
        case models.OpNode():
            return resolve_call(names, node, origin, "op")
        case models.CallNode():
            return resolve_call(names, node, origin, "call")
        case models.RepeatNode():
            call = resolve_call(names, node, origin, "repeat")
            times = resolve_expression(names, node.times, origin["times"])
            return Repetition(call.span, call, times) if isinstance(call, Call) else call
        case models.LoopNode():
            return _loop(names, node.loop, origin["loop"])
        case models.IfNode():
            condition = resolve_expression(names, node.if_, origin["if"])
            then = _node(names, node.then, origin["then"])
            otherwise = None if node.else_ is None else _node(names, node.else_, origin["else"])
            return IfTree(origin["if"].key, condition, then, otherwise)
        case models.SwitchNode():
            selector = resolve_expression(names, node.switch, origin["switch"])
            cases = [_node(names, case, origin["cases"][i]) for i, case in enumerate(node.cases)]
            default = _node(names, node.default, origin["default"])
            return SwitchTree(origin["switch"].key, selector, cases, default)
    raise InternalError(f"no resolver for {type(node).__name__}")


def _loop(names: Names, loop: models.Loop, origin: Origin) -> NodeTree:
    times = resolve_optional(names, loop.times, origin["times"])
    header = names.child()
    body = header.loop_body = header.child()
    index = None
    if loop.index is not None:
        index = header.declare(Kind.INDEX, loop.index, origin["index"].span)
    carries = _loop_inputs(names, header, Kind.CARRY, loop.carry, origin["carry"])
    scans = _loop_inputs(names, body, Kind.ROW, loop.scan, origin["scan"], header)
    header.current = reads_while = header.add(Kind.RESULTS, origin["while"].span)
    while_ = resolve_optional(header, loop.while_, origin["while"])
    header.current = None
    _body(body, loop, origin, [], header)
    body.current = body.add(Kind.RESULTS, origin.key)
    updates = resolve_entries(body, loop.next, origin["next"])
    stacks = resolve_entries(body, loop.stack, origin["stack"])
    body.current = reads_until = body.add(Kind.RESULTS, origin["until"].span)
    until = resolve_optional(body, loop.until, origin["until"])
    if (
        updates is None
        or stacks is None
        or len(carries) < len(loop.carry)
        or len(scans) < len(loop.scan)
        or (loop.index is None) != (index is None)
    ):
        return Broken(origin.key)
    updates = [_checked_target(header, entry, Kind.CARRY) for entry in updates]
    body.labelled += [("a carry's next value", updates), ("one row of a stack", stacks)]
    tree = LoopTree(
        origin.key,
        times,
        scans,
        carries,
        index.name if index else None,
        header.namespace,
        while_,
        body.namespace,
        until,
        updates,
        stacks,
        origin["stack"].key,
        loop.reverse,
        loop.unroll,
        loop.recompute,
    )
    with names.report.catching(origin.key):
        _check_loop(tree, origin)
        if fault := check_conditions_change(tree, reads_while, reads_until):
            names.report.add(fault)
        return tree
    return Broken(origin.key)


def _loop_inputs(
    outer: Names,
    inner: Names,
    kind: Kind,
    section: Any,
    origin: Origin,
    beside: Names | None = None,
) -> list[Entry]:
    entries = []
    for key, value, place in items_of(section, origin):
        expr = resolve_expression(outer, value, place)
        if definition := inner.declare(kind, key, place.key, beside):
            entries.append(Entry(definition.paths[0], place.key, expr))
    return entries


def _check_loop(loop: LoopTree, origin: Origin) -> None:
    if loop.index_name and "." in loop.index_name:
        raise invalid_name(loop.index_name, "an index has no fields").at(origin["index"].span)
    if not (loop.times or loop.scans or loop.while_ or loop.until):
        raise endless_loop()
    if loop.unroll and (loop.while_ or loop.until):
        fault = cannot_unroll("`while` and `until` are only known at run time")
        raise fault.at(origin["unroll"].key)
    if loop.unroll and loop.recompute:
        fault = cannot_unroll("`recompute` keeps a few trips, which must all be alike")
        fix = "move the body into a graph, and give that `recompute: true`"
        raise fault.helping(fix).at(origin["recompute"].key)
    for stack in loop.stacks:
        if rival := loop.header.values.get(stack.path[0]):
            fix = "carries, stacks and the index share the loop's result; rename the stack"
            raise name_taken(stack.path[0], rival.kind, rival.span).helping(fix).at(stack.span)
