"""A private copy of a graph, which can be given more outputs."""

from __future__ import annotations

from collections.abc import Callable

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op, Placement
from graphc_schema.ir.rewriter import Copy, Known, Rewriter


class _Shallow(Rewriter):
    def subgraph(self, graph: Graph, known: Known = ()) -> Graph:
        return graph


def copy_of(graph: Graph, note: Callable[[Copy], None]) -> Graph:
    """Its sites still call the original's graphs. `note` is told which tensor became which."""
    rewriter = _Shallow(graph.ir, graph.ir)
    copy = rewriter.begin_subgraph(graph, graph.inputs)
    rewriter.rewrite_ops(copy)
    copy.add_outputs(graph.outputs)
    note(copy)
    return copy.target


def unstaged(op: Op) -> Op:
    """What the way back inherits from an op: its place in the spec and its IPU. It runs after all
    the pipeline stages and execution phases, so it takes neither."""
    return op.moved(Placement(op.placement.ipu))
