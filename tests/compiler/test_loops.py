"""`loop`, unrolled or not, and `repeat`."""

import numpy as np
import pytest

from tests.compiler.harness import V, X, assert_gives, assert_refused, assert_stops, table

LAYERS = "constants: {w.0.a: 1.0, w.1.a: 2.0}\n"


def loop_of(keys):
    return f"{LAYERS}nodes:\n  r: {{loop: {{{keys}}}}}\noutputs: [r]"


def assert_loop_gives(keys, fields):
    assert_gives(loop_of(keys), {f"r.{name}": value for name, value in fields.items()})


@pytest.mark.parametrize("unroll", ["false", "true"])
@table(
    {
        "carries change at once": (
            "times: 3, carry: {a: 1, b: 2, c: 3}, next: {a: b, b: a}",
            {"a": 2, "b": 1, "c": 3},
        ),
        "reverse": (
            "scan: {e: v}, reverse: true, index: i, carry: {s: 0.0}, next: {s: s * 10 + e},"
            "stack: {at: i, before: s}",
            {"i": 3, "s": 213.0, "at": [2, 1, 0], "before": [21.0, 2.0, 0.0]},
        ),
        "no trips": (
            "scan: {e: 'x[:0]'}, index: i, carry: {h: 1}, next: {h: 2}, stack: {s: e, t: 0.5}",
            {"i": 0, "h": 1, "s": X[:0], "t": V[:0]},
        ),
        "records": (
            "scan: {p: 'record(row=x, w=stack(w))'}, carry: {s.sum: v, s.n: 0},"
            "next: {s.sum: s.sum + p.row * p.w.a}, stack: {seen: p}",
            {"s.sum": V + X[0] + 2 * X[1], "s.n": 0, "seen.row": X, "seen.w.a": [1.0, 2.0]},
        ),
        "weak fields keep their dtypes": (
            "times: 2, carry: {s.a: 'v[0]', s.b: k}, next: {s: 'record(a=1, b=2)'}",
            {"s.a": 1.0, "s.b": 2},
        ),
        "a list for numbered fields": (
            "times: 1, carry: {s.0: v, s.1: k}, next: {s: ['s[0] * 2', 7]}",
            {"s.0": 2 * V, "s.1": 7},
        ),
        "a weak row": (
            "times: 2, index: i, stack: {s: '0 if i == 0 else v[i]'}",
            {"i": 2, "s": [0.0, 1.0]},
        ),
        "times and scan": ("times: k + 1, scan: {e: v}, stack: {s: e}", {"s": V}),
    }
)
def test_loop_unrolled_or_not(case, unroll):
    assert_loop_gives(f"unroll: {unroll}, {case[0]}", case[1])


@table(
    {
        "`while` is not tested past the end": (
            "times: 3, index: i, while: 'v[i] > 0', carry: {s: 0.0}, next: {s: 's + v[i]'}",
            {"i": 3, "s": 6.0},
        ),
        "nor after `until`": ("index: i, while: 'v[i] > 0', until: i == 2", {"i": 3}),
        "nor with no trips": ("times: k - 2, index: i, while: 'v[i + 9] > 0'", {"i": 0}),
        "early exit": (
            "scan: {e: v}, reverse: true, index: i, until: e == 1, stack: {s: e}",
            {"i": 2, "s": [0.0, 1.0, 2.0]},
        ),
        "negative count": ("times: -k, index: i, carry: {h: 1}, next: {h: 2}", {"i": 0, "h": 1}),
        "unreached failure": ("times: 0, stack: {s: 'v[4]'}", {"s": V[:0]}),
        "unrolled over records": (
            "unroll: true, scan: {p: w}, index: i, carry: {h: 'v[:0]'},"
            "next: {h: 'concat([h, [p.a + w[i].a]])'}",
            {"i": 2, "h": [2.0, 4.0]},
        ),
    }
)
def test_loop(case):
    assert_loop_gives(*case)


