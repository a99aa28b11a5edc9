"""The base of every pass: copies a program through the builder, changing what a subclass asks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, Site, rebuilt
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.python_limits import deep_recursion

Known: TypeAlias = tuple[tuple[int, Data], ...]
"""The inputs of a subgraph, by index, that a site gives constants to."""


class Copy:
    """The copying of one graph's ops into another graph. Constants are copied when first used."""

    def __init__(self, source: Graph, target: Graph, call_sites: tuple[Span, ...] = ()) -> None:
        self.source = source
        self.target = target
        self.call_sites = call_sites
        self.mapping: dict[Tensor, Tensor] = {}

    def __getitem__(self, tensor: Tensor) -> Tensor:
        if tensor not in self.mapping:
            self.mapping[tensor] = self.constant(tensor, tensor.require_data())
        return self.mapping[tensor]

    def all(self, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple([self[tensor] for tensor in tensors])

    def constant(self, replaced: Tensor, data: Data) -> Tensor:
        tensor = self.target.tensors.add_constant(self.target.unique_id(replaced.name), data)
        tensor.span = replaced.span
        return tensor

    def adopt(self, new: Op, old: Op, replaced: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
        """Gives a new op the places of an old one, and its outputs the names of those replaced."""
        new.stand_in_for(old)
        new.name = old.name
        new.call_sites += self.call_sites
        for tensor, original in zip(
            new.outputs, old.outputs if replaced is None else replaced, strict=True
        ):
            if tensor.id != self.target.prefix + original.name:
                self.target.tensors.rename(tensor, self.target.unique_id(original.name))
        return new.outputs


class Rewriter:
    def __init__(self, source: Ir) -> None:
        self.source = source
        self.result = source.empty_copy()
        self._graphs: dict[tuple[Graph, Known], Graph] = {}

    def run(self) -> Ir:
        main, copy = self.source.main, Copy(self.source.main, self.result.main)
        self.copy_inputs(copy, main.inputs)
        for variable in self.source.variables:
            twin = copy.target.tensors.add_variable(variable.id, variable.require_data())
            twin.span, copy.mapping[variable] = variable.span, twin
        with deep_recursion():
            self.rewrite_ops(copy)
        for label, tensor in zip(self.source.output_labels, main.outputs, strict=True):
            copy.target.add_output(copy[tensor], label)
        for variable, value in main.updates.items():
            copy.target.add_update(copy[variable], copy[value])
        self.result.remove_uncalled_graphs()
        return self.result

    def rewrite_ops(self, copy: Copy) -> None:
        for op in copy.source.ops:
            self.emit(op, copy)

    def emit(self, op: Op, copy: Copy) -> None:
        copy.mapping.update(zip(op.outputs, self.rewrite_op(op, copy), strict=True))

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        """Adds what replaces an op to the target, and gives the tensors for its outputs."""
        if op.site:
            return copy.adopt(copy.target.add_site(self.copy_site(op.site, copy)).op, op)
        inputs = [tensor and copy[tensor] for tensor in op.inputs]
        infos = [tensor.info for tensor in op.outputs]
        return copy.adopt(copy.target.append_op(op.definition, inputs, op.attrs, infos), op)

    def copy_site(self, site: Site, copy: Copy) -> Site:
        graphs = [
            self.subgraph(graph, self.known_inputs(site, branch, copy))
            for branch, graph in enumerate(site.called_graphs)
        ]
        return rebuilt(site, graphs, copy.all(site.inputs))

    def known_inputs(self, site: Site, branch: int, copy: Copy) -> Known:
        """The constants to build into one of a site's graphs."""
        return ()

    def subgraph(self, graph: Graph, known: Known = ()) -> Graph:
        """The copy of a graph; one for all the sites that know the same constants."""
        if (graph, known) not in self._graphs:
            copy = self.begin_subgraph(graph, graph.inputs)
            inputs = dict(copy.mapping)
            for index, data in known:
                copy.mapping[graph.inputs[index]] = copy.constant(graph.inputs[index], data)
            self.rewrite_ops(copy)
            self._graphs[graph, known] = self.end_subgraph(copy, graph.outputs, inputs)
        return self._graphs[graph, known]

    def begin_subgraph(self, graph: Graph, inputs: Iterable[Tensor]) -> Copy:
        copy = Copy(graph, self.result.create_graph(self.result.fresh_graph_id(graph.id)))
        self.copy_inputs(copy, inputs)
        return copy

    def end_subgraph(
        self, copy: Copy, outputs: Sequence[Tensor], inputs: Mapping[Tensor, Tensor]
    ) -> Graph:
        copy.target.outputs += copy.all(outputs)
        kept = set(outputs)
        for target, value in copy.source.updates.items():
            if target in inputs and value in kept:
                copy.target.updates[inputs[target]] = copy[value]
        return copy.target

    def copy_inputs(self, copy: Copy, inputs: Iterable[Tensor]) -> None:
        for old in inputs:
            new = copy.target.add_input(old.name, old.info, captured=old in copy.source.captures)
            new.span, new.stored, new.stream_mode = old.span, old.stored, old.stream_mode
            copy.mapping[old] = new

    def inline(self, site: CallSite | IfSite, branch: int, copy: Copy) -> Sequence[Tensor]:
        """Rewrites the ops of one of a site's graphs in place of the site."""
        graph, op = site.called_graphs[branch], site.op
        here = (op.span,) if op.span and isinstance(site, CallSite) else ()
        inner = Copy(graph, copy.target, here + op.call_sites + copy.call_sites)
        inner.mapping.update((formal, copy[actual]) for formal, actual in site.bindings(branch))
        self.rewrite_ops(inner)
        return inner.all(graph.outputs)
