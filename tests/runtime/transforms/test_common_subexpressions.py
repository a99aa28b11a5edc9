import math

import pytest

from graphc_runtime.transforms.common_subexpressions import merge_common_subexpressions
from tests.runtime.transforms.support import after, build, evaluate, op_names


def merged(spec):
    return after(merge_common_subexpressions, build(spec))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("sum(x, axis=0)", "sum(x, axis=1)", ([4, 6], [3, 7])),
        ("x[0] - x[1]", "x[1] - x[0]", ([-2, -2], [2, 2])),
        ("x[0] / 0.0", "x[0] / -0.0", ([math.inf] * 2, [-math.inf] * 2)),
        ("cast(x[0] * 0.75, i32)", "cast(x[0] * 0.75, f16)", ([0, 1], [0.75, 1.5])),
        ("x[0] + [1, 2]", "x[0] + [[1, 2]]", ([2, 4], [[2, 4]])),
    ],
)
def test_ops_that_differ_in_one_respect_stay_apart(first, second, expected):
    ir = merged({"inputs": {"x": "f32[2, 2]"}, "outputs": {"a": first, "b": second}})
    assert evaluate(ir, x=[[1, 2], [3, 4]]) == dict(zip("ab", expected, strict=True))


@pytest.mark.parametrize(("asserts", "calls"), [([], 1), (["a > 0"], 2)])
def test_equal_calls_merge_unless_they_assert(asserts, calls):
    graph = {"inputs": ["a"], "assert": asserts, "outputs": {"b": "a * a"}}
    ir = merged({"inputs": {"x": "i64"}, "graphs": {"g": graph}, "outputs": {"y": "g(x) + g(x)"}})
    assert op_names(ir.main).count("call") == calls
    assert evaluate(ir, x=3) == {"y": 18}


def test_ops_in_different_places_stay_apart():
    ir = merged("""
target: {ipus: 2}
inputs: {x: i64}
nodes:
  a: {expr: x * x, place: {ipu: 0}}
  b: {expr: x * x, place: {ipu: 1}}
outputs: [a, b]
""")
    assert [op.placement.ipu for op in ir.main.ops if op.definition.name == "multiply"] == [0, 1]
