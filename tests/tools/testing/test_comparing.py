"""`graphc test --backend all`."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.registry import BACKENDS, find_backend
from graphc_runtime.extras import require_extra
from tests.cli.harness import failure, graphc


class OffByOne:
    """Gets the first output wrong."""

    def __init__(self, ir):
        self._right = find_backend("numpy", {})(ir)

    def run(self, arguments):
        first, *others = self._right.run(arguments)
        return [first + 1, *others]

    def close(self):
        pass


FAULTY = Backend(lambda: OffByOne)
CRASHING = Backend(lambda: lambda ir: 1 / 0)
ABSENT = Backend(lambda: require_extra("no_such_package", "absent", "this back end"))
SPEC = "graphc: 1\ninputs: {x: i64}\noutputs: {a: 12 // x, b: x}\ntests: [{name: t, %s}]\n"


@pytest.fixture
def with_backends(monkeypatch):
    def use(*names, **own):
        wanted = {x: BACKENDS[x] for x in names} | {x: f"{__name__}:{own[x]}" for x in own}
        # So they come back in their order, which other tests see.
        for name in reversed([*BACKENDS]):
            monkeypatch.delitem(BACKENDS, name)
        for name, address in wanted.items():
            monkeypatch.setitem(BACKENDS, name, address)

    return use


def compared(text, *options):
    Path("spec.yaml").write_text(text)
    return graphc("test", "spec.yaml", "--backend", "all", *options)


def test_it_says_which_are_left_out_and_why(with_backends):
    with_backends("numpy", "interpreter", absent="ABSENT")
    status, printed, _ = compared(SPEC % "inputs: {x: 0}, fails: G0802", "--junit", "report.xml")
    _, which, why, total = printed.splitlines()
    assert (status, which, total) == (0, "compared numpy, interpreter", "1 passed, 0 failed")
    assert why.startswith("left out absent: install the `absent` extra")
    assert ElementTree.parse("report.xml").findtext("testsuite/system-out") == f"{which}\n{why}"


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ("{b: 4}", "output `a` is 4, and `numpy` gives 3"),
        ("{a: 3}", "output `a` is 4, and the test expects 3"),
    ],
)
def test_a_back_end_that_differs_is_named(with_backends, expect, message):
    with_backends("numpy", "interpreter", faulty="FAULTY")
    status, printed, _ = compared(SPEC % f"inputs: {{x: 4}}, expect: {expect}")
    assert (status, printed.count("error[")) == (1, 1)
    assert message in printed
    assert "note: on `faulty`\n" in printed


def test_that_of_another_package_takes_part_and_its_crash_is_a_failure(with_backends, monkeypatch):
    with_backends("numpy")
    Path("acme-1.dist-info").mkdir()
    Path("acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    Path("acme-1.dist-info/entry_points.txt").write_text(
        f"[graphc.backends]\nacme = {__name__}:CRASHING\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    status, printed, _ = compared(SPEC % "inputs: {x: 4}")
    assert (status, "compared numpy, acme\n" in printed) == (1, True)
    assert "`acme` failed to compile the program: ZeroDivisionError" in printed


def test_a_failure_of_all_is_shown_once(with_backends):
    with_backends("numpy", "interpreter")
    printed = compared(SPEC % "inputs: {x: 4}, expect: {a: 0}").stdout
    assert (printed.count("error["), printed.count("note:")) == (1, 0)


def test_nothing_that_they_disagree_on_is_written(with_backends):
    with_backends("numpy", faulty="FAULTY")
    text = SPEC % "inputs: {x: 4}, expect: {a: null, b: %s}"
    assert "the back ends disagree" in compared(text % "null", "--update").stdout
    assert Path("spec.yaml").read_text() == text % 4


def test_one_that_refuses_a_program_is_left_out_of_that_test(with_backends):
    with_backends("numpy", "onnxruntime")
    text = "graphc: 1\ntarget: {replicas: 2}\noutputs: {y: replica_index()}\n"
    text += "tests: [expect: {y: [0, 1]}]\n"
    status, printed, _ = compared(text, "--provider", "cpu", "--junit", "report.xml")
    remark = ElementTree.parse("report.xml").findtext(".//testcase/system-out")
    assert (status, printed.splitlines()[1].strip()) == (0, remark)
    assert remark.startswith("left out onnxruntime: ")
    with_backends("onnxruntime")
    assert compared(text).status == 1


@pytest.mark.parametrize("options", [["--update"], ["--backend", "all"]])
def test_ranks_neither_compare_nor_update(options):
    assert "--mpi cannot" in failure(2, "test", "spec.yaml", "--mpi", *options)
