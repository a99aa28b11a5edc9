"""Keeps the replicas together. On the device, one would wait without end at a collective that
another has skipped."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from graphc_runtime.analysis.effects import Search
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.ipu_support import op_not_on_ipu
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import found_at
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.collectives import ALL_GATHER, ALL_REDUCE, Grouping
from graphc_schema.types import DType


def parting_faults(ir: Ir) -> Iterator[Fault]:
    """For each collective that the spec lets some replicas skip."""
    if ir.target.replicas == 1:
        return
    differing = _differing(ir)
    optional = [
        callee
        for graph in ir.graphs
        for site in graph.sites
        if not differing.isdisjoint(site.deciders)
        for callee in site.called_graphs
    ]
    for op in (op for graph in callees_first(*optional) for op in graph.ops if op.is_per_replica):
        reason = "it is in a branch or a loop which some replicas may skip"
        fix = "move it out, or have the replicas agree on the condition through `all_reduce`"
        yield found_at(op_not_on_ipu(f"`{op.definition.name}`", reason, fix), op)


def _differing(ir: Ir) -> set[Tensor]:
    """The tensors that may not be the same in all replicas."""
    pending = [t for t in (*ir.main.inputs, *ir.variables) if ir.has_replica_axis(t)]
    readers: dict[Tensor, list[Tensor]] = defaultdict(list)
    for op in (op for graph in ir.graphs for op in graph.ops):
        if op.is_per_replica:
            agrees = op.definition in (ALL_REDUCE, ALL_GATHER) and Grouping.of(**op.attrs).is_whole
            pending += () if agrees else op.outputs
        else:
            for source, reader in _flows(op):
                readers[source].append(reader)
    found = set()
    while pending:
        found.add(tensor := pending.pop())
        pending += readers.pop(tensor, ())
    return found


def _flows(op: Op) -> Iterator[tuple[Tensor, Tensor]]:
    """Pairs of a tensor and one that depends on it."""
    site = op.site
    yield from itertools.product(site.deciders if site else op.operands, op.outputs)
    if isinstance(site, LoopSite):
        parts = site.parts
        inner = *parts.carried, *parts.rows, *parts.fixed
        yield from zip((*site.carried, *site.scanned, *site.fixed), inner, strict=True)
        yield from zip(parts.next_carried, parts.carried, strict=True)
        yield from zip((*parts.carried, *parts.stacked), op.outputs, strict=True)
    elif site:
        for branch, graph in enumerate(site.called_graphs):
            yield from zip(site.arguments_of(branch), graph.inputs, strict=True)
            yield from site.returns(branch)


def agree_on_conditions(ir: Ir) -> Ir:
    """For a checked program, in which a replica leaves its loops once a check has failed. Where a
    collective lies in a loop or a branch, all the replicas then go the same way."""
    return ir if ir.target.replicas == 1 else _Agreement(ir).run()


class _Agreement(Rewriter):
    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._meets_within = Search(lambda op: op.is_per_replica).within
        self._bodies: dict[Graph, Graph] = {}

    def copy_site(self, site: Site, copy: Copy) -> Site:
        if isinstance(site, CallSite) or not self._meets_within(site.op):
            return super().copy_site(site, copy)
        graphs = [
            self._body(site) if isinstance(site, LoopSite) else self.subgraph(graph)
            for graph in site.called_graphs
        ]
        new = site.rebuilt(graphs, copy.all(site.inputs))
        return replace(new, condition=_agreed(new.condition, site.op))

    def _body(self, site: LoopSite) -> Graph:
        if site.body not in self._bodies:
            copy = self.begin_subgraph(site.body, site.body.inputs)
            self.rewrite_ops(copy)
            results = site.group_results(copy.all(site.body.outputs))
            if site.parts.next_condition is not site.parts.condition:
                results = results._replace(condition=_agreed(results.condition, site.op))
            self._bodies[site.body] = copy.add_outputs(site.body.outputs, results.flat())
        return self._bodies[site.body]


def _agreed(condition: Tensor, site: Op) -> Tensor:
    if condition.is_constant:
        return condition
    vote = Term(Builder(condition.graph, site, EXPANSIONS), condition).cast(DType.I32)
    return (vote.apply(ALL_REDUCE, op="min", replicas=condition.ir.target.replicas) > 0).tensor
