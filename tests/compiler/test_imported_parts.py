"""Reading an import's constants, calling it with others, and asking a call for its inner nodes."""

from textwrap import dedent

import numpy as np
import pytest

from tests.compiler.harness import (
    V,
    X,
    assert_evaluates,
    assert_leaves,
    assert_refused,
    build,
    f32,
    table,
)

FILES = {
    "net": """
        params: {gain: 2.0}
        sizes: [n]
        inputs: [{a: "f32[n]"}]
        constants:
          weights.first.w: 3.0
          weights.last.w: 5.0
          weights.last.b: 1.0
          scale: gain
          twice: 2 * scale
          ramp: arange(n)
        graphs:
          step:
            inputs: [z, layer]
            nodes: {product: z * layer.w}
            outputs: {y: relu(product)}
        nodes:
          hidden: step(a, weights.first)
          parts: record(low=min(a), high=max(a))
          last: exp(hidden) * weights.last.w + weights.last.b
        outputs: {y: hidden * weights.last.w + weights.last.b + twice}
    """,
    "fed": """
        inputs: [a, {weights.w: {type: f32, default: 3.0}}]
        constants: {weights.b: 1.0}
        outputs: {y: a * weights.w + weights.b}
    """,
    "counter": """
        inputs: [a]
        constants: {step: 2.0, pair: "record(p=1.0, q=2.0)"}
        variables: {total: 0.0}
        updates: {total: total + step}
        outputs: {y: a * step}
    """,
    "outer": """
        imports: {inner: counter.yaml}
        inputs: [a]
        constants: {step: inner.step + 1}
        outputs: {y: "inner(a, step=step) + inner.step"}
    """,
}
IMPORTS = "imports: {m: net.yaml, fed: fed.yaml, counter: counter.yaml, outer: outer.yaml}\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / f"{name}.yaml").write_text(f"graphc: 1\n{dedent(text)}")
    monkeypatch.chdir(tmp_path)


ROWS = np.maximum(3 * X, 0)
VALUES = {
    "a constant": ("m.weights.last", {"w": 5.0, "b": 1.0}),
    "beside variables": ("counter.step + counter.total", 2.0),
    "a default": ("fed.weights", {"w": 3.0, "b": 1.0}),
    "other weights": ("m(v, weights=m.weights * 2)", 60 * V + 6),
    "some fields": ("m(v, weights=replace(m.weights, last=record(b=v[0])))", 15 * V + 7),
    "two calls": ("m(v, scale=1) - m(v, scale=v[2])", f32([-2, -2, -2])),
    "made from a given one": ("m(v, scale=10) + m.twice", 15 * V + 25),
    "one that sizes decide": ("m(v, ramp=[7, 8, 9], outputs='ramp')", [7, 8, 9]),
    "inputs and constants": ("fed(v, weights=fed.weights + 1)", 4 * V + 2),
    "through two imports": ("outer(v, step=5) + outer.step", 5 * V + 5),
    "gradient": (
        "grad(sum(m(v)), m.weights)",
        {"first.w": 5 * V.sum(), "last.w": 3 * V.sum(), "last.b": 3.0},
    ),
    "gradient by a default": ("grad(sum(fed(v)), fed.weights)", {"w": V.sum(), "b": 3.0}),
    "a node": ("m(v, outputs='hidden')", 3 * V),
    "a field of a node": ("m(v, outputs='parts.high')", 3.0),
    "a node and an output": ("stack(m(v, outputs=['hidden', 'y']))", np.stack([3 * V, 15 * V + 5])),
    "inside a call": ("m(x[0], outputs='hidden.product')", 3 * X[0]),
    "mapped": ("vmap(m, x, outputs='hidden', weights=m.weights * 2)", 2 * ROWS),
    "of an imported graph": ("m.step(x, m.weights.first, outputs='product')", 3 * X),
}


@table(VALUES)
def test_values(case):
    assert_evaluates(IMPORTS, *case)


