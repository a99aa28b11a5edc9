"""Programs with sizes that take each path of the generator, and sizes at which to try them."""

import numpy as np

import graphc
from tests.runtime.backends.native.loops import LOOPS
from tests.runtime.backends.native.support import native_session

ANY = {"min": 0}
SOME = {"min": 1}
GROUPS = {
    "products": (
        {"m": ANY, "k": ANY, "n": ANY},
        {"a": "f32[m, k]", "b": "f32[k, n]", "t": "f32[n, k]", "v": "f32[k]", "c": "f64[2, k, n]"},
        ["a @ b", "a @ t.T", "t @ v", "v @ b", "(a.T @ a).T", "cast(a, f64) @ c", "a @ b[:, :1]"],
        [
            (0, 3, 2),
            (2, 0, 3),
            (3, 2, 0),
            (1, 1, 1),
            (2, 130, 17),
            (3, 130, 1),
            (11, 5, 63),
            (29, 900, 97),
        ],
    ),
    "reductions": (
        {"m": ANY, "k": SOME, "n": ANY},
        {"x": "f32[m, k, n]", "i": "i64[m, n]"},
        [
            *(f"sum(x, {axis})" for axis in (0, 2, [0, 2], [1, 2])),
            "sum(x[::-1])",
            "max(x, 1)",
            "argmin(x, 1)",
            "cumsum(x, 0)",
            "any(x > 3, 2)",
            "sum(i, 0)",
            "prod(sign(i), 1)",
        ],
        [(0, 1, 2), (3, 2, 0), (1, 1, 1), (70, 3, 2), (2, 5, 83), (3, 2, 20481), (16385, 1, 1)],
    ),
    "views": (
        {"m": ANY, "n": ANY},
        {"x": "f32[m, n]", "y": "f32[n]", "i": "i32[m]"},
        [
            "x.T * 2 + y[:, None]",
            "where(x > y, x, -x)[::2, ::-3]",
            "cast(x > y, i32) + i[:, None] // 2",
            "x[abs(i) % maximum(m, 1)] + y",
            "x.at[abs(i) % maximum(m, 1)].add(x)",
            "x[zeros([m], i64)] * 2 + x[zeros([m], i64)][::-1]",
            "x.at[3:, 1:].set(x[:-3, :-1] + 1)",
            "concat([x[:, 1:], x[:, :1] * 2], 1).T",
            "pad(x + 1, [[1, m], [2, 3]])",
            "reshape(x.T + 1, [m * n])",
            "cast(x, f16) + 1",
            "sort(x)",
            "argsort(x, 0)",
            "random_uniform(7, [m, n])",
        ],
        [(0, 0), (0, 5), (4, 0), (1, 1), (5, 7), (19, 64), (67, 131)],
    ),
    "windows": (
        {"b": ANY, "c": SOME, "h": {"min": 2}, "w": {"min": 2}},
        {"x": "f32[b, c, h, w]", "k": "f32[6, c, 3, 3]"},
        [
            "conv(x, k, padding=1)",
            "conv(x, k[:2], stride=2, padding=1)",
            "grad(sum(square(conv(x, k, padding=1))), k)",
            "max_pool(x, 2)",
        ],
        [(0, 1, 2, 2), (1, 1, 2, 2), (7, 2, 5, 9), (1, 40, 23, 14)],
    ),
}
LOOP_SIZES = {"t": {"min": 0}, "m": {"min": 0}, "k": {"min": 1, "max": 500}}
LOOP_INPUTS = {
    "x": "f32[m, k]",
    "xs": "f32[t, m, k]",
    "row": "f32[k]",
    "w": "f32[k, k]",
    "n": "i64[]",
}
SIZED_LOOPS = {
    **{
        name: LOOPS[name]
        for name in ("elementwise", "scan and stack", "columns", "stencil", "rotation")
    },
    "recurrence": {
        "scan": {"r": "xs"},
        "carry": {"v": "x"},
        "next": {"v": "clip(v @ w + r @ w.T + row, -5, 5)"},
        "stack": {"sums": "sum(v, 1)"},
    },
    "with a count": {
        "times": "t",
        "carry": {"v": "x", "count": 0},
        "next": {"v": "minimum(v + k, 900)", "count": "count + m"},
    },
    "whole vectors": {
        "times": 3,
        "carry": {"v": "tile(x[:, 0], [256])", "count": 0},
        "next": {"v": "v * 2 - 1", "count": "count + 1"},
    },
    "independent trips": {
        "scan": {"r": "xs"},
        "index": "i",
        "carry": {"total": 5, "last": "x"},
        "next": {"total": "total + sum(r > 0) * i", "last": "r @ w"},
        "stack": {"before": "sum(xs[i - 1], 0)"},
    },
    "weights under a guard": {
        "times": 3,
        "carry": {"v": "x"},
        "next": {"v": "clip(v[:, :5] @ w[::-1, :].T[k - 5:], -5, 5) if k >= 5 else v + 1"},
    },
}
LOOP_TRIED = [(0, 3, 2), (3, 0, 2), (1, 1, 1), (7, 37, 21), (6, 128, 5), (2, 2, 70)]


def feeds_for(inputs, sizes):
    """Small whole numbers, whose sums are exact in any order."""
    chance = np.random.default_rng(0)
    return {
        name: chance.integers(-2, 3, eval(text[3:], dict(sizes))).astype(
            f"{text[0]}{int(text[1:3]) // 8}"
        )
        for name, text in inputs.items()
    }


def check_sized(spec, tried, thresholds):
    """One native session, against the interpreter on each pinned build."""
    session = native_session(graphc.compile(spec), thresholds)
    for values in tried:
        sizes = dict(zip(spec["sizes"], values, strict=True))
        feeds = feeds_for(spec["inputs"], sizes) | ({"n": 4} if "n" in spec["inputs"] else {})
        found, wanted = session.run(feeds), graphc.compile(spec, sizes).run(feeds, "interpreter")
        for label, array in wanted.items():
            np.testing.assert_array_equal(found[label], array, f"{label} {sizes}", strict=True)


def check_group(name, thresholds):
    sizes, inputs, texts, tried = GROUPS[name]
    outputs = {f"y{number}": text for number, text in enumerate(texts)}
    check_sized(
        {"graphc": 1, "sizes": sizes, "inputs": inputs, "outputs": outputs}, tried, thresholds
    )


def sized_loop(name):
    nodes = {"run": {"loop": SIZED_LOOPS[name]}}
    return {
        "graphc": 1,
        "sizes": LOOP_SIZES,
        "inputs": LOOP_INPUTS,
        "nodes": nodes,
        "outputs": ["run"],
    }


def check_sized_loop(name, thresholds):
    check_sized(sized_loop(name), LOOP_TRIED, thresholds)
