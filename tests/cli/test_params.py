"""`--set` with params that are numbers."""

import json
from pathlib import Path

import pytest

from tests.cli.harness import COUNTER, failure, graphc


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER)


def test_build_and_run_take_params():
    options = ["--set", "n=3", "--set", "scale=-2"]
    assert graphc("build", "counter.yaml", *options).status == 0
    for arguments in (["build/counter.gcir"], ["counter.yaml", *options]):
        assert json.loads(graphc("run", *arguments, "--json").stdout)["y"] == [-2, -2, -2]


def test_a_value_of_another_kind():
    assert "`n`" in failure(1, "build", "counter.yaml", "--set", "n=many")


def test_a_param_that_is_set_is_not_inferred():
    assert "--set n=3" in failure(1, "run", "counter.yaml", "--set", "n=2", "-i", "x=[1, 2, 3]")
