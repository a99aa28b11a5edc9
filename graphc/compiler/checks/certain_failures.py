"""Finds the run-time failures that static values and sizes decide, in ops that no data can skip."""

from __future__ import annotations

from contextlib import suppress

from graphc.compiler.checks.size_failures import check_for_all_sizes
from graphc.compiler.lower.call_stack import OpenCall, as_reached
from graphc.compiler.lower.context import Build
from graphc_runtime.analysis.needed import Needed
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array
from graphc_schema.types.sizes import Condition, Truth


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
        self._visited: set[tuple[Graph, Truth]] = set()

    def start_at(self, root: Graph) -> Needed:
        live = Needed(root)
        self._visit(root, live, (), True)
        return live

    def _visit(self, graph: Graph, live: Needed, calls: tuple[OpenCall, ...], known: Truth) -> None:
        """Every run for whose sizes `known` holds reaches the graph."""
        if isinstance(known, Condition) and known.found:
            return
        if known is False or (graph, known) in self._visited:
            return
        self._visited.add((graph, known))
        for op in filter(live.ops.__contains__, graph.ops):
            try:
                self._check(op, known)
            except Fault as fault:
                self._build.report.add(as_reached(fault.at(op.span), calls))
            if isinstance(site := op.site, CallSite) and op.span:
                self._visit(site.callee, live, (*calls, OpenCall(site.callee.id, op.span)), known)
            elif isinstance(site, LoopSite):
                self._visit(site.body, live, calls, known & self._makes_a_trip(site))
            elif site and site.guard() is not True:
                for branch, callee in enumerate(site.called_graphs):
                    self._visit(callee, live, calls, known & site.guard(branch))

    def _check(self, op: Op, known: Truth) -> None:
        if self._build.ir.sizes:
            check_for_all_sizes(op, self._build.statics, known)
        for requirement in op.requirements if op.definition.requires and not op.is_sized else ():
            if (values := self._known(op.operands[requirement.operand])) is not None:
                from graphc_runtime.semantics.kernels.kernel import check_requirement

                check_requirement(requirement, values)

    def _makes_a_trip(self, site: LoopSite) -> Truth:
        trips, condition = self._known(site.trips), self._known(site.condition)
        if (formula := site.trips.formula) is not None:
            return bool(condition) and formula > 0
        return bool(condition) and trips is not None and bool(trips > 0)

    def _known(self, tensor: Tensor) -> Array | None:
        # What is too large to compute here is left to the run.
        with suppress(Fault):
            return self._build.statics.known(tensor)
        return None
