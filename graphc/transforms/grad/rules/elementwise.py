"""Derivatives of the elementwise ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from graphc.transforms.grad.rules.step import Parts, Rule, Step, summed_to
from graphc_schema.composites.terms import Term
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.precision import RECOMPUTED

FLAT = frozenset({ops.FLOOR, ops.CEIL, ops.ROUND, ops.SIGN, ops.FLOOR_DIVIDE, ops.STOP_GRADIENT})
"""The ops through which no gradient passes, although their results may be floats."""


def _unary(chain: Callable[[Term, Term, Term], Term]) -> Rule:
    """`chain` takes the gradient, the operand and the result."""
    return lambda step, x: [lambda: chain(step.g, x, step.result)]


def _broadcasting(*chains: Callable[..., Term] | None) -> Rule:
    """Each takes the gradient, all the operands and the result."""

    def rule(step: Step, *operands: Term) -> Parts:
        def part(chain: Callable[..., Term], operand: Term) -> Term:
            return summed_to(chain(step.g, *operands, step.result), operand.shape)

        return [
            chain and partial(part, chain, x) for chain, x in zip(chains, operands, strict=True)
        ]

    return rule


def _only(g: Term, condition: Term) -> Term:
    return g.build(ops.WHERE, condition, g, g.like(0))


def _share(g: Term, own: Term, other: Term, result: Term) -> Term:
    return _only(g.unless(own.apply(ops.EQUAL, other), g * 0.5), own.apply(ops.EQUAL, result))


def _by_base(g: Term, x: Term, y: Term, result: Term) -> Term:
    return g * y * x.apply(ops.POW, (y - 1).unless(y.apply(ops.EQUAL, 0), 0))


def _by_exponent(g: Term, x: Term, y: Term, result: Term) -> Term:
    is_zero = x.apply(ops.EQUAL, 0)
    return g * result.unless(is_zero, 0) * x.unless(is_zero, 1).apply(ops.LOG)


def _clip(step: Step, x: Term, low: Term | None, high: Term | None) -> Parts:
    def raised() -> Term:
        return x.apply(ops.MAXIMUM, low) if low else x

    def below_high() -> Term:
        return step.g.unless(raised() > high, 0) if high else step.g

    return [
        lambda: summed_to(below_high().unless(x < low, 0) if low else below_high(), x.shape),
        (lambda: summed_to(_only(below_high(), x < low), low.shape)) if low else None,
        (lambda: summed_to(_only(step.g, raised() > high), high.shape)) if high else None,
    ]


def _silu(g: Term, x: Term, result: Term) -> Term:
    return g * (x.apply(ops.SIGMOID) + result * (-x).apply(ops.SIGMOID))


def _tanh(g: Term, x: Term, y: Term) -> Term:
    """In the tails `y` rounds to 1, and the slope is had from `x`."""
    size = y.apply(ops.ABS)
    tail = (-2 * x.apply(ops.ABS)).apply(ops.EXP) * (1 + size).apply(ops.SQUARE)
    return g * _one_less_square(y).unless(size > 0.5, tail)


def _one_less_square(x: Term) -> Term:
    return (1 - x) * (1 + x)


RULES: dict[OpDef, Rule] = {
    ops.ADD: _broadcasting(lambda g, *_: g, lambda g, *_: g),
    ops.SUBTRACT: _broadcasting(lambda g, *_: g, lambda g, *_: -g),
    ops.MULTIPLY: _broadcasting(lambda g, x, y, z: g * y, lambda g, x, y, z: g * x),
    ops.DIVIDE: _broadcasting(lambda g, x, y, z: g / y, lambda g, x, y, z: -(g / y) * z),
    ops.REMAINDER: _broadcasting(
        lambda g, *_: g, lambda g, x, y, z: -g * x.apply(ops.FLOOR_DIVIDE, y)
    ),
    ops.FMOD: _broadcasting(lambda g, *_: g, lambda g, x, y, z: g * ((z - x) / y).apply(ops.ROUND)),
    ops.POW: _broadcasting(_by_base, _by_exponent),
    **dict.fromkeys(
        (ops.MAXIMUM, ops.MINIMUM), _broadcasting(_share, lambda g, x, y, z: _share(g, y, x, z))
    ),
    ops.WHERE: _broadcasting(None, lambda g, c, *_: _only(g, c), lambda g, c, *_: g.unless(c, 0)),
    ops.CLIP: _clip,
    ops.CAST: lambda step, x, dtype: [lambda: step.g.cast(x.dtype)],
    RECOMPUTED: lambda step, x, exact: [lambda: summed_to(step.g, x.shape).cast(x.dtype)],
    ops.NEGATIVE: _unary(lambda g, x, y: -g),
    ops.ABS: _unary(lambda g, x, y: g * x.apply(ops.SIGN)),
    ops.SQUARE: _unary(lambda g, x, y: g * (2 * x)),
    ops.SQRT: _unary(lambda g, x, y: g / (2 * y)),
    ops.RSQRT: _unary(lambda g, x, y: g * (-0.5 * y / x)),
    ops.EXP: _unary(lambda g, x, y: g * y),
    ops.EXPM1: _unary(lambda g, x, y: g * x.apply(ops.EXP)),
    ops.LOG: _unary(lambda g, x, y: g / x),
    ops.LOG1P: _unary(lambda g, x, y: g / (x + 1)),
    ops.SIN: _unary(lambda g, x, y: g * x.apply(ops.COS)),
    ops.COS: _unary(lambda g, x, y: -g * x.apply(ops.SIN)),
    ops.TAN: _unary(lambda g, x, y: g * (1 + y * y)),
    ops.TANH: _unary(_tanh),
    ops.ARCSIN: _unary(lambda g, x, y: g / _one_less_square(x).apply(ops.SQRT)),
    ops.ARCCOS: _unary(lambda g, x, y: -g / _one_less_square(x).apply(ops.SQRT)),
    ops.ARCTAN: _unary(lambda g, x, y: g / (1 + x * x)),
    ops.SINH: _unary(lambda g, x, y: g * x.apply(ops.COSH)),
    ops.COSH: _unary(lambda g, x, y: g * x.apply(ops.SINH)),
    ops.ARCSINH: _unary(lambda g, x, y: g / y.apply(ops.COSH)),
    ops.ARCCOSH: _unary(lambda g, x, y: g / y.apply(ops.SINH)),
    ops.ARCTANH: _unary(lambda g, x, y: g / _one_less_square(x)),
    ops.ERF: _unary(lambda g, x, y: g * (2 / math.sqrt(math.pi)) * (-x * x).apply(ops.EXP)),
    ops.RELU: _unary(lambda g, x, y: _only(g, y > 0)),
    ops.SIGMOID: _unary(lambda g, x, y: g * (y * (-x).apply(ops.SIGMOID))),
    ops.SILU: _unary(_silu),
    ops.SOFTPLUS: _unary(lambda g, x, y: g * x.apply(ops.SIGMOID)),
}
