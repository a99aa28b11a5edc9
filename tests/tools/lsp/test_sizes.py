"""What the server says of sizes, and of the numbers that they decide."""

import pytest

from tests.tools.lsp.editor import CURSOR, offset_of
from tests.tools.lsp.specs import at, replaced

SIZED = """\
graphc: 1
params: {longest: 64}
sizes:
  batch: {min: 0}
  seq: {max: longest, multiple_of: 2}
inputs:
  x: f32[batch, seq]
nodes:
  half: seq // 2
  scale: 1 / sqrt(seq)
  is_long: seq > 8
  dims: shape(x)
  pairs: reshape(x, [batch, half, 2]) * scale
outputs:
  y: pairs if is_long else -pairs
  z: zeros(dims)
"""
LISTED = "graphc: 1\nsizes: [rows, n]\ninputs:\n  x: f32[rows, n]\noutputs:\n  y: x * n\n"
SEQ = "seq: from 1 to 64, and a multiple of 2"


@pytest.mark.parametrize(
    ("text", "place", "shown"),
    [
        (SIZED, "‸seq: {", [SEQ, "a size"]),
        (SIZED, "batch, ‸seq]", [SEQ, "a size"]),
        (SIZED, "[‸batch, half", ["batch: at least 0", "a size"]),
        (SIZED, "max: ‸longest", ["longest: 64", "a param"]),
        (SIZED, "batch, ‸half", ["half: seq // 2", "a node"]),
        (SIZED, "* ‸scale", ["scale: a float that depends on seq", "a node"]),
        (SIZED, "if ‸is_long", ["is_long: seq > 8", "a node"]),
        (SIZED, "(‸dims)", ["dims: [batch, seq]", "a node"]),
        (SIZED, "2]) ‸* scale", ["reshape(x, [batch, half, 2]) * scale: f32[batch, seq // 2, 2]"]),
        (LISTED, "[rows, ‸n]\ninputs", ["n: at least 1", "a size"]),
    ],
    ids=lambda value: value if CURSOR in value else "",
)
def test_hover(editor, spec, text, place, shown):
    assert editor.hover(spec, at(text, place)) == shown


def test_inlay_hints_are_for_nodes_and_not_for_sizes(editor, spec):
    hints = dict(editor.hints(spec, SIZED))
    assert (hints["pairs"], hints["dims"]) == ("f32[batch, seq // 2, 2]", "[batch, seq]")
    assert not {"batch", "seq"} & hints.keys()


@pytest.mark.parametrize(
    ("text", "place", "target"),
    [
        (SIZED, "batch, ‸seq]", "‸seq: {"),
        (SIZED, "max: ‸longest", "‸longest: 64"),
        (LISTED, "x * ‸n", "[rows, ‸n]\ninputs"),
    ],
    ids=["type", "bound", "list"],
)
def test_definition(editor, spec, text, place, target):
    found = editor.ask("definition", spec, at(text, place))
    assert offset_of(text, found.range.start) == at(text, target).index(CURSOR)


@pytest.mark.parametrize(
    ("old", "new", "offered"),
    [
        ("f32[batch, seq]", "f32[batch, ‸", {"seq", "batch"}),
        ("seq // 2", "2 * ‸", {"seq", "batch"}),
        ("max: longest", "max: ‸", {"longest"}),
    ],
)
def test_completion(editor, spec, old, new, offered):
    assert offered <= set(editor.complete(spec, replaced(SIZED, old, new)))


def test_a_failure_shows_its_witness(editor, spec):
    assert editor.check(spec, SIZED) == []
    [found] = editor.check(spec, replaced(SIZED, ", multiple_of: 2", ""))
    assert "fails for batch = 1, seq = 1" in found.message


def test_an_imported_file_shows_its_sizes_as_params(editor, spec):
    spec.with_name("lib.yaml").write_text(LISTED)
    text = "graphc: 1\nimports: {lib: lib.yaml}\noutputs:\n  y: ‸lib(ones([2, 3]))\n"
    assert editor.hover(spec, text) == ["lib(x: f32[rows, n], *, rows, n) -> y"]
