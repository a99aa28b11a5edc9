"""Which boxes, groups and edges a program becomes."""

import pytest

import graphc
from graphc.tools.drawing import READABLE_BOXES, picture_of
from graphc.tools.drawing.picture import Group
from tests.corpus import EXAMPLES
from tests.tools.drawing.specs import RNN


def picture(text, **options):
    return picture_of(graphc.loads(text, optimize=False).ir, 3000, **options)


def words(item):
    return item.title or item.text


def outline(group):
    return [
        {member.title: outline(member)} if isinstance(member, Group) else words(member)
        for member in group.members
    ]


def edges(drawn, kind):
    return {(words(e.source), words(e.target)) for e in drawn.edges if e.kind == kind}


def boxes_in(drawn):
    return len(list(drawn.root.boxes()))


def texts(drawn):
    return {box.title: box.text for box in drawn.root.boxes()}


def test_loops_branches_and_calls_nest():
    branches = [{"then": [{"call cell": ["h", "x", "new"]}]}, {"else": ["-state"]}, "moved"]
    body = ["state", "row", "any(row != 0)", {"moved: if": branches}, "run.state"]
    members = outline(picture(RNN).root)
    loop = {"run: loop, 5 trips": body}
    expected = ["xs", "w", "zeros([4])", loop, "w * 2", "final"]
    assert sorted(members, key=str) == sorted(expected, key=str)


def test_each_kind_of_edge():
    drawn = picture(RNN)
    assert edges(drawn, "carry") == {("moved", "state")}
    assert edges(drawn, "update") == {("w * 2", "w")}
    assert edges(drawn, "control") == {("any(row != 0)", "then"), ("any(row != 0)", "else")}
    captures = {("w", "new"), ("state", "h"), ("row", "x"), ("state", "-state")}
    assert edges(drawn, "capture") == captures
    assert edges(drawn, "value") == {
        *[("xs", "row"), ("zeros([4])", "state"), ("row", "any(row != 0)"), ("w", "w * 2")],
        *[("h", "new"), ("x", "new"), ("new", "moved"), ("-state", "moved")],
        *[("moved", "run.state"), ("run.state", "final")],
    }


def test_a_node_is_one_box_unless_ops_are_asked_for():
    assert texts(picture(RNN))["new"] == "tanh(x @ w + h)"
    assert {"matmul(x, w)", "add(_, h)", "tanh(_)"} <= {
        box.text for box in picture(RNN, ops=True).root.boxes()
    }


def test_a_folded_call_still_shows_what_it_captures():
    drawn = picture(RNN, depth=0)
    [folded] = [box for box in drawn.root.boxes() if box.kind == "folded call"]
    assert (folded.text, folded.type) == ("cell(state, row)", "f32[4]")
    assert ("w", "cell(state, row)") in edges(drawn, "capture")


def doubling_calls(levels):
    graphs = {"g0": {"inputs": ["x"], "outputs": {"y": "x + 1"}}}
    for level in range(1, levels + 1):
        graphs[f"g{level}"] = {"inputs": ["x"], "outputs": {"y": f"g{level - 1}(g{level - 1}(x))"}}
    spec = {"graphc": 1, "inputs": {"x": "f32"}, "graphs": graphs}
    return graphc.compile(spec | {"outputs": {"y": f"g{levels}(x)"}}, optimize=False)


def test_calls_of_the_standard_library_open_only_for_a_depth():
    text = """
    graphc: 1
    imports: {nn: "std:nn"}
    inputs: {x: "f32[2, 2]"}
    graphs: {f: {inputs: [v], outputs: {w: "nn.dense(v, record(weight=v, bias=v[0]))"}}}
    outputs: {y: f(x)}
    """

    def calls(**options):
        contents = picture(text, **options).root.contents()
        return [item.title for item in contents if isinstance(item, Group)]

    assert calls() == ["y: call f"]
    assert calls(depth=2) == ["y: call f", "w: call nn.dense"]


def test_the_default_depth_is_the_greatest_that_is_readable():
    ir = doubling_calls(12).ir
    # An input, an output, a port for each open call, and a box in each of the innermost.
    sizes = [2 + (2**depth - 1) + 2 ** (depth - 1) for depth in range(1, 8)]
    assert [boxes_in(picture_of(ir, 3000, depth)) for depth in range(1, 8)] == sizes
    assert boxes_in(picture_of(ir, 3000)) == max(size for size in sizes if size <= READABLE_BOXES)


