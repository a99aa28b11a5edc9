"""Which ops and tensors a graph's results and side effects depend on, across its subgraphs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from graphc_runtime.analysis.effects import Effects
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types.sizes import found_in

_Item: TypeAlias = Op | Tensor | tuple[Graph, int] | tuple[Graph, str]
"""A pair is an output of a subgraph, by its index, which all the graph's sites keep or drop; or a
size that the graph has found by its end."""


class Needed:
    """A shared subgraph keeps what any of its live sites needs, so an output is live at all of
    those sites or at none. `results` are the root's that count; by default all."""

    def __init__(self, root: Graph, results: Iterable[Tensor] | None = None) -> None:
        self._live: set[_Item] = set()
        self._waiting: dict[_Item, list[_Item]] = defaultdict(list)
        self._entered: set[Graph] = set()
        self._effects, self._findings = Effects(), Findings()
        self._pending: list[_Item] = [*(root.results if results is None else results)]
        with deep_recursion():
            self._enter(root)
            while self._pending:
                if (item := self._pending.pop()) not in self._live:
                    self._mark(item)
        self.ops = {item for item in self._live if isinstance(item, Op)}
        self.tensors = {item for item in self._live if isinstance(item, Tensor)}

    def _enter(self, graph: Graph) -> None:
        if graph not in self._entered:
            self._entered.add(graph)
            self._pending += [op for op in graph.ops if self._effects.has_side_effect(op)]
            for op, finders in self._findings.finders(graph) if graph.ir.sizes.found else ():
                for name, finder in finders.items():
                    for item in _finding(finder, name):
                        self._needs(op, item)

    def _mark(self, item: _Item) -> None:
        self._live.add(item)
        self._pending += self._waiting.pop(item, ())
        if isinstance(item, Tensor):
            if item.producer:
                self._pending.append(item.producer)
        elif not isinstance(item, Op):
            graph, key = item
            if isinstance(key, int):
                self._pending.append(graph.outputs[key])
            elif finders := [op for op in graph.ops if key in self._findings.found_by(op)]:
                self._pending += _finding(finders[-1], key)
        elif item.site:
            self._connect(item.site)
        else:
            self._pending += item.operands

    def _connect(self, site: Site) -> None:
        self._pending += site.deciders
        for branch, graph in enumerate(site.called_graphs):
            self._enter(graph)
            for inner, outer in site.bindings(branch):
                self._needs(inner, outer)
            for index, outer in enumerate(site.outputs):
                self._tie(outer, (graph, site.parent_to_graph_output_index(index, branch)))
        if isinstance(site, LoopSite):
            # A carry that a trip reads must be handed on, and zero trips give its initial value.
            for inner, final in zip(site.parts.carried, site.finals, strict=True):
                self._tie(inner, final)
            self._pending += [(site.body, x) for x in found_in([x.following for x in site.resized])]

    def _needs(self, item: _Item, needed: _Item) -> None:
        (self._pending if item in self._live else self._waiting[item]).append(needed)

    def _tie(self, one: _Item, other: _Item) -> None:
        self._needs(one, other)
        self._needs(other, one)


def _finding(finder: Op, name: str) -> list[_Item]:
    inner = () if isinstance(finder.site, LoopSite) else finder.called_graphs
    return [finder, *((graph, name) for graph in inner)]
