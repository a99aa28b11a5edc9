"""Which value each name of a spec has. The IR alone cannot say: an alias and a weak number have no
tensor of their own."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from graphc.compiler.static.values import Value, tensors_in, with_tensors
from graphc.compiler.tree import Kind
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.rewriter import Copy


class Named(NamedTuple):
    """The value is there once the graph has run `position` ops."""

    label: Label
    kind: Kind
    value: Value
    position: int
    span: Span | None


class Outliner:
    """A build that is given one fills it, and names each op after its node. With `captures_all`, a
    graph also captures the outer tensors that it only gives a name to."""

    def __init__(self, *, captures_all: bool = False) -> None:
        self.captures_all = captures_all
        self.names: dict[Graph, dict[Label, Named]] = defaultdict(dict)

    def add(self, graph: Graph, named: Named) -> None:
        """An output that has the name of a node adds nothing."""
        label = graph.origin.local(named.label)
        self.names[graph].setdefault(label, named._replace(label=label))

    def add_copy(self, copy: Copy) -> None:
        """`grad` and `vmap` replace a graph with a copy, which has the same names. Its ops may be
        more or fewer."""
        ends = {op: end for end, op in enumerate(copy.target.ops, 1)}
        for named in self.names[copy.source].values():
            copies = [copy.mapping.get(tensor, tensor) for _, tensor in tensors_in(named.value)]
            made = (ends[x.producer] for x in copies if x.producer in ends)
            self.names[copy.target][named.label] = named._replace(
                value=with_tensors(named.value, iter(copies)),
                position=max([min(named.position, len(ends)), *made]),
            )
