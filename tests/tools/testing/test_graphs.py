"""`graph`: the test of one graph."""

from pathlib import Path

import numpy as np
import pytest

import graphc
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests

SPEC = """\
graphc: 1
imports: {lib: lib.yaml}
params: {gain: 2, k: 100, width: 2}
sizes: [n]
inputs:
  x: f32[n]
  other: f32
constants: {w: [1.0, 2.0], offset: k + 0.0, first: total}
variables: {total: 5}
nodes:
  peak: max(x)
  low, high: "[min(x), max(x)]"
  doubled: 2 * peak
graphs:
  scaled:
    params: {k: 3, m: null}
    inputs: {x: "f32[m]", by: {type: "f32[m]", default: 1}}
    outputs: {y: x * by * k * gain + offset}
  relative: {inputs: [x], outputs: {y: x / doubled, z: x @ w}}
  spread: {outputs: {s: high - low}}
  masked: {inputs: {v: "f32[n]"}, outputs: {s: sum(v * x) + n}}
  sized: {outputs: {s: n}}
  wide: {inputs: {v: "f64[width]"}, outputs: {y: v + width}}
  affine: {inputs: [p, v], outputs: {r: "record(y=p.w * v + p.b, w=p.w)"}}
  add_to: {inputs: [c, by], updates: {c: c + by}}
  typed_add: {inputs: {c: "u8[2]"}, updates: {c: c + 1}}
  tally: {inputs: [by], nodes: {done: "add_to(total, by)"}, outputs: {before: total, first: first}}
  twice: {graphs: {f: null}, inputs: [a], outputs: {b: f(f(a))}}
  summed: {inputs: [a, axis], outputs: {s: "sum(a, axis=axis)"}}
  pick: {inputs: [a, i], assert: [i != 1], outputs: {y: "a[i]"}}
assert: [other > 0]
updates: {total: total + 1000}
outputs: {y: x * other + width}
external_names: {inputs: {x: "in:x"}, outputs: {y: "out:y"}}
tests:
  - {%s}
"""
LIBRARY = """\
graphc: 1
constants: {freezing: 32.0}
graphs:
  fahrenheit: {params: {n: null}, inputs: {c: "f32[n]"}, outputs: {f: c * 1.8 + freezing}}
"""

CASES = {
    "graph: scaled, inputs: {x: [1, 2]}, expect: {y: [106, 112]}": [],
    "graph: scaled, params: {k: 1, gain: 5}, inputs: {x: [1]}, expect: {y: [105]}": [],
    "graph: scaled, params: {m: 2}, inputs: {x: 1, by: 2}, expect: {y: [112, 112]}": [],
    "graph: scaled, inputs: {by: 'ones([m])', x: [0, 0, 0]}, expect: {y: 'full([m], 100)'}": [],
    "graph: scaled, inputs: {file: in.npz}, expect: {y: [106, 112]}": [],
    "graph: scaled, inputs: {x: [1, 2]}, expect: {y: [106, 113]}": ["G0830"],
    "graph: scaled, inputs: {x: [1], by: [1, 2]}": ["G0216"],
    "graph: scaled, params: {k: fast}, inputs: {x: [1]}": ["G0217"],
    "graph: scaled, inputs: {x: 1}": ["G0215"],
    "graph: scaled, params: {m: 1}": ["G0211"],
    "graph: relative, inputs: {x: [1, 4]}, expect: {y: [0.125, 0.5], z: 9}": [],
    "graph: relative, inputs: {x: [1.0, 4.0], peak: 1}, expect: {y: [0.5, 2]}": [],
    "graph: relative, inputs: {x: [1.0, 4.0], doubled: 1, w: [0.0, 1.0]}, expect: {z: 4}": [],
    "graph: relative, inputs: {x: [1.0, 4.0], doubled: 1, peak: [1.0]}": ["G0208"],
    "graph: spread, inputs: {x: [1, 4], low: 3}, expect: {s: 1}": [],
    "graph: spread, inputs: {low: 3, high: 7}, expect: {s: 4}": [],
    "graph: masked, inputs: {v: [1, 2], x: 3}, expect: {s: 11}": [],
    "graph: masked, inputs: {v: [1, 2]}": ["G0701"],
    "graph: masked, inputs: {v: 1, x: 3}": ["G0833"],
    "graph: sized, params: {n: 4}, expect: {s: 4}": [],
    "graph: sized": ["G0833"],
    "graph: wide, inputs: {v: [0.1, 0, 0]}, expect: {y: [3.1, 3, 3]}, rtol: 0, atol: 0": [],
    "graph: affine, inputs: {p: 'record(w=2.0, b=1.0)', v: [3.0]}, expect: {r.y: [7], r.w: 2}": [],
    "graph: affine, inputs: {p.w: [2], p.b: 1, v: [3]}, expect: {r: 'record(y=[7])'}": [],
    "graph: add_to, inputs: {c: 5, by: 2}, runs: 3, variables: {c: 11}": [],
    "graph: typed_add, inputs: {c: [1, 255]}, variables: {c: [2, 0]}": [],
    "graph: tally, inputs: {by: 1}, runs: 2, expect: {before: 6}, variables: {total: 7}": [],
    "graph: tally, inputs: {by: 1, total: 20.0}, expect: {first: 5}, variables: {total: 21}": [],
    "graph: twice, graphs: {f: sqrt}, inputs: {a: [16.0]}, expect: {b: [2]}": [],
    "graph: twice, graphs: {f: lib.fahrenheit}, inputs: {a: [0.0]}, expect: {b: [89.6]}": [],
    "graph: twice, inputs: {a: 1}": ["G0220"],
    "graph: summed, inputs: {a: [[1, 2], [3, 4]], axis: 1}, expect: {s: [3, 7]}": [],
    "graph: pick, inputs: {a: [1, 2], i: [5]}, fails: G0803": [],
    "graph: pick, inputs: {a: [1, 2], i: 1}, fails: i != 1": [],
    "graph: lib.fahrenheit, inputs: {c: [0, 100]}, expect: {f: [32, 212]}": [],
}
WRONG_NAMES = {
    "graph: scald": "did you mean `scaled`",
    "graph: sqrt": "is an op, not a graph",
    "graph: lib": "found a whole spec",
    "graph: lib.kelvin": "has no graph `kelvin`",
    "graph: scaled, inputs: {other: 1}": "`scaled` has no input `other`",
    "graph: scaled, expect: {z: 1}": "`scaled` has no output `z`",
    "graph: scaled, variables: {total: 1}": "`scaled` has no variable `total`",
    "graph: scaled, matrix: {q: [1]}": "`scaled` has no param `q`",
    "graph: twice, graphs: {g: sqrt}": "takes nothing named `g`",
    "graphs: {f: sqrt}": "needs the key `graph`",
}


