"""Systems of linear equations: by `lu` and `substitute`, and those by a loop over columns."""

import math
from collections.abc import Sequence

from graphc_schema.composites.linear.systems import (
    MATRIX_AXES,
    as_column,
    as_row,
    identity_like,
    per_matrix,
    positions,
    triangle,
)
from graphc_schema.composites.terms import Builder, Expansion, Term, counter, in_f32
from graphc_schema.ops import elementwise
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ABS, EQUAL, NOT_EQUAL
from graphc_schema.ops.indexing import TAKE, TAKE_ALONG_AXIS
from graphc_schema.ops.linear import systems as ops
from graphc_schema.ops.reductions import ALL_OF, ARGMAX, PROD, SUM
from graphc_schema.types import DType, product


def _taint(x: Term, axis: Sequence[int] = MATRIX_AXES) -> Term:
    """0 where all along the axes is finite, and else NaN."""
    return (x - x).apply(SUM, axis=axis)


def _row(a: Term, k: Term) -> Term:
    return as_row(a.apply(TAKE, k, axis=-2))


def _column(a: Term, k: Term) -> Term:
    return as_column(a.apply(TAKE, k, axis=-1))


def _rows(a: Term, order: Term) -> Term:
    if order.info.rank == 1:
        return a.apply(TAKE, order, axis=-2)
    return a.build(TAKE_ALONG_AXIS, a, as_column(order), axis=-2)


def _lu(build: Builder, a: Term) -> Sequence[Term]:
    rows, columns = positions(a)

    def eliminate(k: Term, a: Term, order: Term) -> list[Term]:
        best = _column(a, k).apply(ABS).unless(rows < k, -1).apply(ARGMAX, axis=-2, keepdims=True)
        at_k, at_best = rows.apply(EQUAL, k), rows.apply(EQUAL, best)
        row, number = (build(TAKE_ALONG_AXIS, x, best, axis=-2) for x in (a, order))
        a = a.unless(at_best, _row(a, k)).unless(at_k, row)
        order = order.unless(at_best, _row(order, k)).unless(at_k, number)
        pivot = _column(row, k)
        factors = _column(a, k) / pivot.unless(pivot.apply(EQUAL, 0), 1)
        rest = a.unless(columns > k, a - factors * row).unless(columns.apply(EQUAL, k), factors)
        return [a.unless(rows > k, rest), order]

    factors, order = build.loop(a.shape[-1], [a, rows.broadcast_to((*a.shape[:-1], 1))], eliminate)
    return factors, order.reshape(a.shape[:-1])


def _substitute(build: Builder, a: Term, b: Term, lower: bool, unit_diagonal: bool) -> Term:
    n = a.shape[-1]
    rows = counter(build, n, 0, 2)

    def step(trip: Term, x: Term) -> list[Term]:
        k = trip if lower else (n - 1) - trip
        column, row = _column(a, k), _row(x, k)
        if not unit_diagonal:
            row = row / _row(column, k)
            x = x.unless(rows.apply(EQUAL, k), row)
        return [x.unless(rows > k if lower else rows < k, x - column * row)]

    return build.loop(n, [b], step)[0]


def _try_cholesky(build: Builder, a: Term) -> Sequence[Term]:
    rows, columns = positions(a)

    def step(k: Term, factor: Term) -> list[Term]:
        column = _column(a, k) - factor @ _row(factor, k).mT
        root = _row(column, k).apply(elementwise.SQRT)
        column = (column / root).unless(rows.apply(EQUAL, k), root)
        return [factor.unless(columns.apply(EQUAL, k) & (rows >= k), column)]

    [factor] = build.loop(a.shape[-1], [a.like(0).broadcast_to(a.shape)], step)
    taint = _taint(triangle(a, "lower"))
    is_definite = (factor.apply(ops.DIAGONAL) > 0).apply(ALL_OF, axis=-1)
    factor = identity_like(a).unless(per_matrix(is_definite), factor) - per_matrix(taint)
    return factor, is_definite | taint.apply(elementwise.ISNAN)


