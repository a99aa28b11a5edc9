"""Gradients through calls, branches and loops, and from inside them."""

import pprint
import random

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_schema.ir.verifier import verify
from tests.transforms.differences import assert_gradients_match, build
from tests.transforms.smooth_specs import smooth_case

BACKENDS = ["numpy", "numpy", "interpreter", "numpy", "onnxruntime", "numpy", "numpy", "native"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
@pytest.mark.sampled(2)
def test_random_program(seed):
    sections, inputs, loss = smooth_case(random.Random(seed))
    backend, note = BACKENDS[seed % len(BACKENDS)], pprint.pformat(sections)
    assert_gradients_match(sections, inputs, loss, ["a", "b", "m"], backend, bool(seed % 3), note)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 106))
def test_gradient_of_a_gradient(seed):
    sections, inputs, loss = smooth_case(random.Random(seed))
    again = f"sum(sin(grad({loss}, a)))"
    verify(build(sections, inputs, {"y": f"grad({again}, b)"}, optimize=False).ir)
    assert_gradients_match(sections, inputs, again, ["b"], note=pprint.pformat(sections))


def run(nodes, outputs, graphs=None, **inputs):
    arrays = {
        name: np.asarray(x, np.float32 if isinstance(x, float) else None)
        for name, x in inputs.items()
    }
    results = build({"nodes": nodes, "graphs": graphs or {}}, arrays, outputs).run(arrays)
    return {name: x.tolist() for name, x in results.items()}


def test_an_untaken_branch_adds_no_nan():
    assert run({"y": "sqrt(x) if x > 0 else 3 * x"}, {"g": "grad(y, x)"}, x=-1.0) == {"g": 3}


def test_trips_after_an_exit_add_no_nan():
    loop = {"times": 9, "carry": {"v": "x"}, "while": "v > 3", "next": {"v": "sqrt(v)"}}
    assert run({"run": {"loop": loop}}, {"g": "grad(run.v, x)"}, x=16.0) == {"g": 1 / 32}


def test_a_graph_that_a_loop_reaches_by_many_ways_is_looked_at_once():
    graphs = {"g0": {"inputs": ["v"], "outputs": {"y": "2 * v"}}}
    for i in range(40):
        graphs[f"g{i + 1}"] = {"inputs": ["v"], "outputs": {"y": f"g{i}(v) if v > 0 else g{i}(-v)"}}
    loop = {"times": 2, "carry": {"v": "x"}, "next": {"v": "g40(v)"}}
    assert run({"run": {"loop": loop}}, {"g": "grad(run.v, x)"}, graphs, x=-1.0) == {"g": -4}


def test_a_carry_that_the_loss_ignores_adds_no_nan():
    loop = {
        "times": 2,
        "carry": {"v": "x", "watched": 0.0},
        "next": {"v": "2 * v", "watched": "sqrt(v)"},
    }
    assert (
        run({"run": {"loop": loop}}, {"g": "grad(run.v, x)", "w": "run.watched"}, x=0.0)["g"] == 4
    )


def test_from_inside_a_branch_the_whole_way_counts():
    loop = {"times": 2, "carry": {"v": "x"}, "next": {"v": "v * x"}}
    nodes = {"run": {"loop": loop}, "g": "grad(run.v * x, x) if wanted else 0"}
    assert run(nodes, ["g"], x=2.0, wanted=True) == {"g": 32}


def test_from_inside_a_graph_its_input_is_a_value_of_its_own():
    graphs = {"slope": {"inputs": ["v"], "outputs": {"g": "grad(v * v * x, v)"}}}
    assert run({"g": "slope(x)"}, {"g": "g", "again": "grad(g, x)"}, graphs, x=3.0) == {
        "g": 18,
        "again": 12,
    }


def test_records_lists_and_intermediate_values():
    nodes = {"p.a": "x * 2", "p.b.c": "x * x", "p.idle": "-x", "loss": "p.a * p.b.c"}
    found = run(nodes, {"d": "grad(loss, p)", "both": "grad(loss, [p.a, x])"}, x=3.0)
    assert found == {"d.a": 9, "d.b.c": 6, "d.idle": 0, "both": [9, 54]}


def test_through_a_by_reference_call_and_into_an_update():
    spec = {
        "graphc": 1,
        "variables": {"w": 3.0, "calls": 0},
        "graphs": {
            "f": {
                "inputs": ["v", "n"],
                "updates": {"n": "n + 1"},
                "outputs": {"y": "exp(v - 3) * v"},
            }
        },
        "nodes": {"loss": "f(w, calls)"},
        "updates": {"w": "w - grad(loss, w)"},
    }
    session = graphc.compile(spec).session()
    session.run()
    assert dict(session.variables) == {"w": -1, "calls": 1}


def test_in_a_constant_and_across_pipeline_stages():
    spec = {"graphc": 1, "target": {"ipus": 2}, "constants": {"c": 3.0, "slope": "grad(c * c, c)"}}
    spec["nodes"] = {
        "a": {"expr": "c * c", "place": {"ipu": 0, "pipeline_stage": 0}},
        "b": {"expr": "a * a", "place": {"ipu": 1, "pipeline_stage": 1}},
    }
    found = graphc.compile(spec | {"outputs": {"slope": "slope", "g": "grad(b, c)"}}).run()
    assert found == {"slope": 6, "g": 108}


def test_a_graph_that_ignores_its_input_does_not_read_it():
    graphs = {"first": {"inputs": ["a", "b"], "outputs": {"y": "a * 2"}}}
    with pytest.raises(graphc.SpecError, match="G1702"):
        run({}, {"g": "grad(first(x, w), w)"}, graphs, x=1.0, w=1.0)


def test_a_loop_without_a_bound_is_no_obstacle_off_the_way():
    loop = {"while": "v < 10", "carry": {"v": "y"}, "next": {"v": "v * 2"}}
    assert run({"run": {"loop": loop}}, {"g": "grad(run.v * x, x)"}, x=1.0, y=3.0) == {"g": 12}


def test_the_way_there_is_computed_once():
    loop = {"times": 5, "carry": {"v": "x"}, "next": {"v": "tanh(v)"}}
    program = build(
        {"nodes": {"run": {"loop": loop}}},
        {"x": np.float32(1)},
        {"v": "run.v", "g": "grad(run.v, x)"},
    )
    assert str(program.ir).count("tanh(") == 1


@pytest.mark.parametrize(
    "step",
    [
        "v.at[i + 1].set(tanh(v[i] * xs[i]))",
        "v.at[i + 1].set(tanh(v[i] * xs[i])) if i % 2 == 0 else v",
        "dynamic_update(v, cell(v, xs, i)[None], i + 1)",
    ],
)
def test_a_loop_over_the_rows_of_a_buffer_stays_linear(step):
    def cost_and_memory(trips):
        graphs = {"cell": {"inputs": ["v", "xs", "i"], "outputs": {"y": "sin(v[i] * xs[i])"}}}
        loop = {"times": trips, "index": "i", "carry": {"v": "xs"}, "next": {"v": step}}
        sections, inputs = (
            {"graphs": graphs, "nodes": {"run": {"loop": loop}}},
            {"xs": np.ones((trips + 1, 64))},
        )
        generated = generate(
            build(sections, inputs, {"g": "grad(sum(run.v), xs)"}).ir, Machine(32, 16, 1)
        )
        return np.array([generated.cost, generated.arena_bytes])

    assert (cost_and_memory(1000) < 11 * cost_and_memory(100)).all()
