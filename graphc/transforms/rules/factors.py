"""Derivatives of the orthogonal factors of matrices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphc.transforms.rules.kinds import Push, Tangent, sum_of
from graphc.transforms.rules.systems import symmetric_tangent
from graphc_schema.composites.linear.factors import epsilon
from graphc_schema.composites.linear.systems import as_column, as_row, identity_like
from graphc_schema.composites.terms import Term
from graphc_schema.ops.creation import EYE
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ABS, EQUAL
from graphc_schema.ops.linear import factors as ops
from graphc_schema.ops.linear.systems import DIAGONAL, SOLVE_TRIANGULAR
from graphc_schema.ops.precision import UNDEFINED
from graphc_schema.ops.shaping import TRIL, TRIU
from graphc_schema.types import DType
from graphc_schema.types.sizes import typical

# Values that lie closer than this many units of their last place count as one repeated value.
_REPEATED = 16


def _in_f32(rule: Callable[..., Sequence[Term]]) -> Tangent:
    """The rule takes the tangent, the operand and the results."""

    def widened(step: Push, a: Term, **attrs: Any) -> Sequence[Term]:
        dtype = DType.F32 if a.dtype.is_half else a.dtype
        terms = (term.cast(dtype) for term in (step.t, a, *step.results))
        return [tangent.cast(a.dtype) for tangent in rule(*terms)]

    return widened


def _over(t: Term, divisor: Term, is_zero: Term | None = None) -> Term:
    """Where the divisor is 0, whatever needs the quotient has no derivative that this can give."""
    is_zero = is_zero or divisor.apply(EQUAL, 0)
    return (t / divisor.unless(is_zero, 1)).unless(is_zero, t.apply(UNDEFINED))


def _over_pairs(t: Term, divisor: Term, is_zero: Term | None = None) -> Term:
    """A vector does not turn towards itself."""
    return _over(t, divisor, is_zero).unless(identity_like(t, DType.BOOL), 0)


def _over_gaps(t: Term, values: Term) -> Term:
    gaps, size = as_row(values) - as_column(values), values.apply(ABS)
    noise = (as_row(size) + as_column(size)) * (_REPEATED / 2 * epsilon(t.dtype))
    return _over_pairs(t, gaps, gaps.apply(ABS) <= noise)


def _qr(t: Term, a: Term, q: Term, r: Term) -> list[Term]:
    k, columns = q.shape[-1], a.info.rank - 1
    identity = t.build(EYE, n=k, dtype=t.dtype)
    moved = t.slice(columns, 0, k) @ r.slice(columns, 0, k).apply(SOLVE_TRIANGULAR, identity)
    within = q.mT @ moved
    below = within.apply(TRIL, k=-1)
    turn = below - below.mT
    return [q @ (turn - within) + moved, (q.mT @ t - turn @ r).apply(TRIU)]


def _eigh(t: Term, a: Term, values: Term, vectors: Term) -> list[Term]:
    within = vectors.mT @ symmetric_tangent(t, a) @ vectors
    return [within.apply(DIAGONAL), vectors @ _over_gaps(within, values)]


def _svd(t: Term, a: Term, u: Term, s: Term, vh: Term) -> list[Term]:
    moved = t @ vh.mT
    within = u.mT @ moved
    alike = _over_gaps((within + within.mT) * 0.5, s)
    against = _over_pairs((within - within.mT) * 0.5, as_row(s) + as_column(s))
    du, dvh = u @ (alike + against), (alike - against).mT @ vh
    if a.shape[-2] != s.shape[-1]:
        du += _over(moved - u @ within, as_row(s))
    if a.shape[-1] != s.shape[-1]:
        dvh += _over(u.mT @ t - within @ vh, as_column(s))
    return [du, within.apply(DIAGONAL), dvh]


def _pinv(t: Term, a: Term, inverse: Term) -> list[Term]:
    """Golub and Pereyra's formula for a constant rank, with square products of the short side."""
    if typical(a.shape[-2]) < typical(a.shape[-1]):
        return [_pinv(t.mT, a.mT, inverse.mT)[0].mT]
    moved = inverse @ t
    square = moved.mT - moved - inverse @ a @ moved.mT
    return [square @ inverse + inverse @ inverse.mT @ (t.mT - t.mT @ a @ inverse)]


def _least_squares(step: Push, a: Term, b: Term, rtol: float | None) -> Term:
    """The same formula, times `b`."""
    (da, db), x, inverse = step.tangents, step.result, a.apply(ops.PINV, rtol=rtol)
    if not da:
        return inverse @ sum_of([db])
    free = da.mT @ (inverse.mT @ x)
    pull = inverse.mT @ (da.mT @ (b - a @ x)) - da @ x - a @ free
    return inverse @ sum_of([pull, db]) + free


TANGENTS: dict[OpDef, Tangent] = {
    ops.QR: _in_f32(_qr),
    ops.EIGH: _in_f32(_eigh),
    ops.SVD: _in_f32(_svd),
    ops.PINV: _in_f32(_pinv),
    ops.LEAST_SQUARES: _least_squares,
}
