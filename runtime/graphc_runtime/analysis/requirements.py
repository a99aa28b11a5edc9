"""An op's requirements, for a back end that makes the checks in its own code."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef, Requirement
from graphc_schema.ops.elementwise import GREATER, GREATER_EQUAL, LESS, LESS_EQUAL, NOT_EQUAL
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import found_in


def _comparison(
    definition: OpDef, compare: Callable[[int, int], bool]
) -> Callable[[Symbolic, Dim], Symbolic]:
    def method(self: Symbolic, bound: Dim) -> Symbolic:
        low, high = self.dtype.bounds
        if isinstance(bound, Size) or low <= bound <= high:
            return self.compared(definition, bound)
        return self.always(compare(low, bound))

    return method


class Symbolic(ABC):
    """Stands in for the operand in a requirement's test, which so spells itself out. A subclass
    also has `&` and `|`."""

    dtype: DType

    @abstractmethod
    def compared(self, definition: OpDef, bound: Dim) -> Symbolic:
        """A number fits the dtype. A size only fits `i64`."""

    @abstractmethod
    def always(self, truth: bool) -> Symbolic: ...

    __lt__ = _comparison(LESS, operator.lt)
    __le__ = _comparison(LESS_EQUAL, operator.le)
    __gt__ = _comparison(GREATER, operator.gt)
    __ge__ = _comparison(GREATER_EQUAL, operator.ge)
    __ne__ = _comparison(NOT_EQUAL, operator.ne)  # type: ignore[assignment]


def failure_of(
    op: Op, requirement: Requirement, value: int, bits: int = 64, sizes: Mapping[str, int] = {}
) -> Fault:
    """`value` is the element that broke the requirement, cast to a signed integer of `bits`, in a
    run with these sizes. The message names any that they lack."""
    if sizes and sizes.keys() >= found_in([op.attrs, [x.info.shape for x in op.operands]]):
        [requirement] = (r for r in op.requirements_at(sizes) if r.operand == requirement.operand)
    is_unsigned = op.operands[requirement.operand].info.dtype.is_unsigned
    return requirement.failure(value % 2**bits if is_unsigned else value)
