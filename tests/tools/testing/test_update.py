"""`graphc test --update`."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.tools.testing import Options, run_tests
from graphc.tools.testing.updating import update
from graphc_schema.types import DType
from tests.cli.harness import files_in, graphc

HEAD = """\
# Doubles.
graphc: 1
params: {gain: 2, T: f32}
sizes: [n]
inputs: {x: "T[n]"}   # any length
variables: {runs: 0}
updates: {runs: runs + 1}
outputs:
  y: x * gain
  r: record(total=sum(x), big=x > 1)
external_names: {outputs: {y: "out:y"}}
tests:
"""
X = "inputs: {x: [1, 2]}"


def run_update(*options, name="spec.yaml"):
    return graphc("test", name, "--update", "--backend", "numpy", *options)


def updated(contents, name="spec.yaml"):
    """The tests must then pass, and leave nothing for a second update."""
    Path(name).write_bytes(contents)
    status, printed, _ = run_update(name=name)
    assert status == 0, printed
    before = files_in(".")
    assert run_update(name=name).stdout.endswith(" 0 failed, 0 updated\n")
    assert files_in(".") == before
    return Path(name).read_bytes()


# `«old»new»` marks each change.
EDITS = [
    f"  - {{{X}, expect: {{y: [2, «5»4.0»], r.total: 1 + 2}}}}  # sums\n",
    f"  - {{{X}, expect: {{y: [2.000001, «0»4.0»]}}}}\n",
    f"  - {{{X}, expect: {{y: «7»[2.0, 4.0]», r.big: [false, «0.5»true»]}}}}\n",
    f"  - {{{X}, expect: [{{y: «null»[2.0, 4.0]»}}], variables: {{runs: «~»1»}}}}\n",
    f"  - {{{X}, expect: {{y: {{type: 'f32[2]', value: «0»[2.0, 4.0]», doc: why}}}}}}\n",
    f"  - {{{X}, variables: {{runs: «5»1»}}}}\n",
    f"  - {{{X}«», expect: {{r.big: [false, true], r.total: 3.0, y: [2.0, 4.0]}}»}}\n",
    f"  - {{{X}, expect: {{y: [2, 4]}}, variables: «{{}}»{{runs: 1}}»}}\n",
    f"  - {{{X}, matrix: {{T: [f16, f64, i8]}}, expect: {{y: «null»[2.0, 4.0]»}}}}\n",
    f"  - {X}\n    expect:\n      y:«» [2.0, 4.0]»  # later\n\n      # Kept.\n      r.total: 3\n",
    f"  - {X}\n    expect:\n      y:\n        - 2  # one\n        - «3»4.0»  # two\n",
    f"  - {{{X}, expect: &e {{y: [2, «5»4.0»]}}}}\n  - {{{X}, runs: 2, expect: *e}}\n",
    "  - {inputs: {x: &x [1, 2]}, expect: {y: «*x»[2.0, 4.0]»}}\n",
    "  - {expect: {y: &x [«1»2.0»]}, inputs: {x: «*x»[1]»}}\n",
]


def sides(edit):
    return [HEAD + re.sub("«(.*?)»(.*?)»", side, edit) for side in (r"\1", r"\2")]


@pytest.mark.parametrize("edit", EDITS)
def test_only_what_is_missing_or_wrong_changes(edit):
    before, after = sides(edit)
    assert updated(before.encode()).decode() == after


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 3).replace("later\n", "later\r\n").encode(),
        lambda text: f"\ufeff{text}".encode("utf-16-be"),
        lambda text: text.rstrip().encode(),
    ],
    ids=["crlf", "cr", "mixed", "utf-16", "unended"],
)
def test_encoding_and_line_ends_are_kept(encode):
    before, after = sides(EDITS[9])
    assert updated(encode(before)) == encode(after)


def test_json_stays_json():
    spec = {"graphc": 1, "outputs": {"y": "divide([1, 0, -1], 0.0)"}, "tests": [{"name": "t"}]}
    before = json.dumps(spec, indent=4)
    after = updated(before.encode(), "spec.json").decode()
    assert json.loads(after)["tests"] == [{"name": "t", "expect": {"y": ["inf", "nan", "-inf"]}}]
    assert after.startswith(before[: before.index('"t"')])


@pytest.mark.parametrize("dtype", DType)
def test_values_read_back_as_the_same_bits(dtype):
    bits = np.random.default_rng(0).bytes(200 * dtype.numpy.itemsize)
    values = np.frombuffer(bits, dtype.numpy) if dtype is not DType.BOOL else np.arange(3) > 0
    save_file({"x": values}, "x.safetensors")
    text = "graphc: 1\nconstants: {x: {file: x.safetensors, key: x}}\noutputs: [x]\n"
    assert b"expect" in updated(f"{text}tests: [{{rtol: 0, atol: 0}}]".encode())


def test_floats_get_few_digits_and_empty_values_their_shape():
    text = """\
graphc: 1
inputs: {x: "f32[2, 3]"}
outputs: {third: 1 / 3, tenth: "cast(0.1, bf16)", zero: -0.0, rows: "x[x[:, 0] > 5]"}
tests: [{inputs: {x: 1}}]
"""
    expected = 'expect: {rows: "zeros([0, 3])", tenth: 0.1, third: 0.33333334, zero: -0.0}'
    assert expected in updated(text.encode()).decode()


def test_a_test_with_no_results_gets_no_empty_section():
    text = b"graphc: 1\ninputs: {x: f32}\nassert: [x > 0]\ntests: [{inputs: {x: 1}}]\n"
    assert updated(text) == text


def test_a_program_without_outputs_is_held_to_its_variables():
    text = b"graphc: 1\nvariables: {a: 1, b: 1}\nupdates: {a: a + b}\ntests: [{runs: 2%s}]\n"
    assert updated(text % b"") == text % b", variables: {a: 3}"


def test_files_are_made_and_then_mended():
    text = f"""{HEAD}\
  - {{{X}, expect: {{file: new/all.npz}}, variables: {{file: runs.npy}}}}
  - {{{X}, matrix: {{gain: [1, 5]}}, expect: {{y: {{file: y.safetensors, key: 'by{{gain}}'}}}}}}
  - inputs: {{x: {{file: case.npz, key: x}}}}
    expect: {{y: {{file: case.npz, key: y}}, r: {{file: case.npz, key: r}}}}
