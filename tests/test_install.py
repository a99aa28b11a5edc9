"""The wheel, installed with core dependencies only, and used away from the source."""

import json
import os
import subprocess
import sys
import venv
import zipfile

import pytest

from tests import ROOT

SPEC = """\
graphc: 1
inputs:
  x: bf16[2]
variables:
  total: zeros([2], bf16)
updates:
  total: total + x
outputs:
  y: (total + x) * 2
"""

pytestmark = pytest.mark.install


def run(*command, cwd):
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(command, cwd=cwd, env=settings, capture_output=True, text=True)


def output_of(*command, cwd):
    result = run(*command, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output_of(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def command(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    options = ["--no-compile", "--constraint", ROOT / "constraints.txt"]
    output_of(*pip, "install", *options, wheel, cwd=folder)
    return folder / "bin/graphc"


def test_the_wheel_holds_three_typed_packages(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if ".dist-info/" not in name]
    packages = {name.partition("/")[0] for name in names}
    assert packages == {"graphc", "graphc_runtime", "graphc_schema"}
    assert {f"{package}/py.typed" for package in packages} <= set(names)


def test_build_and_run_from_another_folder(command, tmp_path):
    (tmp_path / "sum.yaml").write_text(SPEC)
    output_of(command, "build", "sum.yaml", cwd=tmp_path)
    options = ["-i", "x=[1, 2.5]", "--state", "state", "--json"]
    outputs = [
        json.loads(output_of(command, "run", program, *options, cwd=tmp_path))
        for program in ("build/sum.gcir", "sum.yaml")
    ]
    assert outputs == [{"y": [2, 5]}, {"y": [4, 10]}]


def test_a_hub_file_says_which_extra_to_install(command, tmp_path):
    spec = "graphc: 1\nconstants:\n  w:\n    file: hf://owner/model/w.safetensors\noutputs: [w]\n"
    (tmp_path / "hub.yaml").write_text(spec)
    result = run(command, "build", "hub.yaml", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("error[G0507]")
    assert "`hub` extra" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["import", "model.onnx"], "onnx"),
        (["run", "model.onnx"], "onnx"),
        (["export", "spec.yaml"], "onnx"),
        (["draw", "spec.yaml"], "draw"),
        (["run", "spec.yaml", "--mpi"], "mpi"),
        (["lsp"], "lsp"),
    ],
)
def test_a_command_says_which_extra_it_needs(command, tmp_path, arguments, extra):
    (tmp_path / "spec.yaml").write_text("graphc: 1\noutputs: {y: 1}\n")
    (tmp_path / "model.onnx").touch()
    result = run(command, *arguments, cwd=tmp_path)
    assert result.stderr.startswith("error[")
    assert f"the `{extra}` extra: `pip install" in result.stderr
