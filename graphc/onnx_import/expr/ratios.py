"""Sizes that pass through floats, as in `floor(height * 0.5)`, and come out as formulas."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from math import isfinite
from typing import Any

from graphc.onnx_import.expr.demands import holds, known, surely
from graphc_runtime.semantics.size_arithmetic import size_result
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import Truth, maximum

_LARGEST_TERM = 1 << 10
_SCALING = (
    *(ops.ADD, ops.SUBTRACT, ops.NEGATIVE, ops.ABS, ops.MAXIMUM, ops.MINIMUM, ops.CLIP, ops.RELU),
    *(ops.EQUAL, ops.NOT_EQUAL, ops.LESS, ops.LESS_EQUAL, ops.GREATER, ops.GREATER_EQUAL),
)
"""The ops that can work on the tops alone, once the bottoms are alike."""


@dataclass(frozen=True, eq=False)
class Ratio:
    """The float nearest to `top / bottom * (1 + drift)`, where the `proviso` holds. The drift is
    that of a factor such as 0.6, which is only close to its fraction."""

    top: Dim
    bottom: Dim
    dtype: DType
    drift: Fraction = Fraction()
    proviso: Truth = True

    @property
    def is_exact(self) -> bool:
        return not self.drift and isinstance(self.bottom, int) and self.bottom.bit_count() == 1

    def rounded(self, sign: int) -> Dim | None:
        """Down for 1 and up for -1. Within the proviso, rounding to a float reaches no integer that
        the fraction does not. Only the drift can make it miss one."""
        misses = sign * self.drift <= -Fraction(1, 2 << self.dtype.precision)
        if misses or (self.drift and not surely(self.top >= 0)) or not holds(self.proviso):
            return None
        return (self.top + (self.bottom - 1) * (sign < 0)) // self.bottom


def ratio_result(
    definition: OpDef, items: Sequence[Any], dtype: DType
) -> Ratio | Dim | Truth | None:
    """Of an elementwise op that takes or gives floats. None if it cannot be followed."""
    x = items[0]
    if definition is ops.CAST and isinstance(x, Ratio) and dtype.is_integer:
        whole = x.rounded(1)
        return whole if whole is None else maximum(whole, 0) - maximum(-x.top, 0) // x.bottom
    own = next((x.dtype for x in items if isinstance(x, Ratio) and dtype is DType.BOOL), dtype)
    if own not in (DType.F32, DType.F64) or (definition is ops.CAST and own is not dtype):
        return None
    if definition is ops.CAST and isinstance(x, Size):
        return _small(Ratio(x, 1, dtype))
    if definition is ops.CAST and isinstance(x, Ratio) and x.is_exact:
        return _small(replace(x, dtype=dtype))
    if definition in (ops.FLOOR, ops.CEIL):
        whole = x.rounded(1 if definition is ops.FLOOR else -1)
        return None if whole is None else Ratio(whole, 1, dtype)
    operands = [_operand(item, own) for item in items if item is not None]
    if len(given := [x for x in operands if x]) < len(operands):
        return None
    proviso = reduce(operator.and_, (x.proviso for x in given))
    if definition in (ops.MULTIPLY, ops.DIVIDE):
        x, y = given
        if definition is ops.DIVIDE:
            if not surely(y.top > 0):
                return None
            y = Ratio(y.bottom, y.top, own, 1 / (1 + y.drift) - 1)
        return _small(Ratio(x.top * y.top, x.bottom * y.bottom, own, x.drift + y.drift, proviso))
    if definition not in _SCALING or not all(x.is_exact for x in given):
        return None
    bottom = reduce(maximum, (x.bottom for x in given))
    tops = (x.top * (bottom // x.bottom) for x in given)
    top: Any = size_result(definition, [x if x is None else next(tops) for x in items], known())
    if dtype is DType.BOOL:
        return top if holds(proviso) else None
    return _small(Ratio(top, bottom, own, proviso=proviso))


def _operand(item: object, dtype: DType) -> Ratio | None:
    """A second rounding is not followed."""
    if isinstance(item, Ratio):
        return item if item.is_exact else None
    if not isinstance(item, float) or not isfinite(item):
        return None
    if not (near := Fraction(item).limit_denominator(_LARGEST_TERM)):
        return Ratio(0, 1, dtype) if item == 0 else None
    drift = Fraction(item) / near - 1
    is_simple = abs(drift) <= Fraction(1, 1 << dtype.precision)
    return Ratio(near.numerator, near.denominator, dtype, drift) if is_simple else None


def _small(x: Ratio) -> Ratio:
    limit = 1 << (x.dtype.precision - 1)
    return replace(x, proviso=x.proviso & (x.top < limit) & (x.top > -limit))
