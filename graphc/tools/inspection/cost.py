"""How much arithmetic one replica's run takes at most."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from graphc.tools.inspection.amounts import Amounts
from graphc_schema.ir.graph import UNBOUNDED, Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ops.definition import OpDef, Trait
from graphc_schema.ops.indexing import DYNAMIC_SLICE, GATHER
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.networks import CONV
from graphc_schema.types import Shape
from graphc_schema.types.sizes import maximum
from graphc_schema.types.sizes.polynomial import Polynomial

_Measure: TypeAlias = Callable[[Op], Shape]
"""The dimensions whose product an op counts for."""

_NOTHING: Shape = (0,)
_SUMMED_OVER: dict[OpDef, _Measure] = {
    MATMUL: lambda op: op.operands[0].info.shape[-1:],
    CONV: lambda op: op.operands[1].info.shape[1:],
}


def cost_of(flat: Ir, amounts: Amounts) -> dict[str, Polynomial]:
    """Of a program of primitives. The trips of a loop that has no static bound are a variable."""
    measures = {"multiply_adds": _multiply_adds, "elements": _elements}
    return {name: _total(flat, measure, amounts) for name, measure in measures.items()}


def _multiply_adds(op: Op) -> Shape:
    summed = _SUMMED_OVER.get(op.definition)
    return op.output.info.shape + summed(op) if summed else _NOTHING


def _elements(op: Op) -> Shape:
    """Of the largest tensor that any other op goes through."""
    if op.is_view or op.definition in _SUMMED_OVER:
        return _NOTHING
    is_update = Trait.UPDATE in op.definition.traits
    in_part = is_update or op.definition in (GATHER, DYNAMIC_SLICE)
    tensors = [*op.operands[in_part:], *(() if is_update else op.outputs)]
    largest = max(tensors, key=lambda tensor: tensor.info.typical_size, default=None)
    return largest.info.shape if largest else _NOTHING


def _total(ir: Ir, measure: _Measure, amounts: Amounts) -> Polynomial:
    totals: dict[Graph, Polynomial] = {}

    def of(op: Op) -> Polynomial:
        if op.site is None:
            return amounts.product(*measure(op))
        if isinstance(op.site, LoopSite):
            return totals[op.site.body] * _trips(op.site, amounts)
        # Term by term, that of the dearer branch.
        branches = [totals[graph].terms for graph in op.called_graphs]
        terms = {term for branch in branches for term in branch}
        return Polynomial((term, max(b.get(term, 0) for b in branches)) for term in terms)

    for graph in callees_first(ir.main):
        totals[graph] = Polynomial(term for op in graph.ops for term in of(op).terms.items())
    return totals[ir.main]


def _trips(loop: LoopSite, amounts: Amounts) -> Polynomial:
    trips = loop.static_trips
    if trips is None or trips == UNBOUNDED:
        return Polynomial.of(f"trips({loop.body.origin.name})")
    return amounts.product(maximum(trips, 0))
