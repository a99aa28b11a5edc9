"""Every copy of a graph is made here, through the builder, changing what a subclass asks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, Site
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.python_limits import deep_recursion

Known: TypeAlias = tuple[tuple[int, Data], ...]
"""The inputs of a subgraph, by index, that a site gives constants to."""


class Copy:
    """The copying of one graph's ops into another graph. Constants and sizes are copied when first
    used."""

    def __init__(self, source: Graph, target: Graph, call_sites: tuple[Span, ...] = ()) -> None:
        self.source = source
        self.target = target
        self.call_sites = call_sites
        self.mapping: dict[Tensor, Tensor] = {}
        self._inputs: dict[Tensor, Tensor] = {}

    def __getitem__(self, tensor: Tensor) -> Tensor:
        if tensor not in self.mapping:
            if (op := tensor.producer) and tensor.formula is not None:
                [self.mapping[tensor]] = self.adopt(self.add_like(op), op)
            else:
                self.mapping[tensor] = self.constant(tensor, tensor.require_data())
        return self.mapping[tensor]

    def all(self, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
        return tuple([self[tensor] for tensor in tensors])

    def bind(self, old: Iterable[Tensor], new: Iterable[Tensor]) -> None:
        self.mapping.update(zip(old, new, strict=True))

    def add_inputs(self, inputs: Iterable[Tensor]) -> None:
        for old in inputs:
            new = self.target.add_input_like(old, captured=old in self.source.captures)
            new.span, new.stored, new.stream_mode = old.span, old.stored, old.stream_mode
            self.mapping[old] = self._inputs[old] = new

    def add_outputs(self, old: Sequence[Tensor], new: Sequence[Tensor] | None = None) -> Graph:
        """Ends a subgraph. An update is kept if its input and its new value both are."""
        new = self.all(old) if new is None else new
        self.target.outputs += new
        given = dict(zip(old, new, strict=True))
        for target, value in self.source.updates.items():
            if target in self._inputs and value in given:
                self.target.updates[self._inputs[target]] = given[value]
        return self.target

    def add_like(self, op: Op, operands: Iterable[Tensor] | None = None) -> Op:
        """The same op, which is no site, on its operands' copies or on others of their types."""
        rest = None if operands is None else iter(operands)
        inputs = [tensor and (next(rest) if rest else self[tensor]) for tensor in op.inputs]
        return self.target.append_op(op.definition, inputs, op.attrs, [t.info for t in op.outputs])

    def constant(self, replaced: Tensor, data: Data) -> Tensor:
        id = self.target.unique_id(replaced.name)
        tensor = self.target.tensors.add(id, TensorKind.CONSTANT, data.info, data)
        tensor.label, tensor.span = replaced.label, replaced.span
        return tensor

    def adopt(self, new: Op, old: Op, replaced: Sequence[Tensor] | None = None) -> Sequence[Tensor]:
        """Gives a new op the places of an old one, and its outputs the names of those replaced."""
        new.stand_in_for(old)
        new.node, new.is_trusted = old.node, old.is_trusted
        new.call_sites += self.call_sites
        for tensor, original in zip(
            new.outputs, old.outputs if replaced is None else replaced, strict=True
        ):
            tensor.label = original.label
            if tensor.id != self.target.prefix + original.name:
                self.target.tensors.rename(tensor, self.target.unique_id(original.name))
        return new.outputs


class Closure(Copy):
    """A graph that is being written, which gains an input for each outer tensor that it reads."""

    def __init__(self, source: Graph, target: Graph) -> None:
        super().__init__(source, target)
        self.captured: list[Tensor] = []

    def __getitem__(self, tensor: Tensor) -> Tensor:
        if tensor.graph is self.target:
            return tensor
        if tensor not in self.mapping and not tensor.is_constant_or_size:
            self.captured.append(tensor)
            self.mapping[tensor] = self.target.add_input_like(tensor, captured=True)
        return super().__getitem__(tensor)


