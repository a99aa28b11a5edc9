"""For a machine with the Poplar SDK. Source its `enable` script, and set GRAPHC_IPU_PYTHON if its
Python is not on the PATH. Each test is skipped where its back end is not available."""

from functools import cache

import pytest

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from graphc_runtime.backends.registry import backend_named
from tests.corpus import CASES, EXAMPLES, case_name
from tests.runtime.backends.ipu.machine import COUNTER
from tests.runtime.backends.ipu.test_pipelines import ACCUMULATING, assert_agrees, batches
from tests.runtime.programs import refusal, values_of

SPECS = [
    *sorted(CASES.glob("nested/*")),
    *sorted(CASES.glob("control/*")),
    EXAMPLES / "two_ipus.yaml",
    pytest.param(EXAMPLES / "resnet18.yaml", marks=pytest.mark.hub),
]


@cache
def why_not(name):
    try:
        backend_named(name).describe()
    except graphc.BackendError as error:
        return error.diagnostics[0].message
    return None


@pytest.fixture(params=["ipu-model", "ipu"])
def backend(request, tmp_path, monkeypatch):
    if reason := why_not(request.param):
        pytest.skip(reason)
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path / "cache"))
    return request.param


@pytest.mark.parametrize("path", SPECS, ids=case_name)
def test_spec_passes_on_poplar(backend, path):
    outcomes = list(run_tests(ResolvedSpec.from_path(path), Options(backend=backend)))
    assert outcomes
    assert [str(failure) for outcome in outcomes for failure in outcome.failures] == []


def test_state_and_failed_checks_on_poplar(backend):
    with graphc.loads(COUNTER).session(backend) as session:
        session.run()
        assert refusal(graphc.RunError, session.run, {"divisor": 0}).code == "G0802"
        assert values_of(session.run()) == {"before": [1, 2], "count": 2}


@pytest.mark.parametrize("remote", ["[]", "[w1]"], ids=["in a pipeline", "with remote memory"])
def test_a_streamed_loop_on_poplar(backend, remote):
    text = ACCUMULATING.replace("{ipus: 2}", f"{{ipus: 2, remote: {remote}}}")
    assert_agrees(graphc.loads(text), batches(6), backend)


@pytest.mark.parametrize("backend", ["ipu"], indirect=True)
def test_a_second_session_reuses_the_cached_engine_on_hardware(backend, tmp_path):
    program, written = graphc.loads(COUNTER), []
    for _ in range(2):
        with program.session(backend) as session:
            assert session.run()["count"] == 1
        written.append({path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.popef")})
    assert written[0]
    assert written[1] == written[0]
