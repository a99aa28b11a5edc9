"""Moves what every trip computes alike out of its loop.

Needs nothing. Guarantees that no failure which the loop would have skipped can happen: an op moves
only if it cannot fail, and a large one only if the loop is sure to run. Taking ops out of a shared
graph repeats them at each of its sites, so that stops once the program has grown by a fixed amount.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc_runtime.analysis.effects import Effects
from graphc_schema.composites.quantisation import widens_weights
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir, count_uses
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import SIZE

_LARGEST_SPECULATED_BYTES = 16 << 20
_MOST_REPEATED_OPS = 2_000


def hoist_invariants(ir: Ir) -> Ir:
    """Each round moves ops out by one loop, or opens the calls that hold such ops."""
    room = _MOST_REPEATED_OPS
    while (hoister := _Hoister(ir, room)).moves:
        ir, room = hoister.run(), hoister.room
    return ir


class _Use(NamedTuple):
    """A graph as a loop runs it."""

    graph: Graph
    fixed: frozenset[Tensor]
    surely_runs: bool

    @staticmethod
    def of(site: LoopSite) -> "_Use":
        return _Use(site.body, frozenset(site.parts.fixed), site.surely_runs)


class _Move(NamedTuple):
    ops: list[Op]
    calls: set[Op]
    """Calls that cannot move, but whose graphs hold ops that could."""


class _Hoister(Rewriter):
    def __init__(self, source: Ir, room: int) -> None:
        super().__init__(source)
        self.room = room
        self._effects, self._findings = Effects(), Findings()
        self._site_counts = count_uses(source)
        self._invariants: dict[_Use, list[Op]] = {}
        self._bodies: dict[_Use, Graph] = {}
        sites = (site for graph in source.graphs for site in graph.sites)
        uses = dict.fromkeys(_Use.of(site) for site in sites if isinstance(site, LoopSite))
        self.moves = {use: move for use in uses if any(move := self._choose_move(use))}

    def _choose_move(self, use: _Use) -> _Move:
        ops = self._invariant_ops(use)
        if not self._take_room(len(ops) * (self._site_counts[use.graph] - 1)):
            return _Move([], set())
        steady = use.fixed.union(*(op.outputs for op in ops))
        moved = set(ops)
        calls = {
            site.op
            for site in use.graph.sites
            if isinstance(site, CallSite)
            and site.op not in moved
            and not self._findings.found_by(site.op)
            and self._is_worth_opening(site, steady, use.surely_runs)
            and self._take_room(len(site.callee.ops) * (self._site_counts[site.callee] > 1))
        }
        return _Move(ops, calls)

    def _take_room(self, ops: int) -> bool:
        fits = ops <= self.room
        self.room -= ops * fits
        return fits

    def _invariant_ops(self, use: _Use) -> list[Op]:
        if use not in self._invariants:
            found, steady = self._invariants.setdefault(use, []), set(use.fixed)
            for op in use.graph.ops:
                is_steady = all(tensor.is_constant or tensor in steady for tensor in op.operands)
                if op.definition is SIZE and not self._findings.involve(op):
                    steady.add(op.output)
                elif is_steady and self._can_move(op, use.surely_runs):
                    found.append(op)
                    steady.update(op.outputs)
        return self._invariants[use]

    def _is_worth_opening(
        self, site: CallSite, steady: frozenset[Tensor], surely_runs: bool
    ) -> bool:
        fixed = frozenset(
            inner
            for inner, outer in site.bindings()
            if outer.is_constant_or_size or outer in steady
        )
        # Views and ops on constants alone cost a run nothing.
        return any(
            not op.is_view and not all(t.is_constant for t in op.operands)
            for op in self._invariant_ops(_Use(site.callee, fixed, surely_runs))
        )

    def _can_move(self, op: Op, surely_runs: bool) -> bool:
        if self._effects.may_fail(op) or self._effects.has_side_effect(op) or widens_weights(op):
            return False
        # Its sizes may be found, or checked, only in the loop.
        if self._findings.involve(op):
            return False
        return surely_runs or (
            not op.site
            and all(t.info.typical_nbytes <= _LARGEST_SPECULATED_BYTES for t in op.outputs)
        )

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        site = op.site
        if not isinstance(site, LoopSite) or (use := _Use.of(site)) not in self.moves:
            return super().rewrite_op(op, copy)
        move = self.moves[use]
        outside = Copy(site.body, copy.target, copy.call_sites)
        outside.bind(site.parts.fixed, copy.all(site.fixed))
        for moved in move.ops:
            self.visit(moved, outside)
        hoisted = [tensor for moved in move.ops for tensor in moved.outputs]
        if use not in self._bodies:
            self._bodies[use] = self._remainder(site.body, move, hoisted)
        new = site.rebuilt([self._bodies[use]], copy.all(site.inputs))
        new = replace(new, fixed=new.fixed + outside.all(hoisted))
        return copy.adopt(copy.target.add_site(new).op, op)

    def _remainder(self, graph: Graph, move: _Move, hoisted: Sequence[Tensor]) -> Graph:
        """The body without the moved ops, whose results it captures."""
        body, gone = self.begin_subgraph(graph, graph.inputs), set(move.ops)
        for tensor in hoisted:
            body.mapping[tensor] = body.target.add_input_like(tensor, captured=True)
        for op in graph.ops:
            if op in move.calls and isinstance(op.site, CallSite):
                body.bind(op.outputs, self.inline(op.site, 0, body))
            elif op not in gone:
                self.visit(op, body)
        return body.add_outputs(graph.outputs)
