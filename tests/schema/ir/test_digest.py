"""What changes a program's digest, and what does not."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml

import graphc
from graphc_schema.ir.formats.digest import digest_of
from tests.corpus import VALID, case_name

SPEC = """\
graphc: 1
sizes: {n: {max: 64}, name: {min: 2}}
inputs:
  - x: f32[n]
  - y: {type: "f32[name]", default: 1.0}
constants:
  table: [1.0, 2.0, 3.0]
variables:
  calls: 0
  spare: 0
assert: [n >= 2, all(x < 100)]
graphs:
  mix:
    inputs: [first, second]
    outputs: {blend: first - second, other: first * 3}
nodes:
  above: x[x > 0]
  below: x[x < -1]
  mixed: mix(sum(above), sum(y))
  run:
    loop:
      scan: {row: table}
      carry: {left: mixed.blend, right: mixed.other}
      next: {left: right + row, right: left * gain}
      stack: {trail: left}
  gain: max(x)
  chosen: run.left if calls > 1 else run.right
updates: {calls: calls + 1}
outputs:
  - a: chosen
  - b: softmax(run.trail, axis=0)
  - c: concat([above, below])
"""


def digest(text, **options):
    return digest_of(graphc.loads(text, **options).ir)


def renamed(text, names):
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), text)


INNER = "table mix first second blend other above below mixed run row left right trail gain chosen"
BACKWARDS = {name: f"v{99 - rank}" for rank, name in enumerate(sorted(INNER.split()))}
SAME = {
    "comments": "# A note\n" + SPEC.replace("nodes:", "\nnodes:  # more"),
    "blanks": SPEC.replace("x > 0", "x>0").replace("x < 100", "x<100").replace(" >= ", ">="),
    "doc and name": SPEC + "doc: Words\nname: other\n",
    "tests": SPEC + "tests: [{inputs: {x: [1, 2], y: [3, 4]}}]\n",
    "unused node": SPEC.replace("nodes:", "nodes:\n  _idle: x * 7"),
    "sorted JSON": json.dumps(yaml.safe_load(SPEC), sort_keys=True),
    "inner names": renamed(SPEC, BACKWARDS),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_how_a_spec_is_written_does_not_count(text):
    assert text != SPEC
    assert digest(text) == digest(SPEC)


EDITS = [
    ("max: 64", "max: 65"),
    ("min: 2", "min: 3"),
    ("n >= 2", "n >= 3"),
    ("default: 1.0", "default: 2.0"),
    ("2.0, 3.0]", "2.0, 3.0000005]"),
    ("spare: 0", "spare: 1"),
    ("spare", "idle"),
    ("x < 100", "x < 101"),
    (", all(x < 100)", ""),
    ("first - second", "second - first"),
    ("sum(above), sum(y)", "sum(y), sum(above)"),
    ("sum(above)", "sum(below)"),
    ("left: mixed.blend, right: mixed.other", "right: mixed.blend, left: mixed.other"),
    ("left: right + row, right: left * gain", "right: right + row, left: left * gain"),
    ("trail: left", "trail: right"),
    ("      stack:", "      reverse: true\n      stack:"),
    ("run.left if calls > 1 else run.right", "run.right if calls > 1 else run.left"),
    ("{calls: calls + 1}", "{spare: calls + 1}"),
    ("- a:", "- d:"),
    ("softmax(", "log_softmax("),
    ("graphc: 1", "graphc: 1\ntarget: {chip: bow}"),
    ("gain: max(x)", "gain: {expr: max(x), place: {pipeline_stage: 0}}"),
    ("graphc: 1", "graphc: 1\nexternal_names: {inputs: {x: z}}"),
]


def test_each_change_of_meaning_gives_another_digest():
    texts = [SPEC, *(SPEC.replace(old, new) for old, new in EDITS)]
    texts.append(
        SPEC.replace("  - x: f32[n]\n", "").replace("constants", "  - x: f32[n]\nconstants")
    )
    assert len(set(map(digest, texts))) == len(texts)


def test_weights_count_and_their_file_does_not(tmp_path):
    weights = np.zeros(100_000, np.float32)
    np.save(tmp_path / "a.npy", weights)
    np.savez(tmp_path / "b.npz", w=weights)
    weights[-1] = -0.0
    np.save(tmp_path / "c.npy", weights)
    sources = ["a.npy", "b.npz, key: w", "c.npy"]
    spec = "{{graphc: 1, constants: {{w: {{file: {}/{}}}}}, outputs: [w]}}"
    a, b, c = (digest(spec.format(tmp_path, source)) for source in sources)
    assert a == b != c


@pytest.mark.parametrize("path", VALID[::4], ids=case_name)
def test_a_gcir_file_has_the_digest_of_its_spec(path, tmp_path):
    program = graphc.load(path)
    program.save(tmp_path / "saved.gcir")
    assert digest_of(graphc.load(tmp_path / "saved.gcir").ir) == digest_of(program.ir)


def test_another_process_agrees_without_pydantic(tmp_path):
    graphc.loads(SPEC).save(tmp_path / "saved.gcir")
    script = (
        "import sys, graphc; from graphc_schema.ir.formats.digest import digest_of;"
        "print(digest_of(graphc.load(sys.argv[1]).ir), 'pydantic' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "saved.gcir"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"}, text=True)
    assert printed.split() == [digest(SPEC), "False"]
