"""Finds the run-time failures that static values decide, in ops that every run reaches."""

from __future__ import annotations

from contextlib import suppress

from graphc.compiler.lower.call_stack import OpenCall, as_reached
from graphc.compiler.lower.context import Build
from graphc_runtime.analysis.needed import Needed
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array


def report_certain_failures(build: Build) -> None:
    graphs = [*build.ir.graphs, *dict.fromkeys(build.drafts.values())]
    if not any(op.definition.requires and op.requirements for graph in graphs for op in graph.ops):
        return
    # An input is linked to the argument of its graph's first use, which says nothing of the others.
    build.statics.unlink(
        t for graph in build.shared for t in graph.inputs if t not in graph.captures
    )
    search = _Search(build)
    live = search.start_at(build.ir.main)
    needed = [
        draft
        for tensor, draft in build.drafts.items()
        if tensor in live.tensors or not tensor.is_constant
    ]
    for draft in dict.fromkeys(needed):
        search.start_at(draft)


class _Search:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._visited: set[Graph] = set()

    def start_at(self, root: Graph) -> Needed:
        live = Needed(root)
        self._visit(root, live, ())
        return live

    def _visit(self, graph: Graph, live: Needed, calls: tuple[OpenCall, ...]) -> None:
        if graph in self._visited:
            return
        self._visited.add(graph)
        for op in filter(live.ops.__contains__, graph.ops):
            try:
                self._check(op)
            except Fault as fault:
                self._build.report.add(as_reached(fault.at(op.span), calls))
            if isinstance(op.site, CallSite) and op.span:
                self._visit(op.site.callee, live, (*calls, OpenCall(op.site.callee.id, op.span)))
            elif isinstance(op.site, LoopSite) and self._makes_a_trip(op.site):
                self._visit(op.site.body, live, calls)

    def _check(self, op: Op) -> None:
        for requirement in op.requirements:
            if (values := self._known(op.operands[requirement.operand])) is not None:
                from graphc_runtime.semantics.kernels.kernel import check_requirement

                check_requirement(requirement, values)

    def _makes_a_trip(self, site: LoopSite) -> bool:
        return all(
            (value := self._known(tensor)) is not None and value > 0
            for tensor in (site.trips, site.condition)
        )

    def _known(self, tensor: Tensor) -> Array | None:
        # What is too large to compute here is left to the run.
        with suppress(Fault):
            return self._build.statics.known(tensor)
        return None
