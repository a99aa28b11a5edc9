"""Variables that stay on the device, or in its remote memory, on the stand-in for PopART."""

import os
import signal

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.ipu.fit import judge
from tests.runtime.backends.ipu.exported import IN_PROCESS
from tests.runtime.backends.ipu.machine import COUNTER, children
from tests.runtime.programs import refusal, values_of
from tests.runtime.replicas.programs import check_groups
from tests.runtime.replicas.test_groups import OWN


def kill_the_runner(others):
    [runner] = children() - others
    os.kill(runner, signal.SIGKILL)


def test_they_travel_only_when_they_are_read_or_set(machine):
    def counts():
        return [machine.transfers(way)["total"] for way in ("to_device", "to_host")]

    with graphc.loads(COUNTER).session(IN_PROCESS) as session:
        for _ in range(5):
            session.run()
        assert counts() == [1, 0]
        assert values_of(session.variables) == {"total": [5, 10], "runs": 5}
        session.run()
        assert counts() == [1, 1]
        session.variables["runs"] = 40
        assert values_of(session.run()) == {"before": [6, 12], "count": 41}
        assert counts() == [2, 2]


def test_independent_runs_send_weights_that_never_change_once(machine):
    program = graphc.loads(
        COUNTER.replace("  total: total + x\n  runs: runs + 1\n", "").replace("updates:\n", "")
    )
    assert [program.run({}, IN_PROCESS)["count"] for _ in range(3)] == [1, 1, 1]
    assert machine.transfers("to_device")["total"] == 1
    updating = graphc.loads(COUNTER)
    assert [updating.run({}, IN_PROCESS)["count"] for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize(("limit", "value"), [("RUNS", 2), ("BYTES", 24)])
def test_the_host_takes_a_copy_when_its_history_is_long(machine, monkeypatch, limit, value):
    monkeypatch.setattr(f"graphc_runtime.thresholds.MOST_REPLAYED_{limit}", value)
    with graphc.loads(COUNTER).session(IN_PROCESS) as session:
        assert [session.run()["count"] for _ in range(7)] == list(range(1, 8))
        assert machine.transfers("to_host")["total"] == 2


def test_every_update_reads_the_old_values():
    variables = {"a": 1, "b": 2, "flag": True, "small": "cast(126, i8)", "last": "zeros([2], f16)"}
    updates = {"a": "b", "b": "a", "flag": "not flag", "small": "small + 1", "last": "x"}
    spec = {"inputs": {"x": "f16[2]"}, "variables": variables, "updates": updates}
    for outputs in {"outputs": list(variables)}, {}:
        program = graphc.compile({"graphc": 1, **spec, **outputs})
        with program.session(IN_PROCESS) as session, program.session("interpreter") as reference:
            for k in range(3):
                np.testing.assert_equal(session.run({"x": [k, 1]}), reference.run({"x": [k, 1]}))
        for name, array in reference.variables.items():
            np.testing.assert_array_equal(session.variables[name], array, strict=True)


def test_a_failed_run_is_undone_whatever_became_of_the_callers_arrays():
    x = np.float32([1, 2])
    with graphc.loads(COUNTER).session(IN_PROCESS) as session:
        for _ in range(2):
            session.run({"x": x})
            x *= 10
            assert refusal(graphc.RunError, session.run, {"x": x, "divisor": 0}).code == "G0802"
    assert values_of(session.variables) == {"total": [11, 22], "runs": 2}


def test_they_outlast_a_dead_runner_and_a_close_and_wait_for_a_free_ipu(machine):
    others = children()
    with graphc.loads(COUNTER).session("ipu") as session:
        session.run()
        kill_the_runner(others)
        assert session.variables["runs"] == 1
        session.run({"x": [10, 20]})
        kill_the_runner(others)
    machine.set(STANDIN_IPUS=0)
    found = refusal(graphc.BackendError, session.variables.get, "total")
    assert (found.code, "cannot get a device" in found.notes[0]) == ("G1410", True)
    machine.set(STANDIN_IPUS=None)
    assert values_of(session.variables) == {"total": [11, 22], "runs": 2}
    assert children() == others


def test_they_outlast_a_new_size_without_a_second_device(machine):
    spec = {"sizes": {"n": {}}, "inputs": {"x": "f32[n]"}, "variables": {"total": 0.0}}
    spec |= {"updates": {"total": "total + sum(x)"}, "outputs": ["total"]}
    others = children()
    with graphc.compile({"graphc": 1, **spec}).session("ipu") as session:
        session.run({"x": [1]})
        kill_the_runner(others)
        assert session.run({"x": [2, 3]})["total"] == 1
    assert session.variables["total"] == 6
    held = [event for event in machine.events() if event in ("attach", "detach")]
    assert held[1:] == ["attach", "detach"] * (len(held) // 2)


def test_each_replica_has_its_own():
    with graphc.loads(OWN).session(IN_PROCESS) as session:
        for _ in range(2):
            assert session.run()["row"].tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]
        assert session.variables["copy"].tolist() == [1, 1, 31, 31]


def test_groups_of_replicas():
    check_groups("group_size=2, stride=2", IN_PROCESS)


LAYERS = """\
graphc: 1
params: {width: 12000}
target: {remote: [net]}
inputs: {x: "f32[2, width]"}
variables:
  net: record(a=ones([width, width]), b=ones([width, width]))
  bias: 0.5
external_names: {variables: {net.a: first}}
outputs: {y: relu(x @ net.a) @ net.b + bias}
"""


def test_remote_variables_are_on_the_chip_one_at_a_time():
    def verdict(text):
        return judge(graphc.loads(text.replace("ones", "zeros")).ir)

    assert [found.code for found in verdict(LAYERS.replace("[net]", "[]")).errors] == ["G1301"]
    assert 12000**2 * 4 < verdict(LAYERS).usages[0].nbytes < 12010**2 * 4
    tied = LAYERS.replace("@ net.b +", "@ net.b @ net.a +")
    assert [found.code for found in verdict(tied).errors] == ["G1301"]


def test_popart_is_told_which_variables_are_remote(machine):
    with graphc.loads(LAYERS, {"width": 3}).session(IN_PROCESS) as session:
        assert session.run({"x": np.ones((2, 3))})["y"].tolist() == [[9.5] * 3] * 2
    assert machine.compiled()["remote"] == ["first", "net.b"]


def test_a_remote_name_must_be_a_variables():
    found = refusal(graphc.SpecError, graphc.loads, LAYERS.replace("[net]", "[nets]"))
    assert (found.line, "`net`" in found.help) == (3, True)
