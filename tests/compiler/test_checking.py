"""`check` passes no spec that `test` or `run` would refuse to build."""

import pytest

import graphc

SIZED = """\
graphc: 1
params: {n: 2}
inputs:
  x: f32[n]
outputs:
  y: x @ [1, 2]
"""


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


@pytest.mark.parametrize("target", [None, "ipu"])
@pytest.mark.parametrize("form", [dict, graphc.Spec])
def test_a_spec_made_in_python_is_checked(form, target):
    assert graphc.check(form(graphc=1, outputs={"y": "ones([2])"}), target=target) == []
    [error] = graphc.check(form(graphc=1, outputs={"y": "ones([2]) @ ones([3])"}), target=target)
    assert error.code == "G0302"


def test_help_for_the_first_mistakes_with_sizes():
    spec = {"graphc": 1, "inputs": {"x": "f32[n, d]"}, "outputs": {"y": "x - mean(x, axis=1)"}}
    assert "`sizes: [n]`" in graphc.check(spec)[0].help
    [found] = graphc.check(spec | {"sizes": ["n", "d"]})
    assert "`keepdims=true`" in found.help
