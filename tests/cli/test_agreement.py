"""`check` passes no spec that `test` or `run` would refuse to build."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main

SIZED = """\
graphc: 1
params: {n: 2}
inputs:
  x: f32[n]
outputs:
  y: x @ [1, 2]
"""
PLAIN = "graphc: 1\noutputs: {y: 1}\ntests: [{expect: {y: 1}}]\n"


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("command", ["check", "test"])
@pytest.mark.parametrize(
    "first", ["grahpc: 1", "Graphc: 1", "graph: 1", "version: 1", "", "graphc 1", "grahpc: '1'"]
)
def test_a_spec_with_a_wrong_first_line_is_not_skipped(tmp_path, command, first):
    (tmp_path / "good.yaml").write_text(PLAIN)
    (tmp_path / "slip.yaml").write_text(SIZED.replace("graphc: 1", first))
    result = invoke(command, tmp_path)
    assert result.exit_code == 1
    assert "slip.yaml" in result.stdout


@pytest.mark.parametrize(
    "text",
    [
        "name: an action\ninputs: {who: {default: x}}\noutputs: {time: {}}\nruns: {using: node20}",
        '{"inputs": [1, 2], "outputs": [3]}',
        "graph: 1\ntitle: graphs",
        '{"inputs": [{"name": "x", "dtype": "f32"}], "outputs": [{"name": "y", "dtype": "f32"}]}',
        '{"nodes": [{"id": 1}], "edges": [], "outputs": [1]}',
    ],
)
def test_other_files_are_skipped(tmp_path, text):
    (tmp_path / "good.yaml").write_text(PLAIN)
    (tmp_path / "other.yaml").write_text(text)
    assert "checked 1 spec: 0 errors" in invoke("check", tmp_path).stderr


@pytest.mark.parametrize("test", ["params: {n: 3}", "inputs: {x: [1, 2, 3]}"])
def test_the_params_of_tests_are_checked(tmp_path, test):
    (path := tmp_path / "spec.yaml").write_text(f"{SIZED}tests:\n  - name: longer\n    {test}\n")
    [error] = graphc.check(path)
    assert (error.code, error.line) == ("G0302", 6)
    assert "with the params of the test `longer`: n = 3" in error.notes


def test_the_params_of_tests_are_checked_for_a_target():
    spec = {"graphc": 1, "params": {"T": "f32"}, "inputs": {"x": "T"}, "outputs": {"y": "-x"}}
    assert graphc.check(spec, target="ipu") == []
    [error] = graphc.check(spec | {"tests": [{"params": {"T": "f64"}}]}, target="ipu")
    assert error.code == "G1201"


@pytest.mark.parametrize("command", ["check", "test"])
def test_a_param_goes_to_the_specs_that_have_it(tmp_path, command):
    (tmp_path / "plain.yaml").write_text(PLAIN)
    (tmp_path / "sized.yaml").write_text(SIZED + "tests: [{inputs: {x: 1}}]\n")
    assert invoke(command, tmp_path, "--set", "n=2").exit_code == 0
    wrong = invoke(command, tmp_path, "--set", "n=3")
    assert (wrong.exit_code, wrong.stdout.count("error[")) == (1, 1)
    assert "G0302" in wrong.stdout
    assert invoke(command, tmp_path, "--set", "m=2").exit_code == 1


@pytest.mark.parametrize("target", [None, "ipu"])
@pytest.mark.parametrize("form", [dict, graphc.Spec])
def test_a_spec_made_in_python_is_checked(form, target):
    assert graphc.check(form(graphc=1, outputs={"y": "ones([2])"}), target=target) == []
    [error] = graphc.check(form(graphc=1, outputs={"y": "ones([2]) @ ones([3])"}), target=target)
    assert error.code == "G0302"


def test_a_spec_survives_its_json():
    arrays = {
        "a": np.array([[0.1, np.nan], [np.inf, -np.inf]]),
        "b": np.array([2**64 - 1], np.uint64),
        "c": np.zeros((0, 3), np.float16),
        "d": np.float32(0.1),
    }
    constants = arrays | {
        "e": {"value": np.array([1, 2], np.int8)},
        "f": {"value": np.float32([0.1]), "type": "f64[1]"},
        "g": [1.0, float("nan")],
    }
    spec = graphc.Spec(graphc=1, constants=constants, outputs=list(constants))
    text = spec.model_dump_json()
    json.loads(text, parse_constant=pytest.fail)
    expected = arrays | {
        "e": np.int8([1, 2]),
        "f": np.float64(np.float32([0.1])),
        "g": np.float32([1, np.nan]),
    }
    for program in graphc.loads(text), graphc.compile(graphc.Spec.model_validate_json(text)):
        for name, found in program.run().items():
            np.testing.assert_array_equal(found, expected[name], strict=True)


def test_an_infinite_param_survives_json():
    spec = graphc.Spec(graphc=1, params={"limit": float("-inf")}, outputs={"y": "limit"})
    assert graphc.loads(spec.model_dump_json()).run()["y"] == -np.inf


@pytest.mark.parametrize("name", ["spec.json", "spec.yaml"])
def test_json_with_tabs_is_read_under_either_suffix(tmp_path, name):
    (path := tmp_path / name).write_text(
        json.dumps({"graphc": 1, "outputs": {"y": 1}}, indent="\t")
    )
    assert graphc.load(path).run() == {"y": 1}
