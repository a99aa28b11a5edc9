"""Derivatives of the solvers of linear systems, and of functions of matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from graphc.transforms.rules.kinds import (
    Back,
    Parts,
    Push,
    Tangent,
    Transpose,
    sum_of,
    summed_to,
)
from graphc_schema.composites.linear.factors import epsilon
from graphc_schema.composites.linear.systems import (
    MATRIX_AXES,
    identity_like,
    per_matrix,
    solved,
    top_right,
    triangle,
    upper_blocks,
)
from graphc_schema.composites.terms import Builder, Term, counter, in_f32
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ABS, COS, EQUAL, STOP_GRADIENT
from graphc_schema.ops.linear import systems as ops
from graphc_schema.ops.precision import UNDEFINED
from graphc_schema.ops.reductions import SUM
from graphc_schema.ops.shaping import CONCAT, FLIP, TRIL

_WORST_ERROR = 0.01


def _solve_back(step: Back, a: Term, b: Term, part: str, transposed: bool) -> Parts:
    return [None, lambda: summed_to(solved(a, step.g, part, transposed=not transposed), b.shape)]


def _solve(step: Push, a: Term, b: Term, part: str, transposed: bool) -> Sequence[Term | None]:
    da, db = step.tangents
    if da:
        da = triangle(da, part)
        db = sum_of([db, (da.mT if transposed else da) @ -step.result])
    return [db and solved(a, db, part, transposed=transposed), None]


def symmetric_tangent(t: Term, a: Term) -> Term:
    """That of the symmetric matrix whose lower triangle an op reads in `a`. Where `a` is that
    matrix, its two triangles move together, and so share a gradient."""
    size, skew = (x.apply(ABS).apply(SUM, axis=MATRIX_AXES, keepdims=True) for x in (a, a - a.mT))
    is_whole = skew <= size * math.sqrt(epsilon(a.dtype))
    return (t.apply(TRIL) + t.apply(TRIL, k=-1).mT).unless(is_whole, (t + t.mT) * 0.5)


def _cholesky(step: Push, a: Term) -> Sequence[Term | None]:
    factor = step.result
    inner = solved(factor, solved(factor, symmetric_tangent(step.t, a), "lower").mT, "lower")
    return [factor @ (inner.apply(TRIL) * (1 - 0.5 * identity_like(a))), None]


def _small_cofactors(a: Term) -> Term:
    """Of 2 or 3 rows, where polynomials are both quicker and right to any order."""
    if a.shape[-1] == 2:
        return a.apply(FLIP, axis=MATRIX_AXES) * (2 * identity_like(a) - 1)

    def rolled(*steps: int) -> Term:
        x = a
        for axis, by in enumerate(steps, a.info.rank - 2):
            x = a.build(CONCAT, x.slice(axis, by, 3 - by), x.slice(axis, 0, by), axis=axis)
        return x

    return rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1)


def _cofactors(a: Term) -> Term:
    """They are `det(a) * inv(a).T`, unless `a` is singular. But for any `b = a + u @ v.T`, the
    adjugate of `a` is `det(a) * inv(b) + det(b) * inv(b) @ u @ v.T @ inv(b)`. A `v` without a
    pattern makes `b` regular, or else the rank is so low that all cofactors are 0. Their
    own slopes are then unknown."""
    if (n := a.shape[-1]) in (2, 3):
        return _small_cofactors(a)
    det, numbers = per_matrix(a.apply(ops.DET)), counter(a.build, n, 0, 2).cast(a.dtype) + 1
    size = a.apply(STOP_GRADIENT).apply(ABS).apply(SUM, axis=MATRIX_AXES, keepdims=True) / (n * n)
    v = (numbers * numbers).apply(COS)
    u = v * size.like(0).unless(det.apply(EQUAL, 0), size.unless(size.apply(EQUAL, 0), 1))
    b = a + u * v.mT
    mending = per_matrix(b.apply(ops.DET)) * solved(b, v, transposed=True) * solved(b, u).mT
    inverse, is_regular = a.build.apply_all(ops.TRY_SOLVE, b, identity_like(a))
    condition = (inverse.mT * b).apply(ABS).apply(SUM, axis=MATRIX_AXES)
    has_digits = is_regular & (condition < _WORST_ERROR / epsilon(a.dtype))
    moved = (
        (a - a.apply(STOP_GRADIENT)).apply(UNDEFINED).apply(SUM, axis=MATRIX_AXES, keepdims=True)
    )
    return det * inverse.mT + mending + moved.unless(per_matrix(has_digits), 0)


@in_f32
def _det(build: Builder, a: Term, da: Term) -> Term:
    return (_cofactors(a) * da).apply(SUM, axis=MATRIX_AXES)


@in_f32
def _log_det(build: Builder, a: Term, da: Term) -> Term:
    inverse, is_regular = build.apply_all(ops.TRY_SOLVE, a, identity_like(a))
    slopes = inverse.mT.unless(~per_matrix(is_regular), math.nan)
    return (slopes * da).apply(SUM, axis=MATRIX_AXES)


def _expm_slope(step: Push, a: Term, direction: Term) -> Term:
    """The op is a block of an `expm`, so its slope is a block of that one's."""
    if not (da := step.tangents[0]):
        return a.apply(ops.EXPM_SLOPE, step.or_zeros(1, a))
    tangent = upper_blocks(da, step.or_zeros(1, a))
    return top_right(upper_blocks(a, direction).apply(ops.EXPM_SLOPE, tangent), a)


TRANSPOSES: dict[OpDef, Transpose] = {
    ops.TRY_SOLVE: _solve_back,
    ops.EXPM_SLOPE: lambda step, a, direction: [None, lambda: a.mT.apply(ops.EXPM_SLOPE, step.g)],
}
TANGENTS: dict[OpDef, Tangent] = {
    ops.TRY_SOLVE: _solve,
    ops.TRY_CHOLESKY: _cholesky,
    ops.DET: lambda step, a: _det(step.build, a, step.t),
    ops.SLOGDET: lambda step, a: [None, _log_det(step.build, a, step.t)],
    ops.EXPM: lambda step, a: a.apply(ops.EXPM_SLOPE, step.t),
    ops.EXPM_SLOPE: _expm_slope,
}
