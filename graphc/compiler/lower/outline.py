"""Which value each name of a spec has. The IR alone cannot say: an alias and a weak number have no
tensor of their own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from graphc.compiler.static.values import Value, children, tensors_in, with_tensors
from graphc.compiler.tree import Kind
from graphc.tools.graph_ids import part_of
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Tensor, TensorKind

_KINDS = {TensorKind.CONSTANT: Kind.CONSTANT, TensorKind.VARIABLE: Kind.VARIABLE}


class Named(NamedTuple):
    """`scope` has the nodes and unrolled trips that were built into the graph around the name, as
    in `run/0/`. The value is there once the graph has run `position` ops."""

    scope: str
    name: str
    kind: Kind
    value: Value
    position: int
    span: Span | None


class Outline:
    """A build that is given one fills it, and names each op after its node. With `captures_all`, a
    graph also captures the outer tensors that it only gives a name to."""

    def __init__(self, *, captures_all: bool = False) -> None:
        self.captures_all = captures_all
        self._names: dict[Graph, dict[str, Named]] = defaultdict(dict)
        self._branch_nodes: dict[Graph, str] = {}

    def add_branch(self, graph: Graph, node: str) -> None:
        """Comes before the branch's names."""
        self._branch_nodes[graph] = node

    def add(self, graph: Graph, named: Named) -> None:
        """An output that has the name of a node adds nothing."""
        named = named._replace(scope=self._within(graph, named.scope))
        self._names[graph].setdefault(named.scope + named.name, named)

    def add_copy(self, copy: Copy) -> None:
        """`grad` replaces each graph that it goes through with a copy, which has the same names."""
        for named in self.names_in(copy.source):
            twins = (copy.mapping.get(tensor, tensor) for _, tensor in tensors_in(named.value))
            twin = named._replace(value=with_tensors(named.value, twins))
            self._names[copy.target][named.scope + named.name] = twin

    def names_in(self, graph: Graph) -> list[Named]:
        return list(self._names[graph].values())

    def note_ops(self, graph: Graph, first: int, name: str) -> None:
        for op in graph.ops[first:]:
            op.name = op.name or self._within(graph, name)

    def _within(self, graph: Graph, path: str) -> str:
        """The names in a branch repeat its node, which the site of that branch has already."""
        node = self._branch_nodes.get(graph)
        return path.removeprefix(f"{node}/") if node else path


def leaves_of(value: Value, name: str) -> Iterator[tuple[str, Value]]:
    """The parts to show, with their dotted names. A list of numbers is shown as one."""
    parts = children(value)
    if not parts or is_numbers(value):
        yield name, value
        return
    for field, part in parts:
        yield from leaves_of(part, f"{name}.{field}")


def is_numbers(value: Value) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, int | float) for item in items)


def outline_of(ir: Ir) -> Outline:
    """For a program without its spec: the names that its tensors have kept. Names its ops."""
    outline = Outline()
    for site in (site for graph in ir.graphs for site in graph.sites if isinstance(site, IfSite)):
        for branch, graph in enumerate(site.called_graphs):
            outline.add_branch(graph, part_of(site, branch).node)
    for graph in ir.graphs:
        positions = {op: position for position, op in enumerate(graph.ops, 1)}
        for tensor in graph.tensors.values():
            if ":" not in tensor.name and tensor not in graph.captures:
                position = positions[tensor.producer] if tensor.producer else 0
                outline.add(graph, _as_named(tensor, position))
        for op in graph.ops:
            names = (tensor.name for tensor in op.outputs if ":" not in tensor.name)
            op.name = op.name or next(names, "").partition(".")[0]
    return outline


def _as_named(tensor: Tensor, position: int) -> Named:
    scope, slash, name = tensor.name.rpartition("/")
    kind = Kind.NODE if tensor.producer else _KINDS.get(tensor.kind, Kind.INPUT)
    return Named(scope + slash, name, kind, tensor, position, tensor.span)
