"""Loops that are cut by rows, shared by trips, or updated in place give the interpreter's
results."""

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.loops import INPUTS, LOOPS, check_loop, loop_program
from tests.runtime.backends.native.support import EAGER, native_session, program_of

SHARED = {
    "elementwise",
    "masks",
    "scan and stack",
    "recurrence",
    "columns",
    "indexed",
    "along each row",
    "independent trips",
}


@pytest.mark.parametrize("thresholds", [{}, EAGER], ids=["usual", "eager"])
@pytest.mark.parametrize("name", LOOPS)
def test_loop(name, thresholds):
    check_loop(name, thresholds)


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
