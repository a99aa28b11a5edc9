"""Which Python the IPU back ends use, and what `graphc backends` says. The SDK is the stand-in."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import graphc
from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.ipu.device import runner
from graphc_runtime.backends.registry import BACKENDS
from tests.cli import harness
from tests.runtime.backends.ipu.machine import COUNTER, Machine, held
from tests.runtime.programs import refusal

NO_SDK = "/bin/false"
ABACUS = Backend(lambda: None, (), "beads", lambda: {"rods": ["ones", "tens"]})


@pytest.fixture
def machine(sdk_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER + "tests:\n  - {name: one, expect: {count: 1}}\n")
    return Machine(sdk_python, tmp_path, monkeypatch)


def statuses(*arguments):
    result = harness.graphc("backends", "--json", *arguments)
    assert (result.status, result.stderr) == (0, "")
    return {entry["name"]: entry for entry in json.loads(result.stdout)}


@pytest.mark.parametrize("backend", ["ipu", "ipu-model"])
@pytest.mark.parametrize("command", ["run", "test"])
@pytest.mark.parametrize(
    ("python", "reason"),
    [("missing", "no such file"), (".", "permission denied"), (NO_SDK, "ended with the status 1")],
)
def test_a_python_that_will_not_do_is_named_with_the_sdk(backend, command, python, reason):
    before = held()
    message = harness.failure(3, command, "spec.yaml", "--backend", backend, "--ipu-python", python)
    assert all(words in message for words in ("G1401", "Poplar SDK", f"`{python}`", reason))
    assert held() == before


@pytest.mark.parametrize("value", [3, "", b"python", ["python"], "a\0b"])
def test_the_option_must_be_a_path(value):
    session = graphc.loads(COUNTER).session
    assert refusal(graphc.BackendError, session, "ipu", ipu_python=value).code == "G0823"


def test_the_option_is_not_for_other_back_ends():
    assert "`ipu` or `ipu-model`" in harness.failure(3, "run", "spec.yaml", "--ipu-python", "x")


def test_the_option_wins_over_the_variable_and_neither_falls_back(machine):
    machine.set(GRAPHC_IPU_PYTHON=NO_SDK)
    machine.launcher("bin/python3.8", f'exec {shlex.quote(machine.python)} "$@"')
    machine.set(PATH=f"{machine.folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert "G1401" in harness.failure(3, "test", "counter.yaml", "--backend", "ipu")
    named = ["--backend", "ipu", "--ipu-python", machine.python]
    assert harness.graphc("test", "counter.yaml", *named).stdout.endswith("1 passed, 0 failed\n")
    with graphc.loads(COUNTER).session("ipu", ipu_python=Path(machine.python)) as session:
        assert session.run()["count"] == 1


def test_with_none_named_the_path_is_searched(machine):
    path = shlex.quote(os.environ["PATH"])
    first = machine.launcher("first/python3", "echo 'not this one' >&2; exit 9")
    second = machine.launcher("second/python3", f'PATH={path} {shlex.quote(machine.python)} "$@"')
    machine.set(GRAPHC_IPU_PYTHON=None, PATH=first.parent)
    [problem] = statuses()["ipu-model"]["problems"]
    assert problem["notes"] == [
        f"`{sys.executable}` cannot import `popart`: No module named 'popart'",
        f"`{first}` ended with the status 9: not this one",
    ]
    machine.set(PATH=f"{first.parent}{os.pathsep}{second.parent}")
    assert statuses()["ipu-model"]["details"]["ipu_python"] == str(second)


def test_the_runner_gets_the_users_environment_without_our_packages(machine):
    python = machine.launcher("telling", 'echo "$PYTHONPATH $POPLAR_SDK_ENABLED" >&2; exit 1')
    ours = sysconfig.get_path("purelib")
    machine.set(PYTHONPATH=f"/sdk/python{os.pathsep}{ours}", POPLAR_SDK_ENABLED="/sdk")
    [problem] = statuses("--ipu-python", python)["ipu"]["problems"]
    assert problem["notes"][0].endswith(": /sdk/python /sdk")


def test_the_runner_stands_alone_and_its_folder_hides_nothing(machine, monkeypatch):
    copy = shutil.copy(runner.__file__, machine.folder)
    for name in ("popart", "numpy"):
        (machine.folder / f"{name}.py").write_text("raise ImportError('hidden')")
    monkeypatch.setattr(runner, "__file__", copy)
    with graphc.loads(COUNTER).session("ipu") as session:
        assert session.run()["count"] == 1


def test_the_tests_use_the_sdks_versions_of_python_and_numpy(sdk_python):
    code = "import sys, numpy; print(sys.version[:4], numpy.__version__[:5])"
    assert subprocess.check_output([sdk_python, "-c", code], text=True).split() == ["3.8.", "1.22."]


def test_a_missing_onnx_is_reported_after_the_sdk(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "G0822" in harness.failure(3, "run", "counter.yaml", "--backend", "ipu")
    machine.set(GRAPHC_IPU_PYTHON=NO_SDK)
    assert "G1401" in harness.failure(3, "run", "counter.yaml", "--backend", "ipu")


def test_backends_gives_versions_and_attaches_to_nothing(machine):
    machine.set(STANDIN_IPUS=4)
    found = statuses()
    assert [name for name, entry in found.items() if entry["available"]] == list(BACKENDS)
    assert found["numpy"]["details"] == {"numpy": np.__version__}
    assert found["onnxruntime"]["details"]["onnxruntime"] == onnxruntime.__version__
    assert "cpu" in found["onnxruntime"]["details"]["providers"]
    assert found["ipu"]["details"]["python"].startswith("3.8.")
    assert found["ipu"]["details"]["ipus"] == ["4 x ipu2"]
    assert machine.events() == []


def test_without_hardware_only_the_model_is_available(machine):
    machine.set(STANDIN_IPUS=0)
    found = statuses()
    assert (found["ipu"]["available"], found["ipu-model"]["available"]) == (False, True)
    assert [problem["code"] for problem in found["ipu"]["problems"]] == ["G1402"]


def test_backends_says_what_to_do_and_follows_the_table(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setitem(BACKENDS, "abacus", f"{__name__}:ABACUS")
    result = harness.graphc("backends", "--ipu-python", NO_SDK)
    assert result.status == 0
    names, verdicts = zip(*(x.split(maxsplit=1) for x in result.stdout.splitlines()), strict=True)
    assert list(names) == list(BACKENDS)
    assert max(map(len, result.stdout.splitlines())) <= 100
    said = dict(zip(names, verdicts, strict=True))
    assert said["abacus"] == "available: beads"
    assert said["onnxruntime"].startswith("not available: ")
    assert "the `onnx` extra" in said["onnxruntime"]
    assert said["ipu-model"].startswith("not available: no Poplar SDK; install it")
    assert statuses("--ipu-python", NO_SDK)["abacus"]["details"] == {"rods": ["ones", "tens"]}
