"""`if` and `switch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from graphc.compiler.coercion import dtype_of, evaluate_condition, evaluate_integer, to_tensor
from graphc.compiler.context import Context, Frame, pointing_at
from graphc.compiler.results import as_result, evaluate_outputs
from graphc.compiler.state import record_update
from graphc.compiler.tree import IfTree, InlineTree, NodeTree, SwitchTree
from graphc.compiler.values import Record, Value, available, children, describe, with_tensors
from graphc_schema.diagnostics.control import (
    branches_differ,
    missing_else,
    results_reordered,
    unchained_updates,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import GREATER_EQUAL, LESS, LOGICAL_AND
from graphc_schema.spec.syntax import Conditional
from graphc_schema.types import INDEX_SCALAR


class _Arm(NamedTuple):
    """A branch that has been built, up to its outputs."""

    label: str
    cx: Context
    span: Span
    value: Value


def evaluate_conditional(cx: Context, expr: Conditional) -> Value:
    return evaluate_if(cx, IfTree(*expr))


def evaluate_if(cx: Context, node: IfTree) -> Value:
    condition = evaluate_condition(cx, node.condition)
    if isinstance(condition, bool):
        return _chosen(cx, node.then if condition else node.otherwise)
    arms = _build_arms(cx, {"then": node.then, "else": node.otherwise}, node.span)
    if node.otherwise is None and children(arms[0].value) != []:
        raise missing_else()
    return _join(
        cx,
        arms,
        node.span,
        lambda then, otherwise: add_if(cx, condition, then, otherwise, node.span),
    )


def evaluate_switch(cx: Context, node: SwitchTree) -> Value:
    selector, span = evaluate_integer(cx, node.selector, "the value to switch on"), node.span
    if isinstance(selector, int) or not node.cases:
        return _chosen(
            cx,
            node.cases[selector]
            if isinstance(selector, int) and 0 <= selector < len(node.cases)
            else node.default,
        )
    branches = {f"case{number}": case for number, case in enumerate(node.cases)}

    def test(at: Context, definition: OpDef, bound: int) -> Tensor:
        return at.emit(definition, [selector, at.frame.literal([bound], INDEX_SCALAR)], span).output

    def search(cases: Sequence[Frame], first: int) -> Frame:
        """Halving keeps the nesting shallow, however many cases there are."""
        if len(cases) == 1:
            return cases[0]
        inner, half = cx.moved(Frame.subgraph(cx.build, f"{cx.node}.cases")), len(cases) // 2
        halves = search(cases[:half], first), search(cases[half:], first + half)
        site = add_if(inner, test(inner, LESS, first + half), *halves, span)
        graph = inner.frame.graph
        graph.outputs += site.outputs
        for target, value in site.then_branch.updates.items():
            graph.updates[site.graph_to_parent(target, 0)] = site.graph_to_parent(value, 0)
        return inner.frame

    def select(*frames: Frame) -> IfSite:
        bounds = [test(cx, GREATER_EQUAL, 0), test(cx, LESS, len(node.cases))]
        return add_if(
            cx, cx.emit(LOGICAL_AND, bounds, span).output, search(frames[:-1], 0), frames[-1], span
        )

    return _join(cx, _build_arms(cx, {**branches, "default": node.default}, span), span, select)


def evaluate_inline(cx: Context, node: InlineTree) -> Value:
    inner = cx.enter(node.body)
    inner.define_all()
    return as_result(node.outputs, evaluate_outputs(inner, node.outputs))


def _chosen(cx: Context, branch: NodeTree | None) -> Value:
    cx.build.static_choices += 1
    return Record() if branch is None else cx.evaluate(branch)


def _build_arms(cx: Context, branches: Mapping[str, NodeTree | None], span: Span) -> list[_Arm]:
    arms = []
    for label, branch in branches.items():
        inner = cx.moved(Frame.subgraph(cx.build, f"{cx.node}.{label}", cx.frame.frozen))
        value = Record() if branch is None else inner.attempt(partial(inner.evaluate, branch))
        arms.append(_Arm(label, inner, branch.span if branch else span, value))
    return [arm._replace(value=available(arm.value)) for arm in arms]


def add_if(cx: Context, condition: Tensor, then: Frame, otherwise: Frame, span: Span) -> IfSite:
    frame = cx.frame
    site = frame.graph.conditional(
        frame.use(condition),
        then.graph,
        otherwise.graph,
        frame.captures_of(then),
        frame.captures_of(otherwise),
    )
    cx.placed(site.op, span)
    return site


def _join(cx: Context, arms: Sequence[_Arm], span: Span, choose: Callable[..., IfSite]) -> Value:
    """Gives all the branches the same outputs: their results, then the variables that any
    updates."""
    results: list[list[Tensor]] = [[] for _ in arms]
    template = _unify(arms, results)
    frames = [arm.cx.frame for arm in arms]
    updated = {variable: update for frame in frames for variable, update in frame.updates.items()}
    for frame, tensors in zip(frames, results, strict=True):
        for tensor in tensors:
            frame.graph.add_output(frame.use(tensor))
        for variable, update in updated.items():
            own = frame.updates.get(variable, update._replace(after=update.before))
            if own.before is not update.before:
                last = cx.frame.updates.get(variable, own)
                raise unchained_updates(variable.name, last.node, cx.node, last.span)
            frame.graph.add_update(frame.use(own.before), frame.use(own.after))
    outputs = iter(choose(*frames).outputs)
    value = with_tensors(template, outputs)
    for update, after in zip(updated.values(), outputs, strict=True):
        record_update(cx, update.before, after, span)
    return value


def _unify(arms: Sequence[_Arm], results: list[list[Tensor]]) -> Value:
    """The first branch's value, with tensors for its weak parts. Adds each branch's to
    `results`."""
    first, values = arms[0], [available(arm.value) for arm in arms]
    if any(isinstance(value, Record) and not value.as_list() for value in values) or all(
        children(v) is not None for v in values
    ):
        matched = [_matching_parts(first, arm) for arm in arms]
        parts = {
            name: _unify(
                [arm._replace(value=own[position]) for arm, own in zip(arms, matched, strict=True)],
                results,
            )
            for position, (name, _) in enumerate(children(first.value) or ())
        }
        return (
            Record(parts, first.value.ordered)
            if isinstance(first.value, Record)
            else list(parts.values())
        )
    if isinstance(first.value, str | None) and all(value == first.value for value in values):
        return first.value
    dtype = dtype_of(values)
    for arm, own in zip(arms, results, strict=True):
        with pointing_at(arm.span):
            own.append(to_tensor(arm.cx, arm.value, arm.span, dtype))
        if own[-1].info != results[0][-1].info:
            raise _differ(first._replace(value=results[0][-1]), arm._replace(value=own[-1]))
    return results[0][-1]


def _matching_parts(first: _Arm, arm: _Arm) -> list[Value]:
    """One branch's results, in the order of the first branch's."""
    ours, theirs = children(first.value), children(arm.value)
    if ours is None or theirs is None or len(ours) != len(theirs):
        if arm is first:
            return []
        raise _differ(first, arm)
    names, others = [name for name, _ in ours], [name for name, _ in theirs]
    if all(
        isinstance(value, list)
        or (isinstance(value, Record) and (value.ordered or value.as_list()))
        for value in (first.value, arm.value)
    ):
        if names != others and set(names) == set(others):
            raise results_reordered(names, others).at(arm.span)
        return [value for _, value in theirs]
    if set(names) != set(others):
        raise _differ(first, arm)
    return [dict(theirs)[name] for name in names]


def _differ(first: _Arm, arm: _Arm) -> Fault:
    return branches_differ(
        f"`{first.label}`", describe(first.value), f"`{arm.label}`", describe(arm.value)
    ).at(arm.span)
