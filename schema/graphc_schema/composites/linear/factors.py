"""What follows from the singular values or the eigenvalues of matrices."""

from graphc_schema.composites.linear.norms import greatest, norm
from graphc_schema.composites.linear.systems import as_column
from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import MINIMUM
from graphc_schema.ops.linear import factors
from graphc_schema.ops.reductions import SUM
from graphc_schema.types import DType
from graphc_schema.types.sizes import maximum

# numpy solves in f64 whatever it is given. In f32 its formula would, for a million rows, discard
# all that is below an eighth of the greatest singular value.
_GREATEST_CUTOFF = 2.0**-15


def epsilon(dtype: DType) -> float:
    """The distance from 1 to the next number."""
    return 2.0 ** (1 - dtype.precision)


def _noise(a: Term) -> Term:
    """What rounding may leave of a singular value of 0, beside a greatest one of 1."""
    return a.like(maximum(*a.shape[-2:])) * epsilon(a.dtype)


def _divided(a: Term, s: Term, rows: Term, rtol: float | None) -> Term:
    """Each row over its singular value, or 0 where that is negligible. Beside one that has
    overflowed they all would be, so that gives NaN."""
    cutoff = _noise(a).apply(MINIMUM, _GREATEST_CUTOFF) if rtol is None else rtol
    values, first = as_column(s), as_column(greatest(s, -1))
    return (rows / values).unless(values <= first * cutoff, first - first)


@in_f32
def _pinv(build: Builder, a: Term, rtol: float | None) -> Term:
    u, s, vh = build.apply_all(factors.SVD, a)
    return vh.mT @ _divided(a, s, u.mT, rtol)


@in_f32
def _lstsq(build: Builder, a: Term, b: Term, rtol: float | None) -> Term:
    x = a.apply(factors.LEAST_SQUARES, b if b.info.rank > 1 else as_column(b), rtol=rtol)
    return x if b.info.rank > 1 else x.reshape(x.shape[:-1])


def _least_squares(build: Builder, a: Term, b: Term, rtol: float | None) -> Term:
    """Multiplying by the pseudo-inverse would leave a residual that grows with the condition."""
    u, s, vh = build.apply_all(factors.SVD, a)
    return vh.mT @ _divided(a, s, u.mT @ b, rtol)


def _matrix_rank(build: Builder, a: Term, rtol: float | None) -> Term:
    a = a.cast(DType.F32) if a.dtype.is_half else a
    s = a.apply(factors.SVDVALS)
    return (s > greatest(s, -1) * (_noise(a) if rtol is None else rtol)).apply(SUM, axis=-1)


EXPANSIONS: dict[OpDef, Expansion] = {
    factors.EIGVALSH: lambda build, a: build.apply_all(factors.EIGH, a)[0],
    factors.SVDVALS: lambda build, a: build.apply_all(factors.SVD, a)[1],
    factors.MATRIX_RANK: _matrix_rank,
    factors.PINV: _pinv,
    factors.LSTSQ: _lstsq,
    factors.LEAST_SQUARES: _least_squares,
    factors.NORM: norm,
}
