"""Which ops and tensors a graph's results and side effects depend on, across its subgraphs."""

from collections import defaultdict

from graphc_runtime.analysis.effects import Effects
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor


class Liveness:
    """A shared subgraph keeps what any of its live sites needs."""

    def __init__(self, root: Graph) -> None:
        self.ops: set[Op] = set()
        self.tensors: set[Tensor] = set()
        self.outputs: dict[Graph, set[int]] = defaultdict(set)
        """For each subgraph, the indices of its outputs that a site hands on."""
        self._sites: dict[Graph, list[tuple[Site, int]]] = defaultdict(list)
        self._positions: dict[Tensor, int] = {}
        self._effects = Effects()
        self._pending: list[Tensor | Op] = [*root.results]
        self._enter(root)
        while self._pending:
            item = self._pending.pop()
            if isinstance(item, Op):
                self._mark_op(item)
            elif item not in self.tensors:
                self._mark_tensor(item)

    def _enter(self, graph: Graph) -> None:
        self._positions.update((tensor, index) for index, tensor in enumerate(graph.inputs))
        for op in graph.ops:
            if op.site:
                self._positions.update((tensor, index) for index, tensor in enumerate(op.outputs))
        self._pending += [op for op in graph.ops if self._effects.has_side_effect(op)]

    def _mark_tensor(self, tensor: Tensor) -> None:
        self.tensors.add(tensor)
        if op := tensor.producer:
            self._mark_op(op)
            if op.site:
                self._mark_output(op.site, self._positions[tensor])
        elif tensor in self._positions:
            for site, branch in self._sites[tensor.graph]:
                self._mark_argument(site, branch, self._positions[tensor])

    def _mark_op(self, op: Op) -> None:
        if op in self.ops:
            return
        self.ops.add(op)
        match site := op.site:
            case None:
                self._pending += op.operands
                return
            case LoopSite():
                self._pending += [site.trips, site.condition, site.parts.next_condition]
            case IfSite():
                self._pending.append(site.condition)
        for branch, graph in enumerate(site.called_graphs):
            if not self._sites[graph]:
                self._enter(graph)
            self._sites[graph].append((site, branch))
            for index, tensor in enumerate(graph.inputs):
                if tensor in self.tensors:
                    self._mark_argument(site, branch, index)
            for index in self.outputs[graph]:
                self._keep_output(site, branch, index)

    def _mark_argument(self, site: Site, branch: int, index: int) -> None:
        self._pending.append(site.argument(index, branch))
        if isinstance(site, LoopSite) and index in site.carry_inputs:
            self._pending.append(site.outputs[site.carry_inputs.index(index)])

    def _mark_output(self, site: Site, index: int) -> None:
        if isinstance(site, LoopSite) and index < len(site.carried):
            # Zero trips give the initial value.
            self._pending.append(site.body.inputs[site.carry_inputs[index]])
        for branch, graph in enumerate(site.called_graphs):
            inner = site.parent_to_graph_output_index(index, branch)
            if inner not in self.outputs[graph]:
                self.outputs[graph].add(inner)
                self._pending.append(graph.outputs[inner])
                for other, other_branch in self._sites[graph]:
                    self._keep_output(other, other_branch, inner)

    def _keep_output(self, site: Site, branch: int, index: int) -> None:
        # A body's first output is its condition, which the loop does not hand on.
        if index or not isinstance(site, LoopSite):
            self._pending.append(site.outputs[site.graph_to_parent_output_index(index, branch)])
