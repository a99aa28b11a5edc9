"""Which tensors of a graph can stay formulas, because that computes nothing twice."""

from __future__ import annotations

from collections import Counter

from graphc_runtime.analysis.effects import unproved_requirements
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.indexing import SLICE


def fusible_tensors(graph: Graph) -> set[Tensor]:
    """A tensor qualifies if it is read once, or only by elementwise ops that end up in one formula,
    or in slices that do not add up to more than itself. A single number gains nothing by the
    latter, and what is checked has to be computed first."""
    results = Counter(graph.results)
    fusible: set[Tensor] = set()
    ends: dict[Op, Op] = {}

    def consider(tensor: Tensor) -> None:
        readers = tensor.consumers
        if results[tensor]:
            qualifies = results[tensor] == 1 and not readers
        elif (len(readers) > 1 and tensor.info.size == 1) or _is_checked(tensor):
            qualifies = False
        elif all(op.definition is SLICE for op in readers):
            qualifies = (
                sum(op.output.info.typical_size for op in readers) <= tensor.info.typical_size
            )
        elif all(op.is_elementwise for op in readers):
            qualifies = len({ends[op] for op in readers}) == 1
        else:
            qualifies = len(readers) == 1 == readers[0].operands.count(tensor)
        if qualifies:
            fusible.add(tensor)

    for op in reversed(graph.ops):
        for tensor in op.outputs:
            consider(tensor)
        ends[op] = op
        if op.is_elementwise and op.output in fusible:
            reader = next(iter(op.output.consumers), None)
            if reader and reader.is_elementwise and reader.output.info.size == op.output.info.size:
                ends[op] = ends[reader]
    for tensor in graph.inputs:
        consider(tensor)
    return fusible


def _is_checked(tensor: Tensor) -> bool:
    return any(
        op.operands[requirement.operand] is tensor
        for op in tensor.consumers
        for requirement in unproved_requirements(op)
    )
