"""Streamed loops with stages. The stand-in runs those a batch apart, as PopART does."""

import random

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.ipu.fit import check_for_ipu
from tests.runtime.backends.ipu.exported import IN_PROCESS
from tests.runtime.programs import refusal

ACCUMULATING = """\
graphc: 1
target: {ipus: 2}
params: {steps: 6}
inputs:
  xs: f32[steps, 2, 20]
  ys: i32[steps, 2]
constants:
  gain: 1 + sin(reshape(arange(400.0), [20, 20])) / 9
variables:
  w1: sin(reshape(arange(400.0), [20, 20]))
  w2: cos(reshape(arange(400.0), [20, 20]))
nodes:
  all:
    loop:
      scan: {x: xs, y: ys}
      carry: {g1: zeros_like(w1), g2: zeros_like(w2)}
      nodes:
        hidden: {expr: tanh(x @ w1 @ gain / 20), place: {pipeline_stage: 0}}
        loss: {expr: "cross_entropy(hidden @ w2 @ gain, y)", place: {ipu: 1, pipeline_stage: 1}}
        g: grad(loss, record(w1=w1, w2=w2))
        sum2: {expr: g2 + g.w2, place: {ipu: 1}}
      next: {g1: g1 + g.w1, g2: sum2}
      stack: {losses: loss}
  new2: {expr: w2 - 0.01 * all.g2, place: {ipu: 1}}
updates: {w1: w1 - 0.01 * all.g1, w2: new2}
outputs: {losses: all.losses}
"""


def pipeline_of(program):
    errors, report = check_for_ipu(program.ir)
    assert errors == []
    return next(line.split(maxsplit=1)[1] for line in report if line.startswith("  pipeline"))


def batches(steps):
    rng = np.random.default_rng(0)
    return {"xs": rng.standard_normal((steps, 2, 20), "f4"), "ys": rng.integers(0, 20, (steps, 2))}


def assert_agrees(program, given, backend=IN_PROCESS):
    with program.session(backend) as session, program.session("interpreter") as reference:
        for _ in range(2):
            found, expected = session.run(given), reference.run(given)
            for name, array in (expected | dict(reference.variables)).items():
                own = found[name] if name in found else session.variables[name]
                np.testing.assert_allclose(own, array, rtol=1e-3, atol=1e-4, err_msg=name)


def test_gradients_are_accumulated_in_a_pipeline(machine):
    program = graphc.loads(ACCUMULATING)
    assert pipeline_of(program) == "3 stages"
    assert_agrees(program, batches(6), "ipu")
    assert machine.compiled()["stages"] == 3


def test_a_failure_in_a_later_stage_has_its_place():
    given = batches(6)
    given["ys"][3, 1], given["ys"][5, 0] = 77, 88
    found = refusal(graphc.RunError, graphc.loads(ACCUMULATING).run, given, IN_PROCESS)
    assert (found.line, "77" in found.message) == (19, True)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("steps: 6", "steps: 2", "its 2 trips cannot fill 3 stages"),
        ("all.g2, place: {ipu: 1}", "all.g2", "`w2` is read on the IPUs 0 and 1"),
        ("x @ w1 @", "x @ (w1 + g1) @", "a carry passes through several IPUs"),
        ("{ipus: 2}", "{ipus: 2, remote: [w1]}", "the program has remote variables"),
    ],
)
def test_what_cannot_be_a_pipeline_runs_in_turn(old, new, reason):
    program = graphc.loads(ACCUMULATING.replace(old, new))
    assert pipeline_of(program).startswith(f"off, since {reason}")
    assert_agrees(program, batches(program.inputs["xs"].shape[0]))


def test_stages_outside_of_a_streamed_loop_are_said_to_be_no_pipeline():
    _, report = check_for_ipu(graphc.loads(ACCUMULATING, {"steps": 1}).ir)
    assert report[0].startswith("There is no pipeline")


def random_pipeline(chance):
    """Stages on any IPUs, each with a carry, that read any of the values before them."""
    nodes, carry, values = {}, {}, ["x"]
    for stage, ipu in enumerate([0, 1, *chance.choices(range(3), k=3)]):
        one, other = chance.choices(values, k=2)
        place = {"ipu": ipu, "pipeline_stage": stage}
        nodes[f"n{stage}"] = {"expr": f"c{stage} / 2 + {one} - {other} * i", "place": place}
        carry[f"c{stage}"] = chance.choice(["zeros([2])", "start", "sin(start)"])
        values.append(f"n{stage}")
    loop = {
        "index": "k",
        "scan": {"x": "xs"},
        "carry": carry,
        "stack": {"rows": chance.choice(values)},
    }
    loop |= {"nodes": {"i": "cast(k, f32)"} | nodes, "next": dict(zip(carry, nodes, strict=True))}
    return {
        "graphc": 1,
        "target": {"ipus": 3},
        "inputs": {"xs": "f32[9, 2]", "start": "f32[2]"},
        "nodes": {"r": {"loop": loop}},
        "outputs": {name: f"r.{name}" for name in ("rows", *carry)},
    }


@pytest.mark.parametrize("seed", range(8))
def test_random_pipelines(seed):
    program = graphc.compile(random_pipeline(random.Random(seed)), optimize=bool(seed % 2))
    assert pipeline_of(program).endswith("stages")
    assert_agrees(program, {"xs": np.arange(18, dtype="f4").reshape(9, 2), "start": [1, 2]})
