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


def ratio_result(definition: OpDef, items: Sequence[Any], dtype: DType) -> Ratio | Dim | None:
    """Of an elementwise op that takes or gives floats. None if it cannot be followed."""
    x = items[0]
    if definition is ops.CAST and isinstance(x, Ratio) and dtype.is_integer:
        whole = x.rounded(1)
        return whole if whole is None else maximum(whole, 0) - maximum(-x.top, 0) // x.bottom
    if dtype not in (DType.F32, DType.F64):
        return None
    if definition is ops.CAST and isinstance(x, Size):
        return _small(Ratio(x, 1, dtype))
    if definition is ops.CAST and isinstance(x, Ratio) and x.is_exact:
        return _small(replace(x, dtype=dtype))
    if definition in (ops.FLOOR, ops.CEIL):
        whole = x.rounded(1 if definition is ops.FLOOR else -1)
        return None if whole is None else Ratio(whole, 1, dtype)
    operands = [_operand(item, dtype) for item in items if item is not None]
    if len(given := [x for x in operands if x]) < len(operands):
        return None
    proviso = reduce(operator.and_, (x.proviso for x in given))
    if all(x.bottom == 1 and x.is_exact for x in given) and definition is not ops.DIVIDE:
        tops = iter(x.top for x in given)
        top: Any = size_result(definition, [x if x is None else next(tops) for x in items], known())
        return None if top is None else _small(Ratio(top, 1, dtype, proviso=proviso))
    if definition not in (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.DIVIDE):
        return None
    x, y = given
    if definition is ops.MULTIPLY:
        top, bottom, drift = x.top * y.top, x.bottom * y.bottom, x.drift + y.drift
    elif definition is ops.DIVIDE and surely(y.top > 0):
        top, bottom, drift = x.top * y.bottom, x.bottom * y.top, (1 + x.drift) / (1 + y.drift) - 1
    elif definition is not ops.DIVIDE and x.is_exact and y.is_exact:
        sign = 1 if definition is ops.ADD else -1
        top, bottom, drift = (
            x.top * y.bottom + sign * y.top * x.bottom,
            x.bottom * y.bottom,
            x.drift,
        )
    else:
        return None
    return _small(Ratio(top, bottom, dtype, drift, proviso))


def _operand(item: Ratio | float, dtype: DType) -> Ratio | None:
    """A second rounding is not followed."""
    if isinstance(item, Ratio):
        return item if item.is_exact else None
    if not isfinite(item) or not (near := Fraction(item).limit_denominator(_LARGEST_TERM)):
        return Ratio(0, 1, dtype) if item == 0 else None
    drift = Fraction(item) / near - 1
    is_simple = abs(drift) <= Fraction(1, 1 << dtype.precision)
    return Ratio(near.numerator, near.denominator, dtype, drift) if is_simple else None


def _small(x: Ratio) -> Ratio:
    limit = 1 << (x.dtype.precision - 1)
    return replace(x, proviso=x.proviso & (x.top < limit) & (x.top > -limit))
