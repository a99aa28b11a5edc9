"""The way back through a call that keeps only its arguments and results: by the graph's own rule,
or by computing it again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from graphc.transforms.copying import replay, unstaged
from graphc.transforms.flow import Mask, mask_of, union
from graphc.transforms.reverse.sweep import Sweep
from graphc.transforms.rules.cotangents import zeros
from graphc.transforms.rules.kinds import sum_of
from graphc.transforms.state import Tape, Transforms
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor


class Rule(NamedTuple):
    """A graph's `gradient`. Its `graph` takes the gradient of each of the other's outputs and then
    the tensors that it `reads` there, and gives the gradients of the `keys`."""

    graph: Graph | None = None
    reads: Sequence[Tensor] = ()
    keys: Sequence[Tensor] = ()


def differentiate_apart(
    sweep: Sweep, site: CallSite, seeded: tuple[int, ...], wanted: tuple[int, ...]
) -> None:
    graph, shared, build = site.callee, sweep.shared, sweep.builder(site.op)
    if graph in shared.stated:
        back = shared.way_back(graph, seeded, wanted)
    else:
        derive = partial(way_back, sweep, graph, Rule(), site.op, seeded, wanted)
        back = shared.once((graph, Role.BACKWARD, seeded, wanted), derive)
    seeds = [sweep.gradient(site.outputs[at], build) for at in seeded]
    values = [Term(build, tensor) for tensor in (*site.inputs, *site.outputs)]
    for at, part in zip(wanted, build.call(back, [*values, *seeds]), strict=True):
        sweep.add(site.inputs[at], part)


def flows(shared: Transforms, graph: Graph, rule: Rule) -> tuple[Mask, list[Mask]]:
    """The inputs that the rule's keys reach, and those that each output reaches past the keys."""
    of_tensors, stated = shared.flow.of_tensors, mask_of(x in rule.keys for x in graph.inputs)
    usual = [mask & ~stated for mask in of_tensors(graph, graph.outputs, cut=rule.keys)]
    return union(of_tensors(graph, rule.keys, cut=graph.outputs)), usual


def way_back(
    outer: Sweep,
    graph: Graph,
    rule: Rule,
    site: Op,
    seeded: Sequence[int],
    wanted: Sequence[int],
) -> Graph:
    """As a `WayBack` gives it. The rule reads the call's own results, so that its derivative goes
    through the rule again."""
    roles = [Role.RECOMPUTED] * (graph in outer.shared.recomputed)
    back = graph.ir.derive_graph(graph, *roles, Role.BACKWARD)
    build = Builder(back, unstaged(site), {})
    inputs = {tensor: back.add_input_like(tensor) for tensor in graph.inputs}
    outputs = {tensor: back.add_input_like(tensor) for tensor in graph.outputs}
    seeds = {at: Term(build, back.add_derived_input("d.", graph.outputs[at])) for at in seeded}
    by_keys, by_outputs = flows(outer.shared, graph, rule)
    sums: dict[int, Term] = {}

    def add(
        reached: Mask,
        ops: Sequence[Op],
        ends: Iterable[tuple[Tensor, Term]],
        stated: Mapping[Tensor, Term | None],
    ) -> None:
        ats = [at for at in wanted if reached >> at & 1]
        parts = pull(outer, build, ops, ends, dict.fromkeys(back.inputs[at] for at in ats), stated)
        for at, part in zip(ats, parts, strict=True):
            sums[at] = sum_of([sums.get(at), part])

    if rule.graph and any(by_keys >> at & 1 for at in wanted):
        copy = replay(graph, back, outputs | inputs, [*rule.reads, *rule.keys])
        ops = list(back.ops)
        every = [seeds.get(at) or zeros(build, y.info) for at, y in enumerate(graph.outputs)]
        values = build.call(rule.graph, [*every, *(Term(build, x) for x in copy.all(rule.reads))])
        add(by_keys, ops, (), dict(zip(copy.all(rule.keys), values, strict=True)))
    usual = union(by_outputs[at] for at in seeded)
    if any(usual >> at & 1 for at in wanted):
        first, ends = len(back.ops), [graph.outputs[at] for at in seeded]
        copy = replay(graph, back, inputs, ends)
        keys = dict.fromkeys(copy.mapping[key] for key in rule.keys if key in copy.mapping)
        add(usual, back.ops[first:], zip(copy.all(ends), seeds.values(), strict=True), keys)
    back.outputs = build.tensors(
        sums.get(at) or zeros(build, back.inputs[at].info) for at in wanted
    )
    return back


def pull(
    outer: Sweep,
    build: Builder,
    ops: Sequence[Op],
    seeds: Iterable[tuple[Tensor, Term]],
    wanted: Mapping[Tensor, Term | None],
    stated: Mapping[Tensor, Term | None] = {},
) -> list[Term]:
    """The way back over ops of the builder's own graph. What is wanted may have a sum so far.
    What is `stated` has that gradient, whatever reaches it."""
    sweep = outer.nested(Tape(build.graph), ops, wanted)

    def settle(tensors: Iterable[Tensor]) -> None:
        for tensor in filter(stated.__contains__, tensors):
            sweep.replace(tensor, stated[tensor])

    for tensor, part in (*seeds, *wanted.items()):
        if part:
            sweep.add(tensor, part)
    for op in reversed(ops):
        settle(op.outputs)
        sweep.run([op])
    settle(wanted)
    return [sweep.gradient(tensor, build) for tensor in wanted]