def test_a_value_hides_an_import():
    assert_evaluates(f"{IMPORTS}nodes: {{m: record(scale=7.0)}}", "m.scale", 7.0)


def test_a_graphs_own_name_comes_before_the_keyword():
    scope = "graphs: {g: {inputs: [outputs], outputs: {y: outputs + 1}}}"
    assert_evaluates(scope, "g(outputs=v)", V + 1)


def test_a_constant_follows_the_params_of_its_alias():
    scope = "imports: {m: net.yaml, big: {file: net.yaml, params: {gain: 10.0}}}"
    assert_evaluates(scope, "[m.twice, big.twice]", [4.0, 20.0])


def test_constants_start_a_variable_and_updates_stay():
    spec = """
        imports: {m: net.yaml, counter: counter.yaml}
        variables: {w: m.weights.last}
        nodes:
          loss: sum(m(v, weights=replace(m.weights, last=w)))
          seen: counter(v, step=4, outputs="a")
        updates: {w: "w - grad(loss, w)"}
    """
    assert_leaves(spec, {"w.w": 5 - 6 * V.sum(), "w.b": -5.0, "counter.total": 8.0})


def test_what_the_chosen_node_does_not_need_is_not_computed():
    def ops_for(name):
        spec = f"imports: {{m: net.yaml}}\noutputs:\n  y: m(v, outputs='{name}')"
        return {op.definition.name for g in build(spec, optimize=True).ir.graphs for op in g.ops}

    assert {"exp", "add"} <= ops_for("last")
    assert {"exp", "add"}.isdisjoint(ops_for("hidden"))


MISTAKES = {
    "misspelt constant": ("m.«weigths", "G0208 did you mean `weights`"),
    "a node as a field": ("m.«hidden", 'G0208 `m(..., outputs="hidden")`'),
    "a graph as a field": ("m.«step", "G0208 `m.step(...)`"),
    "the alias alone": ("«m", "G0201 or read a constant"),
    "misspelt field": ("m.weights.«frist", "G0207 did you mean `first`"),
    "misspelt keyword": ("m(v, «weigths=1)", "G0213 did you mean `weights`"),
    "missing field": ("m(v, weights=«without(m.weights, 'first'))", "G0207 no field `first`"),
    "part of a record": ("counter(v, pair=«record(p=1))", "G0310 `replace(counter.pair, ...)`"),
    "another shape": ("m(v, scale=«v)", "G0310 expected f32[] for `scale`, found f32[3]"),
    "a param that a read constant fixes": ("m.scale + «m(v, gain=3.0)", "G0222 is 2.0"),
    "misspelt node": ("m(v, outputs=«'hiden')", "G0208 did you mean `hidden`"),
    "misspelt inner node": ("m(v, outputs=«'hidden.prodcut')", "G0208 did you mean `product`"),
    "no name": ("m(v, outputs=«1)", "G0310 quote it"),
    "no names": ("m(v, outputs=«[])", "G0310 the name of a node"),
    "asked twice": ("m(v, outputs='y', «outputs='y')", "G0212 twice"),
}


@table(MISTAKES)
def test_mistakes(case):
    assert_refused(f"{IMPORTS}outputs:\n  y: |-\n    {case[0]}", case[1])


def test_a_constant_that_sizes_decide_cannot_be_read():
    assert_refused("imports: {«m: net.yaml}\noutputs: {y: m.ramp}", "G0511 `m.ramp`")


def test_neither_repeat_nor_a_graph_with_a_rule_takes_outputs():
    graphs = "graphs: {g: {inputs: [a], outputs: {b: a}, gradient: {a: d}}}\n"
    assert_refused(f"{graphs}outputs:\n  y: g(v, outputs=«'a')", "G0310 without a `gradient`")
    node = "{repeat: g, times: 2, inputs: [v], params: {«outputs: '\"a\"'}}"
    assert_refused(f"{graphs}nodes: {{y: {node}}}\noutputs: [y]", "G0213 `outputs`")