@table(
    {
        "carry type": ("times: 2, carry: {h: 0}, next: {h: «0.5}", "G0402 `0.0`"),
        "lengths": ("times: 4, scan: {e: «v}", "G0403 4 trips"),
        "scalar scan": ("scan: {e: «k}", "G0310 rows"),
        "records scan": ("scan: {e: «w}", "G0310 unroll: true"),
        "no type": ("scan: {p.q: []}, unroll: true, «stack: {s: p.q}", "G0406 empty list"),
        "negative": ("times: «-1", "G0405 -1"),
        "dynamic unroll": ("times: «k, unroll: true", "G0406 run time"),
        "sure in the body": ("times: 2, stack: {s: '«v[3]'}", "G0803 index 3"),
        "sure in `while`": ("times: 2, carry: {h: 0.0}, while: '«v[5] > h'", "G0803 index 5"),
        "all of the header": (
            "times: «2.5, carry: {a: «x @ x, b: «[1, [2]]}, scan: {e: «v @ x}",
            *("G0310", "G0302", "G0311", "G0302"),
        ),
        "all of the body": (
            "times: 2, carry: {h: 0}, next: {h: «0.5}, until: «h, while: «v > 0",
            *("G0402", "G0310", "G0310"),
        ),
        "all of an unrolled body, once": (
            "times: 2, unroll: true, carry: {h: v}, next: {h: «x @ x}, stack: {s: «v @ x}",
            *("G0302", "G0302"),
        ),
    }
)
def test_loop_mistake(case):
    assert_refused(loop_of(case[0]), *case[1:])


def test_a_dynamic_count_must_equal_the_length_of_the_scan():
    assert_stops(loop_of("times: «k, scan: {e: v}, stack: {s: e}"), "G0801 length of the scan")


def repeat_of(graph, keys):
    return f"graphs:\n  g: {{{graph}}}\nnodes:\n  r: {{repeat: {keys}}}\noutputs: [r]"


@table(
    {
        "fixed input": (
            "inputs: [h, by], outputs: {y: h * by}",
            "g, times: k, inputs: [v], bind: {by: 3}",
            {"r": 9 * V},
        ),
        "no trips": ("inputs: [h], outputs: {y: h + 1}", "g, times: 0, inputs: [7]", {"r": 7}),
        "weak result": (
            "inputs: [h: f16], outputs: {y: 2}",
            "g, times: 1, inputs: [0]",
            {"r": np.float16(2)},
        ),
        "dotted labels feed back in their listed order": (
            "inputs: [s.h, n, s.c], outputs: [s.h: s.h * 2, n: n + 1, s.c: s.c]",
            "g, times: 3, inputs: [1, 0, 5]",
            {"r.s.h": 8, "r.n": 3, "r.s.c": 5},
        ),
        "record": (
            "inputs: [s], outputs: {y: 'record(b=s.a, a=s.a + s.b)'}",
            "g, times: 5, inputs: ['record(a=1, b=0)']",
            {"r.a": 8, "r.b": 5},
        ),
        "a record for the dotted inputs under its label": (
            "inputs: [s.h: f32, s.c: i64, n], outputs: [s: 'record(h=s.h * 2, c=7)', n: n + 1]",
            "g, times: 3, inputs: ['record(h=1, c=5)', 0]",
            {"r.s.h": 8.0, "r.s.c": 7, "r.n": 3},
        ),
        "one record needs no order": (
            "inputs: {s.h: f32, s.c: f32}, outputs: {s: s * 2}",
            "g, times: 3, inputs: ['record(h=1, c=5)']",
            {"r.h": 8.0, "r.c": 40.0},
        ),
        "a fed input is not static": (
            "inputs: [h], outputs: {y: h + 1 if h < 2 else h * 10}",
            "g, times: 3, inputs: ['g(zeros([], i64))']",
            {"r": 200},
        ),
    }
)
def test_repeat(case):
    assert_gives(repeat_of(*case[:2]), case[2])


@table(
    {
        "more outputs": (
            "inputs: [h], outputs: [a: h, b: h]",
            "«g, times: 2, inputs: [1]",
            "G0407",
        ),
        "unordered": (
            "inputs: [a, b], outputs: {a: b, b: a}",
            "«g, times: 2, inputs: [1, 2]",
            "G0214",
        ),
        "type": ("inputs: [h], outputs: {y: «sum(h)}", "g, times: 2, inputs: [v]", "G0402 f32[3]"),
        "default": ("inputs: [h: {default: 1}], outputs: [h]", "«g, times: 2", "G0211 default"),
        "sure failure": ("inputs: [h], outputs: {y: «h // 0}", "g, times: 2, inputs: [k]", "G0802"),
    }
)
def test_repeat_mistake(case):
    assert_refused(repeat_of(*case[:2]), case[2])
