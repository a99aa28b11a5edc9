"""Standard ONNX has no collectives, and PopART has its own. None of this runs on Poplar."""

import numpy as np
import pytest

import graphc
from tests.runtime.backends.ipu.conftest import sdk_python  # noqa: F401
from tests.runtime.backends.ipu.machine import Machine
from tests.runtime.programs import refusal
from tests.runtime.replicas.programs import check_every_collective, every_collective, program


@pytest.fixture
def machine(sdk_python, tmp_path, monkeypatch):  # noqa: F811
    return Machine(sdk_python, tmp_path, monkeypatch)


def test_standard_onnx_refuses_collectives():
    built = program(2, {"x": "f32"}, {"y": "all_reduce(x)"})
    for use in (built.to_onnx, lambda: built.session("onnxruntime")):
        with pytest.raises(graphc.Error, match="standard ONNX has no replicas"):
            use()


def test_onnx_runtime_runs_replicas_that_never_meet():
    built = program(2, {"x": "f32"}, {"y": "x * 2"})
    assert built.run({"x": [1, 2]}, "onnxruntime")["y"].tolist() == [2, 4]


def test_popart_gets_its_own_operators():
    outputs = {"a": 'all_reduce(x, op="max")', "b": "all_gather(x)", "c": "reduce_scatter(x)"}
    model = program(2, {"x": "f32[4]"}, outputs).to_onnx("ipu")
    assert {
        node.op_type: [a.i for a in node.attribute if a.name == "__collectiveOperator"]
        for node in model.graph.node
        if node.op_type.startswith("Replicated") and node.domain == "ai.graphcore"
    } == {"ReplicatedAllReduce": [4], "ReplicatedAllGather": [], "ReplicatedReduceScatter": [0]}


def halving(**loop):
    """Each trip halves the sum of all replicas' values."""
    loop = {"carry": {"v": "x"}, "next": {"v": "all_reduce(v) / 4"}, **loop}
    inputs = {"x": "f32", "own": "i32", "shared": {"type": "i32", "stream": "broadcast"}}
    return program(2, inputs, {"y": "r.v", "z": "own + shared"}, nodes={"r": {"loop": loop}})


@pytest.mark.parametrize(
    "build",
    [
        lambda: program(2, {"x": "f32"}, {"y": "all_reduce(x) if x > 0 else x"}),
        lambda: halving(times="own"),
        lambda: halving(times="replica_index()"),
        lambda: halving(until="v < 1"),
    ],
)
def test_the_ipu_refuses_a_collective_that_a_replica_might_skip(build):
    with pytest.raises(graphc.SpecError, match="which some replicas may skip"):
        build().to_onnx("ipu")


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize("loop", [{"times": "shared"}, {"until": "all_reduce(v) < 5"}])
def test_a_loop_that_ends_alike_in_all_replicas_may_hold_a_collective(loop):
    with halving(**loop).session("ipu") as session:
        assert session.run({"x": [6, 10], "own": [0, 1], "shared": 3})["y"].tolist() == [1, 1]


@pytest.mark.usefixtures("machine")
def test_a_check_that_fails_in_one_replica_ends_the_loop_in_all():
    """What replica 1 hands on after its failure makes replica 0 divide by zero."""
    nodes = {"own": "table[k + i]", "all": "all_reduce(own)"}
    loop = {"times": 3, "index": "i", "carry": {"t": 0}, "next": {"t": "t + 12 // (all - 3)"}}
    built = program(
        2,
        {"k": "i64"},
        {"y": "r.t"},
        constants={"table": [1, 2, 3, 4]},
        nodes={"r": {"loop": loop | {"nodes": nodes}}},
    )
    with built.session("ipu") as session:
        assert session.run({"k": [1, 1]})["y"].tolist() == [12 + 4 + 2] * 2
        found = refusal(graphc.RunError, session.run, {"k": [0, 3]})
    assert found.message == "index 4 is out of range for a length of 4"
    assert "in replica 1" in found.notes


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize(
    ("expression", "fitting", "result"),
    [("all_reduce(x)", 2**30, 2**31 - 1), ('reduce_scatter(x, op="prod")', 2, 2**31 - 2)],
)
def test_a_total_over_replicas_is_exact_or_stops_the_run(expression, fitting, result):
    with program(2, {"x": "i64[2]"}, {"y": expression}).session("ipu") as session:
        assert (session.run({"x": [[fitting] * 2, [2**30 - 1] * 2]})["y"] == result).all()
        found = refusal(graphc.RunError, session.run, {"x": [[1, fitting], [1, 2**30]]})
    assert found.code == "G1206"


def test_the_ipu_model_has_no_replicas(machine):
    built = program(2, {"x": "f32"}, {"y": "all_reduce(x)"})
    assert refusal(graphc.BackendError, built.session, "ipu-model").code == "G1409"
    assert machine.events() == []


@pytest.mark.usefixtures("machine")
def test_the_stand_in_runs_every_collective():
    x = np.arange(48, dtype=np.float32).reshape(4, 4, 3) % 7
    with every_collective(4, (4, 3)).session("ipu") as session:
        check_every_collective(session.run({"x": x}), x)


@pytest.mark.usefixtures("machine")
def test_streams_variables_and_failures_on_the_stand_in():
    inputs = {"x": "i32", "k": {"type": "i32", "stream": "broadcast"}}
    loop = {"times": 2, "carry": {"t": "v"}, "next": {"t": "t + all_reduce(x) * k + x"}}
    built = program(
        2,
        inputs,
        {"y": "v // x"},
        variables={"v": "cast(0, i32)"},
        nodes={"r": {"loop": loop}},
        updates={"v": "r.t"},
    )
    with built.session("ipu") as session:
        session.run({"x": [1, 2], "k": 10})
        with pytest.raises(graphc.RunError, match=r"(?s)G0802.*in replica 1"):
            session.run({"x": [1, 0], "k": 10})
        assert session.variables["v"].tolist() == [62, 64]
