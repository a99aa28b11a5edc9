"""Checks of many elements. Vectors find out whether any is at fault, and only then is it sought."""

from __future__ import annotations

from collections.abc import Hashable

from graphc_runtime.analysis.effects import is_proved
from graphc_runtime.analysis.requirements import Symbolic
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.checks import checked
from graphc_runtime.backends.native.emit.regions import only_if
from graphc_runtime.backends.native.emitters.reductions import reduced
from graphc_runtime.backends.native.kernels.amounts import amount, possibly
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import interval_of

_MOST_CHECKED_IN_TURN = 32


class _Formula(Symbolic):
    """`terms` tells apart the tests of one value."""

    def __init__(self, value: Value, terms: Hashable = ()) -> None:
        self.value, self.dtype, self.terms = value, value.dtype, terms

    def compared(self, definition: OpDef, bound: Dim) -> _Formula:
        x, (low, high) = self.value, self.dtype.bounds
        if isinstance(bound, int):
            return _Formula(
                applied(definition, DType.BOOL, x, Value.filled(bound, x.dtype)),
                (definition, bound),
            )
        if x.dtype is DType.U64:
            x = applied(ops.MINIMUM, x.dtype, x, Value.filled(DType.I64.bounds[1], x.dtype))
        least, most = interval_of(bound)
        dtype = x.dtype if low <= least and most <= high else DType.I64
        pair = (applied(ops.CAST, dtype, y) for y in (x, Value.counting(bound)))
        return _Formula(applied(definition, DType.BOOL, *pair), (definition, bound))

    def always(self, truth: bool) -> _Formula:
        return _Formula(Value.filled(truth, DType.BOOL, self.value.shape), truth)

    def _joined(self, definition: OpDef, other: _Formula) -> _Formula:
        value = applied(definition, DType.BOOL, self.value, other.value)
        return _Formula(value, (definition, self.terms, other.terms))

    def __and__(self, other: _Formula) -> _Formula:
        return self._joined(ops.LOGICAL_AND, other)

    def __or__(self, other: _Formula) -> _Formula:
        return self._joined(ops.LOGICAL_OR, other)


def screened(build: Builder, requirement: Requirement, value: Value) -> Value:
    """As `checked`. What is the same on every trip of a loop is screened before it."""
    if is_proved(build.op, requirement, build.ranges):
        return value
    if not (build.machine.vector_bytes and possibly(amount(value.size) > _MOST_CHECKED_IN_TURN)):
        return checked(build, requirement, value)
    value = build.computed(value)
    holds, tensor = requirement.holds(_Formula(value)), build.op.operands[requirement.operand]
    if (done := (tensor, holds.terms, build.block)) in build.hoisted:
        return value
    build.hoisted[done] = value
    loop = build.outermost_loop_around(value)
    with build.inside(build.blocks[loop.depth - 1] if loop else build.block):
        all_hold = reduced(build, holds.value, Reduction(ops.MINIMUM, range(value.rank)))
    with only_if(build, applied(ops.LOGICAL_NOT, DType.BOOL, all_hold)):
        checked(build, requirement, value)
    check = build.block.statements[-1]
    check.cost = 1
    build.checks.add(check)
    return value
