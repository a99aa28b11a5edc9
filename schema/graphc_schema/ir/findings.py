"""Where the sizes that data decides get their values, and what reads them.

Such a size is found by a `find` op or by a loop, and holds for all that follows, also in the graphs
that are called. It leaves a call, and a choice whose branches both find it, but never a trip. It
may be found again. While a tensor has it, that gives the same value.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ops.finding import FIND
from graphc_schema.types.sizes import found_in

Names = frozenset[str]

_NONE: Names = frozenset()


class Findings:
    """It remembers what it has seen of a graph that is called, which must so be finished."""

    def __init__(self) -> None:
        self._found: dict[Graph, Names] = {}
        self._given: dict[Graph, Names] = {}

    def found_by(self, op: Op) -> Names:
        """For the ops after it."""
        if op.site is None:
            return found_in(op.attrs) if op.definition is FIND else _NONE
        if isinstance(op.site, LoopSite):
            return found_in([op.site.length, *(each.final for each in op.site.resized)])
        return frozenset.intersection(*[self.found_within(graph) for graph in op.called_graphs])

    def found_within(self, graph: Graph) -> Names:
        """By the time that it ends."""
        if not graph.ir.sizes.found:
            return _NONE
        if graph not in self._found:
            self._found[graph] = _NONE.union(*[self.found_by(op) for op in graph.ops])
        return self._found[graph]

    def read_by(self, op: Op) -> Names:
        """Those that must have been found before it."""
        if not op.graph.ir.sizes.found:
            return _NONE
        taken = found_in([x.info.shape for x in op.operands])
        own = found_in([op.attrs, [y.info.shape for y in op.outputs]]) - self.found_by(op)
        inner = _NONE.union(*[self.given_to(graph) for graph in op.called_graphs])
        if isinstance(op.site, LoopSite):
            resized = op.site.resized
            inner |= found_in([x.following for x in resized]) - self.found_within(op.site.body)
            inner -= found_in([x.size for x in resized])
            inner |= found_in([x.first for x in resized])
        return taken | own | inner

    def given_to(self, graph: Graph) -> Names:
        """Those that it reads before it has found them."""
        if graph not in self._given:
            given, found = set(found_in([x.info.shape for x in graph.inputs])), set[str]()
            for op in graph.ops:
                given |= self.read_by(op) - found
                found |= self.found_by(op)
            self._given[graph] = frozenset(given)
        return self._given[graph]

    def involve(self, op: Op) -> bool:
        return bool(op.graph.ir.sizes.found and (self.read_by(op) or self.found_by(op)))

    def finders(self, graph: Graph) -> Iterator[tuple[Op, dict[str, Op]]]:
        """Each op, with those before it in the graph that last found what it reads."""
        latest: dict[str, Op] = {}
        for op in graph.ops:
            yield op, {name: latest[name] for name in self.read_by(op) if name in latest}
            latest |= dict.fromkeys(self.found_by(op), op)


def own_findings(op: Op) -> Names:
    """The sizes to which the op itself gives values, and not a graph that it calls."""
    if isinstance(site := op.site, LoopSite):
        return found_in([site.length, [(each.size, each.final) for each in site.resized]])
    return found_in(op.attrs) if op.definition is FIND else _NONE


def first_findings(graphs: Iterable[Graph]) -> dict[str, Op]:
    """Each size that the graphs find, in the order of its program, with an op that does."""
    found: dict[str, Op] = {}
    order: Iterable[str] = ()
    for graph in graphs:
        order = graph.ir.sizes.found
        for op in graph.ops if order else ():
            found = dict.fromkeys(own_findings(op), op) | found
    return {name: found[name] for name in order if name in found}
