"""An op's requirements, for a back end that makes the checks in its own code."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.ops.elementwise import GREATER, GREATER_EQUAL, LESS, LESS_EQUAL, NOT_EQUAL
from graphc_schema.types import DType


def _comparison(
    definition: OpDef, compare: Callable[[int, int], bool]
) -> Callable[[Symbolic, int], Symbolic]:
    def method(self: Symbolic, bound: int) -> Symbolic:
        low, high = self.dtype.bounds
        if low <= bound <= high:
            return self.compared(definition, bound)
        return self.always(compare(low, bound))

    return method


class Symbolic(ABC):
    """Stands in for the operand in a requirement's test, which so spells itself out. A subclass
    also has `&` and `|`."""

    dtype: DType

    @abstractmethod
    def compared(self, definition: OpDef, bound: int) -> Symbolic:
        """The bound fits the dtype."""

    @abstractmethod
    def always(self, truth: bool) -> Symbolic: ...

    __lt__ = _comparison(LESS, operator.lt)
    __le__ = _comparison(LESS_EQUAL, operator.le)
    __gt__ = _comparison(GREATER, operator.gt)
    __ge__ = _comparison(GREATER_EQUAL, operator.ge)
    __ne__ = _comparison(NOT_EQUAL, operator.ne)  # type: ignore[assignment]


def failure_of(op: Op, requirement: Requirement, value: int, bits: int = 64) -> Fault:
    """`value` is the element that broke the requirement, cast to a signed integer of `bits`."""
    is_unsigned = op.operands[requirement.operand].info.dtype.is_unsigned
    return requirement.failure(value % 2**bits if is_unsigned else value)
