"""Variables and by-reference inputs: their chains of updates, and `after`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from graphc.compiler.lower.coercion import conform
from graphc.compiler.lower.context import Context, Effect, Frame, Update
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import (
    POISON,
    Value,
    available,
    select_path,
    tensors_in,
    walk,
    with_tensors,
)
from graphc.compiler.tree import Definition, Entry, Kind
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import (
    bad_after,
    changes_type,
    not_a_variable,
    unchained_updates,
    update_not_allowed,
)
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.diagnostics.wording import counted, listing
from graphc_schema.ir.tensor import Tensor
from graphc_schema.spec.expressions.syntax import Call, Expr, Name, Select, Subscript, path_of

_KEEPING_VARIABLES = ("after", "record", "replace", "without")
IN_LOOP = "a loop body"
IN_SOURCE = "a constant or an initial value"


def record_update(cx: Context, before: Tensor, after: Tensor, span: Span) -> None:
    """Notes that the current node turns one value of a variable into the next."""
    frame, variable = cx.frame, cx.build.variable_of[before]
    if frame.frozen:
        advice = "pass the value from trip to trip with `carry`, or use `repeat`"
        fix = advice if frame.frozen == IN_LOOP else None
        raise update_not_allowed(variable.name, frame.frozen, fix).at(span)
    last = frame.updates.get(variable)
    if last and last.after is not before:
        raise unchained_updates(variable.name, last.node, cx.node, last.span).at(span)
    frame.updates[variable] = Update(last.before if last else before, after, cx.node, span)
    frame.update_log.append((variable, after))
    cx.build.variable_of[after] = variable


def outer_updates(frame: Frame) -> dict[Tensor, Update]:
    """The updates that a subgraph makes to variables that it captures."""
    return {
        variable: update
        for variable, update in frame.updates.items()
        if variable.graph is not frame.graph
    }


def check_reference(cx: Context, expr: Expr, value: Value, graph: str, name: str) -> None:
    """An argument for a by-reference input must name variables, and not just equal them."""
    root = expr
    while isinstance(root, Select | Subscript):
        root = root.base
    if isinstance(root, Name):
        owner = cx.owner_of(root.id)
        is_named = owner is not None and owner.namespace.values[root.id].kind is not Kind.NODE
        # A node may name the result of `after`.
        is_named |= all(tensor.producer for _, tensor in tensors_in(value))
    else:
        is_named = isinstance(root, Call) and root.callee[0] in _KEEPING_VARIABLES
    leaves = [available(leaf) for _, leaf in walk(value)]
    if not (is_named and leaves and _are_variables(cx, leaves)):
        raise not_a_variable(graph, name).at(expr.span)


def _are_variables(cx: Context, values: Iterable[Value]) -> bool:
    return all(isinstance(x, Tensor) and x in cx.build.variable_of for x in values)


def evaluate_after(cx: Context, call: Call) -> Value:
    if len(call.arguments) != 2:
        found = counted(len(call.arguments), "argument")
        raise bad_after(f"`after` takes a node and a variable, not {found}")
    node, target = call.arguments
    path = path_of(node)
    owner = cx.owner_of(path[0]) if path else None
    definition = owner.namespace.find(path) if owner and path else None
    if owner is None or definition is None or definition.kind is not Kind.NODE:
        raise bad_after("the first argument of `after` must name a node").at(node.span)
    _, value = cx.evaluate_all(call.arguments)
    if not _are_variables(cx, (leaf for _, leaf in walk(value))):
        reason = "the second argument of `after` must be a variable or a by-reference input"
        raise bad_after(reason).at(target.span)
    effect = owner.effects.get(definition, Effect({}, False))
    variables = {tensor: cx.build.variable_of[tensor] for _, tensor in tensors_in(value)}
    if not effect.may_skip and not any(variable in effect.left for variable in variables.values()):
        names = listing(variable.name for variable in variables.values())
        raise bad_after(f"`{definition.name}` does not update {names}")
    left = (effect.left.get(variables[tensor], tensor) for _, tensor in tensors_in(value))
    return with_tensors(value, left)


def note_effect(cx: Context, node: Definition, first_update: int, may_skip: bool) -> None:
    """A node whose update was in a branch that was not built leaves what it would have read."""
    left: dict[Tensor, Tensor] = {}
    if may_skip:
        graphs = _reached(node.dependencies, lambda definition: definition.kind is Kind.GRAPH)
        versions = _left_by(cx, [earlier for d in (node, *graphs) for earlier in d.resumes])
        versions.sort(key=lambda item: item[1].producer.id if item[1].producer else 0)
        left.update(versions)
    cx.effects[node] = Effect(left | dict(cx.frame.update_log[first_update:]), may_skip)


def _reached(
    roots: Iterable[Definition], follows: Callable[[Definition], bool]
) -> list[Definition]:
    """The definitions of some sort that the roots are, or depend on through others of it."""
    found: dict[Definition, None] = {}
    pending = list(roots)
    while pending:
        if (definition := pending.pop()) not in found and follows(definition):
            found[definition] = None
            pending += definition.dependencies
    return list(found)


def _left_by(cx: Context, nodes: Sequence[Definition]) -> list[tuple[Tensor, Tensor]]:
    """Each variable that some nodes updated, with the value that they left in it."""
    return [
        item
        for context in cx.outwards()
        for node in nodes
        if node in context.effects
        for item in context.effects[node].left.items()
    ]


def apply_updates(cx: Context, entries: Sequence[Entry], noun: str) -> None:
    """A graph's `updates`, each of which is the last link in its variable's chain."""

    def apply(entry: Entry) -> None:
        value, target = cx.evaluate(entry.value), select_path(cx.values, entry.path, entry.span)
        new = conform(cx, value, target, entry.value.span, partial(changes_type, noun), entry.name)
        for (_, before), (_, tensor) in zip(tensors_in(target), tensors_in(new), strict=True):
            if (variable := cx.build.variable_of.get(before)) is None:
                if cx.parent and noun == "variable":
                    raise not_a_variable(cx.frame.graph.origin.name, entry.name)
                known = [v.name for v in cx.build.ir.variables]
                raise unknown_member(before.name, noun, "the graph", known)
            last = cx.frame.updates.get(variable)
            # The calls of an imported layer that only infers are then free of order.
            if tensor is before and last is None and noun == "variable" and cx.parent:
                continue
            if last and not _reads(tensor, last.after) and not _resumes(cx, entry.value, last):
                fault = unchained_updates(variable.name, last.node, "updates", last.span)
                raise fault.at(entry.span)
            cx.frame.updates[variable] = Update(before, tensor, "updates", entry.span)

    cx.node = "updates"
    if POISON in [cx.attempt(partial(apply, entry), entry.value.span) for entry in entries]:
        raise Poisoned


def _resumes(cx: Context, expr: Expr, last: Update) -> bool:
    """Whether an expression, or a node that it names, is written with `after` of the last update.
    Its value need not read that: not in `zeros_like`, nor in a branch that was not built."""
    named, resumed = [], []
    pending: list[object] = [expr]
    while pending:
        part = pending.pop()
        if isinstance(part, Call) and part.callee == ("after",) and part.arguments:
            resumed += _definition_of(cx, part.arguments[0])
        if isinstance(part, Name | Select) and (found := _definition_of(cx, part)):
            named += found
        elif isinstance(part, list | tuple):
            pending += part
    resumed += [earlier for node in _reached(named, lambda _: True) for earlier in node.resumes]
    return any(value is last.after for _, value in _left_by(cx, resumed))


def _definition_of(cx: Context, expr: Expr) -> list[Definition]:
    path = path_of(expr)
    definition = cx.namespace.find(path) if path else None
    return [definition] if definition else []


def _reads(tensor: Tensor, earlier: Tensor) -> bool:
    since = earlier.producer.id if earlier.producer else 0
    pending, seen = [tensor], set()
    while pending:
        if (current := pending.pop()) is earlier:
            return True
        if (op := current.producer) and op.id > since and op not in seen:
            seen.add(op)
            pending += op.operands
    return False
