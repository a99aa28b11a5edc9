"""Completion, mostly in texts that are not valid yet."""

import pytest

from tests.tools.lsp.editor import CURSOR, Editor, completing, edited, text_in
from tests.tools.lsp.specs import HEAD, MODEL, replaced

pytestmark = pytest.mark.usefixtures("library")

MAIN = {"x", "xs", "steps", "net", "a", "b", "run", "halves", "lib", "nn", "softmax", "shape"}


def with_node(text):
    return replaced(MODEL, "  y: nn", f"  new: {text}\n  y: nn")


@pytest.mark.parametrize(
    "text",
    [
        "‸",
        "x + ‸",
        "x + so‸",
        "relu(x * (‸",
        "x[1: ‸",
        "[x, ‸",
        "[x, 1] * ‸",
        '"x + ‸',
        '"x + ‸"',
        "- ‸",
        "x +\n    ‸",
        ">-\n    x *\n    ‸",
        "{expr: add(x, ‸",
        "{expr: add(x, ‸)}",
        "{op: add, inputs: [x, ‸]}",
        "{if: true, then: x, else: ‸",
        "x + ‸\n  broken: [",
    ],
)
@pytest.mark.slow
def test_names_in_scope(editor, spec, text):
    offered = set(editor.complete(spec, with_node(text)))
    assert offered >= MAIN
    assert not offered & {"row", "grown", "whole", "half", "out"}


@pytest.mark.parametrize(
    ("old", "new", "seen", "unseen"),
    [
        ("total + row", "total + ‸", {"row", "total", "i", "x"}, {"half"}),
        ("{total: grown}", "{total: ‸}", {"grown", "row"}, {"half"}),
        ("total: zeros([3])", "total: ‸", {"x"}, {"row", "total", "i"}),
        ("index: i", "index: i\n      while: ‸", {"total", "i"}, {"row", "grown"}),
        ("whole / 2", "‸", {"whole", "steps"}, {"row"}),
        ("f32[steps, 3]", "f32[‸", {"steps"}, {"row"}),
        ("f32[steps, 3]", "‸", {"f32", "bool"}, {"x", "relu"}),
    ],
)
def test_each_place_has_its_own_scope(editor, spec, old, new, seen, unseen):
    offered = set(editor.complete(spec, replaced(MODEL, old, new)))
    assert (seen - offered, unseen & offered) == (set(), set())


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("net.‸", {"weight", "bias"}),
        ("x @ net.we‸ + 1", {"weight", "bias"}),
        ("relu(2 * run.‸", {"total", "totals", "i"}),
        ("pair.‸", {"low", "high"}),
        ("halves(x + 1).‸", {"low", "high"}),
        ("[net, net][0].‸", {"weight", "bias"}),
        ("not record(p=net).p.‸", {"weight", "bias"}),
        ("x.‸", {"T", "at"}),
        ("x.at[0].‸", {"set", "add"}),
        ("lib.‸", {"scale", "square_up"}),
        ("{call: lib.‸}", {"scale", "square_up"}),
        ("{call: ‸}", {"halves", "lib", "nn"}),
        ("unknown.‸", set()),
        ("1.‸", set()),
        ("einsum('‸", set()),
        ("x  # ‸", set()),
        ("{expr: x, doc: ‸}", set()),
        ("x\n  ke‸: x", set()),
    ],
)
def test_exact_offers(editor, spec, text, offered):
    assert set(editor.complete(spec, with_node(text))) == offered


@pytest.mark.parametrize(
    ("text", "keywords"),
    [
        ("sum(x, ‸", ["x=", "axis=", "keepdims=", "dtype="]),
        ("sum(relu(x), axis=[0, 1], k‸)", ["x=", "keepdims=", "dtype="]),
        ("1 + lib.scale(x, ‸", ["factor=", "v="]),
        ("sum(x, axis=‸", []),
        ("sum([x, ‸", []),
    ],
)
def test_keywords(editor, spec, text, keywords):
    assert [word for word in editor.complete(spec, with_node(text)) if "=" in word] == keywords


