"""Which value each name of a spec has. The IR alone cannot say: an alias and a weak number have no
tensor of their own."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from graphc.compiler.static.values import Value, tensors_in, with_tensors
from graphc.compiler.tree import Kind
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.rewriter import Copy


class Named(NamedTuple):
    """`scope` has the nodes and unrolled trips that were built into the graph around the name, as
    in `run/0/`. The value is there once the graph has run `position` ops."""

    scope: str
    name: str
    kind: Kind
    value: Value
    position: int
    span: Span | None


class Outliner:
    """A build that is given one fills it, and names each op after its node. With `captures_all`, a
    graph also captures the outer tensors that it only gives a name to."""

    def __init__(self, *, captures_all: bool = False) -> None:
        self.captures_all = captures_all
        self.names: dict[Graph, dict[str, Named]] = defaultdict(dict)
        self._branch_nodes: dict[Graph, str] = {}

    def add_branch(self, graph: Graph, node: str) -> None:
        """Comes before the branch's names."""
        self._branch_nodes[graph] = node

    def add(self, graph: Graph, named: Named) -> None:
        """An output that has the name of a node adds nothing."""
        named = named._replace(scope=self._within(graph, named.scope))
        self.names[graph].setdefault(named.scope + named.name, named)

    def add_copy(self, copy: Copy) -> None:
        """`grad` replaces each graph that it goes through with a copy, which has the same names."""
        for named in self.names[copy.source].values():
            twins = (copy.mapping.get(tensor, tensor) for _, tensor in tensors_in(named.value))
            twin = named._replace(value=with_tensors(named.value, twins))
            self.names[copy.target][named.scope + named.name] = twin

    def note_ops(self, graph: Graph, first: int, name: str) -> None:
        for op in graph.ops[first:]:
            op.name = op.name or self._within(graph, name)

    def _within(self, graph: Graph, path: str) -> str:
        """The names in a branch repeat its node, which the site of that branch has already."""
        node = self._branch_nodes.get(graph)
        return path.removeprefix(f"{node}/") if node else path
