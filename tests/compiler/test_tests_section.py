"""The `tests` of a spec."""

import numpy as np
import pytest

from graphc.compiler.queries import resolved
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from graphc_runtime.backends.interface import Backend
from graphc_runtime.backends.registry import find_backend

SPEC = """
graphc: 1
params: {n: 2, gain: 1}
inputs:
  a: f64[n]
  p.u: {type: u64, default: 1}
  p.f: {type: f64, default: 0}
  grid: {type: "bool[n, 2]", default: false}
variables: {s.runs: 0, s.half: 0.5}
constants: {data: [1, 2, 3]}
updates: {s.runs: s.runs + 1}
outputs: {y: a * gain, q: p, count: sum(grid)}
tests:
  - {%s}
"""

CASES = {
    "inputs: {a: [1, 2]}, expect: {y: [1, 2]}": [],
    "inputs: {a: [1, 2, 3]}, params: {gain: 2}, expect: {y: data * 2}": [],
    "inputs: {a: data, grid: true}, expect: {count: 6}": [],
    "inputs: {a: data, grid: 'ones([n, 2], bool)'}, expect: {count: 6}": [],
    "inputs: {a: 7}, expect: {y: [7, 7]}": [],
    "inputs: {a: []}, expect: {y: []}": [],
    "inputs: {a: [], grid: []}, expect: {count: 0}": [],
    "inputs: {a: {file: a.npy}}, expect: {y: {file: a.npy}}": [],
    "inputs: {a: [nan, inf]}, expect: {y: [.nan, .inf]}": [],
    "inputs: {a: [0.1, 1]}, expect: {y: [0.1, 1]}, rtol: 0, atol: 0": [],
    "inputs: {a: 1, p: 'record(u=3, f=0.1)'}, expect: {q.f: 0.1, q.u: 3}, rtol: 0, atol: 0": [],
    "inputs: {a: 1, p.f: 1e300}, expect: {q: 'record(f=1e300)'}": [],
    "inputs: {a: 1, p: 'record(u=2 ** 64 - 1)'}, expect: {q.u: 18446744073709551615}": [],
    "inputs: {a: 1}, runs: 3, variables: {s: 'record(runs=3, half=0.5)'}": [],
    "inputs: {a: [1, 2]}, expect: {y: [1, 2.1]}, rtol: 0.1": [],
    "inputs: {a: [1, 2]}, expect: {y: [1, 2.1]}": ["G0830"],
    "inputs: {a: [1, 2]}, expect: {y: [nan, 2], count: 1}": ["G0830", "G0830"],
    "inputs: {a: 1}, variables: {s.runs: 2}, atol: 5": ["G0830"],
    "inputs: {a: 1}, expect: {y: 1}": ["G0831"],
    "inputs: {a: 1}, expect: {count: 0.5}": ["G0306"],
    "inputs: {a: 1}, expect: {q.z: 0}": ["G0208"],
    "inputs: {a: 1}, expect: {q: 0}": ["G0208"],
    "inputs: {a: 1}, expect: {y: a}": ["G0317"],
    "inputs: {a: [1], grid: [[0, 1], [1, 0]]}": ["G0216"],
    "inputs: {a: 1}, params: {gain: fast}": ["G0217"],
}


@pytest.mark.parametrize("test", CASES)
def test_failures(test, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(4, dtype=np.float32))
    (tmp_path / "spec.yaml").write_text(SPEC % test)
    [outcome] = run_tests(ResolvedSpec.from_path(tmp_path / "spec.yaml"), Options())
    report = "\n".join(map(str, outcome.failures))
    assert [failure.code for failure in outcome.failures] == CASES[test], report
    assert all(failure.line == 14 for failure in outcome.failures), report


SIZED = """
graphc: 1
params: {k: 2, gain: 1}
sizes: {n: {min: 0, max: 6}, m: null}
inputs:
  a: f32[n, k]
  b: {type: "f32[n + 1]", default: 0}
  c: {type: "f32[m]", default: [1, 2, 3]}
  d: {type: "f32[m]", default: 1}
assert: [n != 5]
outputs: {y: a * gain, total: sum(b), dot: c @ d, n: n, m: m}
external_names: {inputs: {a: "in:a"}, outputs: {y: "out:y"}}
tests:
  - {%s}
"""