def spec_with(test):
    Path("lib.yaml").write_text(LIBRARY)
    Path("spec.yaml").write_text(SPEC % test)
    return ResolvedSpec.from_path("spec.yaml")


def failures_of(spec, **options):
    return [[x.code for x in outcome.failures] for outcome in run_tests(spec, Options(**options))]


@pytest.mark.parametrize("test", CASES)
def test_failures(test):
    np.savez("in.npz", x=[1, 2])
    [outcome] = run_tests(spec_with(test), Options())
    assert [x.code for x in outcome.failures] == CASES[test], [*map(str, outcome.failures)]


@pytest.mark.parametrize("test", WRONG_NAMES)
def test_wrong_names_are_found_by_check(test):
    [error] = spec_with(test).check({})
    assert WRONG_NAMES[test] in str(error)
    assert error.line == SPEC.count("\n")


def test_set_gives_the_param_of_the_spec_and_not_the_one_that_hides_it():
    spec = spec_with("graph: scaled, inputs: {x: [1]}, expect: {y: [7]}")
    assert failures_of(spec, params={"k": 1}) == [[]]


def test_check_types_the_graph_for_the_data_and_says_what_that_was():
    [error] = spec_with("graph: relative, inputs: {x: [1, 4], peak: 1.0, w: [1, 1]}").check({})
    assert "x / doubled" in str(error)
    assert "gives `peak` as a weak value, `w` as i64[2], `x` as i64[2]" in str(error)


def test_a_graph_that_only_a_test_calls_is_still_typed_with_the_program():
    text = "graphc: 1\ngraphs: {g: {inputs: {a: i64}, outputs: {y: sqrt(a)}}}\ntests: [{graph: g}]"
    with pytest.raises(graphc.SpecError, match="must be a float"):
        graphc.loads(text)


def test_cases_with_the_same_types_share_no_state_and_others_no_program():
    tests = [
        "graph: add_to, inputs: {c: 5, by: 2}, variables: {c: 7}",
        "graph: add_to, inputs: {c: 1, by: 2}, variables: {c: 3}",
        "graph: add_to, inputs: {c: 1, by: 3}, variables: {c: 4}",
        "graph: scaled, matrix: {k: [1, 2]}, inputs: {x: [1]}, expect: {y: [100 + 2 * k]}",
    ]
    assert failures_of(spec_with("}\n  - {".join(tests))) == [[]] * 5


def test_the_float_of_the_file_holds_and_its_remote_variables_are_not_missed():
    spec = ResolvedSpec.from_text("""
graphc: 1
float: f64
target: {remote: [v]}
variables: {v: 1}
graphs: {third: {inputs: [a], outputs: {y: a / 3}}}
tests: [{graph: third, inputs: {a: [1.0]}, expect: {y: [1 / 3]}, rtol: 0, atol: 0}]
""")
    assert failures_of(spec) == [[]]


def test_data_has_a_row_for_each_replica():
    spec = ResolvedSpec.from_text("""
graphc: 1
target: {replicas: 2}
graphs:
  total: {params: {n: null}, inputs: {a: "f32[n]", b: null}, outputs: {y: all_reduce(a) + b}}
tests:
  - graph: total
    inputs: {a: [[1, 2, 3], [4, 5, 6]], b: [0.0, 1.0]}
    expect: {y: [[5, 7, 9], [6, 8, 10]]}
""")
    assert failures_of(spec) == [[]]
