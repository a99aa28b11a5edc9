"""What the manual promises of the derivatives, of `vmap`, of `gradient` and of `recompute`."""

import tracemalloc

import numpy as np
import pytest

import graphc
from graphc_schema.ir.sites import LoopSite
from tests.transforms.differences import build

BACKENDS = ["numpy", "interpreter", "native", "onnxruntime"]


def graph(inputs, result, nodes=None, **more):
    return {"inputs": inputs.split(), "nodes": nodes or {}, "outputs": {"y": result}, **more}


def run(outputs, graphs=None, nodes=None, backend="numpy", **inputs):
    inputs = {name: np.asarray(x) for name, x in inputs.items()}
    sections = {"graphs": graphs or {}, "nodes": nodes or {}}
    found = build(sections, inputs, outputs).run(inputs, backend)
    return {name: x.tolist() for name, x in found.items()}


def refusal(outputs, graphs=None, nodes=None, **inputs):
    with pytest.raises(graphc.SpecError) as caught:
        run(outputs, graphs, nodes, **inputs)
    return str(caught.value)


def test_a_jacobian_of_records_has_a_block_for_each_pair_of_fields():
    nodes = {"p": "record(u=u, s=s)", "y": "record(a=u * s, b=sum(u), c=stack([u, u]))"}
    found = run(
        {"tall": "jacobian(y, p)", "wide": "jacobian(y.a, p)"}, None, nodes, u=[1.0, 2], s=3.0
    )
    assert found == {
        "tall.a.u": [[3, 0], [0, 3]],
        "tall.a.s": [1, 2],
        "tall.b.u": [1, 1],
        "tall.b.s": 0,
        "tall.c.u": [[[1, 0], [0, 1]]] * 2,
        "tall.c.s": [[0, 0]] * 2,
        "wide.u": [[3, 0], [0, 3]],
        "wide.s": [1, 2],
    }


@pytest.mark.parametrize("backend", BACKENDS)
def test_derivatives_serve_every_size(backend):
    loop = {"scan": {"v": "x"}, "carry": {"p": "cast(1, f64)"}, "next": {"p": "p * v"}}
    spec = {
        "graphc": 1,
        "sizes": {"n": {"min": 0}},
        "inputs": {"x": "f64[n]"},
        "nodes": {"run": {"loop": loop | {"recompute": True}}},
        "outputs": {"sums": "jacobian(cumsum(x * x), x)", "product": "hessian(run.p, x)"},
    }
    session = graphc.compile(spec).session(backend)
    for n in 0, 1, 5:
        x = np.arange(2.0, n + 2)
        found = session.run({"x": x})
        np.testing.assert_allclose(found["sums"], np.tril(np.ones((n, n)) * 2 * x))
        np.testing.assert_allclose(found["product"], x.prod() / np.outer(x, x) * (1 - np.eye(n)))


def test_a_jacobian_inside_a_branch_follows_outer_names():
    loop = {"scan": {"v": "x"}, "carry": {"p": "s"}, "next": {"p": "p * v"}, "stack": {"ps": "p"}}
    outputs = {"j": "jacobian(run.ps, s) if s > 0 else x"}
    assert run(outputs, None, {"run": {"loop": loop}}, x=[2.0, 3, 4], s=1.0) == {"j": [1, 2, 6]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("jvp(x * x, x, s)", "f64[2] as `dx`"),
        ("vjp(x * x, x, [1, 2, 3])", "f64[2] as `dy`"),
        ("jvp(x, x)", "dx"),
        ("jacobian(x > 0, x)", "in `jacobian`, `y` must be a float tensor"),
        ("jacobian(x, s)", "`y` reads no part"),
        ("hessian(x, x)", "in `hessian`, the loss must be a float scalar"),
    ],
)
def test_mistakes(text, words):
    assert words in refusal({"y": text}, x=[1.0, 2], s=1.0)


@pytest.mark.parametrize("trips", [0, 1, 2, 3, 8, 13, 70])
def test_the_way_back_through_a_loop_with_no_bound(trips):
    loop = {
        "index": "i",
        "while": "i < n",
        "carry": {"v": "x"},
        "next": {"v": "sin(v) + s * cast(i, f64)"},
    }
    outputs = {"g": "grad(run.v, record(x=x, s=s))"}
    found = run(outputs, None, {"run": {"loop": loop}}, x=0.3, s=0.01, n=trips)
    v, by_x, by_s = 0.3, 1, 0
    for i in range(trips):
        v, by_x, by_s = np.sin(v) + 0.01 * i, np.cos(v) * by_x, np.cos(v) * by_s + i
    assert found == pytest.approx({"g.x": by_x, "g.s": by_s}, rel=1e-12)


