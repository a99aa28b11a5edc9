"""Real transforms from the complex one, and that from small matrix products."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from graphc_schema.composites.linear.fourier import has_twin, with_length
from graphc_schema.composites.terms import Builder, Expansion, Term, counter
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import COS, REMAINDER, SIN
from graphc_schema.ops.linear.fourier import DFT, HERMITIAN_DFT, REAL_DFT
from graphc_schema.types import Dim, DType, product

_Pair: TypeAlias = Sequence[Term]

_LARGEST_RADIX = 32
_LARGEST_MATRIX = 64


def _real_dft(build: Builder, x: Term) -> _Pair:
    n = x.shape[-1]
    spectrum = build.apply_all(DFT, x, x.like(0).broadcast_to(x.shape))
    re, im = (with_length(part, n // 2 + 1) for part in spectrum)
    return re, im.unless(~has_twin(build, n), 0)


def _hermitian_dft(build: Builder, re: Term, im: Term, n: Dim) -> Term:
    """A term and its conjugate add up to twice its real part."""
    is_single = ~has_twin(build, n)
    conjugate = (re * 2).unless(is_single, re), (im * -2).unless(is_single, 0)
    return build.apply_all(DFT, *(with_length(part, n) for part in conjugate))[0]


def _times(x: _Pair, y: _Pair) -> _Pair:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


def _roots(exponents: Term, n: int, dtype: DType) -> _Pair:
    """Powers of `exp(-2 pi i / n)`. They are constants, so a device's host computes them in f64."""
    angles = ((exponents + n // 2).apply(REMAINDER, n) - n // 2) * (-math.tau / n)
    return angles.apply(COS).cast(dtype), angles.apply(SIN).cast(dtype)


def _table(like: Term, rows: int, columns: int, n: int) -> _Pair:
    row, column = (
        counter(like.build, size, axis, 2).cast(DType.F64)
        for axis, size in enumerate((rows, columns))
    )
    return _roots(row * column, n, like.dtype)


def _by_matrix(x: _Pair, n: int) -> _Pair:
    cos, sin = _table(x[0], n, n, n)
    return x[0] @ cos - x[1] @ sin, x[0] @ sin + x[1] @ cos


def _by_convolution(x: _Pair, n: int) -> _Pair:
    """Bluestein's: since `2 j k = j^2 + k^2 - (k - j)^2`, the sum is a convolution with a chirp,
    which transforms of any longer length can compute."""
    padded = 1 << (2 * n - 1).bit_length()
    distances = counter(x[0].build, 2 * n, 1, 2).cast(DType.F64) - n
    cos, sin = _roots(distances * distances, 2 * n, x[0].dtype)
    chirp = cos.slice(1, n, n), sin.slice(1, n, n)
    signal, response = (
        _of_rows([with_length(part, padded) for part in pair], padded)
        for pair in (_times(x, chirp), (cos / padded, sin / -padded))
    )
    convolved = _of_rows(_times(signal, response)[::-1], padded)[::-1]
    return _times([part.slice(1, n, n) for part in convolved], chirp)


def _of_rows(x: _Pair, n: int) -> _Pair:
    """Cooley and Tukey's: a row is a matrix, which is transformed along each of its axes."""
    if n <= _LARGEST_MATRIX:
        return _by_matrix(x, n)
    radices = (*range(_LARGEST_RADIX, 1, -1), *range(_LARGEST_RADIX, _LARGEST_MATRIX))
    if not (radix := next((radix for radix in radices if not n % radix), 0)):
        return _by_convolution(x, n)
    rows, rest = x[0].shape[0], n // radix
    columns = _by_matrix([part.reshape((rows, radix, rest)).mT for part in x], radix)
    turned = _times(columns, _table(x[0], rest, radix, n))
    whole = _of_rows([part.mT.reshape((rows * radix, rest)) for part in turned], rest)
    return [part.reshape((rows, radix, rest)).mT.reshape((rows, n)) for part in whole]


def _dft(build: Builder, re: Term, im: Term) -> _Pair:
    *batch, n = re.shape
    assert isinstance(n, int), "a target that takes sizes has an emitter for an open length"
    rows = [part.reshape((product(batch), n)) for part in (re, im)]
    return [part.reshape(re.shape) for part in (_of_rows(rows, n) if n > 1 else rows)]


FALLBACKS: dict[OpDef, Expansion] = {
    DFT: _dft,
    REAL_DFT: _real_dft,
    HERMITIAN_DFT: _hermitian_dft,
}
