"""Orthogonal factors of matrices."""

import math

import numpy as np
import scipy.linalg

from tests.schema.ops.sample import FLOATS, array, data, rejected, sample

REJECTED = [
    rejected("G0307", "needs a matrix", "qr(a).q", a=(3,)),
    rejected("G0307", "must be square", "eigvalsh(a)", a=(2, 3)),
    rejected("G0307", "of 3 rows", "lstsq(a, b)", a=(3, 2), b=(2,)),
    rejected("G0307", "of 3 rows", "lstsq(a, b)", a=(3, 2), b=()),
    rejected("G0307", "on a batch axis", "lstsq(a, b)", a=(2, 3, 2), b=(4, 3, 1)),
    rejected("G0308", "from 0 to 1", "pinv(a, rcond=-1)", a=(2, 2)),
    rejected("G0308", '"fro" or "nuc"', 'norm(x, "max")', x=(2, 2)),
    rejected("G0307", "needs two axes", 'norm(x, "nuc")', x=(2,)),
    rejected("G0307", "the `ord` of a matrix", "norm(x, 3)", x=(2, 2)),
    rejected("G0307", "`axis` must name", "norm(x, 2)", x=(2, 2, 2)),
    rejected("G0307", "no least element", "norm(x, -inf)", x=(0,)),
]
FAILING = []

_CLOSE = {"ulps": 32, "scale": 2}


def leading_signs(columns):
    """The convention, a column at a time."""

    def sign(column):
        return next(np.sign(x) for x in column if abs(x) >= 0.99 * max(abs(column)))

    return np.apply_along_axis(sign, -2, columns)[..., None, :] if columns.size else np.ones((1, 1))


def _eigh(a):
    values, vectors = np.linalg.eigh(a)
    return values, vectors * leading_signs(vectors)


def _svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    signs = leading_signs(vh.mT)
    return u * signs, s, vh * signs.mT


def _lstsq(a, b, rtol=None):
    if b.ndim == 1:
        return _lstsq(a, b[:, None], rtol)[..., 0]
    solve = np.vectorize(
        lambda a, b: np.linalg.lstsq(a, b, rtol)[0], signature="(m,n),(m,k)->(n,k)"
    )
    return solve(a, b)


def _factors():
    """Each shape costs a function of C, so tests/linear/test_factors.py has the others."""
    for dtype in FLOATS:
        batch = (2,) * (dtype == "f32")
        a, square = data(dtype, *batch, 4, 3), data(dtype, *batch, 3, 3)
        yield sample("qr", np.linalg.qr, a, gives=(dtype,) * 2, **_CLOSE)
        yield sample("svd", _svd, a, gives=(dtype,) * 3, **_CLOSE)
        yield sample("eigh", _eigh, square, gives=(dtype,) * 2, **_CLOSE)
        yield sample("svdvals", np.linalg.svdvals, a, **_CLOSE)
        yield sample("eigvalsh", np.linalg.eigvalsh, square, **_CLOSE)
        yield sample("pinv", np.linalg.pinv, a, **_CLOSE)
        yield sample("lstsq", _lstsq, a, data(dtype, 4), **_CLOSE)
        yield sample("matrix_rank", np.linalg.matrix_rank, a[..., [0, 1, 0]], gives="i64")
    for a in data("f32", 2, 3), data("f32", 0, 2):
        yield sample("qr", np.linalg.qr, a, gives=("f32",) * 2, **_CLOSE)
        yield sample("svd", _svd, a, gives=("f32",) * 3, **_CLOSE)
    yield sample("pinv", np.linalg.pinv, data("f32", 0, 2))
    faint = data("f32", 4, 3) * np.float32([1, 1, 1e-5])
    yield sample("pinv", np.linalg.pinv, faint, rtol=1e-3, **_CLOSE)
    yield sample("lstsq", _lstsq, faint[None], data("f32", 2, 4, 2), rtol=1e-3, **_CLOSE)
    yield sample("matrix_rank", np.linalg.matrix_rank, faint, rtol=1e-3, gives="i64")


def _norms():
    def norm(x, *arguments, **keywords):
        return sample("norm", np.linalg.norm, x, *arguments, ulps=16, **keywords)

    for dtype in FLOATS:
        yield norm(data(dtype, 2, 3, 4))
    yield norm(data("f32", 0))
    for order in (0, 1, 2, 3, 0.5, -2, math.inf, -math.inf):
        yield norm(data("f32", 3, 5), order, axis=-1)
    for order in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        yield norm(data("f32", 3, 2, 4), order, axis=(2, 0), keepdims=order in (1, 2))
    for size in (1e-30, 1e30):
        x = array("f32", [3 * size, 0, -4 * size])
        yield from (norm(x), norm(x, 3))
    yield sample("norm", scipy.linalg.norm, array("f64", [3e-200, 4e-200]), ulps=1)
    yield sample("norm", scipy.linalg.norm, array("f64", [3e200, 4e200]), ulps=1)
    edges = array("f32", [[0, 0], [0, 1], [math.inf, 1], [math.nan, 1], [math.inf, math.inf]])
    yield from (norm(edges, order, axis=1) for order in (2, 3, -1))


def samples():
    yield from _factors()
    yield from _norms()
