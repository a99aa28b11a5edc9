"""The bits of a float by exact arithmetic, which cannot see a NaN's sign or payload."""

import math
from collections.abc import Iterator

from graphc_schema.composites.terms import Builder, Expansion, Term
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    ABS,
    BITCAST,
    ISINF,
    ISNAN,
    LEFT_SHIFT,
    RIGHT_SHIFT,
    SIGNBIT,
)
from graphc_schema.types import DType

_SIGNED = {2: DType.I16, 4: DType.I32, 8: DType.I64}


class _Layout:
    """Of a float dtype. `real` and `whole` are the dtypes to compute in."""

    def __init__(self, dtype: DType) -> None:
        is_wide = dtype is DType.F64
        self.real, self.whole = (DType.F64, DType.I64) if is_wide else (DType.F32, DType.I32)
        self.fraction_bits = dtype.precision - 1
        self.exponents = 1 << 8 * dtype.itemsize - dtype.precision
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
    unit, exponent = size.like(layout.least_normal), build.scalar(0, layout.whole)
    for step in layout.steps():
        larger = unit * 2.0**step
        fits = larger <= size
        unit, exponent = unit.unless(fits, larger), exponent.unless(fits, exponent + step)
    is_infinite, is_nan = size.apply(ISINF), size.apply(ISNAN)
    digits = (size / unit).unless(is_infinite, 1).unless(is_nan, 1.5) * 2.0**layout.fraction_bits
    exponent = exponent.unless(is_infinite | is_nan, layout.exponents - 2)
    top = exponent.unless(real.apply(SIGNBIT), exponent - layout.exponents)
    # The leading digit of a normal number adds the 1 that its exponent still lacks.
    return top.apply(LEFT_SHIFT, layout.fraction_bits) + digits.cast(layout.whole)


def _float_of(build: Builder, x: Term, dtype: DType) -> Term:
    layout = _Layout(dtype)
    bits = x.cast(_SIGNED[dtype.itemsize]).cast(layout.whole)
    top = bits.apply(RIGHT_SHIFT, layout.fraction_bits)
    exponent = top.unless(top < 0, top + layout.exponents)
    digits = bits - top.apply(LEFT_SHIFT, layout.fraction_bits)
    fraction = digits.cast(layout.real) * 2.0**-layout.fraction_bits
    unit, rest = fraction.like(layout.least_normal), exponent - 1
    for step in layout.steps():
        fits = rest >= step
        unit, rest = unit.unless(fits, unit * 2.0**step), rest.unless(fits, rest - step)
    finite = fraction.unless(exponent > 0, fraction + 1) * unit
    special = fraction.like(math.inf).unless(digits > 0, math.nan)
    size = finite.unless(exponent >= layout.exponents - 1, special)
    return size.unless(top < 0, -size).cast(dtype)


def _bitcast(build: Builder, x: Term, dtype: DType) -> Term:
    return _float_of(build, x, dtype) if dtype.is_float else _bits_of(build, x).cast(dtype)


FALLBACKS: dict[OpDef, Expansion] = {BITCAST: _bitcast}
