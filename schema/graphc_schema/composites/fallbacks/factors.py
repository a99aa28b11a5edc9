"""Orthogonal factors by loops whose trips all have one shape: Householder's reflections under
masks, and Jacobi's rotations of many pairs at once."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from graphc_schema.composites.linear.factors import epsilon
from graphc_schema.composites.linear.norms import euclidean, greatest
from graphc_schema.composites.linear.systems import MATRIX_AXES, as_column, as_row, identity_like
from graphc_schema.composites.terms import Builder, Expansion, Term, counter, in_f32
from graphc_schema.ops.creation import EYE, IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ABS, EQUAL, MAXIMUM, REMAINDER, SIGNBIT, SQRT
from graphc_schema.ops.indexing import TAKE, TAKE_ALONG_AXIS
from graphc_schema.ops.linear.factors import EIGH, NEARLY_LARGEST, QR, SVD
from graphc_schema.ops.reductions import ANY_OF, ARGSORT, CUMSUM, SUM
from graphc_schema.ops.shaping import TRIL, TRIU
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import minimum

# Most matrices take about ten. After the patient ones, what is small beside the whole is let be.
_PATIENT_SWEEPS = 16
_MOST_SWEEPS = 100
_SLIGHT = 0.01


def _identity(like: Term, rows: Dim, columns: Dim) -> Term:
    eye = like.build(EYE, n=rows, m=columns, dtype=like.dtype)
    return eye.broadcast_to((*like.shape[:-2], rows, columns))


def _sum_of(x: Term, mask: Term, axis: int) -> Term:
    return x.unless(~mask, 0).apply(SUM, axis=axis, keepdims=True)


def _signs(x: Term) -> Term:
    """The sign of a zero counts too."""
    return x.like(1).unless(x.apply(SIGNBIT), -1)


def _finite(a: Term) -> tuple[Term, Term]:
    """With zeros for each matrix that is not finite. Also NaN for each of those, and else 0."""
    taint = (a - a).apply(SUM, axis=MATRIX_AXES, keepdims=True)
    return a.unless(~taint.apply(EQUAL, 0), 0), taint


def _householder(a: Term) -> tuple[Term, Term]:
    build, (m, n) = a.build, a.shape[-2:]
    k = minimum(m, n)
    rows, columns, places = (
        counter(build, m, 0, 2),
        counter(build, n, 1, 2),
        counter(build, k, 1, 2),
    )

    def eliminate(j: Term, r: Term, reflectors: Term) -> list[Term]:
        is_pivot, is_current = rows.apply(EQUAL, j), columns.apply(EQUAL, j)
        column = r.apply(TAKE, j.reshape([1]), axis=-1)
        head, tail = _sum_of(column, is_pivot, -2), column.unless(rows <= j, 0)
        peak = greatest(tail.apply(ABS), -2)
        is_done = peak.apply(EQUAL, 0)
        # In this unit, even subnormal numbers give a reflection that is orthogonal.
        unit = peak.apply(MAXIMUM, head.apply(ABS)).unless(is_done, 1)
        alpha, tail = head / unit, tail / unit
        beta = -_signs(head) * (alpha * alpha + _sum_of(tail * tail, rows > j, -2)).apply(SQRT)
        v = (tail / (alpha - beta)).unless(is_pivot, 1).unless(is_done, 0)
        r = _reflected(r, v).unless(is_current & is_pivot, (beta * unit).unless(is_done, head))
        return [r.unless(is_current & (rows > j), 0), reflectors.unless(places.apply(EQUAL, j), v)]

    identity = _identity(a, m, k)
    r, reflectors = build.loop(k, [a, identity], eliminate)

    def accumulate(trip: Term, q: Term) -> list[Term]:
        return [_reflected(q, reflectors.apply(TAKE, (k - 1 - trip).reshape([1]), axis=-1))]

    return build.loop(k, [identity], accumulate)[0], r.slice(r.info.rank - 2, 0, k)


def _reflected(x: Term, v: Term) -> Term:
    """`v` is a column with a 1 in it, or is 0."""
    squares = (v * v).apply(SUM, axis=-2, keepdims=True).apply(MAXIMUM, 1)
    return x - v * (2 / squares * (v * x).apply(SUM, axis=-2, keepdims=True))


@in_f32
def _qr(build: Builder, a: Term) -> list[Term]:
    a, taint = _finite(a)
    q, r = _householder(a)
    return [q + taint, r.apply(TRIU) + taint]


class _Turn(NamedTuple):
    """For each index, the rotation that mixes it with its partner."""

    cosine: Term
    sine: Term

    def of(self, x: Term, partners: Term, axis: int) -> Term:
        """As a correction, which keeps thousands of small rotations from adding up a bias."""
        spread = as_row if axis == -1 else as_column
        sine, half_tangent = spread(self.sine), spread(self.sine / (1 + self.cosine))
        return x - sine * (x.apply(TAKE, partners, axis=axis) + half_tangent * x)

    def after(self, other: "_Turn") -> "_Turn":
        cosine = self.cosine * other.cosine - self.sine * other.sine
        sine = self.sine * other.cosine + self.cosine * other.sine
        # Half a turn more only changes signs.
        return _Turn(cosine.apply(ABS), sine.unless(cosine < 0, -sine))


def _towards(x: Term, y: Term, is_idle: Term) -> _Turn:
    """The rotation by the arctangent of `y / x`."""
    is_idle = is_idle | y.apply(EQUAL, 0)
    unit = x.apply(ABS).apply(MAXIMUM, y.apply(ABS))
    x, y = (x.apply(ABS) / unit).unless(is_idle, 1), (y.unless(x < 0, -y) / unit).unless(is_idle, 0)
    length = (x * x + y * y).apply(SQRT)
    return _Turn(x / length, y / length)


def _diagonal(a: Term) -> Term:
    return a.unless(~identity_like(a, DType.BOOL), 0).apply(SUM, axis=-1)


def _off_diagonal(a: Term) -> Term:
    return a.unless(identity_like(a, DType.BOOL), 0)


def _peak(a: Term) -> Term:
    """With one axis in place of the matrix's two."""
    return greatest(greatest(a.apply(ABS), -1).reshape(a.shape[:-1]), -1)


