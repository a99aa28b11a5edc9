"""Loops that are cut by rows, shared by trips, or updated in place give the interpreter's
results."""

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.support import EAGER, native_session, program_of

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
SHARED = {
    "elementwise",
    "masks",
    "scan and stack",
    "recurrence",
    "columns",
    "indexed",
    "independent trips",
}


def loop_program(loop, inputs=INPUTS):
    return program_of({"nodes": {"run": {"loop": loop}}, "outputs": ["run"]}, inputs)


@pytest.mark.parametrize("thresholds", [{}, EAGER], ids=["usual", "eager"])
@pytest.mark.parametrize("name", LOOPS)
def test_loop(name, thresholds):
    program = loop_program(LOOPS[name])
    session = native_session(program, thresholds)
    for trips in (11, 0, -2):
        feeds = INPUTS | {"n": np.array(trips)}
        np.testing.assert_equal(session.run(feeds), program.run(feeds, "interpreter"))


@pytest.mark.parametrize("name", LOOPS)
def test_which_loops_the_threads_share(name, monkeypatch):
    """No op here is large enough to be shared by itself."""
    for target, value in EAGER.items():
        if not target.endswith("LEAST_SHARED_COST"):
            monkeypatch.setattr(target, value)
    ir = loop_program(LOOPS[name]).ir
    alone, with_threads = (generate(ir, Machine(16, 16, threads)).source for threads in (1, 3))
    assert (with_threads != alone) == (name in SHARED)


def test_a_cache_is_updated_in_place():
    loop = {"times": 100, "index": "i", "carry": {"v": "x"}}
    loop["next"] = {"v": "v.at[i].set(v[i + 1] * 2) if i % 2 == 0 else v"}
    program = loop_program(loop, {"x": np.ones((1000, 256), "f4")})
    assert generate(program.ir, Machine(32, 16, 1)).arena_bytes < 4096


def test_buffers_that_are_not_live_together_share_memory():
    nodes = {f"v{n + 1}": f"v{n} @ v{n}" for n in range(20)}
    program = program_of({"nodes": nodes, "outputs": ["v20"]}, {"v0": np.ones((64, 64), "f4")})
    assert generate(program.ir, Machine(32, 16, 1)).arena_bytes < 3 * 64 * 64 * 4


@pytest.mark.parametrize("op", ["floor_divide", "remainder", "fmod"])
def test_a_division_is_not_hoisted_above_its_check(op):
    product = f"v @ cast({op}(a, b), f32)"
    loop = {"times": "n", "carry": {"v": "x"}, "next": {"v": f"{product} if n > 2 else v + 1"}}
    feeds = {"x": INPUTS["x"], "a": INPUTS["w"].astype("i4"), "b": np.zeros((21, 21), "i4"), "n": 2}
    session = native_session(loop_program(loop, feeds))
    np.testing.assert_array_equal(session.run(feeds)["run.v"], feeds["x"] + 2)
    with pytest.raises(graphc.RunError, match="zero"):
        session.run(feeds | {"n": 3})
