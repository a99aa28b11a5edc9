"""Inserts a copy wherever an op reads a tensor that lies on another IPU.

A result lies where its op runs, which is IPU 0 unless it is placed. An input or a variable lies
where it is first read, also inside a subgraph. Constants and sizes are never copied: each IPU that
reads one has its own. Copies that the program already has are made anew.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import LoopSite, Site, TripResults
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.devices import IPU_COPY
from graphc_schema.python_limits import collection_paused, deep_recursion


def ipu_of(op: Op) -> int:
    return op.placement.ipu or 0


def insert_ipu_copies(ir: Ir) -> Ir:
    if not any(ipu_of(op) for graph in ir.graphs for op in graph.ops):
        return ir
    with deep_recursion(), collection_paused():
        return _Copier(ir).run()


class Homes:
    """The IPU of every tensor of a program, but for its constants."""

    def __init__(self, ir: Ir) -> None:
        self._ipus: dict[Tensor, int] = {}
        # A subgraph's input that nothing reads stays with its site.
        around = {
            callee: ipu_of(site.op)
            for g in ir.graphs
            for site in g.sites
            for callee in site.called_graphs
        }
        for graph in callees_first(ir.main):
            for op in graph.ops:
                for tensor, ipu in zip(op.operands, self.wanted_by(op), strict=True):
                    if not tensor.is_constant:
                        self._ipus.setdefault(tensor, ipu)
                self._ipus.update(zip(op.outputs, self.results_of(op), strict=True))
            for tensor in graph.tensors.values():
                self._ipus.setdefault(tensor, around.get(graph, 0))

    def __getitem__(self, tensor: Tensor) -> int:
        return self._ipus[tensor]

    def wanted_by(self, op: Op) -> list[int]:
        """Where each of an op's operands must lie."""
        if op.is_ipu_copy:
            return [op.attrs["source"]]
        inner = [self[tensor] for graph in op.called_graphs for tensor in graph.inputs]
        first = op.site.argument_indices().start if op.site else len(op.operands)
        return [ipu_of(op)] * first + inner

    def results_of(self, op: Op) -> list[int]:
        match site := op.site:
            case None:
                return [ipu_of(op)] * len(op.outputs)
            case LoopSite():
                return [self[tensor] for tensor in (*site.parts.carried, *site.parts.stacked)]
            case _:
                return [self[tensor] for tensor in site.called_graphs[0].outputs]


class _Copier(Rewriter):
    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._homes = Homes(source)
        self._copies: dict[tuple[Tensor, int], Tensor] = {}
        self._placed: dict[tuple[Graph, tuple[int, ...]], Graph] = {}

    def rewrite_ops(self, copy: Copy) -> None:
        for old, new in copy.mapping.items():
            new.ipu = self._homes[old]
        super().rewrite_ops(copy)

    def new_value(self, variable: Tensor, copy: Copy) -> Tensor:
        value = copy.source.updates[variable]
        return self._on(self._homes[variable], value, value.producer, copy)

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op.is_ipu_copy:
            return copy.all(op.operands)
        pairs = zip(self._homes.wanted_by(op), op.operands, strict=True)
        operands = [self._on(ipu, tensor, op, copy) for ipu, tensor in pairs]
        homes = self._homes.results_of(op)
        if site := op.site:
            graphs = [self._placed_graph(graph, site, homes) for graph in site.called_graphs]
            new = copy.target.add_site(site.rebuilt(graphs, operands)).op
        else:
            new = copy.add_like(op, operands)
        for tensor, ipu in zip(new.outputs, homes, strict=True):
            tensor.ipu = ipu
        return copy.adopt(new, op)

    def _placed_graph(self, graph: Graph, site: Site, homes: list[int]) -> Graph:
        if isinstance(site, LoopSite):
            # The condition goes where it came from.
            condition = self._homes[site.parts.condition]
            homes = TripResults(condition, *site.group_outputs(homes)).flat()
        if (key := (graph, tuple(homes))) not in self._placed:
            copy = self.begin_subgraph(graph, graph.inputs)
            self.rewrite_ops(copy)
            pairs = zip(homes, graph.outputs, strict=True)
            moved = [self._on(ipu, t, t.producer or site.op, copy) for ipu, t in pairs]
            self._placed[key] = copy.add_outputs(graph.outputs, moved)
        return self._placed[key]

    def _on(self, ipu: int, original: Tensor, reader: Op | None, copy: Copy) -> Tensor:
        tensor = copy[original]
        if tensor.is_constant_or_size or tensor.ipu == ipu:
            return tensor
        if (tensor, ipu) not in self._copies:
            op = copy.target.add_op(IPU_COPY, [tensor], source=tensor.ipu, destination=ipu)
            origin = reader or op
            op.stand_in_for(origin.moved(origin.placement._replace(ipu=ipu)))
            op.output.ipu, op.output.label = ipu, tensor.label
            copy.target.tensors.rename(op.output, copy.target.unique_id(f"{tensor.name}@{ipu}"))
            self._copies[tensor, ipu] = op.output
        return self._copies[tensor, ipu]
