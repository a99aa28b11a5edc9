"""Fourier transforms along any axis, from the unscaled ones along the last."""

from collections.abc import Sequence

from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import SQRT
from graphc_schema.ops.linear import fourier as ops
from graphc_schema.ops.shaping import CONCAT
from graphc_schema.types import Dim
from graphc_schema.types.sizes import minimum


def has_twin(build: Builder, n: Dim) -> Term:
    """Whether each term of a real signal's half spectrum also stands for its conjugate. The others
    are real."""
    terms = build(IOTA, length=n // 2 + 1)
    return (terms > 0) & (terms < (n + 1) // 2)


def with_length(x: Term, n: Dim) -> Term:
    """Cuts the last axis, or pads it with zeros."""
    *batch, length = x.shape
    if (kept := minimum(length, n)) != length:
        x = x.slice(len(batch), 0, kept)
    if kept == n:
        return x
    zeros = x.like(0).broadcast_to((*batch, n - kept))
    return x.build(CONCAT, x, zeros, axis=len(batch)).reshape((*batch, n))


def _along(
    primitive: OpDef, parts: Sequence[Term], axis: int, length: Dim, **attrs: Dim
) -> list[Term]:
    rows = (with_length(part.swapped(axis, -1), length) for part in parts)
    return [y.swapped(axis, -1) for y in parts[0].build.apply_all(primitive, *rows, **attrs)]


def _scaled(parts: list[Term], n: Dim, norm: str, direction: str) -> list[Term]:
    """`norm` names the direction that divides by `n`."""
    if norm not in (direction, "ortho"):
        return parts
    count = parts[0].like(n)
    return [part / (count.apply(SQRT) if norm == "ortho" else count) for part in parts]


def _pair(re: Term, im: Term | None) -> list[Term]:
    return [re, im.reshape(re.shape) if im else re.like(0).broadcast_to(re.shape)]


def _fft(
    build: Builder, re: Term, im: Term | None, n: Dim | None, axis: int, norm: str
) -> list[Term]:
    n = n or re.shape[axis]
    return _scaled(_along(ops.DFT, _pair(re, im), axis, n), n, norm, "forward")


def _ifft(
    build: Builder, re: Term, im: Term | None, n: Dim | None, axis: int, norm: str
) -> list[Term]:
    """Exchanging the parts, before and after, reverses the direction."""
    n = n or re.shape[axis]
    return _scaled(_along(ops.DFT, _pair(re, im)[::-1], axis, n)[::-1], n, norm, "backward")


def _rfft(build: Builder, x: Term, n: Dim | None, axis: int, norm: str) -> list[Term]:
    n = n or x.shape[axis]
    return _scaled(_along(ops.REAL_DFT, [x], axis, n), n, norm, "forward")


def _irfft(build: Builder, re: Term, im: Term, n: Dim | None, axis: int, norm: str) -> list[Term]:
    n = n or 2 * (re.shape[axis] - 1)
    signal = _along(ops.HERMITIAN_DFT, _pair(re, im), axis, n // 2 + 1, n=n)
    return _scaled(signal, n, norm, "backward")


EXPANSIONS: dict[OpDef, Expansion] = {
    ops.FFT: in_f32(_fft),
    ops.IFFT: in_f32(_ifft),
    ops.RFFT: in_f32(_rfft),
    ops.IRFFT: in_f32(_irfft),
}
