"""Imports with params and variables of their own."""

from textwrap import dedent

import numpy as np
import pytest

import graphc
from tests.compiler.harness import (
    FEEDS,
    V,
    X,
    assert_gives,
    assert_leaves,
    assert_refused,
    build,
    f32,
    table,
)

FILES = {
    "layer": """
        params: {width: 3, start: 1.0, training: true}
        inputs: {a: "f32[width]"}
        variables:
          w: full([width], start)
          calls: 0
        graphs:
          scaled: {inputs: [z], outputs: {y: z * w}}
          doubled: {inputs: [z], outputs: {y: 2 * z}}
        updates: {calls: calls + 1 if training else calls}
        outputs: {y: scaled(a)}
    """,
    "block": """
        params: {start: 2.0, training: true}
        imports:
          inner: {file: layer.yaml, params: {start: start + 1}}
        inputs: [a]
        variables: {b: start}
        outputs:
          y: inner(a, training=training) + inner.scaled(b)
    """,
    "plain": """
        params: {mode: up, step: null}
        graphs: {moved: {inputs: [z], outputs: {y: z + step if mode == "up" else z - step}}}
    """,
}
A = "imports: {a: layer.yaml}\n"
BLOCK = "imports: {a: block.yaml}\n"
ONES = np.ones(3, np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / f"{name}.yaml").write_text(f"graphc: 1\n{dedent(text)}")
    monkeypatch.chdir(tmp_path)


RESULTS = {
    "a variable": (A, "a.w", ONES),
    "a graph that reads one": (A, "a.scaled(v)", V),
    "other weights": (A, "a(v, w=v, training=false) + a(v, w=-2 * v, training=false)", -V * V),
    "a row at a time": (A, "vmap(a, x, training=false)", X),
    "a gradient": (A, "grad(sum(a(v)), a.w)", V),
    "nested": (BLOCK, "a(v)", 3 * V + 6),
    "other nested weights": (BLOCK, "a(v, inner=replace(a.inner, w=v))", V * V + 2 * V),
    "a nested gradient": (BLOCK, "grad(sum(a(v)), without(a, 'inner.calls')).inner.w", V + 2),
    "params without variables": (
        "imports: {a: {file: plain.yaml, params: {mode: down, step: len(v)}}}\n",
        "a.moved(v)",
        V - 3,
    ),
}


@table(RESULTS)
def test_results(case):
    assert_gives(f"{case[0]}outputs:\n  y: {case[1]}", {"y": case[2]})


STATES = {
    "two aliases": (
        """
        params: {d: 1}
        imports: {a: layer.yaml, b: {file: layer.yaml, params: {width: 2 * d, start: 5.0}}}
        nodes: {y: a(v)}
        updates: {b.w: b.w + 1}
        """,
        {"a.w": ONES, "a.calls": 2, "b.w": f32([7, 7]), "b.calls": 0},
    ),
    "two calls in order": (
        A + "nodes:\n  y: a(v)\n  z: a(y, calls=after(y, a.calls))",
        {"a.w": ONES, "a.calls": 4},
    ),
    "in a branch, and repeated": (
        A + "nodes:\n  y: {if: yes, then: {repeat: a, times: 3, inputs: [v]}, else: v}",
        {"a.w": ONES, "a.calls": 6},
    ),
    "inference in a loop": (
        A + "nodes: {r: {loop: {scan: {row: x}, stack: {y: 'a(row, training=false)'}}}}",
        {"a.w": ONES, "a.calls": 0},
    ),
    "trained as a whole": (
        BLOCK
        + "nodes:\n  y: a(v)\n  part: without(a, 'inner.calls', 'b')\n"
        + "updates:\n  a: replace(after(y, a), part - grad(sum(y), part))",
        {"a.b": 2.0, "a.inner.w": 3 - 2 * (V + 2), "a.inner.calls": 2},
    ),
    "nested calls in order": (
        BLOCK + "nodes:\n  y: a(v)\n  z: a(y, inner=after(y, a.inner))",
        {"a.b": 2.0, "a.inner.w": 3 * ONES, "a.inner.calls": 4},
    ),
    "a node of the alias's name": (A + "nodes: {a.w: -v, y: a(a.w)}", {"a.w": ONES, "a.calls": 2}),
    "none are needed": (A + "outputs: {y: a.doubled(v)}", {}),
}


@table(STATES)
def test_states(case):
    assert_leaves(*case)


MISTAKES = {
    "two calls without an order": (
        A + "nodes: {y: a(v), z: «a(y)}",
        "G0421 `a(..., calls=after(y, a.calls))`",
    ),
    "an unknown variable": (A + "outputs: {y: a.«ww}", "G0207 did you mean `w`"),
    "an unknown param": (
        "imports: {a: {file: layer.yaml, params: {«widht: 2}}}\noutputs: {y: a(v)}",
        "G0208 did you mean `width`",
    ),
    "a param that is not static": (
        "imports: {a: {file: layer.yaml, params: {width: «k}}}\noutputs: {y: a(v)}",
        "G0309 `width` of `a`",
    ),
    "a param with no value": (
        "imports: {a: plain.yaml}\noutputs: {y: «a.moved(v)}",
        "G0215 set it in the import",
    ),
    "a settled param": (A + "outputs:\n  y: «a(v, start=3.0)", "G0222 is 1.0"),
    "weights of another type": (A + "outputs:\n  y: a(v, w=«x)", "G0402 `a.w`"),
    "no variable to update": (A + "outputs:\n  y: a(v, calls=«k)", "G0420"),
    "updates under vmap": (A + "outputs:\n  y: «vmap(a, x)", "G0422 `a.calls`"),
    "a clash": (A + "variables: {«a.w: 1}\noutputs: {y: a(v)}", "G0204 an import with variables"),
    "a missing file": ("imports: {a: {file: «none.yaml}}\noutputs: {y: a.w}", "G0501"),
}


@table(MISTAKES)
def test_mistakes(case):
    assert_refused(*case)


def test_a_mistake_in_a_variable_names_the_import():
    with pytest.raises(graphc.SpecError, match="imported at <text>:1:11"):
        build("imports: {a: {file: layer.yaml, params: {width: -1}}}\noutputs: {y: a.w}")


def test_a_session_sets_them_by_name():
    session = build(BLOCK + "outputs: {y: a(v)}").session()
    session.variables["a.inner.w"] = V
    np.testing.assert_array_equal(session.run(FEEDS)["y"], V * V + 2 * V)
