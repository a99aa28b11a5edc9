"""Derivatives of the elementwise ops."""

from __future__ import annotations

import math

from graphc.transforms.rules.kinds import Slopes
from graphc_schema.composites.terms import Term
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.precision import RECOMPUTED, UNDEFINED

FLAT = frozenset(
    {ops.FLOOR, ops.CEIL, ops.ROUND, ops.SIGN, ops.FLOOR_DIVIDE, ops.STOP_GRADIENT, ops.SENSITIVITY}
)
"""The ops through which no gradient passes, although their results may be floats."""


def _same(g: Term, *others: Term, **attrs: object) -> Term:
    return g


def _only(g: Term, condition: Term) -> Term:
    return g.build(ops.WHERE, condition, g, g.like(0))


def _share(g: Term, own: Term, other: Term, result: Term) -> Term:
    return _only(g.unless(own.apply(ops.EQUAL, other), g * 0.5), own.apply(ops.EQUAL, result))


def _by_base(g: Term, x: Term, y: Term, result: Term) -> Term:
    return g * y * x.apply(ops.POW, (y - 1).unless(y.apply(ops.EQUAL, 0), 0))


def _by_exponent(g: Term, x: Term, y: Term, result: Term) -> Term:
    is_zero = x.apply(ops.EQUAL, 0)
    return g * result.unless(is_zero, 0) * x.unless(is_zero, 1).apply(ops.LOG)


def _above(x: Term, low: Term | None, high: Term) -> Term:
    return (x.apply(ops.MAXIMUM, low) if low else x) > high


def _unless_above(g: Term, x: Term, low: Term | None, high: Term | None) -> Term:
    return g.unless(_above(x, low, high), 0) if high else g


def _within(g: Term, x: Term, low: Term | None, high: Term | None, result: Term) -> Term:
    passed = _unless_above(g, x, low, high)
    return passed.unless(x < low, 0) if low else passed


def _over_length(x: Term, length: Term) -> Term:
    """0 at the origin, as the slope of `abs` is."""
    return x / length.unless(length.apply(ops.EQUAL, 0), 1)


def _turning(across: Term, along: Term) -> Term:
    length = across.apply(ops.HYPOT, along)
    return _over_length(_over_length(across, length), length)


def _weight(x: Term, y: Term) -> Term:
    """The part of `exp(x)` in `exp(x) + exp(y)`, also for two equal infinities."""
    return (x - y).unless(x.apply(ops.ISINF) & x.apply(ops.EQUAL, y), 0).apply(ops.SIGMOID)


def _silu(g: Term, x: Term, result: Term) -> Term:
    return g * (x.apply(ops.SIGMOID) + result * (-x).apply(ops.SIGMOID))


def _tanh(g: Term, x: Term, y: Term) -> Term:
    """In the tails `y` rounds to 1, and the slope is had from `x`."""
    size = y.apply(ops.ABS)
    tail = (-2 * x.apply(ops.ABS)).apply(ops.EXP) * (1 + size).apply(ops.SQUARE)
    return g * _one_less_square(y).unless(size > 0.5, tail)


def _one_less_square(x: Term) -> Term:
    return (1 - x) * (1 + x)


