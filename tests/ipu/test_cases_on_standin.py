"""Whole specs through the `ipu` back end, on the stand-in for PopART and not on Poplar."""

from pathlib import Path

import pytest

import graphc
from graphc.compiler.frontend import ResolvedSpec
from graphc.testing import Options, run_tests
from graphc_runtime.backend import BACKENDS, Backend
from graphc_runtime.ipu.streams import to_device
from graphc_runtime.lowering.checks import Checked
from tests.corpus import VALID, case_name
from tests.ipu.exported import errors_of, model_or_none, runner
from tests.ipu.machine import Machine

EXAMPLES = Path(__file__).parents[2] / "examples"
MUST_RUN = [path for path in VALID if path.parent.name in ("nested", "control")]


@pytest.fixture(autouse=True)
def machine(sdk_python, tmp_path, monkeypatch):
    return Machine(sdk_python, tmp_path, monkeypatch)


class WithoutRunner:
    """The back end's steps in this process, since a runner takes far longer to start than a small
    case to run."""

    def __init__(self, ir):
        if errors := errors_of(ir):
            raise graphc.BackendError(errors)
        self._fed, self._checked = [*ir.main.inputs, *ir.variables], Checked(ir)
        self._run = runner(self._checked.ir, model_or_none(self._checked.ir))

    def run(self, arguments):
        to_device(self._fed, arguments)
        return self._checked.results_of(self._run(arguments), bits=32)

    def close(self):
        pass


def failures_of(path, **options):
    outcomes = list(run_tests(ResolvedSpec.from_path(path), Options(backend="ipu", **options)))
    assert outcomes
    return [failure for outcome in outcomes for failure in outcome.failures]


def assert_passes(path, **options):
    assert list(map(str, failures_of(path, **options))) == []


@pytest.mark.parametrize("path", MUST_RUN, ids=case_name)
def test_control_flow_runs(path):
    assert_passes(path)


@pytest.mark.parametrize("path", [path for path in VALID if path not in MUST_RUN], ids=case_name)
def test_any_other_case_passes_or_is_refused(path, monkeypatch):
    """What may be refused is the program, at a line, or an input that needs 64 bits."""
    if path.parent.name != "replicas":
        monkeypatch.setitem(BACKENDS, "ipu", Backend(lambda: WithoutRunner))
    try:
        assert [str(failure) for failure in failures_of(path) if failure.code != "G1407"] == []
    except graphc.BackendError as error:
        assert {(d.code[:3], bool(d.line)) for d in error.diagnostics} == {("G12", True)}, error


@pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "plain"])
def test_the_example_on_two_ipus(optimize):
    assert_passes(EXAMPLES / "two_ipus.yaml", optimize=optimize)


@pytest.mark.hub
def test_resnet18():
    assert_passes(EXAMPLES / "resnet18.yaml")


@pytest.mark.hub
def test_distilgpt2():
    """The start of the example's second test: the stand-in is slow on weights of this size."""
    prompt = [3666, 12507, 1517, 546, 552, 34393, 318]
    program = graphc.load(EXAMPLES / "distilgpt2.yaml", {"n": len(prompt), "new_tokens": 2})
    with program.session("ipu-model") as session:
        assert session.run({"prompt": prompt})["tokens"].tolist() == [326, 484]
