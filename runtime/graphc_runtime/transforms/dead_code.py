"""Removes what no result and no assertion depends on: ops, and the inputs and outputs of sites.

The main graph keeps its inputs and variables. A failure that only a dead op would have met is gone.
"""

from collections.abc import Sequence

from graphc_runtime.analysis.liveness import Liveness
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.python_limits import deep_recursion


def remove_dead_code(ir: Ir) -> Ir:
    with deep_recursion():
        return _Pruner(ir).run()


class _Pruner(Rewriter):
    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._live = Liveness(source.main)
        self._pruned: dict[tuple[Graph, bool], Graph] = {}

    def emit(self, op: Op, copy: Copy) -> None:
        if op not in self._live.ops:
            return
        if op.site is None:
            super().emit(op, copy)
            return
        kept = [tensor for tensor in op.outputs if tensor in self._live.tensors]
        site = copy.target.add_site(self.copy_site(op.site, copy))
        copy.mapping.update(zip(kept, copy.adopt(site.op, op, kept), strict=True))

    def copy_site(self, site: Site, copy: Copy) -> Site:
        def live(inputs: Sequence[Tensor], arguments: Sequence[Tensor]) -> tuple[Tensor, ...]:
            pairs = zip(inputs, arguments, strict=True)
            return copy.all(outer for inner, outer in pairs if inner in self._live.tensors)

        graphs = [self._prune(graph, isinstance(site, LoopSite)) for graph in site.called_graphs]
        match site:
            case CallSite():
                return CallSite(graphs[0], live(site.callee.inputs, site.arguments))
            case LoopSite():
                parts = site.parts
                return LoopSite(
                    graphs[0],
                    copy[site.trips],
                    copy[site.condition],
                    live(parts.carried, site.carried),
                    live(parts.rows, site.scanned),
                    live(parts.fixed, site.fixed),
                    site.reverse,
                )
            case IfSite():
                for_then = live(site.then_branch.inputs, site.then_inputs)
                for_else = live(site.else_branch.inputs, site.else_inputs)
                return IfSite(copy[site.condition], graphs[0], graphs[1], for_then, for_else)

    def _prune(self, graph: Graph, is_body: bool) -> Graph:
        if (graph, is_body) not in self._pruned:
            # A body keeps its iteration and its condition, used or not.
            own_inputs, own_outputs = (2, 1) if is_body else (0, 0)
            inputs = [t for t in graph.inputs[own_inputs:] if t in self._live.tensors]
            outputs = [
                graph.outputs[i] for i in sorted(self._live.outputs[graph]) if i >= own_outputs
            ]
            copy = self.begin_subgraph(graph, graph.inputs[:own_inputs] + inputs)
            self.rewrite_ops(copy)
            outputs = graph.outputs[:own_outputs] + outputs
            self._pruned[graph, is_body] = self.end_subgraph(copy, outputs, copy.mapping)
        return self._pruned[graph, is_body]
