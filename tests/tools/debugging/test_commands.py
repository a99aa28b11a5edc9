import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from graphc.cli import main
from tests.corpus import EXAMPLES

SPEC = """\
graphc: 1
params: {n: 4}
inputs:
  x: {type: "f32[n]", default: 1}
  flag: {type: bool, default: true}
variables:
  w: zeros([n, n])
graphs:
  bump: {inputs: [v], updates: {v: v + 1}, outputs: {s: sum(v)}}
nodes:
  alias: x
  run:
    loop:
      scan: {row: w}
      carry: {total: x}
      next: {total: total + row * x}
      stack: {sums: sum(total)}
  pick: run.total if flag else x
  before: bump(w)
outputs:
  y: pick
  sums: run.sums + before
"""


@pytest.fixture
def graphc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(SPEC)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def links(side):
    return [(x["parent_index"], x["parent"], x["graph_index"], x["role"]) for x in side]


def test_inspect_gives_types_maps_and_captures(graphc):
    facts = json.loads(graphc("inspect", "spec.yaml", "--json", "--set", "n=3").stdout)
    assert [(v["name"], v["shape"], v["bytes"]) for v in facts["variables"]] == [("w", [3, 3], 36)]
    main_graph = facts["graphs"][0]
    values = {v["name"]: (v["type"] or v["value"], v["line"]) for v in main_graph["values"]}
    assert values["alias"] == ("f32[3]", 11)
    assert values["run.sums"] == ("f32[3]", 12)
    assert values["n"] == ("3", 2)
    sites = {site["node"]: site["graphs"] for site in main_graph["sites"]}
    [body], (then, otherwise), [callee] = sites["run"], sites["pick"], sites["before"]
    assert links(body["inputs"])[2:] == [
        (2, "x", 2, "carry"),
        (3, "w", 3, "scan"),
        (4, "x", 4, "capture"),
    ]
    assert links(body["outputs"]) == [(0, "run.total", 1, "carry"), (1, "run.sums", 2, "stack")]
    assert (then["captures"], otherwise["captures"]) == (["run.total"], ["x"])
    assert links(otherwise["inputs"]) == [(2, "x", 0, "capture")]
    assert [x["role"] for x in callee["inputs"] + callee["outputs"]] == [
        "reference",
        "result",
        "update",
    ]


def test_inspect_counts_ops_and_memory(graphc):
    Path("chain.yaml").write_text("""
graphc: 1
inputs: {x: "f32[1000, 100]"}
constants: {c: "[1.0, 2.0]"}
nodes: {a: exp(x), b: transpose(a), d: exp(b), e: sum(d)}
outputs: {y: e * c}
""")
    facts = json.loads(graphc("inspect", "chain.yaml", "--json").stdout)
    assert facts["ops"] == {"exp": 2, "multiply": 1, "sum": 1, "transpose": 1}
    sizes = {"inputs": 400_000, "outputs": 8, "variables": 0, "constants": 8, "peak": 800_000}
    assert facts["memory"] == sizes
    assert facts["left_to_numpy"] == []


def test_inspect_says_what_native_leaves_to_numpy(graphc):
    Path("s.yaml").write_text('graphc: 1\ninputs: {x: "f32[99]"}\noutputs: {y: all_reduce(x)}\n')
    assert graphc("inspect", "s.yaml").stdout.splitlines()[-1].split()[-1] == "s.yaml:3"


@pytest.mark.parametrize("name", ["counter", "nested", "solver", "two_ipus", "recurrent"])
def test_inspect_reads_specs_and_compiled_files(graphc, name):
    spec = str(EXAMPLES / f"{name}.yaml")
    assert graphc("build", spec, "-o", "built.gcir").exit_code == 0
    tails = {
        graphc("inspect", path).stdout.rpartition(" ops\n")[2] for path in (spec, "built.gcir")
    }
    [tail] = tails
    assert "at their peak" in tail


@pytest.mark.parametrize("command", [["inspect"], ["run", "--watch", "x", "--profile"]])
def test_a_broken_spec_gets_diagnostics(graphc, command):
    Path("spec.yaml").write_text(SPEC.replace("alias: x", "alias: xx"))
    result = graphc(*command, "spec.yaml")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--> spec.yaml:11:10" in result.stderr


def test_json_keeps_standard_output_to_itself(graphc):
    result = graphc("run", "spec.yaml", "--json", "--watch", "run.0.row", "--profile")
    assert json.loads(result.stdout) == {"y": [1] * 4, "sums": [4] * 4}
    assert "\nrun.row (trip 0): f32[4] = [0., 0., 0., 0.]\nprofile: " in result.stderr


def test_the_profile_counts_each_line_s_ops_over_all_runs(graphc):
    lines = graphc("run", "spec.yaml", "--profile", "--runs", "3").stdout.splitlines()
    rows = {row[3]: row for row in map(str.split, lines) if row[1].endswith("%")}
    assert rows["spec.yaml:16"][2] == str(3 * 4 * 2)
    assert rows["spec.yaml:16"][4] == "next:"
    assert sum(float(row[1][:-1]) for row in rows.values()) == pytest.approx(100, abs=0.5)


def test_the_profile_is_printed_after_a_timeout(graphc):
    loop = "{loop: {carry: {n: 1}, while: n != 0, next: {n: n + 2}}}"
    Path("s.yaml").write_text(f"graphc: 1\nnodes:\n  run: {loop}\noutputs: {{y: run.n}}\n")
    result = graphc("run", "s.yaml", "--profile", "--timeout", "0.3")
    assert result.exit_code == 3
    assert "s.yaml:3" in result.stdout


@pytest.mark.parametrize("other", [["--backend", "onnxruntime"], ["--mpi"]])
def test_another_back_end_is_not_silently_replaced(graphc, other):
    result = graphc("run", "spec.yaml", "--check-nan", *other)
    assert result.exit_code == 2
    assert f"leave out {other[0]}" in result.stderr
