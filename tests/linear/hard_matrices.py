"""Matrices on which factorisations go wrong."""

import numpy as np


def _orthonormal(random, rows, columns):
    return np.linalg.qr(random.normal(size=(rows, columns)))[0]


def hard_matrices(m, n, dtype, *, symmetric=False, seed=0):
    """By name. The shape may be empty."""
    random, k, info = np.random.default_rng([seed, m, n]), min(m, n), np.finfo(dtype)
    eps, huge = float(info.eps), float(info.max)
    left, plain = _orthonormal(random, m, k), random.normal(size=(m, n))
    right = left if symmetric else _orthonormal(random, n, k)
    rows, columns = np.ogrid[:m, :n]
    spectra = {
        "ill-conditioned": np.geomspace(1, eps, k),
        "orthogonal": np.ones(k),
        "repeated": np.resize([2.0, -2, 1], k),
        "clustered": 1 + eps * np.arange(k),
        "deficient": np.resize([1.0, 0, 3], k),
    }
    falling = (huge**0.2) ** (1 - 2 * (rows + columns) / max(1, m + n - 2))
    beside = abs(rows - columns) == 1
    matrices = {
        "random": plain,
        **{name: left * values @ right.T for name, values in spectra.items()},
        "zero": 0 * plain,
        "identity": np.eye(m, n),
        "ones": np.ones((m, n)),
        "hilbert": 1 / (rows + columns + 1),
        "reversal": np.eye(m, n)[::-1],
        "shift": np.eye(m, n, 1) + np.eye(m, n, -1) * symmetric,
        "laplacian": 2 * np.eye(m, n) - beside,
        "wilkinson": np.eye(m, n) * abs(rows - m // 2) + beside,
        "sparse": plain * (random.random((m, n)) < 0.2),
        "falling": plain * falling,
        "rising": plain / falling,
        "wild": plain * (huge**0.9) ** random.uniform(-1, 1, (m, n)),
        "wild band": (abs(rows - columns) <= 1) * (huge**0.5) ** random.uniform(-1, 1, (m, n)),
        "huge": plain * (huge / 64 / max(m, n, 1)),
        "tiny": plain * (float(info.smallest_normal) / eps),
    }
    if symmetric:
        matrices = {name: np.tril(a) + np.tril(a, -1).T for name, a in matrices.items()}
    return {name: a.astype(dtype) for name, a in matrices.items()}


def error_in_ulps(found, expected, scale, dtype):
    """The greatest difference, in units of the last place of `scale`."""
    difference = np.abs(found.astype(np.float64) - expected).max(initial=0)
    return difference / (float(scale) or 1) / float(np.finfo(dtype).eps)
