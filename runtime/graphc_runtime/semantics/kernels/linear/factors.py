"""Orthogonal factors of matrices, by numpy's LAPACK."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.factors import EIGH, NEARLY_LARGEST, QR, SVD
from graphc_schema.types import Array


def _or_nan(factor: Callable[[Array], Sequence[Array]], a: Array) -> tuple[Array, ...]:
    """The factors are NaN throughout for a matrix that does not converge, and for one that is not
    finite, from which LAPACK may never return."""
    if np.isfinite(a).all():
        with suppress(np.linalg.LinAlgError):
            return tuple(factor(a))
    if a.ndim > 2:
        return tuple(map(np.stack, zip(*(_or_nan(factor, each) for each in a), strict=True)))
    return tuple(np.full_like(result, np.nan) for result in factor(np.zeros_like(a)))


def _signs(vectors: Array, axis: int) -> Array:
    if not vectors.size:
        return np.ones((1, 1), vectors.dtype)
    sizes = np.abs(vectors)
    is_large = sizes >= NEARLY_LARGEST * sizes.max(axis, keepdims=True)
    signs: Array = np.sign(np.take_along_axis(vectors, is_large.argmax(axis, keepdims=True), axis))
    return signs


def _eigh(a: Array) -> Sequence[Array]:
    values, vectors = np.linalg.eigh(a)
    vectors *= _signs(vectors, -2)
    return values, vectors


def _svd(a: Array) -> Sequence[Array]:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    signs = _signs(vh, -1)
    u *= signs.swapaxes(-1, -2)
    vh *= signs
    # LAPACK may leave the sign on a zero.
    return u, np.abs(s), vh


KERNELS: dict[OpDef, KernelMaker] = {
    QR: halves_in_f32(lambda op: Kernel(lambda a: _or_nan(np.linalg.qr, a))),
    EIGH: halves_in_f32(lambda op: Kernel(lambda a: _or_nan(_eigh, np.tril(a)))),
    SVD: halves_in_f32(lambda op: Kernel(lambda a: _or_nan(_svd, a))),
}
