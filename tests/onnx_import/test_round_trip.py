"""Each case's own tests still pass after it has been exported and imported again."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools import testing
from graphc.tools.testing import running
from tests.corpus import VALID, case_name
from tests.runtime import sized_programs
from tests.runtime.backends.random_specs import random_case

# Standard ONNX has no replicas.
EXPORTABLE = [path for path in VALID if path.parent.name != "replicas"]


def round_trip(program):
    return graphc.compile(graphc.from_onnx(program.to_onnx()))


@pytest.mark.parametrize(
    "optimize", [True, pytest.param(False, marks=[pytest.mark.slow, pytest.mark.sampled(4)])]
)
@pytest.mark.parametrize("path", EXPORTABLE, ids=case_name)
def test_case_passes_after_a_round_trip(path, optimize, monkeypatch):
    def session(ir, backend, **options):
        return round_trip(graphc.Program(ir)).session(backend, **options)

    monkeypatch.setattr(running, "Session", session)
    options = testing.Options(optimize=optimize)
    outcomes = list(testing.run_tests(ResolvedSpec.from_path(path), options))
    assert outcomes
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


@pytest.mark.slow
@settings(
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.randoms(use_true_random=True), st.integers(4, 16))
def test_random_program_keeps_its_results(random, size):
    case = random_case(random, size)
    program = graphc.compile(case.spec)
    original, copy = program.session("interpreter"), round_trip(program).session()
    for feed in case.feeds:
        try:
            expected = original.run(feed) | dict(original.variables)
        except graphc.RunError:
            with pytest.raises(graphc.RunError):
                copy.run(feed)
            continue
        found = copy.run(feed) | dict(copy.variables)
        assert found.keys() == expected.keys()
        for name in expected:
            np.testing.assert_array_equal(found[name], expected[name], name, strict=True)


@pytest.mark.parametrize("seed", range(6))
def test_random_program_keeps_its_sizes(seed):
    case = sized_programs.random_case(seed)
    program = graphc.compile(case.spec)
    original, copy = program.session("interpreter"), round_trip(program).session()
    for sizes in case.sizes:
        found, wanted = (sized_programs.outcome(x, case.feeds(sizes)) for x in (copy, original))
        sized_programs.assert_same(found, wanted, sizes)


def test_bounds_formulas_and_assertions_on_sizes_come_back():
    sizes = {"n": {"min": 0, "max": 9}, "m": {"multiple_of": 2}}
    inputs = [{"x": "f32[n, m]"}, {"y": "f32[n + 1]"}]
    spec = {"graphc": 1, "sizes": sizes, "inputs": inputs, "assert": ["m >= n"]}
    model = graphc.compile(spec | {"outputs": {"z": "x[:, :n] + y[1:]"}}).to_onnx()
    found = graphc.from_onnx(model).to_dict()
    assert (found["sizes"], found["inputs"], found["assert"][0]) == (sizes, inputs, "m >= n")


@pytest.mark.parametrize("default", [2, [2, 2, 2]])
def test_an_input_with_sizes_keeps_its_default(default):
    inputs = {"x": "f32[n]", "b": {"type": "f32[n]", "default": default}}
    spec = {"graphc": 1, "sizes": ["n"], "inputs": inputs, "outputs": {"y": "x + b"}}
    session = round_trip(graphc.compile(spec)).session()
    assert session.run({"x": [1, 2, 3]})["y"].tolist() == [3, 4, 5]
    assert session.run({"x": [1, 2], "b": [5, 7]})["y"].tolist() == [6, 9]
    with pytest.raises(graphc.Error):
        session.run({"x": [1, 2], "b": [5]})


def test_a_frozen_variable_is_a_constant_and_its_update_an_output():
    spec = {"inputs": {"x": "f32"}, "variables": {"v": 0.0}, "updates": {"v": "v + x"}}
    model = graphc.compile({"graphc": 1, **spec}).to_onnx()
    assert graphc.compile(graphc.from_onnx(model, freeze={"v": 2})).run({"x": 3}) == {"v.next": 5}
