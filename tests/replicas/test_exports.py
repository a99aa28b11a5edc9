"""Standard ONNX has no collectives, and PopART has its own. None of this runs on Poplar."""

import numpy as np
import pytest

import graphc
from tests.ipu.conftest import sdk_python  # noqa: F401
from tests.ipu.machine import Machine
from tests.replicas.programs import check_every_collective, every_collective, program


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


def test_the_ipu_refuses_a_collective_that_a_replica_might_skip():
    with pytest.raises(graphc.SpecError, match="which some replicas may skip"):
        program(2, {"x": "f32"}, {"y": "all_reduce(x) if x > 0 else x"}).to_onnx("ipu")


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
    with built.session("ipu-model") as session:
        session.run({"x": [1, 2], "k": 10})
        with pytest.raises(graphc.RunError, match=r"(?s)G0802.*in replica 1"):
            session.run({"x": [1, 0], "k": 10})
        assert session.variables["v"].tolist() == [62, 64]
