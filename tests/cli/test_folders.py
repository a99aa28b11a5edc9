"""`check` and `test` on a folder: which files count as specs, and which get a param."""

import pytest

from tests.cli.harness import graphc

SIZED = """\
graphc: 1
params: {n: 2}
inputs:
  x: f32[n]
outputs:
  y: x @ [1, 2]
"""
PLAIN = "graphc: 1\noutputs: {y: 1}\ntests: [{expect: {y: 1}}]\n"


@pytest.mark.parametrize("command", ["check", "test"])
@pytest.mark.parametrize(
    "first", ["grahpc: 1", "Graphc: 1", "graph: 1", "version: 1", "", "graphc 1", "grahpc: '1'"]
)
def test_a_spec_with_a_wrong_first_line_is_not_skipped(tmp_path, command, first):
    (tmp_path / "good.yaml").write_text(PLAIN)
    (tmp_path / "slip.yaml").write_text(SIZED.replace("graphc: 1", first))
    result = graphc(command, tmp_path)
    assert result.status == 1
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
    assert "checked 1 spec: 0 errors" in graphc("check", tmp_path).stderr


@pytest.mark.parametrize("command", ["check", "test"])
def test_a_param_goes_to_the_specs_that_have_it(tmp_path, command):
    (tmp_path / "plain.yaml").write_text(PLAIN)
    (tmp_path / "sized.yaml").write_text(SIZED + "tests: [{inputs: {x: 1}}]\n")
    assert graphc(command, tmp_path, "--set", "n=2").status == 0
    wrong = graphc(command, tmp_path, "--set", "n=3")
    assert (wrong.status, wrong.stdout.count("error[")) == (1, 1)
    assert "G0302" in wrong.stdout
    assert graphc(command, tmp_path, "--set", "m=2").status == 1