SIZED_CASES = {
    "inputs: {a: [[1, 2]]}, expect: {n: 1, m: 3, y: [[1, 2]], dot: 6}": [],
    "inputs: {a: [[1, 2, 3]], b: 2}, expect: {total: 4}": [],
    "inputs: {a: [[1], [2]], b: 'ones([n + 1])'}, expect: {total: n + 1, n: 2}": [],
    "inputs: {a: 'ones([m, 3])', c: [4, 5]}, expect: {y: 'ones([2, k])', dot: 9}": [],
    "inputs: {a: 'ones([2, k]) * gain', d: 'ones([n + 2])', c: 'arange(m)'}, expect: {dot: 6}": [],
    "inputs: {a: [[1, 2]], c: 2, d: 'ones([m])'}, expect: {dot: 6}": [],
    "inputs: {a: [], b: 7}, expect: {y: [], total: 7}": [],
    "inputs: {a: 1}, params: {n: 4}, expect: {y: 'ones([4, 2])'}": [],
    "inputs: {a: 'ones([n, 3])', c: 1}, params: {n: 1, m: 2}, expect: {dot: 2}": [],
    "inputs: {a: 1}": ["G0833"],
    "inputs: {a: 'ones([n, 2])'}": ["G0833"],
    "expect: {n: 1}": ["G0833"],
    "inputs: {a: [1, 2]}": ["G0703"],
    "inputs: {a: [[1, 2]], b: [1, 2, 3]}": ["G0703"],
    "inputs: {a: [[1, 2]]}, params: {n: 2}": ["G0703"],
    "inputs: {a: [[1, 2]], c: [1], d: [1, 2]}": ["G0216"],
    "inputs: {a: [[1, 2]], d: [1, 2]}": ["G0701"],
    "inputs: {a: 'ones([7, 2])'}": ["G1905"],
    "inputs: {a: [[1, 2]], c: []}": ["G1905"],
    "inputs: {a: 1}, params: {n: 7}": ["G1905"],
    "inputs: {a: 1}, params: {n: 1.5}": ["G1905"],
    "inputs: {a: 'ones([5, 2])'}": ["G0801"],
    "inputs: {a: [[1, 2]]}, expect: {y: [[1, 2], [1, 2]]}": ["G0831"],
}


def outcomes_of(text, **options):
    return list(run_tests(ResolvedSpec.from_text(text), Options(**options)))


@pytest.mark.parametrize("test", SIZED_CASES)
def test_failures_with_sizes(test):
    [outcome] = outcomes_of(SIZED % test)
    report = "\n".join(map(str, outcome.failures))
    assert [failure.code for failure in outcome.failures] == SIZED_CASES[test], report


def test_sizes_are_read_past_the_axis_of_replicas():
    [outcome] = outcomes_of("""
graphc: 1
target: {replicas: 2}
sizes: [n]
inputs: {x: "f32[n]", y: "f32[n]", w: {type: "f32[n]", stream: broadcast}}
outputs: {z: all_reduce(x + y) @ w}
tests:
  - inputs: {x: [[1, 2, 3], [4, 5, 6]], y: 1, w: "ones([n])"}
    expect: {z: [27, 27]}
""")
    assert outcome.failures == []


SHARING = """
graphc: 1
params: {gain: 1}
sizes: {n: {max: 4}}
inputs: {x: "i64[n]"}
variables: {total: 10}
updates: {total: total + gain * sum(12 // x)}
tests:
  - {inputs: {x: [1]}, variables: {total: 22}}
  - {inputs: {x: [2]}, params: {gain: 2}, variables: {total: 22}}
  - {inputs: {x: [1, 0]}}
  - {inputs: {x: [3, 4, 6]}, params: {gain: 1}, runs: 2, variables: {total: 28}}
  - {inputs: {x: [6, 6]}, params: {gain: 2}, variables: {total: 18}}
  - {inputs: {x: 6}, params: {n: 3}, variables: {total: 16}}
"""


@pytest.fixture
def builds(monkeypatch):
    """The params of each build."""
    made, lower = [], resolved.lower

    def counting(file, params, *rest):
        made.append(params)
        return lower(file, params, *rest)

    monkeypatch.setattr(resolved, "lower", counting)
    return made


def test_tests_with_the_same_params_share_a_build_and_a_back_end_but_no_state(builds):
    compiled = []

    def compile(ir):
        compiled.append(ir)
        return find_backend("numpy", {})(ir)

    outcomes = outcomes_of(SHARING, backend=Backend(lambda: compile, "counting", takes_sizes=True))
    assert [outcome.test.name for outcome in outcomes] == [f"test {n}" for n in range(1, 7)]
    assert [len(outcome.failures) for outcome in outcomes] == [0, 0, 1, 0, 0, 0]
    assert builds == [{}, {"gain": 2}, {"n": 3}]
    assert len(compiled) == 3


def test_check_builds_for_other_params_and_not_for_other_sizes(builds):
    assert ResolvedSpec.from_text(SHARING).check({}) == []
    assert builds == [{}, {"gain": 2}]
    [found] = ResolvedSpec.from_text(SHARING.replace("n: 3", "n: 5")).check({})
    assert (found.code, found.notes) == ("G1905", ("with the params of the test `test 6`: n = 5",))
