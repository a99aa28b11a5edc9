"""Where compiled code is kept, and which folders are refused."""

import os
import stat
import subprocess
import sys

import pytest

from graphc_runtime.files.user_cache import cache_folder
from graphc_schema.diagnostics.problem import Fault
from tests.runtime.programs import refusal


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("GRAPHC_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ".cache/graphc/ipu"),
        ({"XDG_CACHE_HOME": "relative", "GRAPHC_CACHE_DIR": ""}, ".cache/graphc/ipu"),
        ({"XDG_CACHE_HOME": "{}/xdg"}, "xdg/graphc/ipu"),
        ({"XDG_CACHE_HOME": "{}/xdg", "GRAPHC_CACHE_DIR": "own/deep"}, "own/deep/ipu"),
    ],
)
def test_the_folder_is_made_private(tmp_path, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    assert cache_folder("ipu") == cache_folder("ipu") == tmp_path / expected
    assert stat.S_IMODE((tmp_path / expected).stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o770, 0o707])
@pytest.mark.parametrize("part", [".", ".."])
def test_a_folder_that_others_can_write_to_is_refused(part, mode):
    (cache_folder("ipu") / part).chmod(mode)
    assert refusal(Fault, cache_folder, "ipu").message.endswith("other users can write to it")


def test_a_sticky_folder_may_hold_the_private_one_but_not_be_it():
    folder = cache_folder("ipu")
    folder.parent.chmod(0o1777)
    assert cache_folder("ipu") == folder
    folder.chmod(0o1777)
    assert refusal(Fault, cache_folder, "ipu").code == "G1408"


def test_another_users_folder_is_refused(monkeypatch):
    cache_folder("ipu")
    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    assert refusal(Fault, cache_folder, "ipu").message.endswith("it belongs to another user")


def test_a_folder_that_cannot_be_made_is_a_coded_error(tmp_path):
    (tmp_path / ".cache").write_text("a file")
    assert refusal(Fault, cache_folder, "ipu").code == "G1408"


@pytest.mark.slow
def test_nothing_needs_the_calls_that_windows_lacks():
    script = """
import os, filelock, platformdirs
for name in "geteuid sched_yield sched_getaffinity statvfs pread killpg".split():
    delattr(os, name)
import graphc, graphc_runtime.replicas.wire
from graphc_runtime.files.user_cache import cache_folder
program = graphc.loads("{graphc: 1, variables: {v: 2}, target: {replicas: 2}, outputs: [v]}")
for backend in ("numpy", "onnxruntime"):
    with program.session(backend) as session, session.resume("state"):
        print(session.run()["v"].tolist())
        session.save_state("state")
print(cache_folder("any").name)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[2, 2]\n[2, 2]\nany\n", done.stderr
