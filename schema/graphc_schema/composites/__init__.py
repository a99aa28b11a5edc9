"""Ops that are defined by expansion into others. A back end takes one whole, or expands it."""

from collections.abc import Sequence

from graphc_schema.composites import (
    arithmetic,
    contraction,
    convolution,
    layout,
    linear,
    randomness,
    trigonometry,
)
from graphc_schema.composites.terms import Builder, Expansion, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef

EXPANSIONS: dict[OpDef, Expansion] = {
    **arithmetic.EXPANSIONS,
    **contraction.EXPANSIONS,
    **convolution.EXPANSIONS,
    **layout.EXPANSIONS,
    **linear.EXPANSIONS,
    **randomness.EXPANSIONS,
    **trigonometry.EXPANSIONS,
}


def expand(op: Op, graph: Graph, inputs: Sequence[Tensor | None]) -> list[Tensor]:
    """Adds primitives that compute a composite to `graph`, and gives their results."""
    builder = Builder(graph, op, EXPANSIONS)
    terms = [Term(builder, tensor) if tensor else None for tensor in inputs]
    return [term.tensor for term in builder.apply_all(op.definition, *terms, **op.attrs)]
