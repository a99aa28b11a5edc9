"""Finds the sizes for which an op breaks a requirement, whatever the data."""

from __future__ import annotations

from graphc.compiler.static.statics import Statics
from graphc_runtime.analysis.ranges import likely_range_of
from graphc_runtime.semantics.evaluator import Budget, compute_definition
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.limits import STATIC_BYTES, STATIC_WORK
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.types import Array, DType
from graphc_schema.types.sizes import Condition, Truth, implies, pinned
from graphc_schema.types.sizes.proofs import refuted, witness


def check_for_all_sizes(op: Op, statics: Statics, known: Truth) -> None:
    """The range of an operand points to a witness, and computing it there confirms that. What has
    no range, or too wide a one, keeps its check in the run."""
    from graphc_runtime.semantics.kernels.kernel import check_requirement

    for number, requirement in enumerate(op.requirements):
        operand = op.operands[requirement.operand]
        if (ends := likely_range_of(operand, statics.source)) is None:
            continue
        claim = requirement.holds(ends) | (operand.info.size <= 0)
        if implies(known, claim):
            continue
        around = known.margins if isinstance(known, Condition) else ()
        is_open = isinstance(claim, Condition)
        sizes = witness(known, claim) if is_open else op.graph.ir.sizes.least(around)
        if sizes is None or (values := _value_at(operand, statics, sizes)) is None:
            continue
        try:
            check_requirement(op.requirements_at(sizes)[number], values)
        except Fault as fault:
            raise refuted(fault, known, claim, sizes) from None


def _value_at(root: Tensor, statics: Statics, sizes: dict[str, int]) -> Array | None:
    budget = Budget(STATIC_BYTES, STATIC_WORK)

    def value(tensor: Tensor) -> Array:
        tensor = statics.source(tensor)
        if (op := tensor.producer) is None:
            return tensor.data
        if (formula := tensor.formula) is not None and tensor.info.dtype is not DType.BOOL:
            return Data.of_numbers([pinned(formula, sizes)], tensor.info).array
        inputs = [value(operand) for operand in op.operands]
        results = compute_definition(op.definition, inputs, pinned(op.attrs, sizes), budget)
        return results[op.outputs.index(tensor)]

    try:
        return value(root)
    except Fault:
        return None