SLOPES: dict[OpDef, Slopes] = {
    ops.ADD: [_same, _same],
    ops.SUBTRACT: [_same, lambda g, *_: -g],
    ops.MULTIPLY: [lambda g, x, y, z: g * y, lambda g, x, y, z: g * x],
    ops.DIVIDE: [lambda g, x, y, z: g / y, lambda g, x, y, z: -(g / y) * z],
    ops.REMAINDER: [_same, lambda g, x, y, z: -g * x.apply(ops.FLOOR_DIVIDE, y)],
    ops.FMOD: [_same, lambda g, x, y, z: g * ((z - x) / y).apply(ops.ROUND)],
    ops.POW: [_by_base, _by_exponent],
    **{op: [_share, lambda g, x, y, z: _share(g, y, x, z)] for op in (ops.MAXIMUM, ops.MINIMUM)},
    ops.WHERE: [None, lambda g, c, *_: _only(g, c), lambda g, c, *_: g.unless(c, 0)],
    ops.CLIP: [
        _within,
        lambda g, x, low, high, y: _only(_unless_above(g, x, low, high), x < low),
        lambda g, x, low, high, y: _only(g, _above(x, low, high)),
    ],
    ops.CAST: [_same],
    RECOMPUTED: [_same, None],
    UNDEFINED: [lambda g, *_: g.apply(UNDEFINED)],
    ops.NEGATIVE: [lambda g, x, y: -g],
    ops.ABS: [lambda g, x, y: g * x.apply(ops.SIGN)],
    ops.SQUARE: [lambda g, x, y: g * (2 * x)],
    ops.SQRT: [lambda g, x, y: g / (2 * y)],
    ops.RSQRT: [lambda g, x, y: g * (-0.5 * y / x)],
    ops.EXP: [lambda g, x, y: g * y],
    ops.EXPM1: [lambda g, x, y: g * x.apply(ops.EXP)],
    ops.LOG: [lambda g, x, y: g / x],
    ops.LOG1P: [lambda g, x, y: g / (x + 1)],
    ops.SIN: [lambda g, x, y: g * x.apply(ops.COS)],
    ops.COS: [lambda g, x, y: -g * x.apply(ops.SIN)],
    ops.TAN: [lambda g, x, y: g * (1 + y * y)],
    ops.TANH: [_tanh],
    ops.ARCSIN: [lambda g, x, y: g / _one_less_square(x).apply(ops.SQRT)],
    ops.ARCCOS: [lambda g, x, y: -g / _one_less_square(x).apply(ops.SQRT)],
    ops.ARCTAN: [lambda g, x, y: g / (1 + x * x)],
    ops.SINH: [lambda g, x, y: g * x.apply(ops.COSH)],
    ops.COSH: [lambda g, x, y: g * x.apply(ops.SINH)],
    ops.ARCSINH: [lambda g, x, y: g / y.apply(ops.COSH)],
    ops.ARCCOSH: [lambda g, x, y: g / y.apply(ops.SINH)],
    ops.ARCTANH: [lambda g, x, y: g / _one_less_square(x)],
    ops.ERF: [lambda g, x, y: g * (2 / math.sqrt(math.pi)) * (-x * x).apply(ops.EXP)],
    ops.LOG2: [lambda g, x, y: g / math.log(2) / x],
    ops.LOG10: [lambda g, x, y: g / math.log(10) / x],
    ops.ERFC: [lambda g, x, y: g * (-2 / math.sqrt(math.pi)) * (-x * x).apply(ops.EXP)],
    ops.LGAMMA: [lambda g, x, y: g * x.apply(ops.DIGAMMA)],
    ops.DIGAMMA: [lambda g, x, y: g * x.apply(ops.POLYGAMMA, n=1)],
    ops.POLYGAMMA: [lambda g, x, y, n: g * x.apply(ops.POLYGAMMA, n=n + 1)],
    ops.HYPOT: [
        lambda g, x, y, z: g * _over_length(x, z),
        lambda g, x, y, z: g * _over_length(y, z),
    ],
    ops.ARCTAN2: [lambda g, y, x, z: g * _turning(x, y), lambda g, y, x, z: -g * _turning(y, x)],
    ops.LOGADDEXP: [lambda g, x, y, z: g * _weight(x, y), lambda g, x, y, z: g * _weight(y, x)],
    ops.RELU: [lambda g, x, y: _only(g, y > 0)],
    ops.SIGMOID: [lambda g, x, y: g * (y * (-x).apply(ops.SIGMOID))],
    ops.SILU: [_silu],
    ops.SOFTPLUS: [lambda g, x, y: g * x.apply(ops.SIGMOID)],
}
