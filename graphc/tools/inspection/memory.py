"""How much memory a program's tensors take, before a back end fuses or overwrites any."""

from __future__ import annotations

from collections import defaultdict

from graphc.tools.inspection.amounts import Amounts
from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.types import TensorInfo
from graphc_schema.types.sizes.polynomial import Monomial, Polynomial


def bytes_of(info: TensorInfo, amounts: Amounts) -> Polynomial:
    return amounts.product(info.dtype.itemsize, *info.shape)


def constant_bytes(ir: Ir) -> int:
    constants = (t for graph in ir.graphs for t in graph.tensors.of_kind(TensorKind.CONSTANT))
    return sum(data.info.fixed_nbytes for data in {tensor.require_data() for tensor in constants})


def peak_bytes(ir: Ir, amounts: Amounts) -> list[Polynomial]:
    """Of the results of ops, when each is freed after its last use. A view takes none. With sizes,
    there may be several moments of which each is the peak of some runs."""
    peaks: dict[Graph, list[Polynomial]] = {}
    for graph in callees_first(ir.main):
        peaks[graph] = amounts.highest(
            held + inside
            for op, held in _bytes_held(graph, amounts).items()
            for inside in [peak for g in op.called_graphs for peak in peaks[g]] or [Polynomial()]
        )
    return peaks[ir.main]


def _bytes_held(graph: Graph, amounts: Amounts) -> dict[Op, Polynomial]:
    """A sum of polynomials is a sum of numbers for each of their terms."""
    factors: dict[Monomial, dict[Tensor, int]] = defaultdict(dict)
    for tensor in (t for op in graph.ops if not op.is_view for t in op.outputs):
        for monomial, factor in bytes_of(tensor.info, amounts).terms.items():
            factors[monomial][tensor] = factor
    lifetimes = Lifetimes(graph.ops, graph.results, lambda op: op.is_view)
    held = {monomial: lifetimes.bytes_held(own) for monomial, own in factors.items()}
    return {op: Polynomial((term, held[term][op]) for term in held) for op in graph.ops}
