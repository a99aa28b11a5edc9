"""A native program that was built before needs no compiler of C, and no generator."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native import building
from graphc_runtime.backends.native.host.toolchain import find_toolchain, recall_toolchain
from graphc_runtime.backends.registry import availability
from graphc_runtime.files import fingerprints
from tests.cli.harness import graphc_process
from tests.runtime.backends.native.compilers import GCC_12, defining
from tests.runtime.programs import ACCUMULATOR, FOR_EVER, refusal

WATCHED = """
import atexit, sys
from graphc.__main__ import run
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("a process"))
heavy = {"pydantic", "graphc.compiler", "graphc_runtime.backends.native.generator"}
atexit.register(lambda: print(*heavy & sys.modules.keys(), end=""))
run()
"""


@pytest.fixture
def generations(monkeypatch):
    made, generate = [], building.generate
    monkeypatch.setattr(building, "generate", lambda *x: made.append(x) or generate(*x))
    return made


@pytest.mark.slow
def test_a_second_process_only_loads():
    def run(*arguments, **env):
        command = [sys.executable, "-c", WATCHED, "run", "s.yaml", "--backend", "native"]
        return graphc_process(*arguments, command=command, env=env)

    Path("s.yaml").write_text("{graphc: 1, params: {k: 2}, inputs: {x: i64}, outputs: {y: x * k}}")
    assert "a process" in run("-i", "x=1").stdout
    assert run("-i", "x=2").stdout == "y: i64[] = 4\n"
    assert run("-i", "x=3", PATH="").stdout == "y: i64[] = 6\n"
    assert run("-i", "x=4", CC="/nowhere/cc").stdout == "y: i64[] = 8\n"
    assert "`cc` was not found" in run("-i", "x=3", "--set", "k=3", PATH="").stderr


def test_a_probe_serves_until_the_compiler_or_the_machine_changes(tmp_path, monkeypatch):
    def version(search_path):
        # A process probes once for each PATH.
        monkeypatch.setenv("PATH", search_path)
        return recall_toolchain().version

    cc, count = tmp_path / "cc", f"echo >> {tmp_path}/probes"
    monkeypatch.setenv("CC", defining(cc, GCC_12, count))
    assert version("/a") == version("/b") == "gcc 12.3.1"
    assert (tmp_path / "probes").read_text() == "\n"
    defining(cc, GCC_12 | {"__GNUC__": 100})
    assert version("/c") == "gcc 100.3.1"
    cc.unlink()
    assert version("/d") == "gcc 100.3.1"
    assert refusal(graphc.BackendError, find_toolchain).code == "G1501"
    assert not availability("native", {})["available"]
    with monkeypatch.context() as patch:
        patch.setenv("GRAPHC_CFLAGS", "-g")
        assert refusal(graphc.BackendError, recall_toolchain).code == "G1501"
    monkeypatch.setattr(platform, "machine", lambda: "another")
    assert refusal(graphc.BackendError, recall_toolchain).code == "G1501"


def test_constants_are_found_again_and_their_values_count(generations, cache):
    random = np.random.default_rng(0)
    x = random.normal(size=(5, 64))
    outputs = {
        "packed": "x @ w.T",
        "view": "x + w[3]",
        "computed": "x * exp(w[:5]) + sum(w)",
        "table": "fft(x, x).re",
    }
    spec = {"graphc": 1, "sizes": ["n"], "inputs": {"x": "f64[5, 64]", "v": "f64[n]"}}
    spec["outputs"] = outputs | {"sized": "concat([v, v])"}
    for w in random.normal(size=(2, 512, 64)):
        for _ in range(2):
            program = graphc.compile(spec | {"constants": {"w": w}})
            found = program.run({"x": x, "v": [1, 2]}, "native")
        expected = {
            "packed": x @ w.T,
            "view": x + w[3],
            "computed": x * np.exp(w[:5]) + w.sum(),
            "table": np.fft.fft(x + 1j * x).real,
            "sized": [1, 2, 1, 2],
        }
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], value, atol=1e-9)
    assert len(generations) == 2
    assert all(path.stat().st_size < w.nbytes / 10 for path in (cache / "manifests").iterdir())


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_failure_finds_its_place(is_upgraded, generations, monkeypatch):
    program = graphc.loads(ACCUMULATOR)
    expected = refusal(graphc.RunError, program.run, {"divisor": 0})
    program.session("native")
    failing, endless = program.session("native"), program.session("native")
    assert len(generations) == 1
    if is_upgraded:
        other = graphc.loads("{graphc: 1, inputs: {x: i64}, outputs: {y: 1 // x}}").ir
        generate = building.generate
        monkeypatch.setattr(building, "generate", lambda _, machine: generate(other, machine))
    assert str(refusal(graphc.RunError, failing.run, {"divisor": 0})) == str(expected)
    stopped = refusal(graphc.RunError, endless.run, FOR_EVER, timeout=0.02)
    assert (stopped.span is None) == is_upgraded
    assert failing.run()["after"].tolist() == [1, 2]


def test_an_edit_of_graphc_is_noticed(tmp_path, monkeypatch):
    def fingerprint(imported_at=sys.maxsize):
        monkeypatch.setattr(fingerprints, "IMPORTED_AT_NS", imported_at)
        fingerprints._stamp.cache_clear()
        return fingerprints.this_installation("edited")

    (tmp_path / "edited/inner").mkdir(parents=True)
    for name in ("__init__.py", "inner/a.yaml"):
        (tmp_path / "edited" / name).write_text("1")
    monkeypatch.syspath_prepend(tmp_path)
    before = fingerprint()
    assert before == fingerprint()
    (file := tmp_path / "edited/inner/a.yaml").write_text("22")
    assert fingerprint(imported_at=file.stat().st_ctime_ns) is None
    assert fingerprint() not in (before, None)
