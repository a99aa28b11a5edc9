"""The stand-in's sessions, streams and devices, and the faults that tests switch on."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from tests.runtime.backends.ipu.standin import popart
from tests.runtime.backends.ipu.standin_models import load, model, prepare, step

NEGATE = model("int32[1, 2] x", "y = Neg(x)")
WEIGHTED = model("float x", "y = Add(x, w)", "float w = {10}")
X = np.int32([[1, 2]])


@contextmanager
def replicated(proto, count, ipus=2, **settings):
    settings.update(enableReplicatedGraphs=True, replicatedGraphCount=count)
    with popart.DeviceManager().acquireAvailableDevice(ipus) as device:
        yield prepare(proto, device=device, **settings)


@pytest.mark.parametrize(
    ("batches", "copies", "leading"), [(1, 1, ()), (3, 1, (3,)), (3, 2, (3, 2))]
)
def test_leading_axes_of_one_are_dropped(batches, copies, leading):
    x = np.arange(batches * copies * 2, dtype=np.int32)
    with replicated(NEGATE, copies, batches=batches) as session:
        y = step(session, x=x)["y"]
    np.testing.assert_array_equal(y, -x.reshape(*leading, 1, 2), strict=True)


def test_replicas_need_hardware_that_they_divide():
    with pytest.raises(popart.popart_exception, match="not supported on IPU Model"):
        load(NEGATE, enableReplicatedGraphs=True, replicatedGraphCount=2)
    with pytest.raises(popart.popart_exception, match="divisible"), replicated(NEGATE, 3, ipus=4):
        pass


@pytest.mark.parametrize(
    ("kind", "expected"), [(["Final"], 14), (["Sum"], 50), (["EveryN", 2], [12, 14])]
)
def test_return_types(kind, expected):
    session = prepare(WEIGHTED, {"y": popart.AnchorReturnType(*kind)}, batches=4)
    assert step(session, x=np.float32([1, 2, 3, 4]))["y"].tolist() == expected


def test_a_broadcast_stream_takes_one_value_for_all_replicas():
    proto = model("float x", "y = Neg(x)")
    proto.metadata_props.add(key="__replicated_stream_mode/x", value="0")
    with replicated(proto, 2) as session:
        assert step(session, x=np.float32(1))["y"].tolist() == [-1, -1]


def test_only_anchors_come_back_and_only_their_inputs_are_read():
    session = prepare(model("float x, int64 unused", "z = Neg(x) y = Neg(unused)"), ["z"])
    assert np.isnan(session.initAnchorArrays()["z"])
    assert step(session, x=np.float32(1)) == {"z": -1}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "No tensor x provided"),
        ({"x": np.int32([1, 2, 3])}, "Unexpected number of input elements"),
        ({"x": X.astype(np.uint32)}, "Type discrepancy"),
        ({"x": np.int32([1, 2, 3, 4])[::2]}, "not c-contiguous"),
    ],
)
def test_streams_are_checked(inputs, message):
    session = prepare(NEGATE)
    assert step(session, x=np.int64([1, 2**32 + 2]))["y"].tolist() == [[-1, -2]]
    with pytest.raises(popart.popart_exception, match=message):
        step(session, **inputs)


def test_weights_are_frozen_by_default():
    with pytest.raises(popart.popart_exception, match="constantWeights"):
        prepare(WEIGHTED).writeWeights(popart.PyWeightsIO({"w": np.ones((), np.float32)}))


def test_written_weights_count_once_they_are_sent():
    session = prepare(WEIGHTED, constantWeights=False)
    session.writeWeights(popart.PyWeightsIO({"w": np.ones((), np.float32)}))
    assert step(session, x=np.float32(1))["y"] == 11
    session.weightsFromHost()
    assert step(session, x=np.float32(1))["y"] == 2
    read = np.zeros((), np.float32)
    session.weightsToHost()
    session.readWeights(popart.PyWeightsIO({"w": read}))
    assert read == 1


def test_the_order_of_calls():
    session = load(WEIGHTED, constantWeights=False)
    with pytest.raises(popart.popart_exception, match="prepareDevice must be called"):
        step(session, x=np.float32(1))
    session.prepareDevice()
    assert np.isnan(step(session, x=np.float32(1))["y"])


def test_options_take_no_other_name_or_type():
    options = popart.SessionOptions()
    with pytest.raises(AttributeError):
        options.enableEngineCache = True
    with pytest.raises(TypeError):
        options.cachePath = None


def test_a_device_is_held_until_it_is_detached(monkeypatch):
    monkeypatch.setenv("STANDIN_IPUS", "2")
    manager = popart.DeviceManager()
    with pytest.raises(popart.popart_exception, match="power of two"):
        manager.tryAcquireAvailableDevice(3)
    with manager.acquireAvailableDevice(numIpus=2) as device:
        session = prepare(NEGATE, device=device)
        assert manager.tryAcquireAvailableDevice() is None
        with pytest.raises(popart.popart_exception, match="Failed to acquire"):
            manager.acquireAvailableDevice()
    with pytest.raises(popart.popart_exception, match="must be attached"):
        step(session, x=X)
    with manager.acquireAvailableDevice() as device:
        assert device.isAttached


def test_engines_are_cached_by_model_and_only_for_hardware(tmp_path, monkeypatch):
    log = tmp_path / "log"
    monkeypatch.setenv("STANDIN_LOG", str(log))
    caching = {"enableEngineCaching": True, "cachePath": str(tmp_path / "cache")}
    with popart.DeviceManager().acquireAvailableDevice() as device:
        for proto in (NEGATE, NEGATE, WEIGHTED):
            prepare(proto, device=device, **caching)
        with pytest.raises(popart.popart_exception, match="no executable"):
            load(NEGATE, device=device, **caching).initAnchorArrays()
    for _ in range(2):
        prepare(NEGATE, **caching)
    events = [json.loads(line)["event"] for line in log.read_text().splitlines()]
    on_hardware = ["attach", "compile", "cache_hit", "compile", "detach"]
    assert events == on_hardware + ["compile", "attach"] * 2


def test_out_of_memory(monkeypatch):
    monkeypatch.setenv("STANDIN_OUT_OF_MEMORY", "1")
    session = load(NEGATE)
    with pytest.raises(popart.OutOfMemoryException):
        session.prepareDevice()


SCRIPT = """
import sys, numpy, popart
print(sys.version_info[:2], numpy.__version__[:4], flush=True)
device = popart.DeviceManager().acquireAvailableDevice()
session = popart.InferenceSession(sys.stdin.buffer.read(), popart.DataFlow(1, ["y"]), device)
session.prepareDevice()
anchors = session.initAnchorArrays()
for x in (1, 2):
    session.run(popart.PyStepIO({"x": numpy.float32([x])}, anchors))
    print(anchors["y"], flush=True)
