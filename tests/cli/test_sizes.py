"""The commands, on specs with sizes."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.harness import failure, graphc

SPEC = """\
graphc: 1
params: {k: 2}
sizes:
  rows: {max: 4}
  n: {min: 0}
inputs:
  table: f32[rows, k]
  extra: {type: "f32[n]", default: [10, 20]}
assert: [n <= rows + 2]
variables: {seen: 0}
updates: {seen: seen + rows}
outputs:
  sums: sum(table, axis=1) + (extra[2] if n > 2 else 0.0)
  n: n
  seen: seen
"""
TABLE = "table=[[1, 2], [3, 4]]"
BOTH = pytest.mark.parametrize("program", ["spec.yaml", "spec.gcir"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(SPEC)
    assert graphc("build", "spec.yaml", "-o", "spec.gcir").status == 0


def as_json(*arguments):
    result = graphc(*arguments, "--json")
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)


@BOTH
def test_run_reads_sizes_from_literals_files_and_defaults(program):
    np.save("table.npy", np.ones((3, 2), np.float32))
    Path("row.csv").write_text("a,b\n5,6\n")
    Path("extra.csv").write_text("extra\n1\n2\n100\n")
    for inputs, sums, n in [
        ([TABLE], [3, 7], 2),
        (["table=table.npy", "extra=[]"], [2, 2, 2], 0),
        (["table=row.csv", "extra=extra.csv"], [111], 3),
    ]:
        outputs = as_json("run", program, *(f"-i{text}" for text in inputs))
        assert (outputs["sums"], outputs["n"]) == (sums, n)


def test_run_infers_params_beside_sizes():
    assert as_json("run", "spec.yaml", "-i", "table=[[1, 2, 3]]")["sums"] == [6]


def test_one_state_file_serves_every_size_and_a_pinned_build():
    options = ["--state", "state", "--runs", "2", "-i"]
    assert as_json("run", "spec.yaml", *options, TABLE)["seen"] == 2
    assert as_json("run", "spec.gcir", *options, "table=[[1, 2]]")["seen"] == 5
    assert as_json("run", "spec.gcir", "--set", "rows=2", *options, TABLE)["seen"] == 8


@BOTH
def test_set_pins_some_sizes_or_all(program):
    some = graphc("build", program, "--set", "rows=2", "-o", "some.gcir").stdout
    assert "sizes      n: at least 0\n" in some
    assert "extra: f32[n], table: f32[2, 2]" in some
    assert as_json("run", "some.gcir", "-i", TABLE, "-i", "extra=[0, 0, 1]")["sums"] == [4, 8]
    assert "n <= rows + 2" in failure(3, "run", "some.gcir", "-i", TABLE, "-iextra=[0, 0, 0, 0, 0]")
    every = graphc("build", "some.gcir", "--set", "n=2", "-o", "all.gcir").stdout
    assert "sizes" not in every
    assert as_json("run", "all.gcir", "-i", TABLE)["sums"] == [3, 7]


@BOTH
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--set rows=5", "`rows` must be from 1 to 4, but it is given 5"),
        ("--set rows=2.0", "`rows` must be an integer"),
        ("--set rows=true", "`rows` must be an integer"),
        ("--set n=7", "assertion failed: n <= rows + 2"),
        ("--set n=4 --set rows=1", "assertion failed: n <= rows + 2"),
        ("--set rows=3", "must be f32[3, 2], but has the shape [2, 2]"),
        ("--set n=3", "missing input `extra: f32[3]`"),
        ("--set m=3", "`m`"),
    ],
)
def test_a_pin_that_cannot_serve(program, arguments, words):
    assert words in failure(1, "run", program, *arguments.split(), "-i", TABLE)


def test_a_compiled_file_has_only_its_sizes_left_to_set():
    message = failure(1, "run", "spec.gcir", "--set", "k=3")
    assert "only its sizes can be pinned: `n` and `rows`" in message


def test_set_goes_to_the_specs_that_have_the_size():
    Path("other.yaml").write_text("{graphc: 1, outputs: {y: 1}}")
    assert graphc("check", ".", "--set", "rows=2", "--strict").status == 0


NETWORK = """\
graphc: 1
sizes: {b: {max: 64}, h: {min: 3}}
inputs: {x: "f32[b, 2, h]", kernel: "f32[4, 2, 3]", w: "f32[4, 4]", times: i64}
assert: [b <= h]
nodes:
  features: conv(x, kernel, stride=2)
  run:
    loop:
      scan: {row: features}
      carry: {state: "features[0]"}
      next: {state: tanh(w @ state + row)}