class Rewriter:
    """`run` copies a whole program. Single graphs can also go to a `result` that exists."""

    def __init__(self, source: Ir, result: Ir | None = None) -> None:
        self.source = source
        self.result = result or source.empty_copy()
        self._graphs: dict[tuple[Graph, Known], Graph] = {}

    def run(self) -> Ir:
        copy = Copy(self.source.main, self.result.main)
        self.add_inputs(copy, copy.source.inputs)
        for variable in self.source.variables:
            copied = copy.target.tensors.add_variable(
                variable.id, variable.require_data(), variable.info
            )
            copied.span, copy.mapping[variable] = variable.span, copied
        with deep_recursion():
            self.rewrite_ops(copy)
        for label, tensor in self.main_outputs(copy):
            copy.target.add_output(tensor, label)
        for variable in copy.source.updates:
            copy.target.add_update(copy[variable], self.new_value(variable, copy))
        self.result.remove_uncalled_graphs()
        return self.result

    def main_outputs(self, copy: Copy) -> Iterable[tuple[str, Tensor]]:
        return zip(self.source.output_labels, copy.all(copy.source.outputs), strict=True)

    def new_value(self, variable: Tensor, copy: Copy) -> Tensor:
        return copy[copy.source.updates[variable]]

    def rewrite_ops(self, copy: Copy) -> None:
        for op in copy.source.ops:
            self.visit(op, copy)

    def visit(self, op: Op, copy: Copy) -> None:
        copy.mapping.update(zip(op.outputs, self.rewrite_op(op, copy), strict=True))

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        """Adds what replaces an op to the target, and gives the tensors for its outputs."""
        if op.site:
            return copy.adopt(copy.target.add_site(self.copy_site(op.site, copy)).op, op)
        return copy.adopt(copy.add_like(op), op)

    def copy_site(self, site: Site, copy: Copy) -> Site:
        graphs = [
            self.subgraph(graph, self.known_inputs(site, branch, copy))
            for branch, graph in enumerate(site.called_graphs)
        ]
        return site.rebuilt(graphs, copy.all(site.inputs))

    def known_inputs(self, site: Site, branch: int, copy: Copy) -> Known:
        """The constants to build into one of a site's graphs."""
        return ()

    def subgraph(self, graph: Graph, known: Known = ()) -> Graph:
        """The copy of a graph; one for all the sites that know the same constants."""
        if (graph, known) not in self._graphs:
            copy = self.begin_subgraph(graph, graph.inputs)
            for index, data in known:
                copy.mapping[graph.inputs[index]] = copy.constant(graph.inputs[index], data)
            self.rewrite_ops(copy)
            self._graphs[graph, known] = copy.add_outputs(graph.outputs)
        return self._graphs[graph, known]

    def begin_subgraph(self, graph: Graph, inputs: Iterable[Tensor]) -> Copy:
        id = self.result.fresh_graph_id(graph.id)
        copy = Copy(graph, self.result.create_graph(id, graph.origin))
        self.add_inputs(copy, inputs)
        return copy

    def add_inputs(self, copy: Copy, inputs: Iterable[Tensor]) -> None:
        copy.add_inputs(inputs)

    def inline(self, site: CallSite | IfSite, branch: int, copy: Copy) -> Sequence[Tensor]:
        """Rewrites the ops of one of a site's graphs in place of the site."""
        graph, op = site.called_graphs[branch], site.op
        here = (op.span,) if op.span and isinstance(site, CallSite) else ()
        inner = Copy(graph, copy.target, here + op.call_sites + copy.call_sites)
        return self.splice(inner, copy.all(site.arguments_of(branch)))

    def splice(self, copy: Copy, arguments: Iterable[Tensor]) -> Sequence[Tensor]:
        """Rewrites a graph into another, on tensors of that one, and gives its outputs there."""
        copy.bind(copy.source.inputs, arguments)
        self.rewrite_ops(copy)
        return copy.all(copy.source.outputs)