def _exceeds(x: Term, part: Term | float, first: Term, second: Term) -> Term:
    """Whether it is above that part of the geometric mean of two others, and far from underflow."""
    mean = first.apply(ABS).apply(SQRT) * second.apply(ABS).apply(SQRT)
    return x.apply(ABS) > mean * part + 2.0 ** (x.dtype.precision - x.dtype.overflow.bit_length())


def _round(number: Term, a: Term, v: Term, u: Term | None = None, *, level: Term) -> list[Term]:
    """Rotates each index `i` with `number - i`. Without `u`, the matrix is symmetric. `level` is
    how far it is from diagonal."""
    n, eps = a.shape[-1], epsilon(a.dtype)
    indices = a.build(IOTA, length=n)
    partners = (number + n - indices).apply(REMAINDER, n)
    is_pair = as_column(partners).apply(EQUAL, indices) & ~identity_like(a, DType.BOOL)
    # The block of each index is [[w, x], [y, z]].
    w, x = _diagonal(a), a.unless(~is_pair, 0).apply(SUM, axis=-1)
    z, y = (term.apply(TAKE, partners, axis=-1) for term in (w, x))
    is_idle = ~_exceeds(x.apply(ABS).apply(MAXIMUM, y.apply(ABS)), eps, w, z)
    gap, off = z - w, x + y
    if u:
        c, s = to_symmetric = _towards(w + z, x - y, is_idle)
        gap, off = c * gap + s * off, c * off - s * gap
    # Between two copies of a repeated value, a wide turn for little gain would undo the sweep.
    waits = ~_exceeds(off, level * _SLIGHT, w, z) & (off.apply(ABS) > gap.apply(ABS) * _SLIGHT)
    # Of the two angles that clear the block, the smaller. The partner's must be its negative.
    off = off.unless(gap.apply(EQUAL, 0) & (indices > partners), -off)
    double = _towards(gap, off, is_idle | waits)
    cosine = ((1 + double.cosine) * 0.5).apply(SQRT)
    right = _Turn(cosine, double.sine / (2 * cosine))
    left = right.after(to_symmetric) if u else right
    a = left.of(right.of(a, partners, -1), partners, -2)
    is_clear = ~is_idle & ~(waits & _exceeds(off, eps, w, z))
    rotated = [a.unless(is_pair & as_column(is_clear), 0), right.of(v, partners, -1)]
    return [*rotated, left.of(u, partners, -1)] if u else rotated