"""


@pytest.mark.parametrize(
    ("fault", "status", "results"),
    [
        ("", 0, ["11.0", "12.0"]),
        ("run:2", -signal.SIGABRT, ["11.0"]),
        ("prepareDevice", -signal.SIGABRT, []),
    ],
)
def test_under_python_3_8(sdk_python, fault, status, results):
    done = subprocess.run(
        [sdk_python, "-c", SCRIPT],
        input=WEIGHTED.SerializeToString(),
        env={**os.environ, "STANDIN_DIE_IN": fault},
        capture_output=True,
    )
    lines = done.stdout.decode().splitlines()
    assert done.returncode == status
    assert "popart:devicex I: attach" in lines
    assert [line for line in lines if not line.startswith("popart:")] == ["(3, 8) 1.22", *results]


def test_onnx_may_not_be_imported_first(sdk_python):
    done = subprocess.run([sdk_python, "-c", "import onnx, popart"], capture_output=True, text=True)
    assert "ImportError: popart must be imported before onnx" in done.stderr


def updating(nodes, **settings):
    return prepare(model("float x", nodes, "float w = {1}"), constantWeights=False, **settings)


@pytest.mark.parametrize(
    ("nodes", "settings", "words"),
    [
        ("y = Neg(w) u = ai.graphcore.CopyVarUpdate(w, x)", {}, "before it is read"),
        (
            "y = Neg<__ipu_number = 0>(w) u = ai.graphcore.CopyVarUpdate<__ipu_number = 1>(w, y)",
            {"virtualGraphMode": popart.VirtualGraphMode.Manual},
            "only a copy",
        ),
        ("y = Neg(w) u = ai.graphcore.CopyVarUpdate(w, y)", {"anchors": []}, "must specify an"),
    ],
)
def test_updates_that_would_go_wrong_are_refused(nodes, settings, words):
    with pytest.raises(popart.popart_exception, match=words):
        updating(nodes, **settings)


@pytest.mark.parametrize(("is_pipelined", "sums"), [(False, [2, 3, 4, 5]), (True, [2, 2, 2, 3])])
def test_a_pipeline_reads_a_weight_before_a_later_stage_has_written_it(is_pipelined, sums):
    nodes = """y = Add<__ipu_number = 0, __pipeline_stage = 0>(w, x)
        z = Neg<__ipu_number = 1, __pipeline_stage = 1>(y)
        u = ai.graphcore.CopyVarUpdate<__ipu_number = 0, __pipeline_stage = 2>(w, y)"""
    manual = popart.VirtualGraphMode.Manual
    session = updating(
        nodes, anchors=["y", "z"], batches=4, virtualGraphMode=manual, enablePipelining=is_pipelined
    )
    assert step(session, x=np.ones(4, np.float32))["y"].tolist() == sums
