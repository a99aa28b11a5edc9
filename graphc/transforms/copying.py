"""The ways in which a transform computes again what the program has computed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from graphc.transforms.flow import ops_to_repeat
from graphc.transforms.rules import SUBSTITUTES
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op, Placement
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor


def copy_of(graph: Graph, note: Callable[[Copy], None]) -> Graph:
    """A private copy, which can be given more outputs.

    Its sites still call the original's graphs. `note` is told which tensor became which."""
    copy = Rewriter(graph.ir, graph.ir).begin_subgraph(graph, graph.inputs)
    for op in graph.ops:
        copy.bind(op.outputs, copy_op(op, copy))
    copy.add_outputs(graph.outputs)
    note(copy)
    return copy.target


def copy_op(op: Op, copy: Copy, like: Op | None = None) -> Sequence[Tensor]:
    """A site still calls the same graphs. The copy has the places of `like`, if that is given."""
    site = op.site and op.site.rebuilt(op.called_graphs, copy.all(op.site.inputs))
    return copy.adopt(copy.target.add_site(site).op if site else copy.add_like(op), like or op)


def replay(
    graph: Graph, target: Graph, given: Mapping[Tensor, Tensor], needed: Iterable[Tensor]
) -> Copy:
    """Computes some of a graph's tensors in another, from those that are given there. Assertions
    are left behind: they have held."""
    copy = Copy(graph, target)
    copy.mapping.update(given)
    for op in ops_to_repeat(graph, needed, given):
        for old, new in zip(op.outputs, copy_op(op, copy, unstaged(op)), strict=True):
            copy.mapping.setdefault(old, new)
    return copy


def substituted(op: Op, graph: Graph, inputs: Iterable[Tensor | None]) -> Sequence[Term]:
    """Computes an op that has no rule from simpler ones, which may be composites too."""
    simpler = SUBSTITUTES.get(op.definition) or EXPANSIONS[op.definition]
    build = Builder(graph, op, {op.definition: simpler})
    return build.apply_all(op.definition, *build.terms(inputs), **op.attrs)


def unstaged(op: Op) -> Op:
    """What the way back inherits from an op: its place in the spec and its IPU. It runs after all
    the pipeline stages and execution phases, so it takes neither."""
    return op.moved(Placement(op.placement.ipu))
