"""Moves what every trip computes alike out of its loop.

Needs nothing. Guarantees that no failure which the loop would have skipped can happen: an op moves
only if it cannot fail, and a large one only if the loop is sure to run.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from graphc_runtime.lowering.effects import Effects
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor

_LARGEST_SPECULATED_BYTES = 16 << 20


def hoist_invariants(ir: Ir) -> Ir:
    """Each round moves ops out by one loop, or opens the calls that hold such ops."""
    while (hoister := _Hoister(ir)).has_work():
        ir = hoister.run()
    return ir


class _Movable(NamedTuple):
    ops: list[Op]
    calls: set[Op]
    """Calls that cannot move, but whose graphs hold ops that could."""


class _Hoister(Rewriter):
    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._effects = Effects()
        self._searched: dict[tuple[Graph, frozenset[Tensor], bool], _Movable] = {}

    def has_work(self) -> bool:
        sites = (site for graph in self.source.graphs for site in graph.sites)
        return any(any(self._movable_in(site)) for site in sites if isinstance(site, LoopSite))

    def _movable_in(self, site: LoopSite) -> _Movable:
        return self._search(site.body, frozenset(site.parts.fixed), site.surely_runs)

    def _search(self, graph: Graph, fixed: frozenset[Tensor], surely_runs: bool) -> _Movable:
        key = graph, fixed, surely_runs
        if key not in self._searched:
            found, invariant = _Movable([], set()), set(fixed)
            for op in graph.ops:
                steady = [tensor.is_constant or tensor in invariant for tensor in op.operands]
                if all(steady) and self._can_move(op, surely_runs):
                    found.ops.append(op)
                    invariant.update(op.outputs)
                elif isinstance(op.site, CallSite) and self._is_worth_opening(
                    op.site, steady, surely_runs
                ):
                    found.calls.add(op)
            self._searched[key] = found
        return self._searched[key]

    def _is_worth_opening(self, site: CallSite, steady: Sequence[bool], surely_runs: bool) -> bool:
        fixed = frozenset(itertools.compress(site.callee.inputs, steady))
        inner = self._search(site.callee, fixed, surely_runs)
        # Views and ops on constants alone cost a run nothing.
        return any(
            not op.is_view and not all(t.is_constant for t in op.operands) for op in inner.ops
        )

    def _can_move(self, op: Op, surely_runs: bool) -> bool:
        if self._effects.may_fail(op) or self._effects.has_side_effect(op):
            return False
        return surely_runs or (
            not op.site and all(t.info.nbytes <= _LARGEST_SPECULATED_BYTES for t in op.outputs)
        )

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        site = op.site
        if not isinstance(site, LoopSite) or not any(movable := self._movable_in(site)):
            return super().rewrite_op(op, copy)
        outside = Copy(site.body, copy.target, copy.call_sites)
        outside.mapping.update(zip(site.parts.fixed, copy.all(site.fixed), strict=True))
        body = self.begin_subgraph(site.body, site.body.inputs)
        hoisted = [tensor for moved in movable.ops for tensor in moved.outputs]
        for moved in movable.ops:
            self.emit(moved, outside)
        for tensor in hoisted:
            body.mapping[tensor] = body.target.add_input(tensor.name, tensor.info, captured=True)
        gone = set(movable.ops)
        for inner in site.body.ops:
            if inner in movable.calls and isinstance(inner.site, CallSite):
                body.mapping.update(
                    zip(inner.outputs, self.inline(inner.site, 0, body), strict=True)
                )
            elif inner not in gone:
                self.emit(inner, body)
        new = LoopSite(
            self.end_subgraph(body, site.body.outputs, body.mapping),
            copy[site.trips],
            copy[site.condition],
            copy.all(site.carried),
            copy.all(site.scanned),
            copy.all(site.fixed) + outside.all(hoisted),
            site.reverse,
        )
        return copy.adopt(copy.target.add_site(new).op, op)
