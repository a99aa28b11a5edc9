"""The bits of a float by exact arithmetic, which cannot see a NaN's sign or payload."""

import math
from collections.abc import Iterator

from graphc_schema.composites.terms import Builder, Expansion, Term
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    ABS,
    BITCAST,
    EQUAL,
    FLOOR_DIVIDE,
    ISINF,
    ISNAN,
    MAXIMUM,
    REMAINDER,
    SIGNBIT,
)
from graphc_schema.types import DType

_SIGNED = {2: DType.I16, 4: DType.I32, 8: DType.I64}


class _Layout:
    """Of a float dtype. `real` and `whole` are the dtypes to compute in."""

    def __init__(self, dtype: DType) -> None:
        is_wide = dtype is DType.F64
        self.real, self.whole = (DType.F64, DType.I64) if is_wide else (DType.F32, DType.I32)
        self.sign = -(1 << 8 * dtype.itemsize - 1)
        self.one = 1 << dtype.precision - 1
        """In the exponent's field."""
        self.exponents = -self.sign // self.one
        self.infinity = (self.exponents - 1) * self.one
        self.least_normal = 2.0 ** (2 - self.exponents // 2)

    def steps(self) -> Iterator[int]:
        """Some of them add up to any exponent, and 2 to the power of each is finite."""
        largest = self.exponents // 4
        yield from (largest, largest)
        yield from (largest >> shift for shift in range(largest.bit_length()))


def _bits_of(build: Builder, x: Term) -> Term:
    layout = _Layout(x.dtype)
    real = x.cast(layout.real)
    size = real.apply(ABS)
    unit, bits = size.like(layout.least_normal), build.scalar(0, layout.whole)
    for step in layout.steps():
        larger = unit * 2.0**step
        fits = larger <= size
        unit, bits = unit.unless(fits, larger), bits.unless(fits, bits + step * layout.one)
    # The leading digit of a normal number adds the 1 that its exponent still lacks.
    bits = bits + (size / unit * layout.one).cast(layout.whole)
    bits = bits.unless(size.apply(ISINF), layout.infinity)
    bits = bits.unless(size.apply(ISNAN), layout.infinity + layout.one // 2)
    return bits.unless(real.apply(SIGNBIT), bits + layout.sign)


def _float_of(build: Builder, x: Term, dtype: DType) -> Term:
    layout = _Layout(dtype)
    signed = x.cast(_SIGNED[dtype.itemsize]).cast(layout.whole)
    bits = signed.unless(signed < 0, signed - layout.sign)
    exponent, fraction = bits.apply(FLOOR_DIVIDE, layout.one), bits.apply(REMAINDER, layout.one)
    digits = fraction.unless(exponent > 0, fraction + layout.one).cast(layout.real)
    unit, rest = digits.like(layout.least_normal), (exponent - 1).apply(MAXIMUM, 0)
    for step in layout.steps():
        fits = rest >= step
        unit, rest = unit.unless(fits, unit * 2.0**step), rest.unless(fits, rest - step)
    size = (digits / layout.one * unit).unless(bits.apply(EQUAL, layout.infinity), math.inf)
    size = size.unless(bits > layout.infinity, math.nan)
    return size.unless(signed < 0, -size).cast(dtype)


def _bitcast(build: Builder, x: Term, dtype: DType) -> Term:
    return _float_of(build, x, dtype) if dtype.is_float else _bits_of(build, x).cast(dtype)


FALLBACKS: dict[OpDef, Expansion] = {BITCAST: _bitcast}
