"""The IPU builds per size. This runs on the stand-in for PopART, and not on Poplar."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphc
from graphc.checking import findings
from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.interpreter import INTERPRETER
from tests.cli.harness import PATIENCE_SECONDS
from tests.runtime.backends.ipu.exported import IN_PROCESS
from tests.runtime.backends.ipu.machine import Machine, held
from tests.runtime.programs import refusal, values_of
from tests.runtime.sized_programs import check_accepted, random_case

TOTAL = """\
graphc: 1
sizes: [n]
inputs:
  x: f32[n]
variables:
  total: 0.0
updates:
  total: total + sum(x)
outputs:
  y: x * n if n != 7 else cast(exp(cast(x, f64)), f32)
"""


@pytest.fixture
def machine(sdk_python, tmp_path, monkeypatch):
    return Machine(sdk_python, tmp_path, monkeypatch)


def test_new_sizes_take_the_device_anew_and_keep_the_variables(machine):
    before = held()
    with graphc.loads(TOTAL).session("ipu") as session:
        found = [session.run({"x": x})["y"].tolist() for x in ([1], [2], [3, 4], [5])]
        assert found == [[1], [2], [6, 8], [5]]
        assert session.variables["total"] == 15
    events = " ".join(machine.events()).split(" detach")
    assert events[:2] == ["attach compile run run", " attach compile run"]
    assert "compile" not in events[2], "the engine cache has the first size"
    assert held() == before


def test_sizes_that_the_ipu_refuses_leave_the_session_as_it_was(machine):
    with graphc.loads(TOTAL).session("ipu") as session:
        found = refusal(graphc.BackendError, session.run, {"x": np.ones(7)})
        assert (found.code, found.line, found.notes[-1]) == ("G1201", 10, "with n = 7")
        assert values_of(session.run({"x": [1, 2]})) == {"y": [2, 4]}
        assert session.variables["total"] == 3


def test_a_timeout_ends_a_build(machine):
    before = held()
    machine.alter("import time; popart.InferenceSession.prepareDevice = lambda s: time.sleep(600)")
    with graphc.loads(TOTAL).session("ipu") as session:
        assert refusal(graphc.RunError, session.run, {"x": [1]}, timeout=0.5).code == "G0810"
        assert held() == before
        machine.alter("")
        assert values_of(session.run({"x": [1]})) == {"y": [1]}


def test_a_missing_sdk_is_reported_when_the_session_is_made(machine):
    machine.set(GRAPHC_IPU_PYTHON=machine.folder / "absent")
    with pytest.raises(graphc.BackendError):
        graphc.loads(TOTAL).session("ipu")


def test_replicas_on_two_ipus_each(machine):
    program = graphc.loads("""\
graphc: 1
target: {replicas: 2, ipus: 2}
sizes: [n]
inputs:
  x: f32[n]
nodes:
  y: {expr: all_reduce(x + x) / n, place: {ipu: 1}}
  z: x * x + y
outputs: [z]
""")
    with program.session("ipu") as session:
        for n in (2, 4):
            x = np.arange(2.0 * n).reshape(2, n)
            assert session.run({"x": x})["z"].tolist() == (x * x + 2 * x.sum(0) / n).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed, tmp_path):
    check_accepted(random_case(seed), [IN_PROCESS], tmp_path)


class Slow:
    """A back end for fixed shapes, whose runs wait until they are told to go on."""

    def __init__(self):
        self.events, self.has_begun, self.may_end = [], threading.Event(), threading.Event()
        self.backend = Backend(lambda: self.compile)

    def compile(self, ir):
        self.events.append("compile")
        self.executable = INTERPRETER.prepare()(ir)
        return self

    def run(self, arguments):
        self.has_begun.set()
        assert self.may_end.wait(PATIENCE_SECONDS)
        self.events.append("run")
        return self.executable.run(arguments)

    def close(self):
        self.events.append("close")


def test_a_run_at_other_sizes_waits_for_the_one_that_is_under_way():
    program, slow = graphc.loads(TOTAL), Slow()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(program.run, {"x": [1]}, slow.backend)
        assert slow.has_begun.wait(PATIENCE_SECONDS)
        found = refusal(graphc.RunError, program.run, {"x": [1, 2]}, slow.backend, timeout=0.1)
        second = pool.submit(program.run, {"x": [1, 2]}, slow.backend)
        slow.may_end.set()
    assert (found.code, first.result()["y"], second.result()["y"].tolist()) == ("G0810", 1, [2, 4])
    assert slow.events == ["compile", "run", "close", "compile", "run"]


def checked(sizes, claims=(), **params):
    inputs = {"x": "f32[n, m]", "y": "f32[m, n]"}
    spec = {"graphc": 1, "sizes": sizes, "inputs": inputs, "outputs": {"z": "x @ y"}}
    found = findings(spec | {"assert": [*claims]}, params, None, "ipu")
    return found.diagnostics, [line for line in found.memory_report if line.startswith("Checked")]


@pytest.mark.parametrize(
    ("sizes", "claims", "params", "expected"),
    [
        (["m", "n"], [], {}, ["m = 1, n = 1"]),
        (["m", "n"], ["n > m + 2"], {}, ["m = 1, n = 4"]),
        (
            {"n": {"max": 9, "multiple_of": 4}, "m": {"max": 3}},
            [],
            {},
            ["m = 1, n = 4", "m = 3, n = 8"],
        ),
        ({"n": {"min": 0}, "m": {"max": 3}}, [], {}, ["m = 1, n = 0", "m = 3, n = 1"]),
        ({"n": {}, "m": {"max": 3}}, [], {"n": 64}, ["m = 1", "m = 3"]),
        (["m", "n"], [], {"n": 64, "m": 2}, []),
    ],
)
def test_the_check_says_which_sizes_it_tried(sizes, claims, params, expected):
    assert checked(sizes, claims, **params) == ([], [f"Checked for {each}:" for each in expected])


@pytest.mark.parametrize(("most", "code"), [(20_000, "G1301"), (2**40, "G0609")])
def test_the_check_fails_where_the_largest_sizes_do_not_fit(most, code):
    [found], _ = checked({"n": {"max": most}, "m": {"max": 1}})
    assert (found.code, found.notes[-1]) == (code, f"with m = 1, n = {most}")


def test_an_export_needs_pinned_sizes():
    found = refusal(graphc.SpecError, graphc.loads(TOTAL).to_onnx, "ipu")
    assert (found.code, found.line) == ("G1103", 4)
    assert "--set n=" in found.help
    [x, _] = graphc.loads(TOTAL, {"n": 3}).to_onnx("ipu").graph.input
    assert x.type.tensor_type.shape.dim[0].dim_value == 3
