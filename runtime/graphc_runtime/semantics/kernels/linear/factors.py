"""Orthogonal factors of matrices, by numpy's LAPACK."""

from collections.abc import Callable, Sequence

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.factors import EIGH, NEARLY_LARGEST, QR, SVD
from graphc_schema.types import Array


def _if_finite(factor: Callable[[Array], Sequence[Array]], a: Array) -> tuple[Array, ...]:
    """Each factor of any other matrix is NaN throughout. LAPACK may never return from one."""
    is_finite = np.isfinite(a)
    if is_finite.all():
        return tuple(factor(a))
    results = tuple(factor(np.where(is_finite, a, 0)))
    for result in results:
        result[~is_finite.all((-2, -1))] = np.nan
    return results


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
    QR: halves_in_f32(lambda op: Kernel(lambda a: _if_finite(np.linalg.qr, a))),
    EIGH: halves_in_f32(lambda op: Kernel(lambda a: _if_finite(_eigh, np.tril(a)))),
    SVD: halves_in_f32(lambda op: Kernel(lambda a: _if_finite(_svd, a))),
}