def _jacobi(a: Term, *, is_symmetric: bool) -> tuple[Term, Term, Term]:
    """`u`, `d` and `v`, such that `a @ v` is `u * d`; NaN if that does not converge. A sweep of as
    many rounds as rows brings each pair together once."""
    build, n, eps = a.build, a.shape[-1], epsilon(a.dtype)

    def unfinished(a: Term, noise: Term) -> Term:
        d, off = _diagonal(a), _off_diagonal(a)
        matters = _exceeds(off, eps, as_column(d), as_row(d)) & (off.apply(ABS) > as_row(noise))
        return matters.apply(ANY_OF, axis=MATRIX_AXES, keepdims=True)

    def sweep(number: Term, noise: Term, a: Term, *vectors: Term) -> Sequence[Term]:
        size = _peak(a)
        level = _peak(_off_diagonal(a)) / size.unless(size.apply(EQUAL, 0), 1)
        rotated = build.loop(n, [a, *vectors], partial(_round, level=level))
        return [noise.unless(number >= _PATIENT_SWEEPS, size * eps), *rotated]

    def goes_on(noise: Term, a: Term, *vectors: Term) -> Term:
        return unfinished(a, noise).apply(ANY_OF)

    noise = a.like(0).broadcast_to((*a.shape[:-2], 1))
    vectors = [_identity(a, n, n)] * (1 if is_symmetric else 2)
    noise, a, *vectors = build.loop(_MOST_SWEEPS, [noise, a, *vectors], sweep, goes_on)
    a, *vectors = (x.unless(unfinished(a, noise), math.nan) for x in (a, *vectors))
    return vectors[-1], _diagonal(a), vectors[0]


def _scale_for(a: Term) -> Term:
    """A power of two that takes a matrix away from the ends of its dtype's range."""
    step, size = 2.0 ** (a.dtype.overflow.bit_length() // 2), euclidean(a, MATRIX_AXES)
    return a.like(1).unless(size < 1, step).unless(size > step * (step / 16), 2.0**-16)


def _in_order(keys: Term, *matrices: Term, descending: bool) -> list[Term]:
    """The keys as a row, and the columns of each matrix."""
    order = as_row(keys.apply(ARGSORT, descending=descending))
    return [x.apply(TAKE_ALONG_AXIS, order, axis=-1) for x in (as_row(keys), *matrices)]


def _leading_signs(columns: Term) -> Term:
    sizes = columns.apply(ABS)
    is_large = sizes >= greatest(sizes, -2) * NEARLY_LARGEST
    is_first = is_large & (is_large.cast(columns.dtype).apply(CUMSUM, axis=-2) < 2)
    return _signs(_sum_of(columns, is_first, -2))


@in_f32
def _eigh(build: Builder, a: Term) -> list[Term]:
    a, taint = _finite(a.apply(TRIL))
    scale = _scale_for(a)
    _, values, v = _jacobi((a + a.apply(TRIL, k=-1).mT) * scale, is_symmetric=True)
    values, v = _in_order(values, v, descending=False)
    return [(values / scale + taint).reshape(a.shape[:-1]), v * _leading_signs(v) + taint]


@in_f32
def _svd(build: Builder, a: Term) -> list[Term]:
    """Reflections first make the matrix square, from both sides where only a run knows which of
    them is the longer."""
    a, taint = _finite(a)
    (m, n), scale = a.shape[-2:], _scale_for(a)
    core, left, right = a * scale, None, None
    if m != minimum(m, n) or m == n:
        left, core = _householder(core)
    if n != minimum(m, n):
        right, core = _householder(core.mT)
        core = core.mT
    u, d, v = _jacobi(core, is_symmetric=False)
    s, u, v = _in_order(d.apply(ABS), u * as_row(_signs(d)), v, descending=True)
    u, v = left @ u if left else u, right @ v if right else v
    signs = _leading_signs(v) + taint
    return [u * signs, (s / scale + taint).reshape(d.shape), (v * signs).mT]


FALLBACKS: dict[OpDef, Expansion] = {QR: _qr, EIGH: _eigh, SVD: _svd}
