"""`if` and `switch`."""

import pytest

from tests.compiler.harness import V, assert_gives, assert_refused, assert_stops, table

GRAPHS = """
graphs:
  pq: {inputs: [a], outputs: [p: a, q: a * 2]}
  qp: {inputs: [a], outputs: [q: a, p: a * 2]}
  rs: {inputs: [a], outputs: [r: a * 3, s: a * 4]}
"""


def spec_of(node):
    return f"{GRAPHS}nodes:\n  y: {node}\noutputs: [y]"


@pytest.mark.parametrize("false", ["no", "false"])
@table(
    {
        "calls": ("{if: F, then: pq(v), else: rs(v)}", "pq"),
        "short": ("pq(v) if F else rs(v)", "pq"),
        "a list": ("{if: F, then: pq(v), else: [v * 3, v * 4]}", "pq"),
        "inline": ("{if: F, then: {outputs: [a: v, b: v]}, else: rs(v)}", "ab"),
        "nested": ("{if: F, then: {if: yes, then: qp(v), else: rs(v)}, else: rs(v)}", "qp"),
        "placed": ("{if: F, then: {call: pq, inputs: [v], place: {ipu: 0}}, else: rs(v)}", "pq"),
        "switch": ("{switch: 0 if F else 1, cases: [pq(v), rs(v)], default: rs(v)}", "pq"),
        "default": ("{switch: 0 if F else -1, cases: [pq(v)], default: rs(v)}", "pq"),
    }
)
def test_results_are_labelled_as_in_the_first_branch_static_or_not(case, false):
    node, (first, second) = case
    assert_gives(spec_of(node.replace("F", false)), {f"y.{first}": 3 * V, f"y.{second}": 4 * V})


@table(
    {
        "weak takes the dtype": ("v[0] if no else 2", {"y": 2.0}),
        "both weak": ("1 if yes else 2.5", {"y": 1.0}),
        "list beside a tensor": ("v if no else [0, 1, 2]", {"y": [0.0, 1.0, 2.0]}),
        "lists of numbers": ('"[1, 0.5] if no else [0, 1]"', {"y": [0.0, 1.0]}),
        "one element": ("{if: 'v[:1] > 2', then: 1, else: 2}", {"y": 1}),
        "by label": (
            "{if: no, then: pq(v), else: {outputs: {q: v, p: -v}}}",
            {"y.p": -V, "y.q": V},
        ),
        "inline scope": (
            "{if: yes, then: {constants: {k: 5}, nodes: {a: k + 1}, outputs: [a]}, else: k}",
            {"y": 6},
        ),
    }
)
def test_results(case):
    assert_gives(spec_of(case[0]), case[1])


def test_unpacked_numbers_keep_their_own_kinds():
    spec = "nodes:\n  a, b: {if: no, then: [0, 1.5], else: [1, 2.5]}\noutputs: [a, b]"
    assert_gives(spec, {"a": 1, "b": 2.5})


@pytest.mark.parametrize("selector", range(-2, 7))
@pytest.mark.parametrize("form", ["{}", "cast(k - 2 + {}, i8)"], ids=["static", "dynamic"])
def test_switch(form, selector):
    node = f"{{switch: '{form.format(selector)}', cases: [10, 11, 12, 13, 14], default: -1}}"
    assert_gives(spec_of(node), {"y": 10 + selector if 0 <= selector < 5 else -1})


@table(
    {
        "types": ("{if: no, then: v, else: «0}", "G0410 `then` gives f32[3]"),
        "counts": ("{if: no, then: pq(v), else: «v}", "G0410 a record of `p` and `q`"),
        "order": ("{if: no, then: pq(v), else: «qp(v)}", "G0412 another order"),
        "no else": ("{«if: no, then: v}", "G0411 needs an `else`"),
        "case": ("{switch: k, cases: [v, «x], default: v}", "G0410 `case1` gives f32[2, 3]"),
        "many bools": ("{if: «v > 0, then: 1, else: 2}", "G0310 any(...)"),
        "no bool": ("{if: «k, then: 1, else: 2}", "G0310 x != 0"),
        "float selector": ("{switch: «1.0, cases: [1], default: 2}", "G0310 integer"),
    }
)
def test_mistake(case):
    assert_refused(spec_of(case[0]), case[1])


def test_an_assertion_runs_only_in_the_taken_branch():
    spec = "nodes: {check: {if: %s, then: {assert: [«k > 5]}}}\noutputs: [k]"
    assert_gives(spec.replace("«", "") % "no", {"k": 2})
    assert_stops(spec % "yes", "G0801 k > 5")
