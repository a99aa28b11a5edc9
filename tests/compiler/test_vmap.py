"""How `vmap` takes its arguments and gives its results."""

import numpy as np

from tests.compiler.harness import (
    V,
    X,
    as_output,
    assert_evaluates,
    assert_gives,
    assert_refused,
    assert_stops,
    f32,
    table,
)

SCOPE = """
variables: {count: 0}
graphs:
  dot: {inputs: [a, b], outputs: {y: a @ b}}
  dots: {inputs: [a, others], outputs: {y: 'vmap(dot, others, b=a)'}}
  captures: {inputs: [a], outputs: {y: a * v}}
  fields: {inputs: [p.w, p.b], outputs: {y: sum(p.w) + p.b}}
  wide: {inputs: {a: f64}, outputs: [a]}
  sized: {params: {n: null, by: 1}, inputs: {a: 'f32[n]'}, outputs: {y: a * n * by}}
  weak: {inputs: [a], outputs: {n: len(a), list: [1, 2], same: v}}
  listed: {inputs: [a], outputs: {y: '[a[0], 1, a[2]]'}}
  twice: {graphs: {f: null}, inputs: [a], outputs: {y: f(f(a))}}
  each: {graphs: {f: null}, inputs: [a], outputs: {y: 'vmap(f, a)'}}
  ranged: {inputs: [n], outputs: {y: arange(n)}}
  unordered: {inputs: {a: null, b: null}, outputs: {y: a + b}}
  bump: {inputs: [n], updates: {n: n + 1}}
  bumps: {inputs: [a], nodes: {done: bump(count)}, outputs: [a]}
"""

VALUES = {
    "two mapped": ("vmap(dot, x, x)", (X * X).sum(1)),
    "one shared": ("vmap(dot, x, b=v)", X @ V),
    "nested": ("vmap(dots, x, others=x)", X @ X.T),
    "a capture": ("vmap(captures, x)", X * V),
    "a record": ("vmap(fields, record(w=x, b=[1.0, 2.0]))", X.sum(1) + f32([1, 2])),
    "a list of tensors": ("vmap(captures, [v, -v])", np.stack([V * V, -V * V])),
    "a list in a declared dtype": ("vmap(wide, [0.1, 1])", np.array([0.1, 1])),
    "params": ("vmap(sized, x, by=2)", X * 6),
    "weak results": ("vmap(weak, x)", {"n": [3, 3], "list": [[1, 2]] * 2, "same": [V, V]}),
    "a list as the result": ("vmap(listed, x)", f32([[1, 1, 3], [0.5, 1, -6]])),
    "an op": ("vmap(sum, x, axis=0)", X.sum(1)),
    "a function": ("vmap(len, x)", [3, 3]),
    "a graph argument": ("vmap(twice, x, f=captures)", X * V * V),
    "a graph that was passed": ("each(x, f=captures)", X * V),
    "an op that was passed": ("each(x, f=max)", X.max(1)),
    "no rows": ("vmap(captures, x[:0])", X[:0]),
    "the gradient of a capture": ("grad(sum(vmap(captures, x)), v)", X.sum(0)),
}


@table(VALUES)
def test_values(case):
    assert_evaluates(SCOPE, *case)


def test_unpacking_and_the_long_form():
    nodes = """
nodes:
  a, _b, _c: vmap(split, x, parts=3)
  y: {op: vmap, inputs: [dot, x], attrs: {b: v}}
outputs: [a, y]
"""
    assert_gives(SCOPE + nodes, {"a": X[:, :1], "y": X @ V})


def test_rows_may_be_a_size():
    spec = """
    sizes: [n, m]
    inputs: {a: "f32[n, 3]", b: "f32[m, 3]"}
    graphs:
      dot: {inputs: [p, q], outputs: {y: p @ q, rows: n}}
    outputs:
      r: vmap(dot, a, b) if n == m else vmap(dot, a, q=b[0])
    """
    assert_gives(spec, {"r.y": (X * X).sum(1), "r.rows": [2, 2]}, {"a": X, "b": X})
    assert_gives(spec, {"r.y": X @ V, "r.rows": [2, 2]}, {"a": X, "b": V[None]})


MISTAKES = {
    "nothing to map": ("«vmap(dot, a=v, b=v)", "G0211 by position are mapped"),
    "no graph": ("vmap(«x, x)", "G0221 the first argument of `vmap`"),
    "a call": ("vmap(«captures(x), x)", "G0221"),
    "two lengths": ("vmap(dot, x, «v)", "G0440 2 for `a`, and 3 for `b`"),
    "a scalar": ("vmap(dot, x, «k)", "G0310 pass it by name"),
    "a list of records": ("vmap(captures, «[record(a=v)])", "G0310 `stack(...)`"),
    "an unknown name": ("vmap(dot, x, «c=v)", "G0213"),
    "an unknown name of an op": ("vmap(sum, x, «axes=0)", "G0213"),
    "no order": ("«vmap(unordered, x, x)", "G0214"),
    "a row of another rank": ("vmap(sized, «v)", "G0312 in each row"),
    "an input by reference": ("«vmap(bump, [1])", "G0422 under `vmap`"),
    "an update further in": ("«vmap(bumps, x)", "G0422 `count`"),
}


@table(MISTAKES)
def test_mistakes(case):
    assert_refused(as_output(SCOPE, case[0]), case[1])


def test_a_row_is_never_static():
    assert_refused(as_output(SCOPE, "ranged(2) + «vmap(ranged, [2, 2])"), "G1906")


def test_a_failure_has_the_place_of_its_op():
    scope = "graphs: {pick: {inputs: [i], outputs: {y: '«v[i]'}}}"
    assert_stops(as_output(scope, "vmap(pick, [0, k + 1])"), "G0803 called at")
