"""Systems of linear equations, and functions of matrices."""

import math
from functools import reduce

from graphc_schema.composites.terms import Builder, Expansion, Term, counter, in_f32
from graphc_schema.ops import elementwise
from graphc_schema.ops.checks import DEFINITE, REGULAR
from graphc_schema.ops.creation import EYE, IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import GATHER
from graphc_schema.ops.linear import systems as ops
from graphc_schema.ops.reductions import ANY_OF, SUM
from graphc_schema.ops.shaping import CONCAT, PAD, TRIL, TRIU
from graphc_schema.types import DType

MATRIX_AXES = (-2, -1)

# The numerator of the Pade approximant of degree 13 to `exp`, and the norm up to which that is
# exact in `f64` (Al-Mohy and Higham, 2009).
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_PADE_REACH = 4.25
_MOST_HALVINGS = 1024
_LEAST_NORMAL = {DType.F32: 2.0**-126, DType.F64: 2.0**-1022}


def identity_like(a: Term, dtype: DType | None = None) -> Term:
    return a.build(EYE, n=a.shape[-1], dtype=dtype or a.dtype)


def per_matrix(x: Term) -> Term:
    """A number for each matrix of a batch, in a shape that broadcasts over them."""
    return x.reshape((*x.shape, 1, 1)) if x.shape else x


def as_column(x: Term) -> Term:
    return x.reshape((*x.shape, 1))


def as_row(x: Term) -> Term:
    return x.reshape((*x.shape[:-1], 1, x.shape[-1]))


def positions(a: Term) -> tuple[Term, Term]:
    """The numbers of the rows and of the columns of a square matrix."""
    return counter(a.build, a.shape[-1], 0, 2), counter(a.build, a.shape[-1], 1, 2)


def triangle(a: Term, part: str) -> Term:
    return a if part == "all" else a.apply(TRIL if part == "lower" else TRIU)


def solved(a: Term, b: Term, part: str = "all", *, transposed: bool = False) -> Term:
    """Without a check."""
    return a.build.apply_all(ops.TRY_SOLVE, a, b, part=part, transposed=transposed)[0]


def _checked(check: OpDef, x: Term, flag: Term) -> Term:
    """Whatever needs the result, or its derivative, so needs the check."""
    return x.build(elementwise.WHERE, per_matrix(flag.apply(check)), x, x.like(0))


def _solve(build: Builder, a: Term, b: Term, part: str = "all") -> Term:
    is_vector = b.info.rank == 1
    results = build.apply_all(ops.TRY_SOLVE, a, as_column(b) if is_vector else b, part=part)
    x = _checked(REGULAR, *results)
    return x.reshape(x.shape[:-1]) if is_vector else x


def _solve_triangular(build: Builder, a: Term, b: Term, lower: bool, unit_diagonal: bool) -> Term:
    if unit_diagonal:
        a = a.unless(identity_like(a, DType.BOOL), 1)
    return _solve(build, a, b, "lower" if lower else "upper")


def _cholesky(build: Builder, a: Term, upper: bool) -> Term:
    factor = _checked(DEFINITE, *build.apply_all(ops.TRY_CHOLESKY, a.mT if upper else a))
    return factor.mT if upper else factor


def _matrix_power(build: Builder, a: Term, n: int) -> Term:
    if not n:
        return identity_like(a).broadcast_to(a.shape)
    wide = a.cast(DType.F32) if a.dtype.is_half else a
    squares = [wide.apply(ops.INV) if n < 0 else wide]
    while len(squares) < n.bit_length():
        squares.append(squares[-1] @ squares[-1])
    factors = (square for bit, square in enumerate(squares) if abs(n) >> bit & 1)
    return reduce(Term.__matmul__, factors).cast(a.dtype)


def _norm(a: Term) -> Term:
    """It is never 0."""
    total = a.apply(elementwise.ABS).apply(SUM, axis=MATRIX_AXES, keepdims=True)
    return total + _LEAST_NORMAL[a.dtype]


def _halvings(a: Term) -> Term:
    """How often `a` must be halved to be within reach. The norms of powers of its magnitudes ask
    for far less than its own norm where it is far from normal, and each halving costs digits."""
    norm = _norm(a)
    size = a.apply(elementwise.ABS) / norm
    row, roots = size.apply(SUM, axis=-2, keepdims=True), []
    for power in range(2, 7):
        row = row @ size
        if power >= 5:
            roots.append(_norm(row).apply(elementwise.POW, 1 / power))
    excess = norm * a.build(elementwise.MAXIMUM, *roots) / _PADE_REACH
    bits = excess.apply(elementwise.MAXIMUM, 1).apply(elementwise.LOG) / math.log(2)
    return bits.apply(elementwise.CEIL)


