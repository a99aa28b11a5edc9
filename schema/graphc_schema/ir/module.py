"""A whole program: its graphs, and what a session must know beside them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.printer import print_ir
from graphc_schema.ir.provenance import Origin, Role
from graphc_schema.ir.tensor import StreamMode, Tensor, TensorKind
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, FixedShape, Size, TensorInfo
from graphc_schema.types.sizes import Sizes

FIRST_OP_ID = 100


class Target(NamedTuple):
    ipus: int = 1
    replicas: int = 1
    chip: str = "mk2"
    remote: tuple[str, ...] = ()
    """The variables that an IPU keeps in its streaming memory."""


class Ir:
    """`output_labels` names the main graph's outputs. `sizing_params` gives, for an input, the
    param that stands alone as each of its dimensions. An input with data has that as default;
    where it has sizes, a scalar fills it, and other data serves the runs that it fits."""

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self.target = Target()
        self.sizes = Sizes()
        self.output_labels: list[str] = []
        self.sizing_params: dict[str, tuple[str | None, ...]] = {}
        self.main = Graph(self, "main", is_main=True)
        self._graphs = {self.main.id: self.main}
        self._graph_suffixes: dict[str, int] = {}
        self._tensor_numbers = itertools.count()
        self.next_op_id = itertools.count(FIRST_OP_ID).__next__

    @property
    def graphs(self) -> list[Graph]:
        return list(self._graphs.values())

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return {tensor.id: tensor.info for tensor in self.main.inputs}

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        pairs = zip(self.output_labels, self.main.outputs, strict=True)
        return {label: tensor.info for label, tensor in pairs}

    @property
    def variables(self) -> list[Tensor]:
        return self.main.tensors.of_kind(TensorKind.VARIABLE)

    def sources_of(self, size: str) -> list[tuple[Tensor, int]]:
        """Each input and axis from which a run can read a size, those without a default first.
        There are none for a size whose bounds leave it one value."""
        dim, inputs = self.sizes[size], sorted(self.main.inputs, key=lambda x: x.has_data)
        axes = [(x, axis) for x in inputs for axis, own in enumerate(x.info.shape) if own is dim]
        return axes if isinstance(dim, Size) else []

    def sizes_in(self, shapes: Sequence[FixedShape]) -> dict[str, int]:
        """The sizes of a run that a session has checked, from the shapes of its inputs, which may
        have a row for each replica."""
        found: dict[Dim, int] = {}
        for tensor, shape in zip(self.main.inputs, shapes, strict=False):
            found.update(zip(tensor.info.shape[::-1], shape[::-1], strict=False))
        dims = ((name, self.sizes[name]) for name in self.sizes)
        return {name: dim if isinstance(dim, int) else found[dim] for name, dim in dims}

    def implied_attrs(self, definition: OpDef) -> dict[str, object]:
        return {item.name: getattr(self.target, item.name) for item in definition.implied}

    def has_replica_axis(self, given: Tensor) -> bool:
        """Whether a caller holds this input or variable with a row for each replica."""
        return self.target.replicas > 1 and given.stream_mode is not StreamMode.BROADCAST

    def fed_info(self, given: Tensor) -> TensorInfo:
        """The type of an input or a variable, as a caller holds it."""
        return self.replicated(given.info) if self.has_replica_axis(given) else given.info

    def replicated(self, info: TensorInfo) -> TensorInfo:
        """The graphs are those of one replica. This is the type of a value in all of them."""
        replicas = self.target.replicas
        return TensorInfo(info.dtype, (replicas, *info.shape)) if replicas > 1 else info

    def create_graph(self, id: str, origin: Origin | None = None) -> Graph:
        if id in self._graphs:
            raise IrError(f"there is already a graph {id}")
        graph = self._graphs[id] = Graph(self, id, origin)
        return graph

    def derive_graph(self, source: Graph, *roles: Role) -> Graph:
        """An empty graph that has a role for another."""
        id = self.fresh_graph_id(".".join([source.id, *roles]))
        return self.create_graph(id, source.origin.derived(*roles))

    def fresh_graph_id(self, base: str = "graph") -> str:
        """An id that no graph has, and that no earlier call gave: `base` itself, if possible."""
        while True:
            suffix = self._graph_suffixes[base] = self._graph_suffixes.get(base, -1) + 1
            id = f"{base}'{suffix}" if suffix else base
            if id not in self._graphs:
                return id

    def fresh_tensor_id(self, base: str = "tensor", graph: Graph | None = None) -> str:
        """An id that no earlier call gave. The colon keeps it apart from every name of a spec."""
        graph = graph or self.main
        while True:
            id = f"{graph.prefix}{base}:{next(self._tensor_numbers)}"
            if id not in graph.tensors:
                return id

    def remove_uncalled_graphs(self) -> None:
        called = set(callees_first(self.main))
        self._graphs = {id: graph for id, graph in self._graphs.items() if graph in called}

    def empty_copy(self) -> Ir:
        copy = Ir(self.name)
        copy.target, copy.sizing_params = self.target, dict(self.sizing_params)
        copy.sizes = self.sizes
        return copy

    def __str__(self) -> str:
        return print_ir(self)

    def __repr__(self) -> str:
        return f"Ir({self.name!r})"


def count_uses(ir: Ir) -> Counter[Graph]:
    """How many sites call each graph."""
    sites = (site for graph in ir.graphs for site in graph.sites)
    return Counter(callee for site in sites for callee in site.called_graphs)
