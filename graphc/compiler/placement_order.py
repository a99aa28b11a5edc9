"""Checks that no value goes back to an earlier pipeline stage or execution phase."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeAlias

from graphc.compiler.report import Report
from graphc_schema.diagnostics.control import placed_out_of_order
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site

_Latest: TypeAlias = "Op | None"
"""Of the ops that a value comes from, the one with the greatest number."""


def report_placement_order(ir: Ir, report: Report) -> None:
    placements = {op.placement for graph in ir.graphs for op in graph.ops}
    for key in ("pipeline_stage", "execution_phase"):
        if len({getattr(placement, key) for placement in placements} - {None}) > 1:
            _Order(key, report).follow(ir.main, (None,) * len(ir.main.inputs), None)


class _Order:
    def __init__(self, key: str, report: Report) -> None:
        self._key = key
        self._report = report
        self._followed: dict[Hashable, list[_Latest]] = {}

    def _number(self, op: _Latest) -> int:
        number = getattr(op.placement, self._key) if op else None
        return -1 if number is None else int(number)

    def _latest(self, *ops: _Latest) -> _Latest:
        return max(ops, key=self._number)

    def follow(self, graph: Graph, inputs: Sequence[_Latest], guard: _Latest) -> list[_Latest]:
        """Every op of the graph also waits for the `guard`, which decides whether it runs."""
        key = graph, tuple(map(self._number, (guard, *inputs)))
        if key not in self._followed:
            latest = dict(zip(graph.inputs, inputs, strict=True))
            for op in graph.ops:
                sources = [latest.get(tensor) for tensor in op.operands]
                if op.site:
                    results = self._site(op.site, sources, guard)
                else:
                    results = [self._step(op, self._latest(guard, *sources))] * len(op.outputs)
                latest.update(zip(op.outputs, results, strict=True))
            self._followed[key] = [self._latest(guard, latest.get(t)) for t in graph.outputs]
        return self._followed[key]

    def _step(self, op: Op, source: _Latest) -> _Latest:
        own, earlier = self._number(op), self._number(source)
        if source and 0 <= own < earlier:
            self._report.add(placed_out_of_order(self._key, own, earlier, source.span).at(op.span))
        return op if own >= 0 else source

    def _site(self, site: Site, sources: Sequence[_Latest], guard: _Latest) -> list[_Latest]:
        match site:
            case CallSite():
                return self.follow(site.callee, sources, guard)
            case IfSite():
                guard, split = self._latest(guard, sources[0]), 1 + len(site.then_inputs)
                then = self.follow(site.then_branch, sources[1:split], guard)
                return list(
                    map(self._latest, then, self.follow(site.else_branch, sources[split:], guard))
                )
            case LoopSite():
                return self._loop(site, list(sources), self._latest(guard, *sources[:2]))

    def _loop(self, site: LoopSite, inputs: list[_Latest], guard: _Latest) -> list[_Latest]:
        while True:
            before = list(map(self._number, (guard, *inputs)))
            condition, *results = self.follow(site.body, inputs, guard)
            guard = self._latest(guard, condition)
            for index, result in zip(site.carry_inputs, results, strict=False):
                inputs[index] = self._latest(inputs[index], result)
            if before == list(map(self._number, (guard, *inputs))):
                return results
