"""The `tests` of a spec."""

import numpy as np
import pytest

from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests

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
