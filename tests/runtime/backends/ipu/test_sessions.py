"""Sessions of the IPU back ends, on the stand-in for PopART: results, state and the cache."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc
from tests.runtime.backends.ipu.machine import COUNTER
from tests.runtime.programs import refusal, values_of

RECORD_THE_SESSION = """
import json
make, model = popart.InferenceSession, popart.DeviceManager.createIpuModelDevice
seen = {}

def model_device(self, settings):
    seen["model"] = settings
    return model(self, settings)

def session(**given):
    seen["ipus"] = given["deviceInfo"].numIpus
    seen["bytes"] = len(given["fnModel"])
    seen["manual"] = given["userOptions"].virtualGraphMode == popart.VirtualGraphMode.Manual
    with open(os.environ["SEEN"], "w") as stream:
        json.dump(seen, stream)
    return make(**given)

popart.InferenceSession, popart.DeviceManager.createIpuModelDevice = session, model_device
"""


@pytest.fixture
def seen(machine):
    machine.alter(RECORD_THE_SESSION)
    machine.set(SEEN=machine.folder / "seen.json")
    return lambda: json.loads((machine.folder / "seen.json").read_text())


def run_once(program, inputs=None, backend="ipu"):
    with program.session(backend) as session:
        return session.run(inputs)


def weighted(w):
    spec = {"inputs": {"x": f"f32[{len(w)}]"}, "constants": {"w": w}, "outputs": {"y": "x * w"}}
    return graphc.compile({"graphc": 1, **spec})


def test_a_session_compiles_once_keeps_its_variables_and_detaches(machine):
    with graphc.loads(COUNTER).session("ipu") as session:
        first, second = session.run(), session.run({"x": [10, 20]})
        session.variables["runs"] = 40
        assert values_of(session.run()) == {"before": [11, 22], "count": 41}
        assert machine.events() == ["attach", "compile", "run", "run", "run"]
    assert machine.events()[5:] == ["detach"]
    assert values_of(first) == {"before": [0, 0], "count": 1}
    assert values_of(second) == {"before": [1, 2], "count": 2}
    assert values_of(session.variables) == {"total": [12, 24], "runs": 41}
    assert refusal(graphc.RunError, session.run).code == "G0821"


def test_the_cache_serves_the_same_program_and_never_one_with_other_weights(machine):
    x = np.arange(4096, dtype=np.float32)
    for factor in (2, 2, 3):
        program = weighted(x * factor)
        np.testing.assert_allclose(run_once(program, {"x": x})["y"], x * x * factor, rtol=1e-6)
    compiles = [event for event in machine.events() if event not in ("attach", "run", "detach")]
    assert compiles == ["compile", "cache_hit", "compile"]
    assert len(list((machine.cache / "ipu").iterdir())) == 2


def test_results_have_the_programs_types_and_are_the_callers_own(machine):
    arrays = {
        "wide": np.int64([[-(2**31)], [2**31 - 1]]),
        "unsigned": np.uint64([2**32 - 1]),
        "flag": np.bool_(True),
        "half": np.float16([[[1.5]]]),
        "none": np.zeros((0, 3), np.float32),
        "strided": np.arange(1 << 19, dtype=np.float32).reshape(512, -1).T,
    }
    dtypes = ["i64", "u64", "bool", "f16", "f32", "f32"]
    inputs = {n: f"{t}{list(a.shape)}" for (n, a), t in zip(arrays.items(), dtypes, strict=True)}
    program = graphc.compile({"graphc": 1, "inputs": inputs, "outputs": list(arrays)})
    with program.session("ipu-model") as session:
        outputs = session.run(arrays)
        session.run({name: np.zeros_like(array) for name, array in arrays.items()})
    for name, array in arrays.items():
        np.testing.assert_array_equal(outputs[name], array, strict=True)
        assert outputs[name].flags.writeable


def test_a_program_with_only_empty_results_needs_no_device(machine):
    program = graphc.compile({"graphc": 1, "inputs": {"x": "f32[0]"}, "outputs": {"y": "x * 2"}})
    assert run_once(program, {"x": np.zeros(0, np.float32)})["y"].shape == (0,)
    assert machine.events() == []


def test_a_value_that_needs_64_bits_is_refused(machine):
    with graphc.loads(COUNTER).session("ipu") as session:
        for value in (2**31, -(2**31) - 1, 2**32 + 1):
            found = refusal(graphc.InputError, session.run, {"divisor": value})
            assert (found.code, found.line) == ("G1407", 4)
            assert f"input `divisor` holds {value}" in found.message
        session.variables["runs"] = 2**40
        assert "variable `runs`" in refusal(graphc.InputError, session.run).message
    assert values_of(session.variables) == {"total": [0, 0], "runs": 2**40}
    assert "run" not in machine.events()


def test_a_failed_check_names_its_line_and_keeps_the_runner(machine):
    with graphc.loads(COUNTER).session("ipu") as session:
        found = refusal(graphc.RunError, session.run, {"divisor": 0})
        assert (found.code, found.line) == ("G0802", 13)
        assert values_of(session.run()) == {"before": [0, 0], "count": 1}
    assert machine.events().count("attach") == 1


def test_a_failed_check_gives_an_unsigned_value_as_it_was(machine):
    spec = {"graphc": 1, "inputs": {"x": "f32[3]", "k": "u32"}, "outputs": {"y": "x[k]"}}
    inputs = {"x": [1, 2, 3], "k": 3_000_000_000}
    found = refusal(graphc.RunError, run_once, graphc.compile(spec), inputs)
    assert found.message == "index 3000000000 is out of range for a length of 3"


def test_threads_can_share_the_session_behind_program_run(machine):
    program = weighted(np.float32([2, 3]))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda k: program.run({"x": [k, k]}, "ipu")["y"].tolist(), range(40)))
    assert found == [[2 * k, 3 * k] for k in range(40)]


@pytest.mark.parametrize(
    ("backend", "target", "place", "expected"),
    [
        ("ipu", {}, {}, {"ipus": 1, "manual": False}),
        ("ipu", {"ipus": 3, "chip": "bow"}, {"ipu": 2}, {"ipus": 4, "manual": True}),
        (
            "ipu-model",
            {"ipus": 2, "chip": "c600"},
            {"ipu": 1, "pipeline_stage": 1, "execution_phase": 1},
            {"manual": True, "model": {"numIPUs": 2, "tilesPerIPU": 1472, "ipuVersion": "ipu21"}},
        ),
    ],
)
def test_the_device_follows_the_target(seen, backend, target, place, expected):
    nodes = {"a": "x + 1", "y": {"expr": "a * a", "place": place}}
    spec = {"target": target, "inputs": {"x": "f32"}, "nodes": nodes, "outputs": ["y"]}
    assert run_once(graphc.compile({"graphc": 1, **spec}), {"x": 2}, backend)["y"] == 9
    assert expected.items() <= seen().items()


def test_weights_too_large_for_a_message_go_through_a_file(seen, monkeypatch):
    monkeypatch.setattr("graphc_runtime.thresholds.LARGEST_PROTOBUF_BYTES", 10_000)
    w, b = np.arange(4096, dtype=np.float32), np.full(4096, 0.5, np.float32)
    spec = {"inputs": {"x": "f32"}, "constants": {"w": w, "b": b}, "outputs": {"y": "x * w + b"}}
    found = run_once(graphc.compile({"graphc": 1, **spec}), {"x": 2})
    np.testing.assert_array_equal(found["y"], 2 * w + b)
    assert seen()["bytes"] < 10_000


def test_a_model_too_large_even_without_its_weights_is_refused(machine, monkeypatch):
    monkeypatch.setattr("graphc_runtime.thresholds.LARGEST_PROTOBUF_BYTES", 100)
    found = refusal(graphc.BackendError, graphc.loads(COUNTER).session, "ipu")
    assert (found.code, machine.events()) == ("G1101", [])
