"""Graph arguments, `vmap`, and imports that own variables."""

import pytest
from pygls.uris import to_fs_path

from tests.tools.lsp.editor import CURSOR, offset_of
from tests.tools.lsp.specs import at, replaced

LAYER = """\
graphc: 1
params: {width: 1}
inputs: [a]
variables:
  w: ones([width])
graphs:
  scaled: {inputs: [z], outputs: {y: z * w}}
outputs: {y: scaled(a)}
"""
SPEC = """\
graphc: 1
params: {d: 3}
imports:
  layer: {file: layer.yaml, params: {width: d}}
inputs:
  x: f32[2, 3]
graphs:
  twice:
    graphs: {f: null}
    inputs: [a]
    outputs: {b: f(f(a))}
  damp: {inputs: [z], outputs: {y: z * layer.w}}
nodes:
  one: twice(x, f=damp)
  long: {call: twice, inputs: [one], graphs: {f: layer.scaled}}
  rows: vmap(twice, long, f=layer)
outputs: [rows]
"""


@pytest.fixture(autouse=True)
def layer(tmp_path):
    (tmp_path / "layer.yaml").write_text(LAYER)


def test_nothing_is_unused(editor, spec):
    assert editor.check(spec, SPEC) == []


@pytest.mark.parametrize(
    ("place", "shown"),
    [
        ("one: ‸twice", "twice(a, *, f: graph) -> b"),
        ("f=‸damp", "damp(z) -> y"),
        ("{f: layer.‸scaled", "layer.scaled(z) -> y"),
        ("vmap(‸twice", "twice(a, *, f: graph) -> b"),
        ("f(‸f(a", "f(...)"),
        ("layer.‸w", "layer.w: f32[3]"),
        ("width: ‸d", "d: 3"),
    ],
)
def test_hover(editor, spec, place, shown):
    assert editor.hover(spec, at(SPEC, place))[0] == shown


@pytest.mark.parametrize(
    ("place", "text", "target"),
    [
        ("f=‸damp", SPEC, "‸damp:"),
        ("‸f=damp", SPEC, "‸f: null"),
        ("‸f=layer", SPEC, "‸f: null"),
        ("f(‸f(a", SPEC, "‸f: null"),
        ("layer.‸w", LAYER, "‸w: ones"),
    ],
    ids=range(5),
)
def test_definition(editor, spec, place, text, target):
    found = editor.ask("definition", spec, at(SPEC, place))
    assert to_fs_path(found.uri).endswith("spec.yaml" if text is SPEC else "layer.yaml")
    assert offset_of(text, found.range.start) == at(text, target).index(CURSOR)


@pytest.mark.parametrize(
    ("old", "new", "seen", "unseen"),
    [
        ("twice(x, f=damp)", "twice(x, ‸", {"f="}, set()),
        ("f=damp)", "f=‸", {"damp", "negative"}, set()),
        ("{f: layer.scaled}", "{f: ‸}", {"damp", "layer", "negative"}, {"x"}),
        ("f(f(a))}", "‸}", {"f", "a"}, set()),
        ("layer.w}", "layer.‸}", {"w", "scaled"}, set()),
        ("{width: d}", "{width: ‸}", {"d"}, {"layer.yaml"}),
        ("file: layer.yaml", "file: ‸", {"layer.yaml"}, {"d"}),
    ],
)
def test_completion(editor, spec, old, new, seen, unseen):
    offered = set(editor.complete(spec, replaced(SPEC, old, new)))
    assert offered >= seen
    assert not offered & unseen
