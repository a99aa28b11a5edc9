"""The way back through a call that keeps only its arguments and results: by the graph's own rule,
or by computing it again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from graphc.transforms.copying import replay
from graphc.transforms.flow import Mask, positions_in, union
from graphc.transforms.reverse.sweep import Sweep
from graphc.transforms.rules.cotangents import zeros
from graphc.transforms.state import Tape
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor


class Rule(NamedTuple):
    """A graph's `gradient`. Its `graph` takes the gradient of each of the other's outputs and then
    the tensors that it `reads` there, and gives the gradients of the `keys`."""

    graph: Graph
    reads: Sequence[Tensor]
    keys: Sequence[Tensor]


def differentiate_apart(
    sweep: Sweep, site: CallSite, seeded: tuple[int, ...], wanted: tuple[int, ...]
) -> None:
    graph, shared, build = site.callee, sweep.shared, sweep.builder(site.op)
    if graph in shared.stated:
        back = shared.way_back(graph, seeded, wanted)
    else:
        derive = partial(way_back, sweep, graph, None, site.op, seeded, wanted)
        back = shared.once((graph, Role.BACKWARD, seeded, wanted), derive)
    seeds = [sweep.gradient(site.outputs[at], build) for at in seeded]
    values = [Term(build, tensor) for tensor in (*site.inputs, *site.outputs)]
    for at, part in zip(wanted, build.call(back, [*values, *seeds]), strict=True):
        sweep.add(site.inputs[at], part)


def covered_by(sweep: Sweep, graph: Graph, rule: Rule) -> Mask:
    """The inputs whose gradients the rule gives. The way back starts at its keys in place of the
    outputs, so nothing passes through an output."""
    return union(sweep.shared.flow.of_tensors(graph, rule.keys, cut=graph.outputs))


def way_back(
    outer: Sweep,
    graph: Graph,
    rule: Rule | None,
    site: Op,
    seeded: Sequence[int],
    wanted: Sequence[int],
) -> Graph:
    """As a `WayBack` gives it. What the rule does not cover gets its usual gradient."""
    back = graph.ir.derive_graph(graph, Role.BACKWARD)
    build = outer.nested(Tape(back), (), ()).builder(site)
    inputs = {tensor: back.add_input_like(tensor) for tensor in graph.inputs}
    outputs = {tensor: back.add_input_like(tensor) for tensor in graph.outputs}
    seeds = {at: Term(build, back.add_derived_input("d.", graph.outputs[at])) for at in seeded}
    covered = set(positions_in(covered_by(outer, graph, rule))) if rule else set()
    found: dict[Tensor, Term] = {}
    if rule and (own := [graph.inputs[at] for at in wanted if at in covered]):
        copy = replay(graph, back, outputs | inputs, [*rule.reads, *rule.keys])
        keys, ops = copy.all(rule.keys), list(back.ops)
        every = [seeds.get(at) or zeros(build, y.info) for at, y in enumerate(graph.outputs)]
        stated = build.call(rule.graph, [*every, *(Term(build, x) for x in copy.all(rule.reads))])
        ends = zip(keys, stated, strict=True)
        found |= zip(own, pull(outer, build, ops, ends, dict.fromkeys(copy.all(own))), strict=True)
    if own := [graph.inputs[at] for at in wanted if at not in covered]:
        first = len(back.ops)
        copy = replay(graph, back, inputs, [graph.outputs[at] for at in seeded])
        ends = zip(copy.all(graph.outputs[at] for at in seeded), seeds.values(), strict=True)
        parts = pull(outer, build, back.ops[first:], ends, dict.fromkeys(copy.all(own)))
        found |= zip(own, parts, strict=True)
    back.outputs = [found[graph.inputs[at]].tensor for at in wanted]
    return back


def pull(
    outer: Sweep,
    build: Builder,
    ops: Sequence[Op],
    seeds: Iterable[tuple[Tensor, Term]],
    wanted: Mapping[Tensor, Term | None],
) -> list[Term]:
    """The way back over ops of the builder's own graph. What is wanted may have a sum so far."""
    sweep = outer.nested(Tape(build.graph), ops, wanted)
    for tensor, part in (*seeds, *wanted.items()):
        if part:
            sweep.add(tensor, part)
    sweep.run(ops)
    return [sweep.gradient(tensor, build) for tensor in wanted]
