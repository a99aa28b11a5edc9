"""Whole specs through the `ipu` back end, on the stand-in for PopART and not on Poplar."""

import re

import pytest

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from graphc_runtime.backends.registry import BACKENDS
from tests import ROOT
from tests.corpus import CASES, EXAMPLES, VALID, case_name
from tests.runtime.backends.ipu.machine import Machine
from tests.runtime.backends.ipu.refused import REFUSED, STOPPED

SMALL_EXAMPLES = sorted(p for p in EXAMPLES.glob("*.yaml") if "hf://" not in p.read_text("utf-8"))
SPECS = [*VALID, *SMALL_EXAMPLES]
WITH_A_RUNNER = ("nested", "control", "replicas", "digits_replicas")


@pytest.fixture(autouse=True)
def machine(sdk_python, tmp_path, monkeypatch):
    return Machine(sdk_python, tmp_path, monkeypatch)


def failures_of(path, **options):
    outcomes = list(run_tests(ResolvedSpec.from_path(path), Options(backend="ipu", **options)))
    assert outcomes
    return [failure for outcome in outcomes for failure in outcome.failures]


def assert_passes(path, **options):
    assert list(map(str, failures_of(path, **options))) == []


@pytest.mark.parametrize("path", [p for p in SPECS if case_name(p) not in REFUSED], ids=case_name)
def test_what_the_check_passes_runs(path, monkeypatch):
    assert [found for found in graphc.check(path, target="ipu") if found.severity == "error"] == []
    if path.parent.name not in WITH_A_RUNNER and path.stem not in WITH_A_RUNNER:
        monkeypatch.setitem(BACKENDS, "ipu", "tests.runtime.backends.ipu.exported:IN_PROCESS")
    found = [(failure.code, failure.message) for failure in failures_of(path)]
    assert found == STOPPED.get(case_name(path), [])


@pytest.mark.parametrize("path", [p for p in SPECS if case_name(p) in REFUSED], ids=case_name)
def test_what_the_check_refuses_the_run_refuses_alike(path):
    sizes = graphc.load(path).ir.sizes.least()
    checked = graphc.check(path, sizes, target="ipu")
    with pytest.raises(graphc.BackendError) as refusal:
        graphc.load(path, sizes).session("ipu")
    assert list(map(str, refusal.value.diagnostics)) == list(map(str, checked))
    assert (checked[0].code, checked[0].message) == REFUSED[case_name(path)]
    assert all(found.line for found in checked)


@pytest.mark.parametrize("name", [name for name in REFUSED if name.startswith("composing/")])
def test_what_composes_in_f64_runs_in_f32(name, tmp_path, monkeypatch):
    text = (CASES / f"{name}.yaml").read_text("utf-8")
    bounded = {"1e-13": "1e-4\n      times: 100"}
    for wide, narrow in {"f64": "f32", "1.0e-07": "1.0e-04", **bounded}.items():
        text = text.replace(wide, narrow)
    (path := tmp_path / "spec.yaml").write_text(text)
    monkeypatch.setitem(BACKENDS, "ipu", "tests.runtime.backends.ipu.exported:IN_PROCESS")
    assert_passes(path)


def test_the_first_spec_of_the_readme(tmp_path):
    path = tmp_path / "decay.yaml"
    path.write_text(re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))[1])
    assert graphc.check(path, target="ipu") == []
    assert_passes(path)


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
