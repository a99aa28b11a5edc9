"""The examples, whole and damaged."""

import random

import pytest
from lsprotocol import types

from tests.corpus import EXAMPLES
from tests.tools.lsp.editor import CURSOR, Editor, position_at
from tests.tools.lsp.specs import HEAD, MODEL, at

pytestmark = pytest.mark.slow

PIECES = [*"[]{}()\"':,.#&*-|\n\t ", ": ", "\0", "\u2028", "𠀀", "\ufeff", "<<: ", "---\n", ""]


def ask_everything(editor, path, text, offset):
    """A request that fails raises, and a failed check leaves a line in the editor's log."""
    editor.type(path, text)
    for method in ("hover", "definition", "completion"):
        editor.ask_at(method, path, position_at(text, offset))
    return editor.hints(path, text)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_an_example_has_types_and_no_mistakes(editor, path):
    text = path.read_text()
    found = editor.check(path, text)
    # Weights from the Hub are not in this editor's cache, and data may not have been made.
    assert {d.code for d in found} <= {"G0507", "G0501"}
    assert ask_everything(editor, path, text, len(text) // 2) or found


@pytest.mark.hub
def test_distilgpt2_with_its_weights():
    import huggingface_hub

    huggingface_hub.hf_hub_download("distilbert/distilgpt2", "model.safetensors")
    editor, path = Editor(), EXAMPLES / "distilgpt2.yaml"
    text = path.read_text()
    try:
        assert editor.check(path, text) == []
        shown = editor.hover(path, at(text, "‸scores: einsum"))
        assert shown == ["scores: f32[12, n, n + 16]", "scores: f32[12, 1, n + 16]", "a node"]
        fields = editor.complete(path, text.replace("p: w.h[i]", f"p: w.h[i].mlp.{CURSOR}"))
        assert fields == ["c_fc", "c_proj"]
    finally:
        editor.quit()


@pytest.mark.parametrize("seed", range(2))
def test_damage_anywhere_gets_an_answer(editor, spec, library, seed):
    rng = random.Random(seed)
    for _ in range(8):
        offset = rng.randrange(len("graphc: 1\n"), len(MODEL))
        rest = MODEL[offset + rng.choice([0, 1, 5, 40, len(MODEL)]) :]
        text = MODEL[:offset] + rng.choice(PIECES) + rest
        assert all(found.code for found in editor.check(spec, text))
        ask_everything(editor, spec, text, offset)


@pytest.mark.parametrize(
    "tail",
    ["nodes: " + "[" * 500, "nodes:\n  y: " + "(" * 500, "imports: 3", "imports: [a, {b: 1}]"],
    ids=range(4),
)
def test_odd_texts_get_diagnostics(editor, spec, tail):
    assert editor.check(spec, HEAD + tail)[0].code
    ask_everything(editor, spec, HEAD + tail, len(HEAD + tail))


def test_a_position_beyond_the_text_and_a_file_that_is_not_open(editor, spec):
    assert editor.ask_at("hover", spec, types.Position(0, 0)) is None
    editor.type(spec, HEAD)
    assert editor.ask_at("hover", spec, types.Position(99, 99)) is None