def test_the_standard_library_offers_its_public_graphs(editor, spec):
    offered = editor.complete(spec, with_node("nn.‸"))
    assert "attention" in offered
    assert not [name for name in offered if name.startswith("_")]


def test_a_loop_has_fields_in_a_graph_that_nothing_calls(editor, spec):
    graph = "    nodes:\n      r: {loop: {times: 2, carry: {c: 0}}}\n    outputs:\n      y: r.‸\n"
    assert editor.complete(spec, f"graphc: 1\ngraphs:\n  g:\n{graph}") == ["c"]


@pytest.mark.parametrize(
    ("begun", "label", "whole"),
    [
        ("imports:\n  n: ‸", "std:nn", "imports:\n  n: std:nn"),
        ("imports:\n  n: std:‸", "std:nn", "imports:\n  n: std:nn"),
        ("imports: {n: std:o‸}", "std:optim", "imports: {n: std:optim}"),
        ("imports:\n  n: ./lib.y‸", "lib.yaml", "imports:\n  n: ./lib.yaml"),
        ("outputs: {𠀀: 1 + rel‸}", "relu", "outputs: {𠀀: 1 + relu}"),
    ],
)
def test_an_offer_replaces_what_was_begun(editor, spec, begun, label, whole):
    [item] = [i for i in editor.ask("completion", spec, HEAD + begun) if i.label == label]
    assert edited(HEAD + begun.replace(CURSOR, ""), item.text_edit) == HEAD + whole


def test_an_editor_that_can_ask_gets_one_range_and_details_on_demand(spec):
    editor, text = Editor(completing("detail", "documentation")), with_node("1 + rel‸")
    try:
        found = editor.ask("completion", spec, text)
        items = {item.label: item for item in found.items}
        shown = [editor.request("completionItem/resolve", items[name]) for name in ("xs", "relu")]
        editor.complete(spec, with_node("net.‸"))
        outdated = editor.request("completionItem/resolve", found.items[0])
    finally:
        editor.quit()
    assert text_in(text, found.item_defaults.edit_range) == "rel"
    assert {(item.text_edit, item.detail) for item in found.items} == {(None, None)}
    assert [item.detail for item in (*shown, outdated)] == ["f32[5, 3]", "relu(x)", None]
    assert shown[0].documentation.value == "an input"


def test_the_constants_of_an_import_are_offered_and_shown(editor, spec):
    model = "inputs: [a]\nconstants: {net.w: [1.0, 2.0], net.b: 0.0}\noutputs: {y: a * net.w}"
    spec.with_name("m.yaml").write_text(f"graphc: 1\n{model}")
    text = HEAD + "imports: {m: m.yaml}\noutputs:\n  y: "
    assert set(editor.complete(spec, text + "m.‸")) == {"net"}
    assert set(editor.complete(spec, text + "m.net.‸")) == {"w", "b"}
    assert {"net=", "outputs="} <= set(editor.complete(spec, text + "m(1, ‸"))
    assert "m.net.w: f32[2]" in editor.ask("hover", spec, text + "m.net.‸w").contents.value


def test_an_offer_shows_its_type(editor, spec):
    details = {item.label: item.detail for item in editor.ask("completion", spec, with_node("‸"))}
    assert (details["xs"], details["relu"]) == ("f32[5, 3]", "relu(x)")


@pytest.mark.parametrize("value", ['"x + ‸",', '"x + ‸', '"x + ‸"'])
def test_json(editor, tmp_path, value):
    text = f'{{\n "graphc": 1,\n "inputs": {{"x": "f32"}},\n "nodes": {{\n  "y": {value}\n }}\n}}'
    assert "x" in editor.complete(tmp_path / "spec.json", text)
