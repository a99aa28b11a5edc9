import json
import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from graphc.cli import main
from tests.cli.harness import ASCII_LOCALE, COUNTER, failure, files_in, graphc, graphc_process


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER)


def outputs_of(path):
    return json.loads(graphc("run", path, "--json").stdout)


def test_it_writes_to_the_build_folder_and_prints_a_summary():
    status, stdout, stderr = graphc("build", "counter.yaml")
    assert (status, stderr) == (0, "")
    assert stdout.startswith("built build/counter.gcir: ")
    assert stdout.splitlines()[2:] == [
        "  inputs     divisor: i64[], x: f32[2]",
        "  outputs    count: i64[], y: f32[2]",
        "  variables  runs: i64[]",
    ]
    Path("counter.yaml").unlink()
    assert outputs_of("build/counter.gcir") == {"count": 1, "y": [1, 1]}


@pytest.mark.parametrize("output", ["new/folder/out.gcir", "OUT.GCIR"])
def test_output(output):
    result = graphc("build", "counter.yaml", "-o", output)
    assert (result.status, result.stderr) == (0, "")
    assert outputs_of(output)["y"] == [1, 1]
    assert not Path("build").exists()


def test_an_output_that_could_not_be_run_gets_a_note():
    result = graphc("build", "counter.yaml", "-o", "out.bin")
    assert result.status == 0
    assert "end in .gcir" in result.stderr


@pytest.mark.parametrize(
    ("name", "file"),
    [("net", "net"), ("../up", "_up"), ("..", "main"), ("\u6a21" * 99, "\u6a21" * 66)],
)
def test_the_specs_name_is_the_files_and_never_a_folders(name, file):
    Path("counter.yaml").write_text(f"name: {name}\n{COUNTER}", encoding="utf-8")
    assert graphc("build", "counter.yaml").status == 0
    assert set(files_in(".")) == {Path("counter.yaml"), Path(f"build/{file}.gcir")}


def test_emit_prints_and_writes_nothing():
    ir, as_json, python = (
        graphc("build", "counter.yaml", "--emit", form).stdout for form in ("ir", "json", "python")
    )
    assert "  variable runs: i64[] = 0\n" in ir
    assert json.loads(as_json)["output_labels"] == ["count", "y"]
    assert "def " in python
    compile(python, "emitted", "exec")
    assert list(files_in(".")) == [Path("counter.yaml")]


def test_emit_to_a_file_and_from_a_gcir():
    graphc("build", "counter.yaml")
    assert graphc("build", "build/counter.gcir", "--emit", "ir", "-o", "ir.txt") == (0, "", "")
    assert Path("ir.txt").read_text() == graphc("build", "counter.yaml", "--emit", "ir").stdout


def test_o0_skips_optimisation():
    Path("twice.yaml").write_text("graphc: 1\ninputs: {x: f32}\noutputs: {y: exp(x) + exp(x)}")
    texts = [
        graphc("build", "twice.yaml", "--emit", "ir", level).stdout for level in ("-O0", "-O1")
    ]
    assert [text.count("= exp(") for text in texts] == [2, 1]


def test_warnings_go_to_standard_error():
    Path("counter.yaml").write_text(COUNTER + "nodes:\n  idle: -x\n")
    status, stdout, stderr = graphc("build", "counter.yaml", "--emit", "json")
    assert (status, json.loads(stdout)["name"]) == (0, "counter")
    assert stderr.startswith("warning[")


def test_a_wrong_spec_leaves_the_last_build():
    graphc("build", "counter.yaml")
    Path("counter.yaml").write_text(COUNTER.replace("x * scale", "x * scael"))
    before = files_in(".")
    message = failure(1, "build", "counter.yaml")
    assert "--> counter.yaml:11:10" in message
    assert "did you mean `scale`?" in message
    assert files_in(".") == before


def test_a_weight_that_fails_while_it_is_copied_leaves_the_last_build():
    Path("w.yaml").write_text("graphc: 1\nconstants:\n  w: {file: w.npz, key: w}\noutputs: [w]")
    np.savez("w.npz", w=np.full(10_000, 7, np.uint8))
    assert graphc("build", "w.yaml").status == 0
    head, _, tail = Path("w.npz").read_bytes().rpartition(b"\7\7\7\7")
    Path("w.npz").write_bytes(head + b"\7\7\7\6" + tail)
    before = files_in(".")
    assert "w.npz` is not a valid .npz file" in failure(1, "build", "w.yaml")
    assert files_in(".") == before


