"""Back ends of other packages, starting from the one that docs/backends.md shows."""

import json
import re
import runpy
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from graphc import BackendError, loads
from graphc_runtime.backends.registry import BACKENDS
from tests import ROOT
from tests.cli.harness import COUNTER, failure, graphc
from tests.test_docs import FENCE, check_commands, read

PAGE = ROOT / "docs/backends.md"
WITH_RUN = """\
from graphc.backends import Backend
class Program:
    def __init__(self, ir): pass
    def run(self, arguments): return {}
    def close(self): pass
B = Backend(lambda: Program)
"""


def write_example(folder):
    folder.mkdir(exist_ok=True)
    for _, text in FENCE.findall(read(PAGE)):
        if named := re.match(r"# (\S+)\n", text):
            (folder / named[1]).write_text(text)


def register(package, entries):
    """What pip would leave."""
    (folder := Path(f"{package.replace('-', '_')}-1.dist-info")).mkdir()
    (folder / "METADATA").write_text(f"Name: {package}\n")
    lines = "".join(f"{name} = {value}\n" for name, value in entries.items())
    (folder / "entry_points.txt").write_text(f"[graphc.backends]\n{lines}")


def register_other(source):
    Path("other_backend.py").write_text(source)
    register("other-package", {"other": "other_backend:B"})


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example(tmp_path)
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    register(project["name"], project["entry-points"]["graphc.backends"])
    Path("counter.yaml").write_text(COUNTER)
    monkeypatch.syspath_prepend(tmp_path)
    # Looking for the others' compilers and devices takes seconds.
    quick = {name: BACKENDS[name] for name in ("numpy", "interpreter")}
    with mock.patch.dict(BACKENDS, quick, clear=True):
        yield
    for module in "graphc_chip", "other_backend":
        sys.modules.pop(module, None)


def statuses():
    return {status["name"]: status for status in json.loads(graphc("backends", "--json").stdout)}


def test_the_page_is_true():
    check_commands(PAGE)
    runpy.run_path("test_chip.py")["test_conformance"]()


def test_state_options_and_refusals():
    session = loads(COUNTER).session("chip", device=0)
    assert [session.run()["count"] for _ in range(2)] == [1, 2]
    with pytest.raises(BackendError, match="there is no chip 1"):
        loads(COUNTER).session("chip", device=1)
    Path("wide.yaml").write_text(Path("square.yaml").read_text().replace("f32", "f64"))
    assert "wide.yaml:7:6" in failure(3, "run", "wide.yaml", "--backend", "chip", "-i", "x=[[1]]")
    assert "did you mean `chip`" in failure(3, "run", "counter.yaml", "--backend", "chop")


def test_it_is_not_imported_unless_it_is_asked_for():
    assert graphc("run", "counter.yaml").status == 0
    assert "graphc_chip" not in sys.modules


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent", "No module named 'absent'"),
        ("print('hello'); raise SystemExit(0)", "SystemExit"),
        ("def f(): f()\nf()", "RecursionError"),
        ("B = 1", "is no `graphc.backends.Backend`"),
        ("from graphc.backends import Backend; B = Backend(lambda: 1 / 0)", "other_backend.py:1"),
    ],
)
def test_one_that_is_broken_breaks_no_other(source, words):
    register_other(source)
    Path("damaged-1.dist-info").mkdir()
    Path("damaged-1.dist-info/entry_points.txt").write_text("[graphc.backends]\nnonsense\n")
    message = failure(3, "run", "counter.yaml", "--backend", "other")
    assert words in message
    assert "`other-package`" in message
    found = statuses()
    assert [found[name]["available"] for name in ("numpy", "chip", "other")] == [True, True, False]


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ("arguments[9]", "IndexError"),
        ("arguments[:2]", "2 results, not 3"),
        ("[arguments[0], arguments[1], arguments[1]]", r"`runs` as float32 of the shape \(2,\)"),
    ],
)
def test_a_wrong_run_leaves_the_variables_alone(results, words):
    register_other(WITH_RUN.format(results))
    session = loads(COUNTER).session("other")
    with pytest.raises(BackendError, match=words):
        session.run()
    assert session.variables["runs"] == 0


def test_all_back_ends_include_them():
    assert "chip" in graphc("test", "square.yaml", "--backend", "all").stdout
    register_other(WITH_RUN.format("1 / 0"))
    result = graphc("test", "square.yaml", "--backend", "all")
    assert result.status == 1
    assert "G0825" in result.stdout + result.stderr


def test_a_name_that_is_taken_gains_its_package():
    register("rival", dict.fromkeys(("numpy", "chip"), "graphc_chip:CHIP"))
    found = statuses()
    assert list(found)[-3:] == ["graphc-chip:chip", "rival:chip", "rival:numpy"]
    assert found["numpy"]["summary"] != found["rival:numpy"]["summary"]
    assert loads(COUNTER).run(backend="rival:numpy")["count"] == 1


def test_a_check_that_shows_nothing_is_no_success():
    assert graphc("backends", "--check", "chip", "--only", "matmul/f64").status == 1
    assert "no case matches" in failure(2, "backends", "--check", "chip", "--only", "nothing")
