"""Variables, by-reference inputs and `after`. Each spec runs twice, from `a` = 0 and `b` = 10."""

import pytest

from tests.compiler.harness import assert_gives, assert_leaves, assert_refused, table

SCOPE = """
variables: {a: 0, b: 10}
graphs:
  inc: {inputs: [c], updates: {c: c + 1}}
  bump: {inputs: [c, by: {default: 1}], updates: {c: c + by}, outputs: [old: c]}
  swap: {inputs: [p, q], updates: {p: q, q: p}}
  inc_a: {nodes: {n: inc(a)}}
  maybe: {inputs: [c, go], nodes: {n: {if: go, then: inc(c)}}, updates: {c: "after(n, c)"}}
"""


@table(
    {
        "old values": ("updates: {a: b, b: a + 1}", 1, 11),
        "chain": ("nodes: {r: inc(a), s: 'bump(after(r, a), 5)'}", 12, 10),
        "updates end a chain": ("nodes: {r: inc(a)}\nupdates: {a: 'after(r, a) * 2'}", 6, 10),
        "in an output": ("outputs: {y: bump(a)}", 2, 10),
        "in a condition": ("nodes: {r: {if: bump(a) > 0, then: inc(b)}}", 2, 11),
        "only when taken": ("nodes: {r: 'maybe(a, no)', s: 'maybe(b, yes)'}", 0, 12),
        "only when built": ("nodes: {r: 'maybe(a, false)', s: 'maybe(b, true)'}", 0, 12),
        "repeat": ("nodes: {r: {repeat: inc, times: k, inputs: [a]}}", 4, 10),
        "repeat of a capture": (
            "nodes: {r: {repeat: inc_a, times: 3}, s: 'inc(after(r, a))'}",
            8,
            10,
        ),
        "repeat, no trips": ("nodes: {r: {repeat: inc_a, times: 0}}", 0, 10),
        "repeated swap": (
            "nodes: {r: {repeat: swap, times: 3, inputs: [a, b]}, s: 'inc(after(r, a))'}",
            1,
            11,
        ),
        "links that are not built": (
            """nodes:
              r: inc(a)
              s: {if: false, then: "inc(after(r, a))"}
              t: {switch: 4, cases: ["inc(after(s, a))"], default: {}}
              u: inc(after(t, a))""",
            *(4, 10),
        ),
        "a link that a graph does not build": (
            "  skip: {nodes: {n: {if: false, then: 'inc(after(r, a))'}}}\n"
            "nodes: {r: inc(a), s: skip(), u: 'inc(after(s, a))'}",
            *(4, 10),
        ),
        "a reset": ("nodes: {r: inc(b)}\nupdates: {b: 'zeros_like(after(r, b))'}", 0, 0),
        "a static reset": (
            "nodes: {r: inc(b), new: '7 if true else after(r, b)'}\nupdates: {b: new}",
            *(0, 7),
        ),
    }
)
def test_variables_after_two_runs(case):
    spec, a, b = case
    assert_leaves(SCOPE + spec, {"a": a, "b": b})


@pytest.mark.parametrize(
    ("selector", "a", "b"), [(0, 2, 10), (1, 0, 12), (2, 0, 10), (3, 2, 10), (4, 0, 10), (5, 4, 10)]
)
def test_each_case_of_a_switch_updates_its_own_variables(selector, a, b):
    spec = f"""
nodes:
  r:
    switch: k - 2 + {selector}
    cases: [inc(a), inc(b), "swap(a, b)", inc_a(), {{}}]
    default: {{nodes: {{m: inc(a), n: "inc(after(m, a))"}}}}
"""
    assert_leaves(SCOPE + spec, {"a": a, "b": b})


def test_a_name_is_the_old_value_and_after_is_the_new():
    spec = "nodes: {r: 'bump(b, 5)'}\noutputs: {old: b, new: 'after(r, b)', result: r}"
    assert_gives(SCOPE + spec, {"old": 10, "new": 15, "result": 10})


def test_a_field_is_updated_through_a_branch_a_repeat_and_a_capture():
    spec = """
    variables: {net.w: [1.0, 2.0], net.b: 0.5}
    graphs:
      outer:
        inputs: [p]
        graphs:
          double: {inputs: [c], updates: {c: c * 2}}
          inner: {nodes: {n: {if: yes, then: double(p.w)}}}
        nodes: {n: {repeat: inner, times: 2}}
        updates: {p: "after(n, p) + 1"}
    nodes: {r: outer(net)}
    """
    assert_leaves(spec, {"net.w": [21.0, 37.0], "net.b": 2.5})


@table(
    {
        "no chain": ("nodes: {r: inc(a), s: «inc(a)}", "G0421 after(r, a)"),
        "fork": (
            "nodes: {r: inc(a), s: 'inc(after(r, a))', t: '«inc(after(r, a))'}",
            "G0421 `s` and `t`",
        ),
        "updates": ("nodes: {r: bump(a)}\nupdates: {«a: r}", "G0421 `r` and `updates`"),
        "a stale link": (
            "nodes: {r: inc(a), s: 'inc(after(r, a))'}\nupdates: {«a: 'after(r, a)'}",
            "G0421 after(s, a)",
        ),
        "one node, twice": ("nodes: {r: '«swap(a, a)'}", "G0421 `r` updates `a` twice"),
        "not variables": ("nodes: {r: inc(«a + 0), s: inc(«k), t: inc(«3)}", *["G0420"] * 3),
        "not by reference": (
            "  pass_on: {inputs: [c], nodes: {n: inc(«c)}}\nnodes: {r: pass_on(a)}",
            "G0420 this graph `updates`",
        ),
        "loop": ("nodes: {r: {loop: {times: 2, nodes: {m: «inc(a)}}}}", "G0422 `carry`"),
        "branch in an unrolled loop": (
            "nodes: {r: {loop: {times: 2, unroll: true, nodes: {m: {if: yes, then: «inc_a()}}}}}",
            "G0422 `carry`",
        ),
        "constant": ("constants: {c: «bump(a)}\noutputs: [c]", "G0422 constant"),
        "after, another variable": (
            "nodes: {r: inc(a), s: '«after(r, b)'}",
            "G0423 not update `b`",
        ),
        "after, no node": ("outputs: {y: 'after(«k, b)'}", "G0423 name a node"),
        "types": ("updates: {a: «0.5, b: «[1]}", "G0402 f32[]", "G0402 i64[1]"),
        "no echo": (
            "nodes: {r: «bump(a) + v, s: 'inc(after(r, a))'}\nupdates: {a: 'after(s, a)'}",
            "G0303",
        ),
        "not static": ("outputs: {y: 'zeros(«[a])'}", "G0309"),
    }
)
def test_mistake(case):
    assert_refused(SCOPE + case[0], *case[1:])
