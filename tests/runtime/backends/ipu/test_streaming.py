"""Loops whose trips are PopART's batches, on the stand-in."""

import re

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.ipu.fit import judge
from tests.runtime.backends.ipu.exported import IN_PROCESS
from tests.runtime.backends.ipu.test_export_programs import assert_agrees, random_programs
from tests.runtime.programs import refusal

TRAINING = """\
graphc: 1
params: {steps: 1000, batch: 8}
inputs:
  images: f32[steps, batch, 784]
  labels: f32[steps, batch, 10]
variables:
  w1: 0.05 * sin(reshape(arange(784.0 * 32), [784, 32]))
  w2: 0.05 * cos(reshape(arange(320.0), [32, 10]))
nodes:
  epoch:
    loop:
      scan: {x: images, y: labels}
      carry: {a: w1, b: w2}
      nodes:
        loss: mean(square(tanh(x @ a) @ b - y))
      next: {a: "a - 0.01 * grad(loss, a)", b: "b - 0.01 * grad(loss, b)"}
      stack: {losses: loss}
updates: {w1: epoch.a, w2: epoch.b}
outputs: {losses: epoch.losses}
"""


def trained(images, labels, a, b):
    losses = []
    for x, y in zip(images.astype(np.float64), labels, strict=True):
        hidden = np.tanh(x @ a)
        error = hidden @ b - y
        losses.append(np.mean(error**2))
        step = 0.01 * 2 * error / error.size
        a, b = a - x.T @ (step @ b.T * (1 - hidden**2)), b - hidden.T @ step
    return losses, a, b


@pytest.mark.slow
def test_a_thousand_steps_are_one_call_and_the_weights_are_sent_once(machine):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((1000, 8, 784), np.float32)
    labels = np.eye(10, dtype=np.float32)[images[..., :10].argmax(-1)]
    with graphc.loads(TRAINING).session("ipu") as session:
        losses, *weights = trained(images, labels, *session.variables.values())
        found = session.run({"images": images, "labels": labels})["losses"]
    np.testing.assert_allclose(found, losses, rtol=1e-4)
    for array, expected in zip(session.variables.values(), weights, strict=True):
        np.testing.assert_allclose(array, expected, atol=1e-5)
    sent, received = machine.transfers("to_device"), machine.transfers("to_host")
    assert machine.events().count("run") == 1
    assert [sent[name] for name in ("w1", "w2", "images", "labels")] == [1, 1, 1000, 1000]
    assert [received[name] for name in ("w1", "w2", "losses")] == [1, 1, 1000]


def test_only_one_batch_counts_towards_the_memory():
    verdict = judge(graphc.loads(TRAINING, {"batch": 512}).ir)
    [usage] = verdict.usages
    assert verdict.errors == []
    assert 512 * 784 * 4 < usage.nbytes < 2 * 512 * 784 * 4
    needs_all = graphc.loads(
        TRAINING.replace("{losses: epoch.losses}", "{m: max(images), l: epoch.losses}"),
        {"batch": 512},
    )
    assert [found.code for found in judge(needs_all.ir).errors] == ["G1301"]


def test_a_small_loop_stays_on_the_device():
    assert judge(graphc.loads(TRAINING, {"steps": 10}).ir).prepared.batches.trips == 1


@pytest.fixture
def streaming(monkeypatch):
    monkeypatch.setattr("graphc_runtime.thresholds.LEAST_STREAMED_BYTES", 0)


def summing(replicas=1, **changes):
    loop = {
        "index": "i",
        "scan": {"row": "reshape(cast(x, f32) / 2, [4, 3])", "k": "cumsum(table[:4])"},
        "carry": {"t": "total * 2"},
        "next": {"t": "all_reduce(t) + row * k + table[cast(i, i32) + skip]"},
        "stack": {"rows": "t", "doubles": "2 * row"},
    }
    spec = {
        "target": {"replicas": replicas},
        "inputs": {
            "x": "u8[12]",
            "table": {"type": "f32[100]", "stream": "broadcast"},
            "skip": "i32",
        },
        "variables": {"total": "ones([3])", "runs": 0},
        "nodes": {"r": {"loop": loop | changes}},
        "updates": {"total": "r.t - total", "runs": "runs + 1"},
        "outputs": {"rows": "reshape(r.rows, [12])", "most": "max(r.doubles)", "old": "total"},
    }
    return graphc.compile({"graphc": 1, **spec})


def feed(replicas, seed, skip=0):
    rng, rows = np.random.default_rng(seed), (replicas,) * (replicas > 1)
    x, table = rng.integers(0, 9, (*rows, 12), np.uint8), rng.integers(0, 9, 100).astype("f4")
    return {"x": x, "table": table, "skip": np.full(rows, skip, np.int32)}


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(
    ("replicas", "changes"), [(1, {}), (1, {"until": "i == 1"}), (2, {"reverse": True})]
)
def test_streaming_changes_no_result(replicas, changes):
    program = summing(replicas, **changes)
    batches = judge(program.ir).prepared.batches
    assert (batches.trips, batches.scanned, batches.stacked) == (4, {"x"}, {"rows"})
    with program.session(IN_PROCESS) as session, program.session("interpreter") as reference:
        for seed in 0, 0, 1:
            given = feed(replicas, seed)
            np.testing.assert_equal(session.run(given), reference.run(given))
            found = refusal(graphc.RunError, session.run, given := feed(replicas, seed, skip=99))
            expected = refusal(graphc.RunError, reference.run, given)
            assert (found.message, found.span) == (expected.message, expected.span)
        np.testing.assert_equal(dict(session.variables), dict(reference.variables))


@pytest.mark.usefixtures("streaming")
def test_a_large_input_that_is_not_scanned_is_sent_when_it_changes(machine):
    program, given = summing(), feed(1, 0)
    with program.session(IN_PROCESS) as session, program.session("interpreter") as reference:
        for change, count in (0, 1), (0, 1), (1, 2):
            given["table"] += change
            np.testing.assert_equal(session.run(given), reference.run(given))
            assert machine.transfers("to_device")["table"] == count


@pytest.mark.usefixtures("streaming")
def test_no_loop_starts_on_what_a_failed_batch_left():
    """From an odd number, the inner loop would make 2**31 trips."""
    inner = {"carry": {"n": "t"}, "while": "n != 0", "next": {"n": "n - 2"}}
    loop = {
        "scan": {"d": "divisors"},
        "carry": {"t": "cast(0, i32)"},
        "nodes": {"down": {"loop": inner}},
        "next": {"t": "down.n + 7 // d"},
    }
    spec = {
        "inputs": {"divisors": "i32[3]"},
        "nodes": {"r": {"loop": loop}},
        "outputs": {"y": "r.t"},
    }
    with graphc.compile({"graphc": 1, **spec}).session(IN_PROCESS) as session:
        assert (
            refusal(graphc.RunError, session.run, {"divisors": [3, 0, 3]}, timeout=60).code
            == "G0802"
        )
        assert session.run({"divisors": [3, 3, 1]})["y"] == 7


def scans_in_32_bits(spec):
    loops = [
        node["loop"] for node in spec["nodes"].values() if isinstance(node, dict) and "loop" in node
    ]
    return any("scan" in loop for loop in loops) and not re.search("[fu]64|bf16", str(spec))


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(("seed", "case"), random_programs(4, scans_in_32_bits))
def test_random_programs(seed, case):
    assert_agrees(graphc.compile(case.spec, optimize=bool(seed % 2)).ir, case.feeds)
