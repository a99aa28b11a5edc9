"""Loops without a small static bound, on the stand-in."""

import math

import numpy as np
import onnx
import pytest

import graphc
from graphc_runtime.backends.ipu.transforms.loop_nests import nest_long_loops
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.transforms.checks import Checked
from graphc_schema.ir.verifier import verify
from tests.runtime.backends.ipu.exported import IN_PROCESS, errors_of, nodes_in
from tests.runtime.programs import refusal, values_of


def counting(bound, n="i64"):
    return graphc.loads(f"""\
graphc: 1
inputs: {{stop: i64, n: {n}}}
nodes:
  run: {{loop: {{{bound}index: i, carry: {{t: 0}}, while: t < stop, next: {{t: t + i}}}}}}
outputs: [run.t, run.i, n]
""")


def bounds_in(model):
    nodes = nodes_in(model)
    constants = {n.output[0]: n.attribute[0].t for n in nodes if n.op_type == "Constant"}
    loops = [node for node in nodes if node.op_type == "Loop"]
    return [int(onnx.numpy_helper.to_array(constants[loop.input[0]])) for loop in loops]


@pytest.mark.parametrize(
    ("bound", "n", "most", "levels"),
    [
        ("", "i64", 2**31 - 1, 4),
        ("times: n, ", "i64", 2**31 - 1, 4),
        ("times: n, ", "u64", 2**31 - 1, 4),
        ("times: n, ", "u8", 255, 1),
        ("times: n % 1000, ", "i64", 999, 2),
        ("times: 5000000000, ", "i64", 2**31 - 1, 4),
        ("times: 1000000, ", "i64", 1_000_000, 3),
    ],
)
def test_short_loops_cover_the_bound_and_stop_where_it_does(bound, n, most, levels):
    program = counting(bound, n)
    bounds = bounds_in(program.to_onnx("ipu"))
    assert (len(bounds), max(bounds) <= 256, math.prod(bounds) >= most) == (levels, True, True)
    # 30,000 takes 246 trips, which is more than the innermost level has.
    for stop, times in [(0, 9), (10, 9), (10, 0), (10, 2), (30_000, 255), (30_000, 220)]:
        inputs = {"stop": stop, "n": times}
        assert values_of(program.run(inputs, IN_PROCESS)) == values_of(program.run(inputs))


@pytest.mark.parametrize(("n", "times", "trips"), [("i64", -3, 0), ("u32", 2**32 - 1, 5)])
def test_times_at_the_ends_of_its_dtype(n, times, trips):
    assert counting("times: n, ", n).run({"stop": 10, "n": times}, IN_PROCESS)["run.i"] == trips


def test_a_loop_that_outlasts_its_nest_stops_the_run():
    checked = Checked(nest_long_loops(counting("").ir, most=300))
    verify(checked.ir)

    def run(stop):
        given = {"stop": np.array(stop), "n": np.array(0)}
        arguments = [given[tensor.id] for tensor in checked.ir.main.inputs]
        return checked.results_of(Interpreter().run_main(checked.ir, arguments))

    assert run(sum(range(299)))[1] == 299
    found = refusal(graphc.Error, run, sum(range(301)))
    assert (found.code, found.line) == ("G1203", 4)


def test_a_failed_check_ends_a_loop_that_nothing_else_would():
    program = graphc.loads("""\
graphc: 1
inputs: {n: i32}
nodes:
  run: {loop: {carry: {k: n}, while: 100 // k != 7, next: {k: k - 1}}}
outputs: [run.k]
""")
    found = refusal(graphc.RunError, program.run, {"n": 3}, IN_PROCESS)
    assert (found.code, found.line) == ("G0802", 4)


@pytest.mark.parametrize(("depth", "levels"), [(6, 4), (7, 3), (12, 2), (13, None)])
def test_deep_loops_get_fewer_levels(depth, levels):
    graphs = {"g0": {"inputs": ["v"], "outputs": {"w": "v - 1"}}}
    for level in range(1, depth + 1):
        loop = {"carry": {"c": "v"}, "while": "c > 0", "next": {"c": f"g{level - 1}(c)"}}
        graphs[f"g{level}"] = {"inputs": ["v"], "nodes": {"r": {"loop": loop}}, "outputs": ["r.c"]}
    spec = {"inputs": {"x": "f32"}, "graphs": graphs, "outputs": {"y": f"g{depth}(x)"}}
    program = graphc.compile({"graphc": 1, **spec})
    if levels:
        model = onnx.load_from_string(program.to_onnx("ipu").SerializeToString())
        assert len(bounds_in(model)) == depth * levels
        assert program.run({"x": 2.5}, IN_PROCESS)["y"] == -0.5
    else:
        assert [found.code for found in errors_of(program.ir)] == ["G1202"]
