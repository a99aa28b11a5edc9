"""Systems of linear equations."""

import numpy as np
import scipy.linalg

from tests.schema.ops.sample import ALL, FLOATS, NUMBERS, array, data, failing, rejected, sample

_SINGULAR = array("f32", [[[1, 0], [0, 1]], [[1, 2], [2, 4]]])

REJECTED = [
    *(
        rejected("G0307", "must be a square matrix", f"{op}(a)", a=shape)
        for op in ("inv", "det", "slogdet", "cholesky", "expm")
        for shape in ((3,), (2, 3))
    ),
    rejected("G0307", "a vector of 3", "solve(a, b)", a=(3, 3), b=(2,)),
    rejected("G0307", "a vector of 3", "solve_triangular(a, b)", a=(3, 3), b=()),
    rejected("G0307", "b[..., None]", "solve(a, b)", a=(5, 3, 3), b=(5, 3)),
    rejected("G0307", "on a batch axis", "solve(a, b)", a=(5, 3, 3), b=(4, 3, 1)),
    rejected("G0307", "needs floats", "matrix_power(a, -1)", a=data("i32", 2, 2)),
    rejected("G0307", "two axes or more", "trace(a)", a=(3,)),
    rejected("G0307", "a vector or a matrix", "diag(a)", a=(2, 3, 3)),
    rejected("G0307", "no scalars", "outer(a, a)", a=()),
    rejected("G0202", "solve(x, ...)", "np.linalg.solve(a, a)", a=(2, 2)),
    rejected("G0202", "solve(x, ...)", "linalg.solve(a, a)", a=(2, 2)),
]
FAILING = [
    failing("G0807", "singular", "solve(a, a[0, 0])", a=_SINGULAR),
    failing("G0807", "singular", "inv(a[1])", a=_SINGULAR),
    failing("G0807", "singular", "matrix_power(a, -2)", a=_SINGULAR),
    failing("G0807", "singular", "solve_triangular(a - 1, a)", a=_SINGULAR),
    failing("G0808", "not positive definite", "cholesky(a)", a=_SINGULAR),
]


def _regular(dtype, *shape):
    """Well conditioned, with the large elements where only pivoting finds them."""
    n = shape[-1]
    return array(dtype, data("f64", *shape) + 6 * np.roll(np.eye(n), 1, axis=0))


def _dominant(dtype, *shape):
    """It is not symmetric, which shows a triangle that is read and should not be."""
    return array(dtype, data("f64", *shape) + 8 * np.eye(shape[-1]))


def _solve_triangular(a, b, lower=False, unit_diagonal=False):
    a = np.where(np.eye(a.shape[-1], dtype=bool) & unit_diagonal, 1, a)
    return np.linalg.solve(np.tril(a) if lower else np.triu(a), b)


def _expm(a):
    return scipy.linalg.expm(a) if a.size else a


def _solving():
    close = {"ulps": 16, "scale": 1}
    pairs = [
        ((3, 3), (3,)),
        ((4, 4), (4, 2)),
        ((2, 3, 3), (3,)),
        ((3, 3), (2, 3, 4)),
        ((2, 1, 3, 3), (4, 3, 2)),
        ((1, 1), (1,)),
        ((0, 0), (0,)),
        ((3, 3), (3, 0)),
        ((0, 3, 3), (3, 2)),
    ]
    uses = [(dtype, *pairs[0]) for dtype in FLOATS] + [("f32", *pair) for pair in pairs[1:]]
    for number, (dtype, a, b) in enumerate(uses):
        yield sample("solve", np.linalg.solve, _regular(dtype, *a), data(dtype, *b), **close)
        options = [{}, {"lower": True}, {"lower": True, "unit_diagonal": True}][number % 3]
        operands = _dominant(dtype, *a), data(dtype, *b)
        yield sample("solve_triangular", _solve_triangular, *operands, **close, **options)


def _of_squares():
    shapes = [(2, 4, 4), (1, 1), (0, 0), (0, 2, 2)]
    for dtype, shape in [*((dtype, (3, 3)) for dtype in FLOATS), *(("f32", s) for s in shapes)]:
        a, definite = _regular(dtype, *shape), _dominant(dtype, *shape)
        yield sample("inv", np.linalg.inv, a, ulps=8, scale=1)
        yield sample("det", np.linalg.det, a, ulps=16)
        yield sample("slogdet", np.linalg.slogdet, a, gives=(dtype, dtype), ulps=8)
        yield sample("cholesky", np.linalg.cholesky, definite, ulps=4, scale=1)
        yield sample("expm", _expm, data(dtype, *shape), ulps=32, scale=4)
    yield sample(
        "cholesky", np.linalg.cholesky, _dominant("f32", 3, 3), upper=True, ulps=4, scale=1
    )
    yield sample("det", np.linalg.det, _SINGULAR)
    yield sample("slogdet", np.linalg.slogdet, _SINGULAR, gives=("f32", "f32"))
    for dtype in NUMBERS:
        yield sample("matrix_power", np.linalg.matrix_power, data(dtype, 3, 3), 3, ulps=8, scale=8)
    for n in (0, 1, -1, -6):
        a = _regular("f32", 2, 3, 3) / 6
        yield sample("matrix_power", np.linalg.matrix_power, a, n, ulps=32, scale=4)


def _diagonals():
    uses = [(dtype, (3, 3), 0) for dtype in ALL]
    uses += [("f32", (2, 3, 4), k) for k in (0, 2, -1, 4, -5)] + [("f32", (0, 3), 0)]
    for dtype, shape, k in uses:
        a = data(dtype, *shape)
        total = dtype if dtype in FLOATS else "u64" if dtype[0] == "u" else "i64"
        yield sample("diagonal", np.linalg.diagonal, a, offset=k)
        yield sample("trace", np.linalg.trace, a, offset=k, gives=total, ulps=2, scale=2)
        yield sample("diag", np.diag, data(dtype, shape[-2]), k)
    yield sample("diag", np.diag, data("f32", 3, 4), 1)
    for dtype in NUMBERS:
        yield sample("outer", np.outer, data(dtype, 3), data(dtype, 2))
    batched = np.vectorize(np.outer, signature="(m),(n)->(m,n)")
    yield sample("outer", batched, data("f32", 2, 1, 3), data("f32", 4, 2))


def samples():
    yield from _solving()
    yield from _of_squares()
    yield from _diagonals()
