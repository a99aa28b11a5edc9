"""`graphc init`."""

import json
import shlex
from pathlib import Path

import pytest

from tests.cli.harness import failure, files_in, graphc


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["first.yaml", "new folder/first.yml", "./-first.JSON"])
def test_the_spec_is_clean_and_the_suggested_commands_work(name):
    status, stdout, stderr = graphc("init", name)
    assert (status, stdout) == (0, f"wrote {Path(name)}\n")
    assert graphc("check", "--strict", name).status == 0
    assert graphc("fmt", "--check", name).status == 0
    test, run = (shlex.split(line.split(" graphc ")[1]) for line in stderr.splitlines())
    assert "2 passed, 0 failed" in "".join(graphc(*test)[1:])
    outputs = json.loads(graphc(*run, "--json").stdout)
    assert outputs == {"levels": [[1, 8], [2, 6], [3.5, 3]], "last": [3.5, 3]}
    assert "batch: at least 1" in graphc("build", name).stdout


def test_nothing_is_replaced():
    Path("mine.yaml").write_text("mine")
    Path("folder.yaml").mkdir()
    Path("link.yaml").symlink_to("elsewhere.yaml")
    for name in ("mine.yaml", "folder.yaml", "link.yaml"):
        assert "it exists" in failure(1, "init", name)
    assert "not a folder" in failure(1, "init", "mine.yaml/first.yaml")
    assert "must end in" in failure(2, "init", "first.txt")
    assert files_in(".") == {Path("mine.yaml"): b"mine"}
