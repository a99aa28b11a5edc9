"""Calls, params, typed inputs, long forms, placement, and the sharing of IR graphs."""

import numpy as np
import pytest

import graphc
from tests.compiler.harness import (
    V,
    X,
    as_output,
    assert_evaluates,
    assert_gives,
    assert_refused,
    build,
    table,
)

SCOPE = """
constants: {one: 1, two: 2, also_two: 2}
graphs:
  same: {inputs: [a], outputs: [a]}
  sized:
    params: {m: null}
    inputs: [a: "f32[m]", b: {type: "f32[m]", default: 1}]
    outputs: {y: (a + b) * m}
  typed: {params: {T: i32}, inputs: [a: T], outputs: [a]}
  late: {nodes: {T: f16}, inputs: [a: T], outputs: [a]}
  unordered: {inputs: {a: f32, b: f32}, outputs: {y: a - b}}
  head: {inputs: [a, n], outputs: {y: "sum(a[:n])"}}
  outer: {inputs: [n], outputs: {y: "head(v, n)"}}
  choose: {inputs: [n], outputs: {y: 10 if n > 1 else 20}}
  closure:
    inputs: [a]
    graphs: {inner: {inputs: [b], outputs: {y: a + b}}}
    outputs: {y: inner(a) + inner(a)}
"""

VALUES = {
    "sized(v)": (V + 1) * 3,
    "sized([1, 2], b=[3, 4])": [8.0, 12.0],
    "typed(3)": np.int32(3),
    "typed(0.1, T=f64)": np.float64(0.1),
    "late(cast(k, f16))": np.float16(2),
    "late(1)": np.float16(1),
    "unordered(b=1, a=3)": 2.0,
    "[outer(one), outer(two), outer(one)]": [3.0, 4.0, 3.0],
    "[choose(k), choose(one), choose(two), choose(k - 1)]": [10, 20, 10, 20],
    "[choose(two), choose(k - 1)]": [10, 20],
    "closure(v) + closure(x)": 4 * (V + X),
}

MISTAKES = {
    "«same(1, 2)": "G0210 takes 1",
    "«sized(b=v)": "G0211 needs `a`",
    "same(1, «a=1)": "G0212 twice",
    "«unordered(1, 2)": "G0214 as a list",
    "«sized(v, [1, 2])": "G0216 `a` makes it 3",
    "sized(«v, m=2)": "G0312 f32[2]",
    "sized(«x)": "G0312 1 axis",
    "sized(v, m=«k)": "G0309 param `m`",
    "typed(«k)": "G0312 i32[]",
    "typed(«1.5)": "G0312 i32[]",
    "typed(«1 << 40)": "G0306 i32",
    "late(«k)": "G0312 f16[]",
}


@pytest.mark.parametrize("expression", VALUES)
def test_value(expression):
    assert_evaluates(SCOPE, expression, VALUES[expression])


@pytest.mark.parametrize("expression", MISTAKES)
def test_mistake(expression):
    assert_refused(as_output(SCOPE, expression), MISTAKES[expression])


def test_a_mistake_in_a_graph_is_reported_once_with_its_caller():
    spec = "graphs: {g: {inputs: [a], outputs: {y: «a @ x}}}\noutputs: {p: g(x), q: g(x), r: g(v)}"
    assert_refused(spec, "G0302 in graph g, called at <text>:2:14")


def test_a_static_assertion_silences_what_it_guards():
    spec = """
    graphs:
      g: {inputs: [a], assert: [«len(shape(a)) == 2], outputs: {y: "a[0, 0]"}}
    outputs: {p: g(x), q: g(v)}
    """
    assert_refused(spec, "G0801 len(shape(a)) == 2")