def peak_of(spec, **inputs):
    session = graphc.compile({"graphc": 1, **spec}).session()
    tracemalloc.start()
    try:
        return session.run(inputs)["g"], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("length", [10_000, "n"])
@pytest.mark.parametrize("where", ["loop", "graph"])
def test_recompute_gives_the_same_gradient_in_far_less_memory(where, length):
    def spec(recompute):
        if where == "loop":
            loop = {"times": 200, "carry": {"v": "x"}, "next": {"v": "tanh(v)"}}
            parts = {"nodes": {"run": {"loop": loop | {"recompute": recompute}}, "y": "run.v"}}
        else:
            block = graph("v", "tanh(" * 10 + "v" + ")" * 10, recompute=recompute)
            parts = {"graphs": {"f": block}, "nodes": {"y": "f(" * 10 + "x" + ")" * 10}}
        sizes = ["n"] * (length == "n")
        outputs = {"g": "grad(sum(y * y), x)"}
        return {"sizes": sizes, "inputs": {"x": f"f64[{length}]"}, **parts, "outputs": outputs}

    x = np.linspace(-1, 1, 10_000)
    (kept, large), (again, small) = (peak_of(spec(flag), x=x) for flag in (False, True))
    np.testing.assert_allclose(again, kept, 1e-12)
    assert small < large / 3


ROUNDED = graph("v", "scale * round(v)", gradient={"v": "d.y * scale * v"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grad(sum(f(x)), x)", [2.5, 5.5]),
        ("grad(sum(f(x)), scale)", 4),
        ("jvp(f(x), x, [1, 10])", [2.5, 55]),
        ("jacobian(f(x), x)", [[2.5, 0], [0, 5.5]]),
        ("hessian(sum(f(x)), x)", [[2, 0], [0, 2]]),
        ("grad(sum(vmap(f, x)), x)", [2.5, 5.5]),
        ("grad(sum(vmap(f, x)), scale)", 4),
        ("jvp(vmap(f, x), x, 1)", [2.5, 5.5]),
        ("vmap(slope, x)", [2.5, 5.5]),
        ("grad(sum(twice), x)", [2.5 * 4, 5.5 * 12]),
    ],
)
def test_a_stated_rule_holds_under_every_transform_and_only_for_its_keys(text, expected):
    graphs = {"f": ROUNDED, "slope": graph("v", "grad(f(v), v)")}
    nodes = {"twice": {"repeat": "f", "times": 2, "inputs": ["x"]}}
    assert run({"g": text}, graphs, nodes, x=[1.25, 2.75], scale=2.0) == {"g": expected}


@pytest.mark.parametrize(
    "rule", ["clip(d.y, -0.5, 0.5)", "where(d.y > 0, 0.5 * d.y, 0)", "d.y * d.y / 2"]
)
def test_a_rule_that_is_not_linear_serves_the_way_back_alone(rule):
    graphs = {"f": graph("v", "v", gradient={"v": rule})}
    assert run({"j": "jacobian(f(x), x)"}, graphs, x=1.0) == {"j": 0.5}
    assert "G1704" in refusal({"t": "jvp(f(x), x, 1)"}, graphs, x=1.0)


def test_a_tall_jacobian_is_taken_forwards_through_a_rule():
    spec = {"graphs": {"f": graph("v", "2 * v", gradient={"v": "2 * d.y"})}}
    outputs = {"g": "jacobian(f(x) * arange(3000, dtype=f64), x)"}
    found, peak = peak_of({"inputs": {"x": "f64"}, **spec, "outputs": outputs}, x=1.0)
    assert (found[-1], peak < 1 << 20) == (5998, True)


def test_a_rule_for_a_node_leaves_the_other_ways_as_they_are():
    f = graph("v", "round(z) + v", {"z": "3 * v"}, gradient={"z": "d.y * y"})
    assert run({"g": "grad(f(x), x)"}, {"f": f}, x=1.0) == {"g": 3 * 4 + 1}


def test_a_rule_may_call_its_own_graph_and_read_what_the_graph_does_not():
    f = graph("v", "2 * v", gradient={"v": "f(d.y) * s"})
    assert run({"g": "grad(f(x), x)", "t": "jvp(f(x), x, 1)"}, {"f": f}, x=1.0, s=5.0) == {
        "g": 10,
        "t": 50,
    }


