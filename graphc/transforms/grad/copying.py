"""A private copy of a graph, which can be given more outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy as shallow_copy

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op, Placement
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import Site, rebuilt


def copy_of(graph: Graph, note: Callable[[Copy], None]) -> Graph:
    """Its sites still call the original's graphs. `note` is told which tensor became which."""
    ir = graph.ir
    copy = Copy(graph, ir.create_graph(ir.fresh_graph_id(graph.id)))
    target = copy.target
    for old in graph.inputs:
        copy.mapping[old] = target.add_input(old.name, old.info, captured=old in graph.captures)
        copy.mapping[old].span = old.span
    for op in graph.ops:
        if op.site:
            new = target.add_site(rebuilt(op.site, op.called_graphs, copy.all(op.operands))).op
        else:
            inputs = [tensor and copy[tensor] for tensor in op.inputs]
            new = target.append_op(op.definition, inputs, op.attrs, [t.info for t in op.outputs])
        copy.mapping.update(zip(op.outputs, copy.adopt(new, op), strict=True))
    target.outputs = list(copy.all(graph.outputs))
    target.updates = {copy[old]: copy[new] for old, new in graph.updates.items()}
    note(copy)
    return target


def extend(site: Site, graphs: Sequence[Graph]) -> None:
    """Makes a site call graphs that have the outputs of its own, and then more. So the way there is
    computed once, for its readers and for the gradient."""
    op, parent = site.op, site.op.graph
    new = op.site = rebuilt(site, graphs, site.inputs)
    new.op = op
    for info in new.check()[len(op.outputs) :]:
        result = parent.tensors.add_activation(parent.ir.fresh_tensor_id("saved", parent), info)
        result.producer, result.span = op, op.span
        op.outputs += (result,)


def unstaged(op: Op) -> Op:
    """What the way back inherits from an op: its place in the spec and its IPU. It runs after all
    the pipeline stages and execution phases, so it takes neither."""
    twin = shallow_copy(op)
    twin.placement = Placement(op.placement.ipu)
    return twin