@pytest.mark.parametrize(
    ("calls", "graphs"),
    [
        ("same(v), same(v * 2)", 1),
        ("same(one), same(two), same(k)", 1),
        ("same(v), same(x)", 2),
        ("same(1), same(2), same(1)", 2),
        ("sized(v), sized(v, m=3)", 1),
        ("head(v, two), head(v, also_two)", 1),
        ("head(v, one), head(v, two)", 2),
        ("closure(v), closure(v)", 2),
        ("closure(v), closure(x)", 4),
    ],
)
def test_uses_that_are_built_alike_share_one_graph(calls, graphs):
    nodes = "".join(f"  n{i}: {call})\n" for i, call in enumerate(calls[:-1].split("), ")))
    ir = build(f"{SCOPE}nodes:\n{nodes}outputs: [k]").ir
    assert len(ir.graphs) - 1 == graphs


@table(
    {
        "op": ("{op: clip, inputs: [v], attrs: {max: 1 + 1}}", np.minimum(V, 2)),
        "op of a list": ("{op: concat, inputs: [x, x], attrs: {axis: 1}}", np.hstack([X, X])),
        "op with a dtype": ("{op: cast, inputs: [v], attrs: {dtype: i32}}", V.astype(np.int32)),
        "call": ("{call: sized, inputs: [v], bind: {b: v}, params: {m: one + two}}", 6 * V),
        "call with a string": ("{call: typed, inputs: [3], params: {T: u8}}", np.uint8(3)),
        "typed literal": ("{expr: [1, 2], type: 'f16[two]'}", np.array([1, 2], np.float16)),
    }
)
def test_long_form(case):
    assert_gives(f"{SCOPE}nodes: {{y: {case[0]}}}\noutputs: [y]", {"y": case[1]})


def test_the_type_of_a_node_is_checked():
    spec = "nodes: {a: {expr: v, type: '«f32[2]'}, b: {expr: 0.5, type: «i32}}\noutputs: [a, b]"
    assert_refused(spec, "G0312 f32[3]", "G0312 f32[]")


def test_main_params_come_from_the_inputs_unless_they_are_set():
    spec = """
    params: {n: 2}
    inputs: {a: "f32[n]", b: {type: "f32[n]", default: n}}
    outputs: {y: a + b}
    """
    np.testing.assert_array_equal(build(spec).run({"a": V})["y"], V + 3)
    with pytest.raises(graphc.InputError, match="G0216"):
        build(spec).run({"a": V, "b": V[:2]})
    with pytest.raises(graphc.InputError):
        build(spec, {"n": 2}).run({"a": V})


def test_a_default_of_one_size_lets_other_sizes_be_fed():
    spec = "params: {n: 2}\ninputs: {a: {type: 'f32[n]', default: %s}}\noutputs: {y: sum(a)}"
    program = build(spec % "[1, 2]")
    assert (program.run()["y"], program.run({"a": V})["y"]) == (3, 6)
    with pytest.raises(graphc.InputError, match="missing input"):
        build(spec % "[1, 2]", {"n": 3}).run()
    assert_refused(spec % "«[1, 2, 3]", "G0312 the default of `a`")


def test_place_is_inherited_inward_and_parts_shared_graphs():
    spec = """
    params: {last: 2}
    target: {ipus: last + 1}
    graphs:
      free: {inputs: [a], outputs: {y: sin(a)}}
      fixed: {place: {ipu: last}, inputs: [a], outputs: {y: cos(a)}}
    nodes:
      a: {expr: free(v), place: {ipu: 0}}
      b: {expr: free(a), place: {ipu: 1}}
      c: {expr: fixed(b), place: {ipu: 1, pipeline_stage: 3}}
    outputs: [c]
    """
    assert_gives(spec, {"c": np.cos(np.sin(np.sin(V)))})
    places = [op.placement for graph in build(spec).ir.graphs[1:] for op in graph.ops]
    assert [(p.ipu, p.pipeline_stage) for p in places] == [(0, None), (1, None), (2, 3)]


def test_wrong_places():
    spec = """
    target: {ipus: 2}
    nodes:
      a: {expr: k, place: {ipu: «2}}
      b: {expr: k, place: {ipu: «-1}}
      c: {expr: k, place: {pipeline_stage: «k}}
    outputs: [a, b, c]
    """
    assert_refused(spec, "G0430 ipus: 3", "G0310 at least 0", "G0309")
