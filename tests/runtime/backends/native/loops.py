"""Loops that are cut by rows, shared by trips, or updated in place."""

import numpy as np

from tests.runtime.backends.native.support import native_session, program_of

RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.integers(-3, 4, (37, 21)).astype("f4"),
    "xs": RANDOM.integers(-3, 4, (9, 37, 21)).astype("f4"),
    "row": RANDOM.integers(-3, 4, 21).astype("f4"),
    "w": RANDOM.integers(-1, 2, (21, 21)).astype("f4"),
    "n": np.array(11),
}
BOUNDED = "clip({}, -5, 5)".format
LOOPS = {
    "elementwise": {"times": "n", "carry": {"v": "x"}, "next": {"v": BOUNDED("v * row - 1")}},
    "masks": {
        "times": 6,
        "index": "i",
        "carry": {"v": "x", "alive": "x > -3", "count": "zeros_like(x, i32)", "scale": 1.0},
        "nodes": {"on": "alive and v < 4"},
        "next": {
            "v": "where(on, v + scale * arange(21, dtype=f32), v)",
            "alive": "on",
            "count": "count + cast(on, i32) * cast(i, i32)",
            "scale": "-scale",
        },
    },
    "scan and stack": {
        "scan": {"r": "xs"},
        "reverse": True,
        "carry": {"v": "x", "t": 0},
        "until": "t > 5",
        "next": {"v": "v + r", "t": "t + 1"},
        "stack": {"all": "v * r", "ts": "t"},
    },
    "recurrence": {
        "scan": {"r": "xs"},
        "carry": {"v": "x"},
        "nodes": {"a, b, c": "split(v @ w + r @ w.T + row, 3, axis=1)"},
        "next": {"v": BOUNDED("concat([b, a - max(c, 1, true), c], 1)")},
        "stack": {"sums": "sum(a, 1)"},
    },
    "columns": {"times": 4, "carry": {"v": "x.T"}, "next": {"v": BOUNDED("w @ v")}},
    "indexed": {"times": 9, "index": "i", "carry": {"v": "x"}, "next": {"v": "v - xs[i]"}},
    "along each row": {
        "times": 5,
        "carry": {"v": "x"},
        "nodes": {"moved": "pad(take(sort(v), arange(20) // 2, 1), [[0, 0], [1, 0]])"},
        "next": {"v": BOUNDED("cumsum(moved, 1) - 1")},
    },
    "cache of columns": {
        "times": 5,
        "index": "i",
        "carry": {"v": "x"},
        "next": {"v": "v.at[:, i].add(1)"},
    },
    "rows that meet": {"times": 3, "carry": {"v": "x"}, "next": {"v": BOUNDED("v - sum(v)")}},
    "exit by the data": {"while": "max(v) < 20", "carry": {"v": "x"}, "next": {"v": "v + 3"}},
    "stencil": {
        "times": 5,
        "carry": {"v": "x"},
        "next": {"v": "v.at[1:-1, 1:].set(v[2:, 1:] - v[:-2, :-1])"},
    },
    "rotation": {
        "times": 7,
        "carry": {"a": "x", "b": "-x", "c": "x"},
        "next": {"a": "b", "b": "c[::-1]", "c": BOUNDED("a @ w")},
    },
    "independent trips": {
        "scan": {"r": "xs"},
        "index": "i",
        "carry": {"total": 5, "last": "x"},
        "next": {"total": "total + sum(r > 0) * i", "last": "r @ w"},
        "stack": {"peaks": "max(r @ w, 0)"},
    },
    "cache under a branch": {
        "times": 30,
        "index": "i",
        "carry": {"v": "x"},
        "nodes": {"old": "v[i + 1]", "new": "v.at[i].set(v[i + 2] + 1) if i % 3 > 0 else v"},
        "next": {"v": "new"},
        "stack": {"seen": "old + new[i]"},
    },
}


def loop_program(loop, inputs=INPUTS):
    return program_of({"nodes": {"run": {"loop": loop}}, "outputs": ["run"]}, inputs)


def check_loop(name, thresholds):
    program = loop_program(LOOPS[name])
    session = native_session(program, thresholds)
    for trips in (11, 0, -2):
        feeds = INPUTS | {"n": np.array(trips)}
        np.testing.assert_equal(session.run(feeds), program.run(feeds, "interpreter"))
