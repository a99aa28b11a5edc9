"""Each extra, alone in a new environment, from the wheel and from a git URL: `make test-installs`.

pip chooses the versions, as it would for a user. The git URL gives the last commit.
"""

import json
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import numpy as np
import pytest

from tests import ROOT
from tests.mock_hub import mock_hub, npy
from tests.runtime.backends.test_plugins import write_example
from tests.runtime.replicas.launching import mpiexec
from tests.test_install import output_of, wheel  # noqa: F401

SPEC = """\
graphc: 1
params: {replicas: 1}
target: {replicas: replicas}
inputs:
  x: {type: "f32[2]", default: [1, 2]}
constants:
  w: {file: table.csv, column: w}
outputs:
  y: x * w
tests:
  - expect: {y: [3, 8]}
"""
# An older pip wants a host in it.
GIT_URL = ROOT.as_uri().replace("file://", "git+file://localhost")
FOR_DEVELOPERS = {"all", "bench", "dev", "models"}


def output(*command):
    return output_of(*command, cwd=".")


def install(requirement):
    pip = [sys.executable, "-m", "pip", "--python", "bin/python"]
    output(*pip, "install", "--no-compile", requirement)


def y_of(*arguments):
    return json.loads(output("bin/graphc", "run", *arguments, "--json"))["y"]


def use_core(monkeypatch):
    output("bin/graphc", "init", "new.yaml")
    for command in (
        "test new.yaml spec.yaml std:nn --backend native",
        "check spec.yaml --target ipu",
        "fmt --check spec.yaml",
        "inspect spec.yaml",
        "diff spec.yaml spec.yaml",
        "draw spec.yaml -o spec.dot",
        "export spec.yaml --target c",
        "explain G0302",
        "schema",
        "backends",
        "backends --check numpy --only loop/*",
        "run spec.yaml -o y.parquet",
    ):
        output("bin/graphc", *command.split())
    assert y_of("spec.yaml", "-i", "x=y.parquet") == [9, 32]
    output("bin/python", "-c", "import graphc; graphc.Spec.load('spec.yaml').save('a/spec.json')")
    assert y_of("a/spec.json") == [3, 8]
    write_example(Path("chip"))
    install("./chip")
    assert y_of("spec.yaml", "--backend", "chip") == [3, 8]


def use_draw(monkeypatch):
    for name in "spec.svg", "spec.html":
        output("bin/graphc", "draw", "spec.yaml", "-o", name)
        assert "<svg" in Path(name).read_text()


def use_hub(monkeypatch):
    Path("hub.yaml").write_text(SPEC.replace("table.csv, column: w", "'hf://acme/tiny/w.npy'"))
    with mock_hub(monkeypatch, Path("home").absolute()) as hub:
        hub.publish("acme/tiny", {"w.npy": npy(np.float32([5, 6]))})
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HOME", str(Path("home").absolute()))
        assert y_of("hub.yaml") == [5, 12]


def use_jax(monkeypatch):
    assert y_of("spec.yaml", "--backend", "jax") == [3, 8]


def use_lsp(monkeypatch):
    document = {"uri": Path("a.yaml").absolute().as_uri(), "languageId": "yaml", "version": 1}
    with subprocess.Popen(
        ["env", "-u", "PYTHONPATH", "timeout", "60", "bin/graphc", "lsp"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as server:
        for message in (
            {"id": 1, "method": "initialize", "params": {"capabilities": {}}},
            {"method": "initialized", "params": {}},
            {
                "method": "textDocument/didOpen",
                "params": {"textDocument": document | {"text": "graphc: 1\noutputs: [oops]"}},
            },
        ):
            body = json.dumps({"jsonrpc": "2.0", **message}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        server.stdin.flush()
        said = b""
        while b"G0201" not in said and (more := server.stdout.read1()):
            said += more
    assert b"G0201" in said


def use_mpi(monkeypatch):
    command = "env -u PYTHONPATH bin/graphc run spec.yaml --set replicas=2 --mpi --json"
    job = mpiexec("-n", 2, *command.split())
    assert json.loads(job.stdout or "null") == {"y": [[3, 8], [3, 8]]}, job.stderr


def use_onnx(monkeypatch):
    output("bin/graphc", "export", "spec.yaml", "--target", "ipu", "-o", "ipu.onnx")
    output("bin/graphc", "export", "spec.yaml", "-o", "model.onnx")
    output("bin/graphc", "import", "model.onnx")
    assert y_of("model.yaml", "--backend", "onnxruntime") == [3, 8]


USES = {
    "": use_core,
    "draw": use_draw,
    "hub": use_hub,
    "jax": use_jax,
    "lsp": use_lsp,
    "mpi": use_mpi,
    "onnx": use_onnx,
}


def test_no_extra_is_left_out():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert extras.keys() - FOR_DEVELOPERS == USES.keys() - {""}
    assert extras["all"] == [f"graphc-toolchain[{','.join(filter(None, USES))}]"]


@pytest.mark.parametrize("extra", [*USES, "all"], ids=lambda extra: extra or "core")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_alone(source, extra, tmp_path, monkeypatch, request):
    url = request.getfixturevalue("wheel").as_uri() if source == "wheel" else GIT_URL
    venv.create(tmp_path, symlinks=True)
    request.addfinalizer(lambda: shutil.rmtree(tmp_path / "lib"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path / "cache"))
    install(f"graphc-toolchain[{extra}] @ {url}")
    Path("spec.yaml").write_text(SPEC)
    Path("table.csv").write_text("name,w\na,3.0\nb,4.0\n")
    for use in USES.values() if extra == "all" else [USES[extra]]:
        use(monkeypatch)
    # Each other back end says what it lacks.
    assert "numpy" in output("bin/graphc", "backends")
