"""`graphc draw`."""

import sys
from pathlib import Path

import pytest

from graphc import SpecError, load
from tests.cli.harness import failure, graphc
from tests.corpus import EXAMPLE_SPECS
from tests.tools.drawing.specs import RNN


@pytest.fixture(autouse=True)
def _beside_a_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(RNN)


def drawn(*arguments, output="out.dot"):
    result = graphc("draw", *arguments, "-o", output)
    assert result.status == 0, result.stderr
    return Path(output).read_text(encoding="utf-8")


@pytest.mark.parametrize("path", EXAMPLE_SPECS)
@pytest.mark.slow
def test_every_example(path):
    program = load(path, optimize=False)
    program.draw("out.svg")
    program.draw("out.mmd", depth=3, ops=True)
    picture = Path("out.svg").read_text(encoding="utf-8")
    assert [name for name in program.outputs if f">{name.split('.')[0]}" not in picture] == []
    assert Path("out.mmd").read_text(encoding="utf-8").count("<br/>") > len(program.ir.main.ops)


def test_the_default_output_is_named_after_the_program():
    result = graphc("draw", "spec.yaml")
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout.startswith("wrote rnn.svg: ")
    assert "<title>spec.yaml:12:12</title>" in Path("rnn.svg").read_text(encoding="utf-8")


def test_options_reach_the_picture():
    assert "loop, 9 trips" in drawn("spec.yaml", "--set", "steps=9")
    assert "call cell" in drawn("spec.yaml")
    assert "call cell" not in drawn("spec.yaml", "--depth", "0")
    assert "matmul(x, w)" in drawn("spec.yaml", "--ops")


def test_a_compiled_file_and_a_model():
    assert graphc("build", "spec.yaml", "-o", "rnn.gcir").status == 0
    assert "tanh(add(matmul(x, w), h))" in drawn("rnn.gcir")
    assert graphc("export", "spec.yaml", "-o", "rnn.onnx").status == 0
    assert "tanh(reshape(reshape(x, [1, 4]) @ w" in drawn("rnn.onnx")


def test_a_broken_spec_gets_diagnostics():
    Path("spec.yaml").write_text(RNN.replace("@ w", "@ ww"))
    message = failure(1, "draw", "spec.yaml", "-o", "out.svg")
    assert "spec.yaml:12:" in message
    assert "`ww`" in message
    assert not Path("out.svg").exists()


def test_root_is_enforced():
    Path("inside").mkdir()
    assert "outside the root" in failure(1, "draw", "spec.yaml", "--root", "inside", "-o", "a.dot")


def test_an_unknown_format_is_refused():
    assert "`.svg`, `.html`, `.dot` or `.mmd`" in failure(1, "draw", "spec.yaml", "-o", "out.png")


def test_a_source_is_never_overwritten():
    Path("link.dot").symlink_to("spec.yaml")
    assert "would overwrite" in failure(2, "draw", "spec.yaml", "-o", "link.dot")
    with pytest.raises(SpecError, match="built from it"):
        load("spec.yaml").draw("link.dot")
    assert Path("spec.yaml").read_text() == RNN


def test_only_the_layout_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert drawn("spec.yaml").startswith("digraph")
    assert drawn("spec.yaml", output="out.mmd").startswith("flowchart")
    assert "draw" in failure(3, "draw", "spec.yaml", "-o", "out.html")
