"""Whether a graph is linear in some of its inputs, as a rule must be to be transposed."""

from __future__ import annotations

from collections.abc import Sequence

from graphc.transforms.rules import RULED, TRANSPOSES
from graphc.transforms.state import Transforms
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.precision import RECOMPUTED, UNDEFINED

_LINEAR = {ops.ADD, ops.SUBTRACT, ops.NEGATIVE, ops.WHERE, ops.STOP_GRADIENT, RECOMPUTED, UNDEFINED}


def nonlinear_op(shared: Transforms, graph: Graph, inputs: Sequence[Tensor]) -> Op | None:
    """One that shows that it is not. A graph with a rule of its own is taken at its word."""

    def search() -> Op | None:
        reached = shared.flow.reached(graph.ops, inputs)
        for op in graph.ops:
            if not (site := op.site) and not _is_linear(op, [x in reached for x in op.operands]):
                return op
            for branch, callee in enumerate(op.called_graphs):
                assert site
                given = [own for own, outer in site.bindings(branch) if outer in reached]
                if isinstance(site, LoopSite):
                    carries = zip(site.parts.carried, site.finals, strict=True)
                    given += [own for own, final in carries if final in reached]
                is_open = given and callee not in shared.stated
                if is_open and (found := nonlinear_op(shared, callee, given)):
                    return found
        return None

    return shared.once((graph, nonlinear_op, *inputs), search)


def _is_linear(op: Op, moves: Sequence[bool]) -> bool:
    if not any(moves) or op.definition in _LINEAR:
        return True
    if op.definition in (ops.MULTIPLY, MATMUL):
        return not all(moves)
    if op.definition is ops.DIVIDE:
        return not moves[1]
    if op.definition is ops.CAST:
        return op.output.info.dtype.is_float
    return op.definition in TRANSPOSES or not (op.is_elementwise or op.definition in RULED)
