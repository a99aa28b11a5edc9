"""The pipeline ends on deep and shared nests, and keeps them small."""

import pytest

import graphc
from graphc_runtime.transforms.pipeline import PIPELINE, run_passes
from tests.runtime.transforms.support import build, evaluate, op_names

DEPTH = 30


def doubling(level):
    """Each graph calls the one before twice, so that opening them all would give 2 ** 30 ops."""
    graphs = {"g0": {"inputs": ["a", "w"], "outputs": {"y": "a + w * w"}}}
    for k in range(1, DEPTH + 1):
        graphs[f"g{k}"] = {"inputs": ["a", "w"], **level(f"g{k - 1}(g{k - 1}(a, w), w) + w * w")}
    return {"inputs": {"x": "i64", "n": "i64"}, "graphs": graphs}


def plain(step):
    return {"outputs": {"y": step}}


def in_a_branch(step):
    return {"outputs": {"y": f"{step} if a > 0 else a"}}


def in_a_loop(step):
    loop = {"times": "n", "carry": {"a": "a"}, "next": {"a": step}}
    return {"nodes": {"run": {"loop": loop}}, "outputs": {"y": "run.a"}}


@pytest.mark.parametrize("level", [plain, in_a_branch, in_a_loop])
def test_shared_nest_in_a_loop_stays_small(level):
    nodes = {"y": {"repeat": f"g{DEPTH}", "times": "n", "inputs": ["x", "x"]}}
    ir = run_passes(build(doubling(level) | {"nodes": nodes, "outputs": ["y"]}))
    assert len(op_names(*ir.graphs)) < 3000
    assert evaluate(ir, x=3, n=0) == {"y": 3}


@pytest.mark.parametrize("level", [plain, in_a_branch])
def test_shared_graphs_stay_shared(level):
    source = build(doubling(level) | {"outputs": {"y": f"g{DEPTH}(x, n)"}})
    ir = run_passes(source)
    assert len(ir.graphs) == len(source.graphs)
    assert len(op_names(*ir.graphs)) == len(op_names(*source.graphs))


def test_invariant_leaves_a_deep_nest_of_loops():
    loop = {"times": "n", "carry": {"a": "a"}, "next": {"a": "a + x * x"}}
    for _ in range(DEPTH - 1):
        loop = loop | {"nodes": {"inner": {"loop": loop}}, "next": {"a": "inner.a"}}
    nodes = {"a": "x", "run": {"loop": loop}}
    source = build({"inputs": {"x": "i64", "n": "i64"}, "nodes": nodes, "outputs": {"y": "run.a"}})
    ir = run_passes(source)
    assert op_names(ir.main) == ["multiply", "loop"]
    assert evaluate(ir, x=3, n=1) == {"y": 12}


def test_pass_that_breaks_the_ir_is_named(monkeypatch):
    def lose_an_op(ir):
        ir.main.ops.pop()
        return ir

    monkeypatch.setattr("graphc_runtime.transforms.pipeline.PIPELINE", (*PIPELINE, lose_an_op))
    with pytest.raises(graphc.Error, match="the pass lose_an_op broke the IR"):
        run_passes(build("inputs: {x: i64}\noutputs: {y: -x}"))