outputs: {y: run.state.T @ run.state}
"""


def evaluated(formula, sizes):
    return eval(str(formula), {"maximum": max, **sizes})


@pytest.mark.parametrize("sizes", [{"b": 2, "h": 5}, {"b": 3, "h": 400}, {"b": 64, "h": 64}])
def test_inspect_gives_formulas_that_a_pinned_build_agrees_with(sizes):
    Path("net.yaml").write_text(NETWORK)
    facts = as_json("inspect", "net.yaml")
    pinned = as_json("inspect", "net.yaml", *(f"--set={name}={n}" for name, n in sizes.items()))
    assert (pinned["sizes"], pinned["pinned"], pinned["premises"]) == ([], sizes, [])
    b, length = sizes["b"], (sizes["h"] - 3) // 2 + 1
    assert pinned["cost"]["multiply_adds"] == b * length * (4 * 6 + 4 * 4) + length * length * 4
    for part in ("memory", "cost"):
        found = {name: evaluated(formula, sizes) for name, formula in facts[part].items()}
        assert found == pytest.approx(pinned[part], abs=16)


def test_inspect_lists_sizes_and_premises():
    Path("net.yaml").write_text(NETWORK)
    facts = as_json("inspect", "net.yaml")
    assert facts["sizes"] == [
        {"name": "b", "min": 1, "max": 64, "multiple_of": 1},
        {"name": "h", "min": 3, "max": None, "multiple_of": 1},
    ]
    assert facts["premises"] == [{"text": "b <= h", "file": "net.yaml", "line": 4}]
    x = facts["inputs"][-1]
    assert (x["shape"], x["elements"], x["bytes"]) == (["b", 2, "h"], "2 * b * h", "8 * b * h")
    lines = [" ".join(line.split()) for line in graphc("inspect", "net.yaml").stdout.splitlines()]
    assert lines[3:7] == ["sizes", "b from 1 to 64", "h at least 3", "assert b <= h net.yaml:4"]
    assert "inputs 8 * b * h + 168 bytes" in lines
    assert "pinned to 2" in graphc("inspect", "spec.gcir", "--set", "rows=2").stdout


def test_inspect_names_the_trips_that_only_a_run_knows():
    Path("net.yaml").write_text(
        NETWORK.replace("scan: {row: features}", "times: times").replace(" + row", "")
    )
    assert "trips(run)" in as_json("inspect", "net.yaml")["cost"]["multiply_adds"]


def test_inspect_says_nothing_of_sizes_where_there_are_none():
    Path("plain.yaml").write_text("{graphc: 1, outputs: {y: 1}}")
    assert not {"sizes", "pinned", "premises", "cost"} & as_json("inspect", "plain.yaml").keys()


@BOTH
@pytest.mark.parametrize("suffix", [".dot", ".mmd"])
def test_draw_has_the_bounds_in_its_legend(program, suffix):
    assert graphc("draw", program, "-o", f"picture{suffix}").status == 0
    text = Path(f"picture{suffix}").read_text()
    assert all(words in text for words in ("from 1 to 4", "at least 0", "assert n ", "rows, 2"))
    assert "value=" not in text


def test_fmt_spaces_bounds_and_types():
    written = "graphc: 1\nparams: {k: 2}\nsizes:\n  n: {max: 2*k+ 1, doc: a+b}\n"
    written += "inputs:\n  x: f32[n,n//2]\n"
    Path("loose.yaml").write_text(written)
    assert graphc("fmt", "loose.yaml").status == 0
    spaced = written.replace("2*k+ 1", "2 * k + 1").replace("n,n//2", "n, n // 2")
    assert Path("loose.yaml").read_text() == spaced
