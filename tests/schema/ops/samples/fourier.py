"""Fourier transforms."""

from functools import partial

import numpy as np
from scipy import fft

from tests.schema.ops.sample import FLOATS, array, data, dtype_name, rejected, sample

REJECTED = [
    *(
        rejected("G0307", "must not be empty", f"{op}(x)", x=(2, 0))
        for op in ("fft", "ifft", "rfft")
    ),
    rejected("G0307", "at least 2 elements", "irfft(x, x)", x=(1,)),
    rejected("G0307", "must have one shape", "fft(x, 16)", x=(8,)),
    rejected("G0307", "must have one shape", "irfft(x, y)", x=(8,), y=(7,)),
    rejected("G0308", "a positive integer", "rfft(x, 0)", x=(8,)),
    rejected("G0308", "a positive integer", "irfft(x, x, -2)", x=(8,)),
    rejected("G0308", "which has none", "rfft(x)", x=()),
    rejected("G0308", '"ortho"', "fft(x, norm='orthonormal')", x=(8,)),
    rejected("G0304", "must be a float", "rfft(x)", x=data("i32", 8)),
]
FAILING = []


def _reference(op, *parts, **keywords):
    z = parts[0].astype(complex) if op != "rfft" else parts[0]
    if len(parts) > 1:
        z.imag = parts[1]
    result = getattr(fft, op)(z, **keywords)
    return result if op == "irfft" else (result.real, result.imag)


def _sample(op, *parts, **keywords):
    dtype = dtype_name(parts[0])
    gives = dtype if op == "irfft" else (dtype, dtype)
    return sample(op, partial(_reference, op), *parts, gives=gives, ulps=16, scale=4, **keywords)


def samples():
    forms = [
        *((dtype, (2, 6), {}) for dtype in FLOATS),
        ("f32", (7,), {"n": 7, "norm": "ortho"}),
        ("f64", (5, 2, 3), {"n": 8, "axis": 0, "norm": "forward"}),
        ("f32", (2, 9, 2), {"n": 4, "axis": -2}),
        ("f64", (3, 2), {"n": 1}),
        ("f32", (0, 4), {}),
        ("f32", (2, 0), {"n": 3}),
    ]
    for dtype, shape, keywords in forms:
        re, im = (data(dtype, *shape, seed=seed) for seed in range(2))
        yield _sample("rfft", re, **keywords)
        yield from (_sample(op, re, im, **keywords) for op in ("fft", "ifft", "irfft"))
    yield from (_sample(op, data("f32", 2, 5)) for op in ("fft", "ifft"))
    # A real signal has no imaginary part in these terms.
    for n, im in (4, [np.nan, 1, np.inf]), (5, [np.nan, 1, 2]):
        yield _sample("irfft", data("f32", 3), array("f32", im), n=n)