def test_root_refuses_files_outside_it():
    Path("inner").mkdir()
    np.save("w.npy", np.float32(1))
    Path("inner/w.yaml").write_text("graphc: 1\nconstants:\n  w: {file: ../w.npy}\noutputs: [w]")
    for command in ("build", "run"):
        assert "G0506" in failure(1, command, "inner/w.yaml", "--root", "inner")
        assert graphc(command, "inner/w.yaml", "--root", ".").status == 0
    assert "G0506" in failure(1, "run", "build/w.gcir", "--root", "inner")


@pytest.mark.parametrize(
    ("status", "arguments", "words"),
    [
        (2, [], "Missing argument"),
        (2, ["counter.yaml", "--emit", "rust"], "--emit"),
        (2, ["counter.yaml", "-O7"], "-O"),
        (2, ["counter.yaml", "--set", "n"], "not NAME=VALUE"),
        (2, ["counter.yaml", "--set", "n=1", "--set", "n=2"], "given twice"),
        (2, ["counter.yaml", "--root", "absent"], "--root"),
        (2, ["counter.yaml", "-o", "./counter.yaml"], "would overwrite"),
        (1, ["conuter.yaml"], "did you mean `counter.yaml`?"),
        (1, ["."], "G0501"),
        (1, ["n" * 300], "G0501"),
        (1, ["counter.yaml", "--set", "scael=2"], "did you mean `scale`?"),
        (1, ["counter.yaml", "-o", "."], "it is a folder"),
        (1, ["counter.yaml", "-o", "counter.yaml/out.gcir"], "not a folder"),
        (1, ["counter.yaml", "-o", "n" * 300], "too long"),
    ],
)
def test_mistakes(status, arguments, words):
    before = files_in(".")
    assert words in failure(status, "build", *arguments)
    assert files_in(".") == before


def test_an_output_without_permission(monkeypatch):
    # The permissions of a real file would not stop a test that runs as root.
    Path("kept.gcir").write_text("kept")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "kept.gcir")
    assert "permission denied" in failure(1, "build", "counter.yaml", "-o", "kept.gcir")
    assert Path("kept.gcir").read_text() == "kept"


def test_a_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert graphc("build", "counter.yaml", "--emit", "ir", "-o", "pipe").status == 0
        assert reader.read().startswith('program "counter"')


def test_no_summary_follows_a_program_into_a_pipe():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert graphc("build", "counter.yaml", "-o", "pipe") == (0, "", "")
        Path("piped.gcir").write_bytes(reader.read())
    assert outputs_of("piped.gcir")["count"] == 1


@pytest.mark.parametrize("source", ["lib.yaml", "w.npy"])
def test_imports_and_weights_are_never_overwritten(source):
    np.save("w.npy", np.ones(2))
    Path("outer.yaml").write_text(
        "{graphc: 1, imports: {lib: lib.yaml}, constants: {w: {file: w.npy}}, outputs: [w]}"
    )
    Path("lib.yaml").write_text("{graphc: 1, graphs: {same: {inputs: [v], outputs: [v]}}}")
    before = files_in(".")
    assert "would overwrite" in failure(2, "build", "outer.yaml", "-o", source)
    assert files_in(".") == before


@pytest.mark.parametrize("heading", ["", "name: z\xe4hler\n"])
def test_names_beyond_an_ascii_locale(heading):
    Path("z\xe4hler.yaml").write_text(heading + COUNTER, encoding="utf-8")
    result = graphc_process("build", "z\xe4hler.yaml", env=ASCII_LOCALE)
    assert result.stdout.startswith("built build/z\xe4hler.gcir")
    assert outputs_of("build/z\xe4hler.gcir")["count"] == 1


def test_a_dash_is_standard_output():
    listing = graphc("build", "counter.yaml", "--emit", "ir")
    assert graphc("build", "counter.yaml", "--emit", "ir", "-o", "-") == listing
    piped = CliRunner().invoke(main, ["build", "counter.yaml", "-o", "-"])
    assert not Path("-").exists()
    assert graphc("build", "counter.yaml", "-o", "./-").status == 0
    assert piped.stdout_bytes == Path("-").read_bytes()