"""
    save_file({"by1": np.zeros(7), "other": np.arange(2)}, "y.safetensors", {"by": "hand"})
    np.savez_compressed("case.npz", x=[3], y=[0], notes="kept", **{"r.big": 0.5})
    assert updated(text.encode()).decode() == text
    with np.load("new/all.npz") as made, np.load("case.npz") as case:
        assert {key: made[key].tolist() for key in made} == {
            "out:y": [2, 4],
            "r.big": [False, True],
            "r.total": 3,
        }
        assert {key: case[key].tolist() for key in case} == {
            "x": [3],
            "y": [6],
            "notes": "kept",
            "r.big": [True],
        }
    with safe_open("y.safetensors", "np") as file:
        assert file.metadata() == {"by": "hand"}
        found = [file.get_tensor(key).tolist() for key in ("by1", "by5", "other")]
    assert (found, np.load("runs.npy")) == ([[1, 2], [5, 10], [0, 1]], 1)


REFUSALS = {
    f"{X}, expect: {{y: '[2, 2 + 3]'}}": "it is an expression",
    f"{X}, expect: {{r: record(total=0)}}": "it is a record",
    f"{X}, expect: {{y: {{type: 'f32[3]', value: 0}}}}": "its `type` is f32[3]",
    f"{X}, expect: {{y: [[1,  # one\n      2]]}}": "comments",
    f"{X}, matrix: {{gain: [1, 2]}}": "give different results",
    f"{X}, matrix: {{gain: [1, 2]}}, expect: {{y: [1, 2]}}": "give different results",
    f"{X}, matrix: {{gain: [1, 2]}}, expect: {{file: new.npz}}": "give different results",
    f"{X}, matrix: {{T: [f32, bool]}}": "not every case",
    "inputs: {x: 'ones([1001])'}": "1,001 elements",
    "inputs: {x: {file: x.npy}}, expect: {y: {file: ./x.npy}}": "also reads it",
    "inputs: {x: {file: x.npy}}, expect: {y: {file: link.npy}}": "also reads it",
    "params: {gain: 3}, inputs: {x: {file: 'x{gain}.npy'}}, expect: {y: {file: x3.npy}}": "also",
    f"{X}, expect: {{y: {{file: ../y.npy}}}}": "outside",
    f"{X}, expect: {{y: {{file: away/y.npy}}}}": "outside",
    f"{X}, expect: {{y: {{file: y.csv}}}}": "writes only",
    f"{X}, expect: {{y: {{file: y.npz}}}}": "has no key",
    f"{X}, expect: {{r: {{file: r.npy}}}}": "holds one tensor",
    f"{X}, expect: {{y: {{file: damaged.npy}}}}": "cannot be read",
    f"{X}, expect: {{file: stale.npz}}": "would have to drop",
    f"{X}, expect: {{y: {{type: 'f32[-1]', value: 0}}}}": "expected a size",
    f"{X}, fails: G0801": "there is none",
    "inputs: {x: []}": "G1905",
}


@pytest.mark.parametrize("test", REFUSALS)
def test_what_is_refused_changes_nothing(test):
    for name in ("x.npy", "x3.npy"):
        np.save(name, [1.0, 2.0])
    np.savez("stale.npz", gone=1)
    Path("damaged.npy").write_text("precious")
    Path("link.npy").symlink_to("x.npy")
    Path("away").symlink_to("..")
    Path("spec.yaml").write_text(f"{HEAD}  - {{{test}}}\n")
    before = files_in("..")
    status, printed, _ = run_update()
    assert (status, files_in("..")) == (1, before)
    assert REFUSALS[test] in printed


def test_one_refusal_does_not_hold_up_the_rest():
    before, after = sides(f"  - {{{X}, expect: {{y: [2, «5»4.0»], r.total: 1 + 1}}}}\n")
    Path("spec.yaml").write_text(before)
    status, printed, _ = run_update()
    assert (status, Path("spec.yaml").read_text()) == (1, after)
    assert re.findall(r"wrote .*|G\d+", printed) == ["wrote output `out:y`", "G0830", "G0844"]


def test_a_spec_that_was_edited_meanwhile_is_left_alone_with_its_files():
    text = f"{HEAD}  - {{{X}, expect: {{y: null}}, variables: {{file: runs.npy}}}}\n"
    Path("spec.yaml").write_text(text)
    spec = ResolvedSpec.from_path("spec.yaml")
    outcomes = list(run_tests(spec, Options(keeps_results=True)))
    Path("spec.yaml").write_text(text + "# New.\n")
    [outcome] = update(spec.source, outcomes, None)
    assert "no longer the file" in outcome.failures[-1].message
    assert files_in(".") == {Path("spec.yaml"): f"{text}# New.\n".encode()}


def test_no_file_is_replaced_if_one_cannot_be_written(monkeypatch):
    Path("spec.yaml").write_text(f"{HEAD}  - {{{X}, expect: {{y: null, r: {{file: r.npz}}}}}}\n")
    before = files_in(".")
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "spec.yaml")
    status, printed, _ = run_update()
    assert (status, files_in(".")) == (1, before)
    assert "permission denied" in printed
