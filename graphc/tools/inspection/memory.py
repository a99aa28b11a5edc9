"""How much memory a program's tensors take, before a back end fuses or overwrites any."""

from __future__ import annotations

from collections import Counter

from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor, TensorKind


def constant_bytes(ir: Ir) -> int:
    constants = (t for graph in ir.graphs for t in graph.tensors.of_kind(TensorKind.CONSTANT))
    return sum(data.info.nbytes for data in {tensor.require_data() for tensor in constants})


def peak_bytes(ir: Ir) -> int:
    """Of the results of ops, when each is freed after its last use. A view takes none."""
    peaks: dict[Graph, int] = {}
    for graph in callees_first(ir.main):
        peaks[graph] = _peak_in(graph, peaks)
    return peaks[ir.main]


def _peak_in(graph: Graph, peaks: dict[Graph, int]) -> int:
    owners: dict[Tensor, Tensor] = {}
    last_use: dict[Tensor, int] = {}
    for position, op in enumerate(graph.ops):
        for tensor in op.outputs:
            owners[tensor] = owners.get(op.operands[0], op.operands[0]) if op.is_view else tensor
        last_use.update((owners[t], position) for t in (*op.operands, *op.outputs) if t in owners)
    last_use.update((owners[t], len(graph.ops)) for t in graph.results if t in owners)
    freed: Counter[int] = Counter()
    for owner, position in last_use.items():
        freed[position] += owner.info.nbytes if owner.producer else 0
    live = peak = 0
    for position, op in enumerate(graph.ops):
        made = 0 if op.is_view else sum(tensor.info.nbytes for tensor in op.outputs)
        inside = max((peaks[callee] for callee in op.called_graphs), default=0)
        peak = max(peak, live + made + inside)
        live += made - freed[position]
    return peak
