"""Ops that are defined by expansion into others. A back end takes one whole, or expands it."""

from collections.abc import Mapping, Sequence

from graphc_schema.composites import (
    arithmetic,
    contraction,
    convolution,
    layout,
    linear,
    quantisation,
    randomness,
    sequences,
    special,
    trigonometry,
)
from graphc_schema.composites.terms import Builder, Expansion, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef

EXPANSIONS: dict[OpDef, Expansion] = {
    **arithmetic.EXPANSIONS,
    **contraction.EXPANSIONS,
    **convolution.EXPANSIONS,
    **layout.EXPANSIONS,
    **linear.EXPANSIONS,
    **quantisation.EXPANSIONS,
    **randomness.EXPANSIONS,
    **sequences.EXPANSIONS,
    **special.EXPANSIONS,
    **trigonometry.EXPANSIONS,
}


def expand(
    op: Op,
    graph: Graph,
    inputs: Sequence[Tensor | None],
    expansions: Mapping[OpDef, Expansion] = EXPANSIONS,
) -> list[Tensor]:
    """Adds primitives that compute a composite to `graph`, and gives their results."""
    builder = Builder(graph, op, expansions)
    terms = [Term(builder, tensor) if tensor else None for tensor in inputs]
    return [term.tensor for term in builder.apply_all(op.definition, *terms, **op.attrs)]


def expansion(op: Op, expansions: Mapping[OpDef, Expansion] = EXPANSIONS) -> Graph:
    """A graph of its own that computes a composite from its operands."""
    graph = Ir().main
    inputs = [tensor and graph.add_input_like(tensor) for tensor in op.inputs]
    graph.outputs = expand(op, graph, inputs, expansions)
    return graph
