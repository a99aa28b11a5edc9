"""A device cannot stop in the middle of a program, so each check becomes part of a status.

After a failure, the ops go on with whatever values there are, which XLA keeps within their
buffers, and a loop that might not end makes no more trips. Unlike the transform `Checked`, this
knows of padding and of replicas that stand by, and can leave out all but one bit of the status.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from graphc_runtime.analysis.requirements import Symbolic, failure_of
from graphc_runtime.backends.jax.padding import Padding
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ops import elementwise
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.types import Dim, DType, Size

_NO_CHECK = -1
_COMPARISONS = {
    elementwise.LESS: jnp.less,
    elementwise.LESS_EQUAL: jnp.less_equal,
    elementwise.GREATER: jnp.greater,
    elementwise.GREATER_EQUAL: jnp.greater_equal,
    elementwise.NOT_EQUAL: jnp.not_equal,
}


class Status(NamedTuple):
    passed: Array
    record: Array | None
    """The number of the first check that failed, the value that it failed on, and those of the
    sizes that data decides."""

    def only_if(self, is_taken: Array) -> Status:
        """For code that must also run where it is not taken, to no effect."""
        return self._replace(passed=self.passed & is_taken)


class Check(NamedTuple):
    op: Op
    route: tuple[Op, ...]
    """The sites around the op, from the inside out."""
    demand: Requirement | Size | None
    """A size must fit its capacity. None is that all replicas have come to a collective."""

    def placed(self, fault: Fault) -> Fault:
        return reduce(located, (self.op, *self.route), fault)


class Failure(NamedTuple):
    check: Check
    value: int
    sizes: Mapping[str, int]

    @property
    def fault(self) -> Fault:
        """Of a requirement."""
        op, _, requirement = self.check
        assert isinstance(requirement, Requirement)
        return self.check.placed(failure_of(op, requirement, self.value, sizes=self.sizes))

    @staticmethod
    def of(record: Sequence[int], checks: Sequence[Check]) -> Failure | None:
        """None for a replica that has passed, or was only stopped because of another."""
        number, value, *found = record
        if number == _NO_CHECK:
            return None
        names = checks[number].op.graph.ir.sizes.found
        return Failure(checks[number], value, dict(zip(names, found, strict=True)))


class _Tested(Symbolic):
    def __init__(self, values: Array, dtype: DType, padding: Padding) -> None:
        self.values, self.dtype, self._padding = values, dtype, padding

    def _truths(self, values: Array) -> _Tested:
        return _Tested(values, DType.BOOL, self._padding)

    def compared(self, definition: OpDef, bound: Dim) -> _Tested:
        x = self.values
        if isinstance(bound, int):
            return self._truths(_COMPARISONS[definition](x, jnp.asarray(bound, x.dtype)))
        x = jnp.minimum(x, DType.I64.bounds[1]) if self.dtype is DType.U64 else x
        length = self._padding.length(bound)
        return self._truths(_COMPARISONS[definition](x.astype(jnp.int64), length))

    def always(self, truth: bool) -> _Tested:
        return self._truths(jnp.full(self.values.shape, truth))

    def __and__(self, other: _Tested) -> _Tested:
        return self._truths(self.values & other.values)

    def __or__(self, other: _Tested) -> _Tested:
        return self._truths(self.values | other.values)


class Checker:
    def __init__(self, padding: Padding, checks: list[Check], keeps_record: bool) -> None:
        """Adds each check that it makes to `checks`."""
        self.padding, self._checks = padding, checks
        record = jnp.full(2 + len(padding.found), _NO_CHECK) if keeps_record else None
        self.status = Status(jnp.bool_(True), record)
        """At the op that is being traced."""
        self.route: tuple[Op, ...] = ()

    def require(self, op: Op, requirement: Requirement, operand: Array) -> None:
        if not operand.size:
            return
        info = op.operands[requirement.operand].info
        holds = requirement.holds(_Tested(operand, info.dtype, self.padding)).values
        holds = self.padding.filled(holds, info.shape, True).ravel()
        first = None if self.status.record is None else operand.ravel()[holds.argmin()]
        self.add(op, requirement, holds.all(), first)

    def find(self, op: Op, values: Mapping[Size, Array | int]) -> None:
        """Gives sizes their values, all at once."""
        padding, found = self.padding, {}
        for size, value in values.items():
            value, capacity = jnp.asarray(value, jnp.int64), padding.capacity(size)
            if padding.may_outgrow(size):
                self.add(op, size, value <= capacity, value)
            found[str(size)] = jnp.clip(value, 0, capacity)
        padding.found = padding.found | found

    def add(
        self, op: Op, demand: Requirement | Size | None, holds: Array, value: Array | None = None
    ) -> None:
        passed, record = self.status
        if record is not None:
            value = jnp.int64(0) if value is None else value.astype(jnp.int64)
            own = jnp.stack([jnp.int64(len(self._checks)), value, *self.padding.found.values()])
            record = jnp.where(passed & ~holds, own, record)
        self._checks.append(Check(op, self.route, demand))
        self.status = Status(passed & holds, record)
