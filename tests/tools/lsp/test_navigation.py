"""Hover, inlay hints and go to definition."""

from pathlib import Path

import pytest
from pygls.uris import to_fs_path

from tests.tools.lsp.editor import CURSOR, offset_of
from tests.tools.lsp.specs import HEAD, LIBRARY, MODEL, at, replaced

pytestmark = pytest.mark.usefixtures("library")

BREAKAGES = [
    "  more: sum(x, \n",
    "  more: x +\n",
    "  more\n",
    "  more: [x, \n",
    '  more: "x + \n',
    "  more: {if: x, then\n",
    "  more: x[1: 2\n  other: - x\n  third: {\n",
    "     more: x\n",
    "\tmore: x\n",
]


@pytest.mark.parametrize(
    ("place", "shown"),
    [
        ("  ‸y: nn", ["y: f32[2, 4]", "a node"]),
        ("out: ‸y", ["y: f32[2, 4]", "a node"]),
        ("‸rest:", ["rest: f32[5, 3]", "an output"]),
        ("a, ‸b:", ["b: f32[2, 3]", "a node"]),
        ("‸half: whole", ["half: f32[2, 3]", "half: f32[5, 3]", "a node"]),
        ("f32[‸steps", ["steps: 5", "a param"]),
        ("total + ‸row", ["row: f32[3]", "a scan"]),
        ("‸total + row", ["total: f32[3]", "a carry"]),
        ("run.‸totals", ["run.totals: f32[5, 3]"]),
        ("b, ‸net)", ["net: {bias: f32[4], weight: f32[4, 3]}", "a record"]),
        ("z ‸+ pair.low", ["z + pair.low: f32[5, 3]"]),
        ("lib.‸scale", ["lib.scale(v, *, factor=2) -> scaled", "Multiplies by a factor."]),
        ("‸halves(x)", ["halves(whole) -> low, high"]),
        ("‸constants", None),
    ],
)
def test_hover(editor, spec, place, shown):
    assert editor.hover(spec, at(MODEL, place)) == shown


def test_hover_on_an_op_gives_its_signature_and_doc(editor, spec):
    signature, *doc = editor.hover(spec, at(MODEL, "s‸um("))
    assert signature == "sum(x, axis=null, keepdims=false, dtype=null)"
    assert "sum" in " ".join(doc).lower()


def test_a_graph_that_nothing_calls_shows_its_declared_types(editor, spec):
    text = (
        LIBRARY + "  g:\n    params: {n: null}\n    inputs:\n      t: i32[n]\n    outputs: [‸t]\n"
    )
    assert editor.hover(spec, text) == ["t: i32[n]", "an input"]


def test_inlay_hints(editor, spec):
    hints = editor.hints(spec, MODEL)
    for hint in [
        ("net.weight", "f32[4, 3]"),
        ("whole", "f32[2, 3] | f32[5, 3]"),
        ("a", "f32[2, 3]"),
        ("b", "f32[2, 3]"),
        ("run", "{i: i64[], total: f32[3], totals: f32[5, 3]}"),
        ("grown", "f32[3]"),
        ("z", "f32[3]"),
        ("out", "f32[2, 4]"),
    ]:
        assert hint in hints
    assert not {"x", "xs", "steps"} & {word for word, _ in hints}


@pytest.mark.parametrize(
    ("place", "file", "target"),
    [
        ("a + ‸b", "spec", "a, ‸b:"),
        ("total + row‸", "spec", "{‸row: xs}"),
        ("‸total + row", "spec", "‸total: zeros"),
        ("f32[‸steps", "spec", "‸steps: 5"),
        ("run.‸totals", "spec", "‸totals: grown"),
        ("pair.‸low", "spec", "‸low: half"),
        ("‸halves(xs)", "spec", "‸halves:"),
        ("lib.‸scale", "lib", "‸scale:"),
        ("‸factor=3", "lib", "‸factor: 2"),
        ("lib: ‸lib.yaml", "lib", "‸graphc"),
        ("nn.‸dense", "nn", "\n  ‸dense:"),
    ],
)
def test_definition(editor, spec, place, file, target):
    found = editor.ask("definition", spec, at(MODEL, place))
    path = Path(to_fs_path(found.uri))
    text = MODEL if path == spec else path.read_text()
    assert path.stem == file
    assert offset_of(text, found.range.start) == at(text, target).index(CURSOR)


def test_the_innermost_name_is_the_definition(editor, spec):
    text = HEAD + "graphs:\n  g:\n    inputs: [x]\n    outputs: {y: ‸x}\noutputs: {y: g(x)}\n"
    assert editor.ask("definition", spec, text).range.start.line == 5


@pytest.mark.parametrize("line", BREAKAGES)
@pytest.mark.slow
def test_a_broken_line_leaves_the_others_their_answers(editor, spec, line):
    text = replaced(MODEL, "  pair: halves", line + "  pair: halves")
    assert editor.check(spec, text)
    assert editor.hover(spec, at(text, "out: ‸y"))[0] == "y: f32[2, 4]"
    assert ("grown", "f32[3]") in editor.hints(spec, text)
    found = editor.ask("definition", spec, at(text, "total + ‸row"))
    assert found.uri == spec.as_uri()
    assert offset_of(text, found.range.start) == text.index("row: xs")
