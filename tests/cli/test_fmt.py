"""`graphc fmt`."""

import os
import shlex
from pathlib import Path

import pytest
import yaml

from tests import ROOT
from tests.cli.harness import failure, files_in, graphc

MESSY = "graphc: 1  # caf\u00e9 \U0001f600\noutputs:\n  y: unknown*2"
TIDY = MESSY.replace("*", " * ")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "messy.yaml": MESSY,
        "tidy.yml": TIDY,
        "messy.json": '{"graphc": 1,\t"outputs": {"y": "1+2"}}',
        "other.yaml": "outputs: {y: 1+2}",
    }.items():
        Path(name).write_bytes(text.encode())


def test_a_folder_is_formatted_in_place():
    Path("messy.yaml").chmod(0o640)
    untouched = Path("tidy.yml").stat()
    assert graphc("fmt", ".") == (
        0,
        "formatted messy.json\nformatted messy.yaml\n",
        "3 specs: 2 changed, 1 unchanged\n",
    )
    assert {path.name: contents.decode() for path, contents in files_in(".").items()} == {
        "messy.yaml": TIDY,
        "tidy.yml": TIDY,
        "messy.json": '{"graphc": 1,\t"outputs": {"y": "1 + 2"}}',
        "other.yaml": "outputs: {y: 1+2}",
    }
    assert Path("messy.yaml").stat().st_mode & 0o777 == 0o640
    assert Path("tidy.yml").stat().st_ino == untouched.st_ino
    assert graphc("fmt", "--check", ".")[:2] == (0, "")


def test_check_and_diff_fail_and_write_nothing():
    before = files_in(".")
    assert graphc("fmt", "--check", ".")[:2] == (
        1,
        "would format messy.json\nwould format messy.yaml\n",
    )
    status, diff, _ = graphc("fmt", "--diff", "messy.yaml", "tidy.yml")
    assert status == 1
    assert diff.startswith("--- messy.yaml\n+++ messy.yaml\n@@ -1,3 +1,3 @@\n")
    ending = "\n\\ No newline at end of file\n"
    assert diff.endswith(f"-  y: unknown*2{ending}+  y: unknown * 2{ending}")
    assert files_in(".") == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        *((name, mark) for name in ("utf-8", "utf-16-le", "utf-16-be") for mark in ("", "\ufeff")),
        ("utf-32-le", "\ufeff"),
        ("utf-32-be", "\ufeff"),
    ],
)
def test_the_encoding_stays(encoding, mark, newline):
    before, after = (
        (mark + text.replace("\n", newline)).encode(encoding) for text in (MESSY, TIDY)
    )
    Path("messy.yaml").write_bytes(before)
    assert graphc("fmt", "messy.yaml").status == 0
    assert Path("messy.yaml").read_bytes() == after


def test_a_link_stays_a_link_and_counts_once():
    Path("link.yaml").symlink_to("messy.yaml")
    assert graphc("fmt", "--check", "link.yaml", "messy.yaml").stdout == "would format link.yaml\n"
    graphc("fmt", "link.yaml")
    assert Path("link.yaml").is_symlink()
    assert Path("messy.yaml").read_bytes() == TIDY.encode()


def test_a_broken_spec_is_left_and_does_not_stop_the_others():
    broken = f"{MESSY}\n  z: (1+".encode()
    Path("broken.yaml").write_bytes(broken)
    status, stdout, stderr = graphc("fmt", "broken.yaml", "messy.yaml")
    assert (status, stdout) == (1, "formatted messy.yaml\n")
    assert "broken.yaml:4:" in stderr
    assert stderr.endswith("2 specs: 1 changed, 0 unchanged, 1 failed\n")
    assert Path("broken.yaml").read_bytes() == broken


def test_what_is_no_spec():
    Path("empty").mkdir()
    Path("binary.yaml").write_bytes(b"graphc: 1\n\xff")
    os.mkfifo("pipe.yaml")
    assert "found no spec" in failure(1, "fmt", "empty")
    assert "no such file" in failure(1, "fmt", "absent.yaml")
    assert "0xFF" in failure(1, "fmt", "binary.yaml")
    assert "not a regular file" in failure(1, "fmt", "pipe.yaml")
    assert "graphc" in failure(1, "fmt", "other.yaml")


def test_the_commit_hook_skips_other_files():
    hooks = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    [command] = [shlex.split(hook["entry"])[1:] for hook in hooks if hook["id"] == "graphc-fmt"]
    assert graphc(*command, "other.yaml")[:2] == (0, "")
    assert graphc(*command, "other.yaml", "messy.yaml")[:2] == (0, "formatted messy.yaml\n")
