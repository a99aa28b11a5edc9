"""Each spec under `cases/` carries its own tests, or marks the errors that it must give."""

import re

import pytest

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from tests.corpus import INVALID, VALID, case_name


@pytest.mark.parametrize(
    "options",
    [
        Options(),
        Options(optimize=False),
        pytest.param(Options(backend="native"), marks=pytest.mark.slow),
        Options(backend="interpreter", optimize=False),
        Options(backend="onnxruntime"),
        pytest.param(Options(backend="jax"), marks=pytest.mark.slow),
    ],
    ids=["optimised", "plain", "native", "interpreter", "onnxruntime", "jax"],
)
@pytest.mark.parametrize("path", VALID, ids=case_name)
def test_valid_case(path, options):
    if (path.parent.name, options.backend) == ("replicas", "onnxruntime"):
        with pytest.raises(graphc.Error, match="standard ONNX has no replicas"):
            graphc.load(path).session(options.backend)
        return
    outcomes = list(run_tests(ResolvedSpec.from_path(path), options))
    assert outcomes
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


@pytest.mark.parametrize("path", INVALID, ids=case_name)
def test_invalid_case(path):
    """`# error: WORDS` needs an error on its line that holds the words. One of the `# error-or:`
    lines is enough, and `# error-anywhere:` fixes no line. No other error may be reported."""
    errors = [found for found in graphc.check(path) if found.severity == "error"]
    marks = [
        (number, mark[1], mark[2].split())
        for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1)
        if (mark := re.search(r"# error(-or|-anywhere|):(.*)", line))
    ]

    def matches(error, mark):
        line, kind, words = mark
        text = " ".join([error.message, error.help or "", *error.notes])
        return (kind == "-anywhere" or error.line == line) and all(word in text for word in words)

    report = "\n".join(map(str, errors))
    met = [mark for mark in marks if any(matches(error, mark) for error in errors)]
    assert met, report
    assert all(mark in met for mark in marks if mark[1] != "-or"), report
    assert any(mark[1] == "-or" for mark in met) == any(mark[1] == "-or" for mark in marks), report
    assert all(any(matches(error, mark) for mark in marks) for error in errors), report
