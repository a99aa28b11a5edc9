"""One compiled program serves every size."""

import tracemalloc

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.host.toolchain import Toolchain
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.sized import GROUPS, SIZED_LOOPS, check_group, check_sized_loop
from tests.runtime.backends.native.support import EAGER


@pytest.fixture(autouse=True)
def quick_compiles(monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-O0")


def session_of(sizes, inputs, **sections):
    spec = {"graphc": 1, "sizes": sizes, "inputs": inputs, **sections}
    return graphc.compile(spec).session("native", threads=1)


def peak_of_run(session, feeds):
    tracemalloc.start()
    try:
        return session.run(feeds), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("name", GROUPS)
def test_ops_equal_their_pinned_builds(name):
    check_group(name, {})


@pytest.mark.slow
@pytest.mark.parametrize("name", SIZED_LOOPS)
def test_loop_equals_its_pinned_builds(name):
    check_sized_loop(name, EAGER)


def test_no_run_compiles(monkeypatch):
    session = session_of(["n"], {"x": "i64[n]"}, outputs={"y": "concat([x, x[::-2] * n])"})
    monkeypatch.setattr(Toolchain, "compile", None)
    for n in (3, 5000, 1, 3):
        x = np.arange(n)
        np.testing.assert_array_equal(session.run({"x": x})["y"], [*x, *x[::-2] * n])


def test_a_long_sum_does_not_stall():
    session = session_of(["n"], {"x": "f32[n]"}, outputs={"y": "sum(x)"})
    x = np.full(20_000_000, 0.1, np.float32)
    np.testing.assert_allclose(session.run({"x": x})["y"], x.sum(dtype=np.float64), rtol=1e-5)


def test_an_empty_sum_is_a_positive_zero():
    session = session_of({"n": {"min": 0}}, {"x": "f32[n]"}, outputs={"y": "1 / sum(x)"})
    assert session.run({"x": []})["y"] == np.inf


@pytest.mark.parametrize("dtype", ["i8", "i64", "u64"])
def test_a_failure_has_the_numbers_of_its_run(dtype):
    session = session_of(["n"], {"x": "f32[n]", "i": dtype}, outputs={"y": "x[i]"})
    assert session.run({"x": np.arange(300, dtype="f4"), "i": 100})["y"] == 100
    for n in (100, 7):
        with pytest.raises(graphc.RunError, match=f"index 100 is out of range for a length of {n}"):
            session.run({"x": np.ones(n, "f4"), "i": 100})


def test_a_counter_is_checked_where_it_may_pass_the_end():
    loop = {"times": "m", "index": "i", "carry": {"c": 0.0}, "next": {"c": "c + x[i] * y[i - 1]"}}
    inputs = {"x": "f32[n]", "y": "f32[m]"}
    session = session_of(["n", "m"], inputs, nodes={"run": {"loop": loop}}, outputs=["run.c"])
    assert session.run({"x": [1, 2, 3], "y": [10, 100]})["run.c"] == 120
    with pytest.raises(graphc.RunError, match="index 1 is out of range for a length of 1"):
        session.run({"x": [1], "y": [10, 100]})


def test_a_branch_that_is_not_taken_costs_no_memory():
    huge = "sum(cumsum(ones([n, n, n, n, n]))) if n < 4 else 0.0"
    negative = "sum(cumsum(ones([5 - n]))) if n < 5 else 0.0"
    session = session_of(["n"], {"x": "u8[n]"}, outputs={"huge": huge, "negative": negative})
    assert session.run({"x": [0, 0]}) == {"huge": 32 * 33 / 2, "negative": 6}
    for n in (30, 1 << 13, 1 << 20):
        found, peak = peak_of_run(session, {"x": np.zeros(n, "u1")})
        assert found == {"huge": 0, "negative": 0}
        assert peak < 100_000


def test_a_session_outlives_a_run_that_finds_no_memory():
    session = session_of(["n"], {"x": "u8[n]"}, outputs={"y": "max(cumsum(ones([n, n], i64)))"})
    assert session.run({"x": [0] * 3})["y"] == 9
    with pytest.raises(graphc.RunError, match="memory"):
        session.run({"x": np.zeros(5_000_000, "u1")})
    assert session.run({"x": [0] * 3})["y"] == 9


def test_a_formula_may_pass_64_bits_on_its_way():
    session = session_of(["n"], {"x": "u8[n]"}, outputs={"y": "x[:n * n * n * n]"})
    assert session.run({"x": np.zeros(1 << 18, "u1")})["y"].shape == (1 << 18,)


@pytest.mark.parametrize(("m", "n"), [(4, 50_000), (300, 300), (50_000, 4)])
def test_buffers_that_are_not_live_together_share_memory(m, n):
    nodes = {f"v{at + 1}": f"cumsum(v{at}, {at % 2}) - max(v{at}, 1, true)" for at in range(12)}
    session = session_of(["m", "n"], {"v0": "f32[m, n]"}, nodes=nodes, outputs={"y": "max(v12)"})
    x = np.zeros((m, n), "f4")
    # An arena reserves twice what it needs.
    assert peak_of_run(session, {"v0": x})[1] < 2 * 3 * x.nbytes


def test_like_layers_share_their_code():
    def source_of(layers):
        nodes = {f"v{at + 1}": f"tanh(v{at} - mean(v{at}, 1, true))" for at in range(layers)}
        spec = {"graphc": 1, "sizes": ["m", "n"], "inputs": {"v0": "f32[m, n]"}, "nodes": nodes}
        program = graphc.compile(spec | {"outputs": [f"v{layers}"]})
        return generate(program.ir, Machine(32, 16, 2)).source

    few, many = source_of(3), source_of(12)
    # The parts of a long function are no kernels.
    assert many.count("KERNEL") - many.count("int part_") == few.count("KERNEL")
    assert many.count("} else {") == few.count("} else {")


def test_a_loop_over_a_size_can_be_stopped():
    loop = {"times": "n * n", "carry": {"c": 1}, "next": {"c": "c * 3 + 1"}}
    session = session_of(["n"], {"x": "u8[n]"}, nodes={"run": {"loop": loop}}, outputs=["run.c"])
    with pytest.raises(graphc.RunError, match="time"):
        session.run({"x": np.zeros(1 << 22, "u1")}, timeout=0.05)


def test_names_of_sizes_are_no_words_of_c():
    sizes = ["int", "measures", "größe"]
    session = session_of(sizes, {"x": f"i64[{', '.join(sizes)}]"}, outputs={"y": "x.T + größe"})
    x = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(session.run({"x": x})["y"], x.T + 4)


def test_replicas_meet_at_any_size():
    outputs = {"sum": "all_reduce(x)", "all": "all_gather(x * 2)", "part": "reduce_scatter(x)"}
    sizes = {"n": {"min": 0, "multiple_of": 2}}
    session = session_of(sizes, {"x": "i64[n]"}, target={"replicas": 2}, outputs=outputs)
    for n in (2, 0, 70):
        x = np.arange(2 * n).reshape(2, n)
        found = session.run({"x": x})
        np.testing.assert_array_equal(found["sum"], [x.sum(0)] * 2)
        np.testing.assert_array_equal(found["all"], [x * 2] * 2)
        np.testing.assert_array_equal(found["part"], x.sum(0).reshape(2, n // 2))
