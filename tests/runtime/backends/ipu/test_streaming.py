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
    [found] = judge(needs_all.ir).errors
    assert found.code == "G1301"
    assert found.notes[-1].startswith("`images` is not streamed")


def test_a_loop_is_not_streamed_if_the_program_would_then_not_fit():
    loop = {"scan": {"x": "xs"}, "carry": {"t": "row"}, "next": {"t": "t + x @ table"}}
    spec = {
        "inputs": {"xs": "f32[500, 14000]", "row": "f32[10000]", "column": "f32[14000, 1]"},
        "nodes": {"table": "sin(column * row)", "r": {"loop": loop}},
        "outputs": {"y": "r.t"},
    }
    assert judge(graphc.compile({"graphc": 1, **spec}).ir).prepared.batches.trips == 1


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


def taking(shape, row, scan=None):
    loop = {"times": 4, "index": "i", "carry": {"t": "total"}}
    loop |= {"next": {"t": f"t / 2 + sum(cumsum(reshape({row}, [-1])))"}, "stack": {"rows": row}}
    spec = {
        "target": {"replicas": 2},
        "graphs": {
            "row_of": {"inputs": ["all", "at"], "outputs": {"row": "all[at] * 2"}},
            "scaled": {"inputs": ["all"], "outputs": {"y": "all * 2 + 1"}},
        },
        "inputs": {"x": f"f32{shape}", "mean": "f32[3]"},
        "variables": {"total": 1.0},
        "nodes": {"r": {"loop": loop | ({"scan": {"row": scan}} if scan else {})}},
        "updates": {"total": "r.t"},
        "outputs": {"rows": "r.rows"},
    }
    return graphc.compile({"graphc": 1, **spec})


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(
    ("is_streamed", "shape", "row", "scan"),
    [
        (True, [4, 3], "x[i]", None),
        (True, [5, 2, 3], "x[cast(i, i32), :, 1:] + x[i, 0, 0]", None),
        (True, [8, 3], "take(x, 2 * i, axis=0)", None),
        (True, [9, 3], "dynamic_slice(x, i * 2, size=2)", None),
        (True, [9, 3], "x[i * 2:(i + 1) * 2, 1:]", None),
        (True, [4, 3], "row_of(x, i)", None),
        (True, [9, 3], "row", "reshape((x - mean * total)[:8], [4, 6])"),
        (True, [8, 3], "row", "reshape(scaled(x * x) / total, [4, 2, 3])"),
        (True, [4, 2, 3], "row", "transpose(x, [0, 2, 1])"),
        (False, [8, 3], "x[i] + x[2 * i]", None),
        (False, [5, 3], "x[i + 1]", None),
        (False, [5, 3], "x[i:i + 2]", None),
        (False, [9, 3], "x[7 - 2 * i:9 - 2 * i]", None),
        (False, [4, 4], "x[:, i]", None),
        (False, [5, 3], "row", "x[1:]"),
        (False, [4, 3], "row", "reshape(reshape(x, [2, 6]) - tile(mean, [2]), [4, 3])"),
        (False, [3, 4], "row", "transpose(x)"),
    ],
)
def test_ways_to_take_an_input_apart(is_streamed, shape, row, scan):
    program = taking(shape, row, scan)
    assert ("x" in judge(program.ir).prepared.batches.scanned) == is_streamed
    rng = np.random.default_rng(0)
    with program.session(IN_PROCESS) as session, program.session("interpreter") as reference:
        for _ in range(2):
            given = {"x": rng.random((2, *shape), "f4"), "mean": rng.random((2, 3), "f4")}
            found, expected = (each.run(given)["rows"] for each in (session, reference))
            np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.usefixtures("streaming")
def test_an_index_past_the_end_still_stops_the_run():
    given = {"x": np.ones((2, 3, 3), "f4"), "mean": np.ones((2, 3), "f4")}
    program = taking([3, 3], "x[i]")
    found, expected = (
        refusal(graphc.RunError, program.run, given, each) for each in (IN_PROCESS, "interpreter")
    )
    assert (found.message, found.span) == (expected.message, expected.span)


def scans_in_32_bits(spec):
    loops = [
        node["loop"] for node in spec["nodes"].values() if isinstance(node, dict) and "loop" in node
    ]
    return any("scan" in loop for loop in loops) and not re.search("[fu]64|bf16", str(spec))


@pytest.mark.usefixtures("streaming")
@pytest.mark.parametrize(("seed", "case"), random_programs(4, scans_in_32_bits))
def test_random_programs(seed, case):
    assert_agrees(graphc.compile(case.spec, optimize=bool(seed % 2)).ir, case.feeds)
