"""Fit and print the tables of native/c/functions.h: `python -m benchmarks.fit_functions`.

Each fit minimises a greatest error, by reweighted least squares (Lawson's algorithm).
The f64 tables need a long double that is wider than a double.
"""

from math import factorial

import numpy as np
from scipy.special import erf


def nodes(low, high):
    return low + (high - low) * (1 - np.cos(np.linspace(0.002, np.pi, 800, dtype="g"))) / 2


def minimax(columns, target, weight):
    """The c that minimises the greatest `|columns @ c - target| * weight(c)`."""
    c, emphasis = np.zeros(columns.shape[1], "g"), np.ones(len(target))
    for step in range(200):
        rows = weight(c) * np.sqrt(emphasis)
        matrix = columns * rows[:, None]
        scale = abs(matrix).max(axis=0)
        # Solving for a correction gives long double accuracy from a solver in double.
        residual = (target - columns @ c) * rows
        c += np.linalg.lstsq((matrix / scale).astype("d"), residual.astype("d"))[0] / scale
        if step > 8:
            emphasis = emphasis * abs(columns @ c - target) * weight(c)
            emphasis = emphasis / emphasis.sum() + 1e-12
    return c


def polynomial(x, series, weight, terms):
    """Fit the sum of `series(k) * x**k` with fewer terms."""
    powers = x[:, None] ** np.arange(24)
    target = powers @ [series(k) for k in range(24)]
    return minimax(powers[:, :terms], target, lambda _: abs(weight))


def saturating(function, top, d0, p_terms):
    """P and Q of `function(a) = N / (N + D)`, with N = a + a^2 P(a) and D = d0 + a Q(a)."""
    a, d0 = np.linspace(0.002, top, 800, dtype="g"), np.float32(d0)
    y = function(a.astype("d"))
    ulp = 2 ** np.floor(np.log2(np.minimum(y, 0.9)))
    p, q = a[:, None] ** np.arange(2, p_terms + 2), a[:, None] ** np.arange(1, 6)
    columns = np.hstack([p * (1 - y)[:, None], -q * y[:, None]])
    both, target = np.hstack([p, q]), d0 * y - a * (1 - y)
    c = minimax(columns, target, lambda c: 1 / abs(a + d0 + both @ c) / ulp)
    weight = 1 / abs(a + d0 + both @ c) / ulp
    # The terms cancel, so round one at a time to f32 and let the others make up for it.
    order = np.argsort(-abs(c))
    for done in range(1, len(c)):
        fixed, free = order[:done], order[done:]
        c[fixed] = c[fixed].astype("f")
        c[free] = minimax(columns[:, free], target - columns[:, fixed] @ c[fixed], lambda _: weight)
    return c[:p_terms], c[p_terms:]


def tables():
    one = np.longdouble(1)
    r, s, t = nodes(-0.3467, 0.3467), nodes(0, 0.1716), nodes(0, 0.786)
    exp = r, lambda k: one / factorial(k + 2)
    log = s * s, lambda k: 2 * one / (2 * k + 3), s**3 / np.arctanh(s)
    sin = t * t, lambda k: (-one) ** (k + 1) / factorial(2 * k + 3), t**3 / np.sin(t)
    cos = t * t, lambda k: (-one) ** (k + 1) / factorial(2 * k + 2), t**2 / np.cos(t)
    yield "f32", "EXP", polynomial(*exp, r * r / np.exp(r), 4)
    for dtype, terms in ("f32", (6, 3, 3, 4)), ("f64", (11, 7, 6, 7)):
        yield dtype, "EXPM1", polynomial(*exp, r * r / np.expm1(r), terms[0])
        yield dtype, "LOG", polynomial(*log, terms[1])
        yield dtype, "SIN", polynomial(*sin, terms[2])
        yield dtype, "COS", polynomial(*cos, terms[3])
    for name, fit in ("TANH", (np.tanh, 9.25, 1, 7)), ("ERF", (erf, 4, np.sqrt(np.pi) / 2, 8)):
        p, q = saturating(*fit)
        yield "f32", f"{name}_P", p
        yield "f32", f"{name}_Q", q


def main() -> None:
    for dtype, name, values in tables():
        texts = [f"{np.float32(v)!s}f" if dtype == "f32" else str(float(v)) for v in values]
        print(f"static const {dtype} {name}_{dtype}[] OPTIONAL = {{{', '.join(texts)}}};")


if __name__ == "__main__":
    main()