def _pade(a: Term) -> Term:
    one, a2 = identity_like(a), a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2

    def even(c: list[float]) -> Term:
        high = a6 @ (a6 * c[6] + a4 * c[5] + a2 * c[4])
        return high + a6 * c[3] + a4 * c[2] + a2 * c[1] + one * c[0]

    odd = a @ even(_PADE[1::2])
    return one + solved(even(_PADE[::2]) - odd, odd + odd)


def _expm(build: Builder, a: Term) -> Term:
    """By scaling and squaring. Each matrix of a batch is squared as often as it was halved."""
    halvings = _halvings(a)
    rows, columns = positions(a)

    def if_empty(side: Term, diagonal_too: Term) -> Term:
        is_filled = (side & a.apply(elementwise.NOT_EQUAL, 0)).apply(
            ANY_OF, axis=MATRIX_AXES, keepdims=True
        )
        return ~is_filled & diagonal_too

    is_known = if_empty(rows < columns, rows <= columns) | if_empty(rows > columns, rows >= columns)
    is_known &= halvings >= 0
    diagonal = as_row(a.apply(ops.DIAGONAL))

    def halved(x: Term, times: Term) -> Term:
        return x * x.like(0.5).apply(elementwise.POW, times)

    def mended(x: Term, left: Term) -> Term:
        """Of a triangular matrix the zeros are known, and the diagonal, whose digits a stiff one
        would lose."""
        known = halved(diagonal, left).apply(elementwise.EXP)
        return x.unless(is_known, known.unless(rows.apply(elementwise.NOT_EQUAL, columns), 0))

    def square(_: Term, x: Term, left: Term) -> list[Term]:
        fewer = (left - 1).apply(elementwise.MAXIMUM, 0)
        return [x.unless(left > 0, mended(x @ x, fewer)), fewer]

    start = [mended(_pade(halved(a, halvings)), halvings), halvings]
    return build.loop(_MOST_HALVINGS, start, square, lambda _, left: (left > 0).apply(ANY_OF))[0]


def upper_blocks(a: Term, corner: Term) -> Term:
    """`[[a, corner], [0, a]]`."""
    rows = (a, corner), (a.like(0).broadcast_to(a.shape), a)
    return a.build(CONCAT, *(a.build(CONCAT, *row, axis=-1) for row in rows), axis=-2)


def top_right(blocks: Term, like: Term) -> Term:
    n, last = like.shape[-1], like.info.rank - 1
    return blocks.slice(last - 1, 0, n).slice(last, n, n)


def _expm_slope(build: Builder, a: Term, direction: Term) -> Term:
    """The size of the direction must not add to the halvings."""
    size = _norm(direction)
    return top_right(_expm(build, upper_blocks(a, direction / size)), a) * size


def _diagonal(build: Builder, a: Term, offset: int) -> Term:
    *batch, rows, columns = a.shape
    if not (length := ops.diagonal_length(a.shape, offset)):
        return a.like(0).broadcast_to((*batch, 0))
    top, left = max(-offset, 0), max(offset, 0)
    if isinstance(columns, int):
        flat = a.reshape((*batch, rows * columns))
        return flat.slice(len(batch), top * columns + left, length, columns + 1)
    at = build(IOTA, length=length)
    pattern = [*((0, size, 1) for size in batch), None, None]
    return build(
        GATHER, a, *(at + first if first else at for first in (top, left)), pattern=pattern
    )


def _diag(build: Builder, v: Term, k: int) -> Term:
    if v.info.rank == 2:
        return _diagonal(build, v, k)
    v = v.apply(PAD, 0, widths=[(max(k, 0), max(-k, 0))]) if k else v
    return build(elementwise.WHERE, build(EYE, n=v.shape[0], k=k, dtype=DType.BOOL), v, v.like(0))


EXPANSIONS: dict[OpDef, Expansion] = {
    ops.SOLVE: in_f32(_solve),
    ops.SOLVE_TRIANGULAR: in_f32(_solve_triangular),
    ops.INV: in_f32(lambda build, a: _solve(build, a, identity_like(a))),
    ops.CHOLESKY: in_f32(_cholesky),
    ops.EXPM: in_f32(_expm),
    ops.EXPM_SLOPE: in_f32(_expm_slope),
    ops.MATRIX_POWER: _matrix_power,
    ops.DIAGONAL: _diagonal,
    ops.TRACE: lambda build, a, offset: _diagonal(build, a, offset).apply(SUM, axis=-1),
    ops.DIAG: _diag,
    ops.OUTER: lambda build, x, y: as_column(x) * as_row(y),
}
