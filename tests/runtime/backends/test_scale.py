"""Programs that are deeper or longer than Python would take as they stand."""

import numpy as np
import pytest

import graphc
from graphc.ir import Ir, TensorInfo
from graphc_runtime.backends.numpy.program import SimulatedProgram
from graphc_runtime.transforms.pipeline import run_passes


def test_thirty_nested_loops(configuration):
    loop = {"times": "n", "carry": {"a": "a"}, "next": {"a": "a.at[i].add(x)"}, "index": "i"}
    for level in range(29):
        times = "n" if level % 10 == 0 else "n - 1"
        nodes = {"inner": {"loop": loop}}
        loop = {"times": times, "carry": {"a": "a"}, "nodes": nodes, "next": {"a": "inner.a"}}
    spec = {
        "inputs": {"a": "i64[3]", "x": "i64", "n": "i64"},
        "nodes": {"run": {"loop": loop}},
        "outputs": {"y": "run.a"},
    }
    result = configuration.load(spec).run({"a": [1, 2, 3], "x": 5, "n": 2})["y"]
    assert result.tolist() == [1 + 8 * 5, 2 + 8 * 5, 3]


def test_ninety_nested_branches(configuration):
    node = "x // (k - 90)"
    for level in reversed(range(90)):
        node = {"if": f"k > {level}", "then": node, "else": f"x + {level}"}
    session = configuration.load(
        {"inputs": {"x": "i64[2]", "k": "i64"}, "nodes": {"y": node}, "outputs": ["y"]}
    )
    for k, expected in [(0, [6, 8]), (17, [23, 25]), (89, [95, 97]), (92, [3, 4])]:
        assert session.run({"x": [6, 8], "k": k})["y"].tolist() == expected
    with pytest.raises(graphc.RunError, match="division by zero"):
        session.run({"x": [6, 8], "k": 90})


def test_switch_of_many_cases(configuration):
    node = {"switch": "k", "cases": [f"k * {case}" for case in range(100)], "default": "-k"}
    session = configuration.load({"inputs": {"k": "i64"}, "nodes": {"y": node}, "outputs": ["y"]})
    assert [session.run({"k": k})["y"] for k in (0, 50, 99, 100)] == [0, 50**2, 99**2, -100]


def test_calls_too_large_to_inline_become_functions():
    """Inlined, the last graph would be 2 ** 40 ops."""
    graphs = {"g0": {"inputs": ["a", "k"], "outputs": {"y": "a.at[0].add(1)"}}}
    for level in range(1, 41):
        inner = f"g{level - 1}"
        step = f"{inner}({inner}(a, k), k) if {level} <= k else {inner}(a, k)"
        graphs[f"g{level}"] = {"inputs": ["a", "k"], "outputs": {"y": step}}
    spec = {"graphc": 1, "inputs": [{"x": "i64[2]"}, {"k": "i64"}], "graphs": graphs}
    program = SimulatedProgram(graphc.compile(spec | {"outputs": {"y": "g40(x, k)"}}).ir)
    x = np.array([0, 7])
    assert program.run([x, np.array(5)])[0].tolist() == [2**5, 7]
    assert x.tolist() == [0, 7]
    assert "def g" in program.source


def test_chain_of_twenty_thousand_ops(monkeypatch):
    """Longer than even the raised limit on recursion; of scalars at first, and then of arrays."""
    ir, expected = Ir(), 3
    scalar = value = ir.main.add_input("scalar", TensorInfo("u64", ()))
    array = ir.main.add_input("array", TensorInfo("u64", (2,)))
    for step in range(20_001):
        operands = [value, scalar if step < 10_000 else array]
        value = ir.main.add_op("multiply" if step % 2 else "add", operands).output
        expected = (expected * 3 if step % 2 else expected + 3) % 2**64
    ir.main.add_output(value, "y")
    monkeypatch.delenv("GRAPHC_VERIFY_PASSES")
    program = graphc.Program(run_passes(ir))
    for backend in ("interpreter", "numpy"):
        assert program.run({"scalar": 3, "array": [3, 3]}, backend)["y"].tolist() == [expected] * 2
