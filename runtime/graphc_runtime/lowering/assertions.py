"""Removes the assertions, and all that only they need, for a target that cannot stop a run."""

from collections.abc import Sequence

from graphc_runtime.lowering.dead_code import remove_dead_code
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import ASSERT


def remove_assertions(ir: Ir) -> tuple[Ir, list[Op]]:
    """Also gives the assertions. The result has no dead code, so each of its sites has outputs."""
    graphs = callees_first(ir.main)
    assertions = [op for graph in graphs for op in graph.ops if op.definition is ASSERT]
    return remove_dead_code(_Remover(ir).run() if assertions else ir), assertions


class _Remover(Rewriter):
    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        return () if op.definition is ASSERT else super().rewrite_op(op, copy)
