"""Builds a graph's `gradient` beside one of its instances, for the derivatives that may follow."""

from __future__ import annotations

from collections.abc import Sequence

from graphc.compiler.lower.coercion import filled_like
from graphc.compiler.lower.context import Context, Frame, pointing_at
from graphc.compiler.static.values import (
    Value,
    is_weak_number,
    map_fields,
    tensors_in,
    with_tensors,
)
from graphc.compiler.tree import Entry, GradientRule, GraphTree
from graphc.transforms.modes import state_rule
from graphc.transforms.reverse.apart import Rule
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.tensor import Tensor


def add_gradient(cx: Context, owner: GraphTree, results: Sequence[Value]) -> None:
    """`cx` is that of the instance's body, which has its outputs."""
    graph, tree = cx.frame.graph, owner.gradient
    assert tree
    keys = cx.evaluate_all(key for key, _ in tree.entries)
    stated = [
        (entry, key)
        for (_, entry), key in zip(tree.entries, keys, strict=True)
        if any(tensor.info.dtype.is_float for _, tensor in tensors_in(key))
    ]
    if not stated or not any(y.info.dtype.is_float for y in graph.outputs):
        return
    while True:
        count = len(graph.inputs)
        rule = _rule(cx, tree, stated, [*zip(owner.outputs.entries, results, strict=True)])
        # A rule that calls its own graph must pass all that the graph has come to capture.
        if len(graph.inputs) == count or graph not in callees_first(rule.graph or graph):
            break
    state_rule(cx.build.transforms_for(tree.span), graph, rule, cx.place_at(tree.span))


def _rule(
    cx: Context,
    tree: GradientRule,
    stated: Sequence[tuple[Entry, Value]],
    results: Sequence[tuple[Entry, Value]],
) -> Rule:
    graph, derived = cx.frame.graph, cx.build.ir.derive_graph(cx.frame.graph, Role.BACKWARD)
    inner = cx.enter(tree.scope, Frame(cx.build, derived, "a `gradient`", cx.frame.known))
    seeds = iter([derived.add_derived_input("d.", y) for y in graph.outputs])
    for entry, value in results:
        if entry.path[0] != "d":
            inner.values.put(entry.path, value)
        seed = map_fields(with_tensors(value, seeds), lambda x: 0.0 if is_weak_number(x) else x)
        inner.values.put(("d", *entry.path), seed)
    keys: list[Tensor] = []
    for entry, key in stated:
        inner.node, span = f"d.{entry.name}", entry.value.span
        with pointing_at(span):
            value = filled_like(
                inner, inner.evaluate(entry.value), key, span, _mismatch, entry.name
            )
        for (name, own), (_, gradient) in zip(
            tensors_in(key, entry.name), tensors_in(value), strict=True
        ):
            own = cx.frame.use(own)
            if own in keys or (own in graph.outputs and own not in graph.inputs):
                what = "has a gradient already" if own in keys else "is an output"
                fault = wrong_value("an input, or a node of its own", f"`{name}`, which {what}")
                raise fault.at(entry.span)
            if own.info.dtype.is_float:
                keys.append(own)
                derived.add_output(inner.frame.use(gradient))
    return Rule(derived, cx.frame.captures_of(inner.frame), keys)


def _mismatch(name: str, expected: str, found: str) -> Fault:
    return wrong_value(f"{expected} as the gradient of `{name}`", found)