def _solve_each(a: Term, b: Term, part: str, transposed: bool) -> tuple[Term, Term]:
    """With a `b` for each `a`. Also gives the matrices whose diagonals were divided by."""
    build = a.build
    if part != "all":
        lower = (part == "lower") != transposed
        return build(ops.SUBSTITUTE, a.mT if transposed else a, b, lower=lower), a
    factors, order = build.apply_all(ops.LU, a)
    if not transposed:
        x = build(ops.SUBSTITUTE, factors, _rows(b, order), lower=True, unit_diagonal=True)
        return build(ops.SUBSTITUTE, factors, x), factors
    x = build(ops.SUBSTITUTE, factors.mT, b, lower=True)
    x = build(ops.SUBSTITUTE, factors.mT, x, unit_diagonal=True)
    numbers = build(IOTA, length=a.shape[-1])
    places = as_row(order).apply(EQUAL, as_column(numbers)).cast(DType.I64) * numbers
    return _rows(x, places.apply(SUM, axis=-1)), factors


def _try_solve(build: Builder, a: Term, b: Term, part: str, transposed: bool) -> Sequence[Term]:
    """The systems that share a matrix become more columns of one."""
    shape = ops.TRY_SOLVE.infer([a.info, b.info], {})[1][0].shape
    rank, sizes = len(shape), (1,) * (len(shape) - a.info.rank) + a.shape[:-2]
    shared = [axis for axis, size in enumerate(sizes) if size == 1]
    axes = [*(axis for axis in range(rank - 1) if axis not in shared), *shared, rank - 1]
    moved = b.broadcast_to(shape).transpose(axes)
    columns = product(moved.shape[-len(shared) - 1 :])
    x, divisors = _solve_each(a, moved.reshape((*a.shape[:-1], columns)), part, transposed)
    x = x.reshape(moved.shape).transpose([axes.index(axis) for axis in range(rank)])
    taint = _taint(triangle(a, part))
    is_regular = divisors.apply(ops.DIAGONAL).apply(NOT_EQUAL, 0).apply(ALL_OF, axis=-1)
    is_regular |= taint.apply(elementwise.ISNAN)
    x = x - (as_row(_taint(b, [-2])) + per_matrix(taint))
    return x.like(0).unless(per_matrix(is_regular), x), is_regular.broadcast_to(shape[:-2])


def _pivots(build: Builder, a: Term) -> tuple[Term, Term]:
    """The determinant is the product of the first and the second's last axis."""
    factors, order = build.apply_all(ops.LU, a)
    rows, columns = positions(a)
    inversions = ((as_column(order) > as_row(order)) & (rows < columns)).apply(
        SUM, axis=MATRIX_AXES
    )
    parity = inversions.apply(elementwise.BITWISE_AND, 1).cast(a.dtype)
    return 1 - 2 * parity - _taint(a), factors.apply(ops.DIAGONAL)


def _sign_and_log(unit: Term, pivots: Term) -> Sequence[Term]:
    # Adding 0 makes -0 into 0.
    sign = unit * pivots.apply(elementwise.SIGN).apply(PROD, axis=-1) + 0
    return sign, pivots.apply(ABS).apply(elementwise.LOG).apply(SUM, axis=-1) * unit.apply(ABS)


def _det(build: Builder, a: Term) -> Term:
    """The plain product is the more exact, unless it has left the range of floats on its way."""
    unit, pivots = _pivots(build, a)
    plain, (sign, log) = unit * pivots.apply(PROD, axis=-1), _sign_and_log(unit, pivots)
    size = plain.apply(ABS)
    return (sign * log.apply(elementwise.EXP)).unless((size > 0) & (size < math.inf), plain)


FALLBACKS: dict[OpDef, Expansion] = {
    ops.TRY_SOLVE: _try_solve,
    ops.TRY_CHOLESKY: _try_cholesky,
    ops.DET: in_f32(_det),
    ops.SLOGDET: in_f32(lambda build, a: _sign_and_log(*_pivots(build, a))),
    ops.LU: _lu,
    ops.SUBSTITUTE: _substitute,
}
