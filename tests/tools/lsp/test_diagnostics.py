"""Diagnostics as a text changes, and the edits that mend them."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from lsprotocol import types
from safetensors.numpy import save_file

from tests.tools.lsp.editor import Editor, edited, position_at, text_in
from tests.tools.lsp.specs import HEAD, LIBRARY, MODEL, replaced

Severity = types.DiagnosticSeverity
WIDE = HEAD + "nodes: {𠀀: x, é: 𠀀 + oops}\noutputs: [é]\n"
WEIGHTS = HEAD + (
    'constants:\n  w: {file: "hf://some/NAME/m.safetensors", key: w}\n'
    '  b: {file: "hf://some/NAME/m.safetensors", key: b}\n'
    "nodes:\n  y: x @ w + b\n  z: relu(y)\n  own: x.T\noutputs: [z, own]\n"
)


def marks(text, found):
    return [(diagnostic.code, text_in(text, diagnostic.range)) for diagnostic in found]


def test_a_mistake_comes_and_goes(editor, spec, library):
    assert editor.check(spec, MODEL) == []
    wrong = replaced(MODEL, "total + row", "total + rwo")
    [found] = editor.check(spec, wrong)
    assert (found.code, text_in(wrong, found.range)) == ("G0201", "rwo")
    assert found.severity == Severity.Error
    assert found.message == "unknown name `rwo`\nhelp: did you mean `row`?"
    assert editor.check(spec, MODEL) == []


def test_an_unused_node_is_a_faded_warning(editor, spec):
    [found] = editor.check(spec, HEAD + "nodes: {idle: x}\noutputs: [x]\n")
    assert (found.severity, list(found.tags)) == (
        Severity.Warning,
        [types.DiagnosticTag.Unnecessary],
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_columns_count_utf16_units(editor, spec, newline):
    [found] = editor.check(spec, WIDE.replace("\n", newline))
    assert found.range == types.Range(types.Position(3, 23), types.Position(3, 27))
    assert editor.hover(spec, WIDE.replace("é: 𠀀", "é: ‸𠀀"))[0] == "𠀀: f32[2, 3]"


@pytest.mark.parametrize(
    "text", ["jobs: [", "name: graphc\non: push\n", "tools:\n  graphc: 1\n", "", "- graphc\n"]
)
def test_other_yaml_is_left_alone(editor, spec, tmp_path, text):
    assert editor.ask("completion", spec, text + "‸") is None
    editor.check(tmp_path / "later.yaml", HEAD)
    editor.check(tmp_path / "later.yaml", HEAD)
    assert spec.as_uri() not in editor.published


def test_diagnostics_are_cleared_when_a_file_is_closed_or_no_spec(editor, spec):
    assert editor.check(spec, WIDE)
    assert editor.check(spec, "name: other\n") == []
    assert editor.check(spec, WIDE)
    editor.close(spec)
    assert editor.next_diagnostics(spec) == []


def test_unsaved_text_of_an_import_counts_until_it_is_closed(editor, spec, library):
    assert editor.check(spec, MODEL) == []
    broken = replaced(LIBRARY, "v * factor", "v * fctor")
    editor.type(library, broken)
    [found] = editor.next_diagnostics(spec)
    assert (found.code, text_in(MODEL, found.range)) == ("G0201", "lib.yaml")
    [related] = found.related_information
    assert related.location.uri == library.as_uri()
    assert text_in(broken, related.location.range) == "fctor"
    editor.close(library)
    assert editor.next_diagnostics(spec) == []


def test_a_mistake_two_imports_away_shows_at_the_first(editor, spec, tmp_path, library):
    library.write_text(LIBRARY + "imports: {_deep: deep.yaml}\n")
    (tmp_path / "deep.yaml").write_text("graphc: 1\nnodes: [\n")
    assert [mark for _, mark in marks(MODEL, editor.check(spec, MODEL))] == ["lib.yaml"]


def test_an_import_cycle_through_an_unsaved_file(editor, spec, library):
    library.write_text(LIBRARY + "imports: {_back: spec.yaml}\n")
    assert marks(MODEL, editor.check(spec, MODEL)) == [("G0510", "lib.yaml")]


def test_a_mistake_that_arguments_cause_shows_at_the_call(editor, spec, library):
    text = HEAD + "imports: {lib: lib.yaml}\noutputs:\n  y: 1 + lib.square_up(x)\n"
    [found] = editor.check(spec, text)
    assert text_in(text, found.range) == "lib.square_up"
    assert found.related_information[0].location.range.start.line == 11


def test_a_file_that_appears_on_disk_is_noticed(editor, spec, tmp_path):
    assert marks(MODEL, editor.check(spec, MODEL)) == [("G0501", "lib.yaml")]
    (tmp_path / "lib.yaml").write_text(LIBRARY)
    event = types.FileEvent((tmp_path / "lib.yaml").as_uri(), types.FileChangeType.Created)
    editor.notify("workspace/didChangeWatchedFiles", types.DidChangeWatchedFilesParams([event]))
    assert editor.next_diagnostics(spec) == []


def test_an_imported_model_is_read_again_when_it_changes(editor, spec, tmp_path):
    import onnx.parser

    text = HEAD + "imports: {m: m.onnx}\noutputs:\n  y: m(x)\n"
    for op, sizes in (("Relu", "2, 3"), ("Transpose", "3, 2")):
        model = f"g (float[2, 3] a) => (float[{sizes}] b) {{ b = {op}(a) }}"
        header = '<ir_version: 10, opset_import: ["" : 21]>'
        onnx.save(onnx.parser.parse_model(header + model), tmp_path / "m.onnx")
        assert editor.hints(spec, text) == [("y", f"f32[{sizes}]")]
    (tmp_path / "m.onnx").write_bytes(b"not a model")
    assert [mark for _, mark in marks(text, editor.check(spec, text))] == ["m.onnx"]


def test_weights_in_the_hubs_cache_give_types(editor, spec, hub_cache):
    repository, commit = hub_cache / "models--some--cached", "0" * 40
    (snapshot := repository / "snapshots" / commit).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    weights = {"w": np.zeros((3, 7), np.float32), "b": np.zeros(7, np.float32)}
    save_file(weights, snapshot / "m.safetensors")
    text = WEIGHTS.replace("NAME", "cached")
    assert editor.check(spec, text) == []
    assert ("z", "f32[2, 7]") in editor.hints(spec, text)


@pytest.fixture
def online_editor(tmp_path):
    """One whose Hub is a server here that lists its requests, and that counts in UTF-8."""
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)
            return super().parse_request()

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "empty"),
            "HF_HUB_OFFLINE": "0",
        }
        general = types.GeneralClientCapabilities(position_encodings=["utf-8"])
        editor = Editor(types.ClientCapabilities(general=general), os.environ | env)
        yield editor, requests
        editor.quit()
        hub.shutdown()


def test_nothing_is_downloaded_and_the_agreed_encoding_is_used(online_editor, spec):
    editor, requests = online_editor
    text = WEIGHTS.replace("NAME", "absent")
    [notice] = editor.check(spec, text)
    assert notice.severity == Severity.Information
    assert "hf://some/absent/m.safetensors" in text_in(text, notice.range)
    assert ("own", "f32[3, 2]") in editor.hints(spec, text)
    idle = replaced(text, "[z, own]", "[z]")
    assert [d.severity for d in editor.check(spec, idle)] == [notice.severity, Severity.Warning]
    [notice] = editor.check(spec, HEAD + "imports: {m: hf://a/b/m.onnx}\noutputs: {y: m(x)}\n")
    assert notice.severity == Severity.Information
    assert requests == []
    [found] = editor.check(spec, WIDE)
    assert found.range.start == position_at(WIDE, WIDE.index("oops"), "utf-8")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("total + row", "total + rwo"),
        ("sum(lib", "summ(lib"),
        ("lib.scale(", "lib.scael("),
        ("nn.dense(", "dense("),
        ("nn.dense(", "layers.dense("),
        ("run.totals", "run.ttoals"),
        ("axis=0", "dim=0"),
        ("factor=3", "factr=3"),
        ("      carry:", "      cary:"),
        ("lib: lib.yaml", "lib: lbi.yaml"),
        ("x: f32[2, 3]", "x: float[2, 3]"),
        ("{total: grown}", '{total: "add(grown, 1)"}'),
    ],
)
def test_a_quick_fix_mends_the_slip(editor, spec, library, right, wrong):
    mended = MODEL
    if '"' in wrong:
        mended, wrong = replaced(MODEL, right, wrong), wrong.replace('"', "")
    assert editor.fixes(spec, replaced(MODEL, right, wrong))[0] == mended


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("imports: {_l: ./lib.yaml}\noutputs: [x]", ("lib.", "lbi.")),
        ("outputs:\n  y: gelu(x, approximate='tanh')", ("tanh", "tan")),
        ('nodes: {y: {op: "relu", inputs: [x]}}\noutputs: [y]', ("relu", "rleu")),
    ],
)
def test_a_quick_fix_keeps_what_is_around_the_slip(editor, spec, library, right, wrong):
    assert editor.fixes(spec, HEAD + replaced(right, *wrong))[0] == HEAD + right


def test_formatting(editor, spec):
    options = types.FormattingOptions(2, True)
    params = types.DocumentFormattingParams(types.TextDocumentIdentifier(spec.as_uri()), options)
    editor.type(spec, text := HEAD + "outputs:\n  y: x+1  # é\n")
    [edit] = editor.request("textDocument/formatting", params)
    assert edited(text, edit) == text.replace("x+1", "x + 1")
    editor.type(spec, HEAD + "outputs: [")
    assert not editor.request("textDocument/formatting", params)


def test_without_pygls_the_command_names_the_extra():
    code = "import sys; sys.modules['pygls'] = None; from graphc.cli import main; main(['lsp'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "")
    assert "the `lsp` extra" in done.stderr


def test_an_unchanged_mistake_follows_its_text_as_it_moves(editor, spec):
    for above in ("", "# one\n# two\n", "doc: moved\n"):
        text = f"graphc: 1\n{above}outputs:\n  y: 2 * (ones([2]) + ones([3]))\n"
        [found] = editor.check(spec, text)
        assert text_in(text, found.range) == "ones([2]) + ones([3])"


def test_nothing_is_reported_after_a_shutdown(tmp_path):
    editor = Editor()
    try:
        for number in range(50):
            editor.type(tmp_path / f"spec{number}.yaml", HEAD)
        editor.request("shutdown", None)
        assert not editor.reports_within(0.3)
    finally:
        editor.exit()