def test_a_rule_takes_records_and_several_outputs():
    outputs = [{"a": "p.u * p.v"}, {"b": "p.u"}, {"n": "cast(p.u, i64)"}]
    f = {"inputs": ["p"], "outputs": outputs, "gradient": {"p": "record(u=d.a + 7 * d.b, v=0)"}}
    found = run({"g": "grad(f(p).b, p)"}, {"f": f}, {"p": "record(u=u, v=v)"}, u=2.0, v=3.0)
    assert found == {"g.u": 7, "g.v": 0}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"w": "d.y"}, "has no input or node `w`"),
        ({"v": "d.z"}, "`z`"),
        ({"v": "sum(d.y)"}, "f64[2] as the gradient of `v`"),
        ({"same": "d.y"}, "`same`, which is an output"),
        ({"v": "d.y", "alias": "d.y"}, "which has a gradient already"),
    ],
)
def test_mistakes_in_a_rule(rule, words):
    f = graph("v", "same", {"same": "sin(alias)", "alias": "v"}, gradient=rule)
    assert words in refusal({"y": "f(x)"}, {"f": f}, x=[1.0, 2])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_way_that_a_row_does_not_take_cannot_fail_or_spoil_a_gradient(backend):
    shrink = {"carry": {"v": "x"}, "while": "v > 2", "next": {"v": "sqrt(v - s)"}}
    halve = {"carry": {"k": "n"}, "while": "k != 1", "next": {"k": "k // 2"}}
    positive = {
        "nodes": {"run": {"loop": halve}},
        "assert": ["n > 0"],
        "outputs": {"k": "6 // n * run.k"},
    }
    graphs = {
        "root": graph("x", "sqrt(s * x) if x > 0 else s"),
        "shrunk": graph("x", "run.v", {"run": {"loop": shrink}}),
        "share": graph("n", "k", {"k": {"if": "n > 0", "then": positive, "else": -1}}),
    }
    outputs = {
        "root": "grad(sum(vmap(root, x)), record(s=s, x=x))",
        "shrunk": "grad(sum(vmap(shrunk, x)), record(s=s, x=x))",
        "share": "vmap(share, n)",
    }
    assert run(outputs, graphs, None, backend, x=[-1.0, 4], s=1.0, n=[0, 3, -2]) == {
        "root.s": 2,
        "root.x": [0, 0.25],
        "shrunk.s": pytest.approx(-0.5 / 3**0.5),
        "shrunk.x": [1, pytest.approx(0.5 / 3**0.5)],
        "share": [-1, 2, -1],
    }


@pytest.mark.parametrize(
    ("result", "words"),
    [("x[i]", "index 7"), ("dynamic_slice(x, i - 8, 2)", "-1"), ("1 // (i - 7)", "zero")],
)
def test_a_row_fails_as_it_would_alone(result, words):
    graphs, messages = {"f": graph("i", result)}, []
    for call in "vmap(f, i)", "f(i[1])":
        with pytest.raises(graphc.RunError, match=words) as caught:
            run({"y": call}, graphs, x=np.arange(7.0), i=[3, 7])
        messages.append(caught.value.diagnostics[0].message)
    assert messages[0] == messages[1]


@pytest.mark.parametrize("backend", BACKENDS)
def test_there_may_be_no_rows(backend):
    halve = {"carry": {"k": "i"}, "while": "k > 1", "next": {"k": "k // 2"}}
    result = "dynamic_slice(arange(5), run.k, 2) if i > 0 else [7, 7]"
    spec = {
        "graphc": 1,
        "sizes": {"n": {"min": 0}},
        "inputs": {"x": "i64[n]"},
        "graphs": {"f": graph("i", result, {"run": {"loop": halve}})},
        "outputs": {"y": "vmap(f, x)"},
    }
    session = graphc.compile(spec).session(backend)
    assert session.run({"x": np.zeros(0, int)})["y"].shape == (0, 2)
    assert session.run({"x": [9, 0]})["y"].tolist() == [[1, 2], [7, 7]]


def test_vmap_makes_no_loop():
    graphs = {"f": graph("x", "grad(sum(softmax(x @ w)[:1]), w) if x[0] > 0 else w")}
    inputs = {"x": np.ones((5, 3)), "w": np.ones((3, 2))}
    ir = build({"graphs": graphs}, inputs, {"y": "vmap(f, x)"}).ir
    assert not [site for each in ir.graphs for site in each.sites if isinstance(site, LoopSite)]
