"""Removes what no result and no assertion depends on: ops, and the inputs and outputs of sites.

The main graph keeps its inputs and variables. A failure that only a dead op would have met is gone.
"""

from collections.abc import Collection, Iterable

from graphc_runtime.analysis.needed import Needed
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor


def remove_dead_code(ir: Ir, without: Collection[str] = ()) -> Ir:
    """`without` are the labels of outputs to drop."""
    return _Pruner(ir, without).run()


class _Pruner(Rewriter):
    def __init__(self, source: Ir, without: Collection[str]) -> None:
        super().__init__(source)
        main = source.main
        labelled = zip(source.output_labels, main.outputs, strict=True)
        self._outputs = {label: tensor for label, tensor in labelled if label not in without}
        self._live = Needed(main, [*self._outputs.values(), *main.updates.values()])
        self._pruned: dict[tuple[Graph, bool], Graph] = {}

    def main_outputs(self, copy: Copy) -> Iterable[tuple[str, Tensor]]:
        return [(label, copy[tensor]) for label, tensor in self._outputs.items()]

    def visit(self, op: Op, copy: Copy) -> None:
        if op not in self._live.ops:
            return
        if op.site is None:
            super().visit(op, copy)
            return
        kept = [tensor for tensor in op.outputs if tensor in self._live.tensors]
        site = copy.target.add_site(self.copy_site(op.site, copy))
        copy.bind(kept, copy.adopt(site.op, op, kept))

    def copy_site(self, site: Site, copy: Copy) -> Site:
        # A body keeps its iteration and its condition, used or not.
        parts = site.parts if isinstance(site, LoopSite) else None
        own_inputs = (parts.iteration, parts.condition) if parts else ()
        own_outputs = [parts.next_condition] if parts else []
        live, graphs, dropped = self._live.tensors, [], set[int]()
        for branch, graph in enumerate(site.called_graphs):
            inputs = zip(site.argument_indices(branch), graph.inputs, strict=True)
            unused = {t: at for at, t in inputs if t not in live and t not in own_inputs}
            dropped.update(unused.values())
            if (key := (graph, bool(parts))) not in self._pruned:
                body = self.begin_subgraph(graph, (t for t in graph.inputs if t not in unused))
                self.rewrite_ops(body)
                outputs = [inner for inner, outer in site.returns(branch) if outer in live]
                self._pruned[key] = body.add_outputs(own_outputs + outputs)
            graphs.append(self._pruned[key])
        arguments = (None if at in dropped else copy[t] for at, t in enumerate(site.inputs))
        return site.rebuilt(graphs, arguments)
