"""Checks that no value goes back to an earlier pipeline stage or execution phase."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from graphc.compiler.report import Report
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import placed_out_of_order
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ir.sites import CallSite, IfSite, LoopInputs, LoopSite, Site
from graphc_schema.ir.tensor import Tensor


class _Stage(NamedTuple):
    """The number of a stage or a phase, and the place of an op in it."""

    number: int
    span: Span | None = None


_NO_STAGE = _Stage(-1)


def report_placement_order(ir: Ir, gradients: Collection[Tensor], report: Report) -> None:
    """A gradient has flowed back through all the stages, so any stage may read it."""
    placements = {op.placement for graph in ir.graphs for op in graph.ops}
    for key in ("pipeline_stage", "execution_phase"):
        if len({getattr(placement, key) for placement in placements} - {None}) > 1:
            _Order(key, gradients, report).follow(
                ir.main, [_NO_STAGE] * len(ir.main.inputs), _NO_STAGE
            )


_number = attrgetter("number")


def _latest(*stages: _Stage) -> _Stage:
    return max(stages, key=_number)


class _Order:
    """Follows, for each value, the latest stage that it comes from."""

    def __init__(self, key: str, gradients: Collection[Tensor], report: Report) -> None:
        self._key = key
        self._gradients = gradients
        self._open_sites: list[Op] = []
        self._report = report
        self._followed: dict[Hashable, list[_Stage]] = {}

    def follow(self, graph: Graph, inputs: Sequence[_Stage], guard: _Stage) -> list[_Stage]:
        """Every op of the graph also waits for the `guard`, which decides whether it runs."""
        key = graph, tuple(map(_number, (guard, *inputs)))
        if key not in self._followed:
            latest = dict(zip(graph.inputs, inputs, strict=True))
            for op in graph.ops:
                sources = [latest.get(tensor, _NO_STAGE) for tensor in op.operands]
                if op.site:
                    self._open_sites.append(op)
                    results = self._site(op.site, sources, guard)
                    self._open_sites.pop()
                else:
                    results = [self._step(op, _latest(guard, *sources))] * len(op.outputs)
                for tensor, result in zip(op.outputs, results, strict=True):
                    latest[tensor] = _NO_STAGE if tensor in self._gradients else result
            self._followed[key] = [_latest(guard, latest.get(t, _NO_STAGE)) for t in graph.outputs]
        return self._followed[key]

    def _step(self, op: Op, source: _Stage) -> _Stage:
        if (own := getattr(op.placement, self._key)) is None:
            return source
        if own < source.number:
            fault = placed_out_of_order(self._key, own, source.number, source.span).at(op.span)
            self._report.add(reduce(located, reversed(self._open_sites), fault))
        # A note about this op names the user's call, and not a line of the standard library.
        around = (site for site in reversed(self._open_sites) if not is_in_library(site.span))
        return _Stage(own, next(around, op).span if is_in_library(op.span) else op.span)

    def _site(self, site: Site, sources: Sequence[_Stage], guard: _Stage) -> list[_Stage]:
        match site:
            case CallSite():
                return self.follow(site.callee, sources, guard)
            case IfSite():
                condition, for_then, for_else = site.group_inputs(sources)
                guard = _latest(guard, condition)
                then = self.follow(site.then_branch, for_then, guard)
                return list(map(_latest, then, self.follow(site.else_branch, for_else, guard)))
            case LoopSite():
                given = site.group_inputs(sources)
                return self._loop(site, given, _latest(guard, given.trips, given.condition))

    def _loop(self, site: LoopSite, given: LoopInputs[_Stage], guard: _Stage) -> list[_Stage]:
        while True:
            before = list(map(_number, (guard, *given.carried)))
            trip = site.group_results(self.follow(site.body, given.flat(), guard))
            guard = _latest(guard, trip.condition)
            given = given._replace(carried=tuple(map(_latest, given.carried, trip.carried)))
            if before == list(map(_number, (guard, *given.carried))):
                return [*trip.carried, *trip.stacked]
