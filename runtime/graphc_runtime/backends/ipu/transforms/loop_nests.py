"""Gives every loop a small constant bound.

PopART must know a loop's bound when it compiles, and the device counts up to it even after the
exit. So a loop with a large bound, or one that only the run knows, becomes a nest of short loops
that share a condition and a count of trips. After the exit, each level idles through the rest of
its own trips only.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from graphc_runtime.backends.ipu.dtypes import MOST_POSITIONS
from graphc_runtime.backends.ipu.transforms.ranges import Ranges
from graphc_runtime.backends.ipu.transforms.stopping import stop_unless
from graphc_runtime.backends.onnx.translation import DEEPEST_SUBGRAPH
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.runs.ipu_support import too_many_trips_for_ipu
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopInputs, LoopSite, TripResults, start_body
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import LOGICAL_AND, MINIMUM
from graphc_schema.types import DType

_SHORT, _MOST_LEVELS = 256, 4


def nest_long_loops(ir: Ir, most: int = MOST_POSITIONS) -> Ir:
    """A run stops where a loop reaches `most` trips and its own bound is not known to be less."""
    loops = [s for g in ir.graphs for s in g.sites if isinstance(s, LoopSite) and _is_open(s)]
    if not loops:
        return ir
    ranges = Ranges(ir)
    bounds = {site.op: min(ranges[site.trips].high, most) for site in loops}
    # Fewer levels idle for longer, but leave more depth for the program's own nesting.
    for levels in range(_MOST_LEVELS, 0, -1):
        nests = {op: _lengths(op, bound, levels) for op, bound in bounds.items()}
        if _depth(ir, nests) <= DEEPEST_SUBGRAPH:
            break
    return _Nester(ir, nests, most).run()


def _is_bounded(site: LoopSite) -> bool:
    """Whether PopART could run the loop as it stands."""
    return site.static_trips is not None and bool(site.static_trips <= MOST_POSITIONS)


def _is_open(site: LoopSite) -> bool:
    """Memory bounds the trips of a loop that scans or stacks."""
    if site.scanned or site.stacks:
        return False
    return not _is_bounded(site) or (
        site.may_exit_early and bool((site.static_trips or 0) > 4 * _SHORT)
    )


def _lengths(op: Op, bound: int, most_levels: int) -> list[int]:
    """Their product is at least the bound. One level of 2**31 trips would idle for minutes."""
    assert isinstance(op.site, LoopSite)
    most_levels = max(most_levels, 1 if _is_bounded(op.site) else 2)
    levels = next((n for n in range(1, most_levels) if _SHORT**n >= bound), most_levels)
    return [math.ceil(max(bound, 1) ** (1 / levels))] * levels


def _depth(ir: Ir, nests: dict[Op, list[int]]) -> int:
    heights: dict[Graph, int] = {}
    for graph in callees_first(ir.main):
        heights[graph] = 0
        for site in graph.sites:
            own = len(nests[site.op]) if site.op in nests else not isinstance(site, CallSite)
            heights[graph] = max(heights[graph], *(own + heights[g] for g in site.called_graphs))
    return heights[ir.main]


class _Nester(Rewriter):
    """Each level carries the condition, the count and the loop's own carries. It is given the most
    trips to make, and the loop's fixed inputs."""

    def __init__(self, source: Ir, nests: dict[Op, list[int]], most: int) -> None:
        super().__init__(source)
        self._nests, self._most = nests, most

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        site = op.site
        if op not in self._nests or not isinstance(site, LoopSite):
            return super().rewrite_op(op, copy)
        build = Builder(copy.target, op, EXPANSIONS)
        if site.static_trips is None:
            limit = Term(build, copy[site.trips]).apply(MINIMUM, self._most)
        else:
            limit = build.scalar(min(site.static_trips, self._most), DType.I64)
        starts = Term(build, copy[site.condition]).apply(LOGICAL_AND, limit > 0)
        carried = [starts.tensor, limit.like(0).tensor, *copy.all(site.carried)]
        fixed = [limit.tensor, *copy.all(site.fixed)]
        _, count, *finals = self._nest(site, self._nests[op], copy.target, carried, fixed)
        if not _is_bounded(site) and math.prod(self._nests[op]) >= self._most:
            stop_unless(
                Term(build, count) < self._most, partial(too_many_trips_for_ipu, self._most)
            )
        return finals

    def _nest(
        self,
        site: LoopSite,
        lengths: Sequence[int],
        graph: Graph,
        carried: Sequence[Tensor],
        fixed: Sequence[Tensor],
    ) -> Sequence[Tensor]:
        if not lengths:
            return self._trip(site, graph, carried, fixed)
        body = self.result.create_graph(self.result.fresh_graph_id(site.body.id), site.body.origin)
        start_body(body)
        inputs = [[body.add_input_like(t) for t in group] for group in (carried, fixed)]
        results = self._nest(site, lengths[1:], body, *inputs)
        body.outputs += TripResults(results[0], results).flat()
        loop = graph.loop(body, lengths[0], carried[0], carried, fixed=fixed)
        loop.op.stand_in_for(site.op)
        return loop.outputs

    def _trip(
        self, site: LoopSite, graph: Graph, carried: Sequence[Tensor], fixed: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        (condition, count, *own_carried), (limit, *own_fixed) = carried, fixed
        arguments = LoopInputs(count, condition, tuple(own_carried), (), tuple(own_fixed)).flat()
        wanted, results, _ = site.group_results(self.splice(Copy(site.body, graph), arguments))
        build = Builder(graph, site.op, EXPANSIONS)
        made = Term(build, count) + 1
        goes_on = Term(build, wanted).apply(LOGICAL_AND, made < Term(build, limit))
        return [goes_on.tensor, made.tensor, *results]
