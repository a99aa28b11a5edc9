"""How much memory a program's tensors take, before a back end fuses or overwrites any."""

from __future__ import annotations

from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import TensorKind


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
    sizes = {t: t.info.nbytes for op in graph.ops if not op.is_view for t in op.outputs}
    held = Lifetimes(graph.ops, graph.results, lambda op: op.is_view).bytes_held(sizes)
    inside = {op: max((peaks[g] for g in op.called_graphs), default=0) for op in graph.ops}
    return max((held[op] + inside[op] for op in graph.ops), default=0)
