"""Finds the sizes for which an op breaks a requirement, whatever the data."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from graphc.compiler.static.statics import Statics
from graphc_runtime.analysis.ranges import likely_range_of
from graphc_runtime.semantics.evaluator import Budget, compute_definition
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.limits import STATIC_BYTES, STATIC_WORK
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array, DType
from graphc_schema.types.sizes import Condition, Sizes, Truth, implies, pinned
from graphc_schema.types.sizes.proofs import refuted, witness

_DEEPEST = 32
_LARGEST_TRIED = 64


def check_for_all_sizes(op: Op, statics: Statics, known: Truth) -> None:
    """The range of an operand proves a requirement, or points to a witness. Computing the operand
    there, and at a few small sizes, shows a failure. What neither settles is checked in the run."""
    from graphc_runtime.semantics.kernels.kernel import check_requirement

    if Findings().involve(op):
        return
    for number, requirement in enumerate(op.requirements):
        operand = op.operands[requirement.operand]
        if not _follows_from_sizes(operand, statics):
            continue
        ends = likely_range_of(operand, statics.source)
        claim = ends is not None and requirement.holds(ends) | (operand.info.size <= 0)
        if implies(known, claim):
            continue
        for sizes, reason in _suspects(op.graph.ir.sizes, known, claim):
            if (values := _value_at(operand, statics, sizes)) is not None:
                try:
                    check_requirement(op.requirements_at(sizes)[number], values)
                except Fault as fault:
                    raise refuted(fault, known, reason, sizes) from None


def _suspects(sizes: Sizes, known: Truth, claim: Truth) -> Iterator[tuple[dict[str, int], Truth]]:
    """Each with the claim that it breaks, where that is the cause."""
    if isinstance(claim, Condition) and (found := witness(known, claim)):
        yield found, claim
    examples = sizes.examples(known.margins if isinstance(known, Condition) else ())
    for count, example in enumerate(examples):
        if example and (not count or max(example.values()) <= _LARGEST_TRIED):
            yield example, False


def _follows_from_sizes(root: Tensor, statics: Statics) -> bool:
    """By a few ops, from sizes and from constants that come from no file."""
    level = {root}
    for _ in range(_DEEPEST):
        sources, level = [*map(statics.source, level)], set()
        for tensor in sources:
            op = tensor.producer
            if op and not (op.site or op.is_per_replica or Findings().involve(op)):
                level.update(op.operands)
            elif not tensor.is_constant or tensor in statics.opaque:
                return False
        if not level:
            return True
    return False


def _value_at(root: Tensor, statics: Statics, sizes: dict[str, int]) -> Array | None:
    budget = Budget(STATIC_BYTES, STATIC_WORK)

    @cache
    def value(tensor: Tensor) -> Array:
        tensor = statics.source(tensor)
        if (op := tensor.producer) is None:
            return tensor.data
        if (formula := tensor.formula) is not None:
            DType.I64.check_fits(pinned(formula, sizes))
        inputs = [value(operand) if operand else None for operand in op.inputs]
        results = compute_definition(op.definition, inputs, pinned(op.attrs, sizes), budget)
        return results[op.outputs.index(tensor)]

    try:
        return value(root)
    except Fault:
        return None
