"""`external_names` changes what callers say, and nothing inside the spec."""

import pytest

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests

SPEC = {
    "graphc": 1,
    "params": {"n": 1},
    "inputs": {"a": "i64[n]", "b": "i64[]"},
    "variables": {"count": 0},
    "nodes": {"difference": "a - b"},
    "outputs": {"y": "difference"},
    "updates": {"count": "count + 1"},
}


def test_feeds_results_and_state_use_the_external_names():
    names = {
        "inputs": {"a": "b", "b": "difference"},
        "outputs": {"y": "y:0"},
        "variables": {"count": "#"},
    }
    program = graphc.compile(SPEC | {"external_names": names})
    assert program.run({"b": [5, 7], "difference": 1})["y:0"].tolist() == [4, 6]
    with program.session() as session:
        session.run({"b": [5], "difference": 1})
        assert dict(session.variables) == {"#": 1}


def test_tests_use_the_specs_own_names():
    names = {"inputs": {"a": "in/a"}, "outputs": {"y": "out/y"}, "variables": {"count": "v/0"}}
    tests = [
        {"inputs": {"a": [3, 4], "b": 1}, "expect": {"y": y}, "variables": {"count": 1}}
        for y in ([2, 3], [2, 4])
    ]
    spec = ResolvedSpec.from_data(SPEC | {"external_names": names, "tests": tests})
    assert [len(outcome.failures) for outcome in run_tests(spec, Options())] == [0, 1]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({"inputs": {"c": "x"}}, "no input `c`"),
        ({"inputs": {"a": "b"}}, "both `a` and another"),
        ({"variables": {"count": "a"}}, "both `count` and another"),
        ({"outputs": {"y": ""}}, "cannot be empty"),
    ],
)
def test_wrong_external_name(names, words):
    with pytest.raises(graphc.SpecError, match=words):
        graphc.compile(SPEC | {"external_names": names})
