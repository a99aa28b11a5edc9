"""Angles, lengths and hyperbolic functions, in forms that neither cancel nor overflow early."""

import math

from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops import elementwise
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    ABS,
    ARCTAN,
    COPYSIGN,
    EQUAL,
    EXP,
    EXPM1,
    ISINF,
    LOG,
    LOG1P,
    SIGN,
    SIGNBIT,
    SQRT,
)
from graphc_schema.types import DType

# From here on, `x * x + 1` is `x * x` even in f64.
_LARGE = 2.0**28


@in_f32
def _arcsin(build: Builder, x: Term) -> Term:
    return (x / ((1 - x) * (1 + x)).apply(SQRT)).apply(ARCTAN)


@in_f32
def _arccos(build: Builder, x: Term) -> Term:
    return ((1 - x) / (1 + x)).apply(SQRT).apply(ARCTAN) * 2


@in_f32
def _arctan2(build: Builder, y: Term, x: Term) -> Term:
    slope = (y / x).unless(x.apply(ISINF) & y.apply(ISINF), x.apply(SIGN) * y.apply(SIGN))
    angle = slope.unless(x.apply(EQUAL, 0) & y.apply(EQUAL, 0), y).apply(ARCTAN)
    return angle.unless(x.apply(SIGNBIT), angle + y.like(math.pi).apply(COPYSIGN, y))


@in_f32
def _hypot(build: Builder, x: Term, y: Term) -> Term:
    """Scaling by a power of two is exact, and brings the squares into range."""
    limit, factor = (2.0**400, 2.0**700) if x.dtype is DType.F64 else (2.0**40, 2.0**90)
    size = x.apply(ABS) + y.apply(ABS)
    scale = x.like(1).unless(size > limit, 1 / factor).unless(size < 1 / limit, factor)
    across, up = x * scale, y * scale
    length = (across * across + up * up).apply(SQRT) / scale
    return length.unless(x.apply(ISINF) | y.apply(ISINF), math.inf)


@in_f32
def _sinh(build: Builder, x: Term) -> Term:
    up, down = (x * 0.5).apply(EXPM1), (x * -0.5).apply(EXPM1)
    return (up - down) * 0.5 * (up + down + 2)


@in_f32
def _cosh(build: Builder, x: Term) -> Term:
    up, down = (x * 0.5).apply(EXP), (x * -0.5).apply(EXP)
    return up * 0.5 * up + down * 0.5 * down


def _logarithmic(x: Term, excess: Term) -> Term:
    """`log(1 + excess)`, where the excess tends to `2 * x`."""
    return excess.apply(LOG1P).unless(x > _LARGE, x.apply(LOG) + math.log(2))


@in_f32
def _arcsinh(build: Builder, x: Term) -> Term:
    size = x.unless(x < 0, -x)
    result = _logarithmic(size, size + size * size / (1 + (1 + size * size).apply(SQRT)))
    return result.unless(x < 0, -result)


@in_f32
def _arccosh(build: Builder, x: Term) -> Term:
    return _logarithmic(x, x - 1 + (x - 1).apply(SQRT) * (x + 1).apply(SQRT))


@in_f32
def _arctanh(build: Builder, x: Term) -> Term:
    return (x.apply(LOG1P) - (-x).apply(LOG1P)) * 0.5


EXPANSIONS: dict[OpDef, Expansion] = {
    elementwise.ARCSIN: _arcsin,
    elementwise.ARCCOS: _arccos,
    elementwise.ARCTAN2: _arctan2,
    elementwise.HYPOT: _hypot,
    elementwise.SINH: _sinh,
    elementwise.COSH: _cosh,
    elementwise.ARCSINH: _arcsinh,
    elementwise.ARCCOSH: _arccosh,
    elementwise.ARCTANH: _arctanh,
}