def test_too_many_boxes_are_refused(tmp_path):
    with pytest.raises(graphc.SpecError, match="more than 3,000 boxes; give a smaller depth"):
        doubling_calls(12).draw(tmp_path / "deep.svg", depth=12)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("condition", ["sum(v) < 100", "v[i] < 100"])
def test_while_and_until_are_named(condition):
    drawn = picture(f"""
        graphc: 1
        inputs: {{x: "f32[4]"}}
        nodes:
          a:
            loop:
              index: i
              carry: {{v: x}}
              while: {condition}
              until: max(v) > 7
              next: {{v: v * 2}}
        outputs: {{y: a.v}}
    """)
    named = [(box.title, box.text) for box in drawn.root.boxes() if box.kind == "node"]
    assert sorted(named) == [("next.v", "v * 2"), ("until", "max(v) > 7"), ("while", condition)]


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_switch_has_an_arm_for_each_case(count):
    cases = [f"x + {number}" for number in range(count)]
    drawn = picture(f"""
        graphc: 1
        inputs: {{x: f32, k: i64}}
        nodes:
          c: {{switch: k, cases: {cases}, default: -x}}
        outputs: [c]
    """)
    arms = [{f"case {number}": [case]} for number, case in enumerate(cases)]
    assert outline(drawn.root) == [
        "k",
        "x",
        {"c: switch k": [*arms, {"default": ["-x"]}, "c"]},
        "c",
    ]
    assert edges(drawn, "capture") == {("x", text) for text in [*cases, "-x"]}
    assert {source for source, _ in edges(drawn, "control")} == {"k"}


def test_names_that_look_like_the_compiler_s_change_nothing(tmp_path):
    (tmp_path / "lib.yaml").write_text("{graphc: 1, graphs: {body: {inputs: [v], outputs: [v]}}}")
    drawn = picture(f"""
        graphc: 1
        imports: {{lib: "{tmp_path}/lib.yaml"}}
        inputs: {{x: f32}}
        nodes:
          first: lib.body(x)
          a.while: {{loop: {{times: 2, carry: {{v: first}}, next: {{v: v * 2}}}}}}
        outputs: {{y: a.while.v}}
    """)
    titles = [member.title for member in drawn.root.members if isinstance(member, Group)]
    assert titles == ["first: call lib.body", "a.while: loop, 2 trips"]


def test_records_and_gradients_are_one_box_each():
    drawn = picture("""
        graphc: 1
        inputs: {x: "f32[2]"}
        variables: {net.w: "ones([2])", net.b: "zeros([2])"}
        nodes:
          loss: sum(square(x * net.w + net.b))
          slope: grad(loss, net)
          new: net - 0.1 * slope
        updates: {net: new}
    """)
    assert texts(drawn) == {
        "x": "",
        "net": "",
        "loss": "sum(square(x * net.w + net.b))",
        "slope": "grad(loss, net)",
        "new": "net - 0.1 * slope",
    }
    assert boxes_in(drawn) == 5
    assert edges(drawn, "update") == {("new", "net")}


def test_nodes_have_their_ipus():
    drawn = picture((EXAMPLES / "two_ipus.yaml").read_text())
    ipus = {box.text: box.ipu for box in drawn.root.boxes()}
    assert (ipus["relu(x @ w1)"], ipus["from IPU 0 to 1"], ipus["features @ w2"]) == (0, 1, 1)
    assert (drawn.ipus, picture(RNN).ipus) == ([0, 1], [])


def test_a_loop_that_transforms_made_keeps_its_test():
    drawn = picture(
        """\
graphc: 1
inputs: {x: "f32[3]"}
graphs:
  g:
    inputs: [a]
    nodes: {r: {loop: {carry: {c: a}, while: c < 5, next: {c: 2 * c}}}}
    outputs: {y: r.c}
outputs: {d: "jacobian(sum(vmap(g, x)), x)"}
""",
        depth=9,
    )
    assert str(outline(drawn.root)).count("'while'") > 1
