"""Libraries, and whole specs called as graphs."""

from pathlib import Path

import numpy as np
import pytest

import graphc
from tests.compiler.harness import V, as_output, assert_evaluates, assert_leaves, assert_refused

FILES = {
    "lib/nn.yaml": """
graphc: 1
imports: {base: base.yaml}
params: {scale: 2}
constants: {w: {file: w.npy}, n: 2, lost: {file: missing.npy}}
graphs:
  dense: {inputs: [a], outputs: {y: base.plus(a * w) * scale}}
  first: {inputs: [a], outputs: {y: "a[:n]"}}
  inc: {inputs: [c], updates: {c: c + n}}
  broken: {outputs: [p: lost, q: lost]}
""",
    "lib/base.yaml": "graphc: 1\ngraphs: {plus: {inputs: [a], outputs: {y: a + 1}}}",
    "model.yaml": """
graphc: 1
params: {n: 1, gain: 1.0}
inputs: [a: "f32[n]", b: {type: f32, default: 5}]
graphs: {scaled: {inputs: [t], outputs: {y: t * gain}}, peek: {outputs: [a]}}
outputs: {y: scaled(a) * n + b}
""",
}
SCOPE = """
imports: {nn: lib/nn.yaml, model: model.yaml}
params: {scale: 100}
constants: {folded: "nn.dense(ones([3]))"}
"""

VALUES = {
    "nn.dense(v)": (V * V + 1) * 2,
    "folded": (V + 1) * 2,
    "nn.first(v) if yes else nn.first(-v)": V[:2],
    "model(v)": 3 * V + 5,
    "model(v, 0, gain=2) + model.scaled(v)": 7 * V,
    "(nn.broken() if false else [v, -v]).q": -V,
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lib").mkdir()
    np.save("lib/w.npy", V)
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("expression", VALUES)
def test_value(expression):
    assert_evaluates(SCOPE, expression, VALUES[expression])


def test_a_library_updates_its_argument():
    spec = "variables: {a: 0}\nnodes: {r: {repeat: nn.inc, times: 3, inputs: [a]}}"
    assert_leaves(SCOPE + spec, {"a": 12})


def test_what_cannot_be_imported():
    assert_refused(as_output(SCOPE, "«model.peek()"), "G0511 an input of its file")


def test_a_mistake_in_a_library_points_there_and_names_the_caller():
    with pytest.raises(graphc.SpecError) as caught:
        assert_evaluates(SCOPE, "nn.dense(k)", 0)
    [error] = caught.value.diagnostics
    assert (error.code, Path(error.file), error.line) == ("G0303", Path("lib/nn.yaml"), 7)
    assert "called at <text>:7:5" in error.notes[-1]
