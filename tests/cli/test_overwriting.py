"""No command replaces a file that it reads, under any of its names."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from graphc import InputError, load
from tests.cli.harness import files_in, graphc

SPEC = """\
graphc: 1
imports: {lib: lib.yaml}
inputs:
  x: {type: "f32[2]", default: [1, 2]}
constants:
  w: {file: w.safetensors, key: w}
variables:
  total: zeros([2])
updates:
  total: total + x
outputs:
  y: lib.same(x * w)
tests:
  - inputs: {x: {file: case.npy}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(SPEC)
    Path("lib.yaml").write_text("{graphc: 1, graphs: {same: {inputs: [v], outputs: [v]}}}")
    Path("x.json").write_text("[3, 4]")
    save_file({"w": np.float32([5, 6])}, "w.safetensors")
    save_file({"total": np.float32([3, 4])}, "x.safetensors")
    np.savez("x.npz", x=np.float32([3, 4]))
    np.save("case.npy", np.float32([3, 4]))
    assert graphc("build", "s.yaml").status == 0


def save_model(data_file):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> m (float[999] x) => (float[999] y) '
        "{ y = Mul(x, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(999, dtype="f4"), "w"))
    onnx.save(model, "m.onnx", save_as_external_data=True, location=data_file)


def assert_refused(command):
    before = files_in(".")
    status, _, stderr = graphc(*shlex.split(command))
    assert (status, "would overwrite" in stderr) == (2, True), stderr
    assert files_in(".") == before


@pytest.mark.parametrize(
    "command",
    [
        "run s.yaml -o w.safetensors",
        "run s.yaml -o build/../w.safetensors",
        "run s.yaml -i x=x.npz -o x.npz",
        "run s.yaml --state w.safetensors",
        "run s.yaml --state lib.yaml",
        "run s.yaml -i x=x.safetensors --state x.safetensors",
        "run s.yaml -i x=x.json --state x.json",
        "run build/s.gcir --state build/s.gcir",
        "build build/s.gcir",
        "export s.yaml -o w.safetensors",
        "test s.yaml --junit lib.yaml",
        "test s.yaml --junit w.safetensors",
        "test s.yaml --junit case.npy",
        "build s.yaml -o case.npy",
    ],
)
def test_by_its_own_name(command):
    assert_refused(command)


def test_outputs_do_not_replace_a_state():
    assert graphc("run", "s.yaml", "--state", "kept.safetensors").status == 0
    assert_refused("run s.yaml -o kept.safetensors")


@pytest.mark.parametrize("name", ["s.yaml", "lib.yaml", "w.safetensors"])
def test_saving_from_python(name):
    before = files_in(".")
    with pytest.raises(InputError, match="built from it"):
        load("s.yaml").save(name)
    assert files_in(".") == before


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("command", "name", "target"),
    [
        ("run s.yaml -o out.npz", "out.npz", "w.safetensors"),
        ("run s.yaml -o out.npz --state x.safetensors", "out.npz", "x.safetensors"),
        ("run build/s.gcir -o out.npz", "out.npz", "build/s.gcir"),
        ("draw s.yaml -o s.dot", "s.dot", "lib.yaml"),
        ("export s.yaml", "s.onnx", "w.safetensors"),
    ],
)
def test_through_a_link(link, command, name, target):
    link(Path(name), target)
    assert_refused(command)


def test_the_refusal_comes_before_the_runs():
    assert_refused(f"run s.yaml -o w.safetensors --runs {10**12}")


def test_an_import_keeps_the_inputs_that_it_freezes():
    save_model("m.data")
    save_file({"x": np.ones(999, np.float32)}, "m.safetensors")
    assert_refused("import m.onnx --freeze x=m.safetensors --force")


@pytest.mark.parametrize("command", ["import m.onnx --force", "build m.onnx -o m.safetensors"])
def test_a_models_external_data(command):
    save_model("m.safetensors")
    assert_refused(command)


def test_a_file_that_only_another_command_reads_may_be_replaced():
    assert graphc("run", "s.yaml", "-i", "x=x.npz").status == 0
    assert graphc("run", "s.yaml", "-o", "x.npz").status == 0
    assert np.load("x.npz")["y"].tolist() == [5, 12]
