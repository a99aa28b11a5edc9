"""Shapes, strides and sizes that take each path of the generator, against numpy in f64."""

import itertools

import numpy as np
import pytest
from scipy import signal

from tests.runtime.backends.native.support import EAGER, run_together

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["usual", "eager"])
def thresholds(request, monkeypatch):
    """The second round tests the generator's other paths, and not the C optimiser once more."""
    if request.param == "usual":
        return {}
    monkeypatch.setenv("GRAPHC_CFLAGS", "-O0")
    return EAGER


def whole(*shape, dtype="f4"):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def check(cases, thresholds, constants=()):
    """A case is an expression, its inputs, and what it must equal."""
    results = run_together(
        [({"y": text}, inputs) for text, inputs, _ in cases], thresholds, constants
    )
    for (text, inputs, expected), found in zip(cases, results, strict=True):
        shapes = {name: (x.dtype.name, x.shape) for name, x in inputs.items()}
        assert found["y"].shape == np.shape(expected), (text, shapes)
        np.testing.assert_array_equal(found["y"], expected, f"{text} {shapes}")


@pytest.mark.parametrize("constants", [(), ("b",)], ids=["inputs", "weights"])
def test_matrix_products(thresholds, constants):
    cases = []
    sizes = [
        (1, 9, 16),
        (1, 200, 37),
        (2, 2, 2),
        (5, 67, 67),
        (7, 3, 4),
        (33, 900, 50),
        (130, 40, 3),
        (64, 1, 9),
        (26, 70, 128),
    ]
    for number, (m, k, n) in enumerate(sizes):
        dtype = "f8" if number % 3 == 2 else "f4"
        a, b = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype)
        cases += [
            ("a @ b", {"a": a, "b": b}, a @ b),
            ("(a + 1).T @ b.T", {"a": a.T.copy(), "b": b.T.copy()}, (a + 1) @ b),
        ]
    for dtype in ("f4", "f2", "i4"):
        a, b = whole(21, 5, dtype=dtype), whole(5, 10, dtype=dtype)
        cases.append(("(a @ b).T", {"a": a, "b": b}, (a @ b).T))
    a, b, v = whole(3, 1, 9, 20), whole(2, 20, 24), whole(20)
    cases += [
        ("a @ b", {"a": a, "b": b}, a @ b),
        ("a @ b[1, ::-1, 3:]", {"a": a, "b": b}, a @ b[1, ::-1, 3:]),
        ("b @ v", {"b": a, "v": v}, a @ v),
        ("v @ b", {"b": b, "v": v}, v @ b),
        ("a @ b", {"a": a.astype("i4"), "b": b.astype("i4")}, a @ b),
    ]
    check(cases, thresholds, constants)


@pytest.mark.parametrize("op", ["sum", "max", "argmin", "cumsum", "any"])
def test_reductions(op, thresholds):
    cases = []
    for shape, dtype in [
        ((3, 37, 5), "f4"),
        ((70, 2, 129), "f8"),
        ((9, 8, 16), "i4"),
        ((2, 1, 20001), "f4"),
    ]:
        x = whole(*shape, dtype=dtype)
        several = [] if op in ("argmin", "cumsum") else [(0, 2)]
        for axis in [None, 0, 1, 2, *several]:
            text = f"{op}(x[::-1] * 2, {list(axis) if isinstance(axis, tuple) else axis})"
            cases.append((text, {"x": x}, getattr(np, op)(x[::-1] * 2, axis)))
    check(cases, thresholds)


def test_floats_are_divided_by_an_empty_product_as_floats():
    inputs = {"x": np.array([2.5, -0.25], "f4"), "none": np.ones(0, "f4")}
    check([("x // prod(none)", inputs, [2, -1]), ("x % prod(none)", inputs, [0.5, 0.75])], {})


def test_a_long_sum_does_not_stall():
    x = np.full(40_000_000, 0.1, np.float32)
    [found] = run_together([({"y": "sum(x)"}, {"x": x})])
    np.testing.assert_allclose(found["y"], x.sum(dtype=np.float64), rtol=1e-5)


def test_formulas_over_views(thresholds):
    texts = [
        "x.T * 2 + y[:, None]",
        "where(x > y, x, -x)[::2, ::-3]",
        "where(cast(x, f64) > 1, x, y) + cast(i, f32)[:, None]",
        "x[i] + y",
        "x[:, i] * x[i, i]",
        "x[i[:, None], i] - 1",
        "(x > 0) and (y < 2)",
        "cast(x > y, i32) + i[:, None] // 2 + i[:, None] % 4",
        "concat([x[:, 1:], x[:, :1] * 2], 1).T",
        "pad(x + 1, [[1, 0], [2, 3]])",
        "reshape(x.T + 1, [-1])",
    ]
    names = {"where": np.where, "concat": np.concatenate, "pad": np.pad, "reshape": np.reshape}
    names |= {"cast": np.astype, "f32": "f4", "f64": "f8", "i32": "i4"}
    cases = []
    for text, (rows, columns) in itertools.product(texts, [(5, 7), (19, 45)]):
        inputs = {"x": whole(rows, columns), "y": whole(columns), "i": whole(rows, dtype="i4")}
        cases.append((text, inputs, eval(text.replace(" and ", " & "), names | inputs)))
    check(cases, thresholds)


def test_scatters(thresholds):
    x, rows, i = whole(9, 21), whole(30, 21), whole(30, dtype="i8")
    last_wins, added, stencil = x.copy(), x.copy(), x.copy()
    for index, row in zip(i, rows, strict=True):
        last_wins[index] = row
        added[index] += row
    stencil[1:-1, 1:] = x[:-2, 1:] + x[2:, :-1]
    inputs = {"x": x, "rows": rows, "i": i}
    cases = [
        ("x.at[i].set(rows)", inputs, last_wins),
        ("x.at[i].add(rows)", inputs, added),
        ("x.T.at[:, i].add(rows.T)", inputs, added.T),
        ("x.at[1:-1, 1:].set(x[:-2, 1:] + x[2:, :-1])", inputs, stencil),
    ]
    check(cases, thresholds)


def test_convolutions(thresholds):
    cases = []
    for (images, channels, size), filters, groups, stride in [
        ((1, 3, 17), 8, 1, 1),
        ((3, 4, 12), 10, 2, 2),
        ((2, 6, 9), 6, 6, 1),
        ((1, 64, 40), 5, 1, 1),
    ]:
        x, w = whole(images, channels, size, size + 1), whole(filters, channels // groups, 3, 3)
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]).astype("f8")
        parts = np.split(padded, groups, 1)
        expected = [
            [
                signal.correlate(parts[f * groups // filters][n], w[f], "valid", "direct")[0]
                for f in range(filters)
            ]
            for n in range(images)
        ]
        text = f"conv(x, w, stride={stride}, padding=1, groups={groups})"
        cases.append((text, {"x": x, "w": w}, np.array(expected)[..., ::stride, ::stride]))
    check(cases, thresholds)
