"""What `check --target ipu` says of ops, dtypes, 64-bit integers, loops and stages."""

import subprocess
import sys

import numpy as np
import pytest

import graphc
from tests.runtime.backends.ipu.exported import errors_of, model_or_none, run_exported


@pytest.fixture(params=[True, False], ids=["optimised", "plain"])
def build(request):
    return lambda text: graphc.loads(f"graphc: 1\n{text}", optimize=request.param)


@pytest.fixture
def findings(build):
    """Each code with its line, where the text starts at line 2."""

    def find(text):
        ir = build(text).ir
        model_or_none(ir)
        return [(found.code, found.line) for found in errors_of(ir)]

    return find


def test_a_lacking_dtype_is_reported_where_it_starts(findings):
    text = """\
inputs:
  wide: f64[2]
  x: f32[2]
variables:
  brain: zeros([2], bf16)
graphs:
  precise:
    inputs: [v]
    outputs: {w: "cast(exp(cast(v, f64)), f32)"}
nodes:
  _dead: cast(x, bf16)
  looped: {loop: {times: 3, carry: {c: wide}, next: {c: sin(c) * 2}}}
outputs:
  echo: tanh(looped.c) + wide
  shared: precise(x) + precise(x[0])
  half: brain * 2
  constant: ones([2], f64)
  drawn: random_uniform(cast(x[0], i32), [2], f64)
"""
    assert findings(text) == [("G1201", line) for line in (3, 6, 10, 18, 19)]


def test_a_constant_that_brings_a_lacking_dtype_into_the_run(findings):
    text = """\
inputs: {i: i32}
constants: {table: "arange(0.0, 4.0, dtype=f64)"}
nodes:
  looped: {loop: {times: 3, while: i > 0, carry: {c: table}, next: {c: sin(c)}}}
outputs:
  picked: cast(table[i], f32)
  branch: table if i > 0 else -table
  last: cast(looped.c, f32)
"""
    assert findings(text) == [("G1201", 5), ("G1201", 7), ("G1201", 8)]


def test_what_depends_on_constants_alone_is_computed_on_the_host(build):
    program = build("""\
inputs: {x: "f32[3]"}
constants:
  big: cast([5000000001, 5000000002, 5000000003], i64)
graphs:
  table:
    inputs: [n]
    outputs: {t: "sqrt(cast(n, f64))"}
nodes:
  looped: {loop: {times: 2, carry: {c: x}, next: {c: "c + cast(table(big % 10)[::-1], f32)"}}}
outputs: [looped]
""")
    assert errors_of(program.ir) == []
    found = run_exported(program, {"x": np.zeros(3)})["looped.c"]
    np.testing.assert_allclose(found, 2 * np.sqrt([3, 2, 1]), 1e-6)


def test_known_values_must_fit(findings):
    text = """\
inputs:
  fits: {type: i64, default: -2147483648}
  low: {type: i64, default: -2147483649}
  free: u64[2]
  none: i64[0]
variables:
  high: cast(4294967296, u64)
  top: cast(4294967295, u64)
outputs:
  a: fits > 2147483647
  b: low > 2147483648
  c: where(free > high, free, top)
  d: none
"""
    assert findings(text) == [("G1204", line) for line in (4, 8, 12)]


def test_inverting_a_u64_never_fits(findings):
    assert findings("inputs: {x: u64}\noutputs:\n  y: ~x") == [("G1202", 4)]


@pytest.mark.parametrize(("times", "expected"), [(2**31 - 1, []), (2**31, [("G1203", 4)])])
def test_a_loop_that_must_make_too_many_trips(findings, times, expected):
    text = f"""\
inputs: {{x: f32}}
nodes:
  run: {{loop: {{times: {times}, carry: {{v: x}}, next: {{v: v / 2}}}}}}
outputs: [run]
"""
    assert findings(text) == expected


@pytest.mark.parametrize(
    ("replicas", "expected"), [(3, [("G1209", 5)]), (4, []), (6, [("G1209", 5)])]
)
def test_replicas_come_in_powers_of_two(findings, replicas, expected):
    text = f"target: {{replicas: {replicas}}}\ninputs: {{x: f32}}\noutputs:\n  y: all_reduce(x)"
    assert findings(text) == expected


def test_a_u64_may_choose_a_branch(build):
    program = build("""\
inputs: {mode: u64}
nodes:
  y: {switch: mode, cases: [1.0, 2.0, 4.0], default: 3.0}
outputs: [y]
""")
    assert [run_exported(program, {"mode": mode})["y"] for mode in (1, 2**32 - 1)] == [2, 3]


def test_what_only_an_assertion_needs_counts(findings):
    text = "inputs: {x: f32}\nassert:\n  - x > 0\n  - cast(x, f64) < 1\noutputs: [x]"
    assert findings(text) == [("G1201", 5)]


@pytest.mark.parametrize(("depth", "expected"), [(24, []), (25, ["G1202"]), (27, ["G1202"])])
def test_branches_nest_only_so_deep(depth, expected):
    graphs = {"g0": {"inputs": ["v"], "outputs": {"w": "-v"}}}
    for level in range(1, depth + 1):
        graphs[f"g{level}"] = {
            "inputs": ["v"],
            "outputs": {"w": f"g{level - 1}(v - 1) if v > 0 else v"},
        }
    spec = {"graphc": 1, "inputs": {"x": "f32"}, "graphs": graphs, "outputs": {"y": f"g{depth}(x)"}}
    program = graphc.compile(spec, optimize=False)
    assert [found.code for found in errors_of(program.ir)] == expected
    if not expected:
        assert run_exported(program, {"x": 30})["y"] == -6


def test_a_stage_has_one_ipu_also_inside_a_graph(findings):
    text = """\
target: {ipus: 2}
inputs: {x: f32}
graphs:
  far:
    place: {ipu: 1}
    inputs: [v]
    outputs: {w: exp(v)}
nodes:
  a: {expr: sin(x), place: {pipeline_stage: 0}}
  b: {expr: far(a), place: {pipeline_stage: STAGE}}
outputs: [b]
"""
    assert findings(text.replace("STAGE", "1")) == []
    assert [code for code, _ in findings(text.replace("STAGE", "0"))] == ["G1207"]


def test_the_check_reads_no_float_weights_and_imports_no_onnx(tmp_path):
    np.save(tmp_path / "w.npy", np.ones((64, 64)))
    (tmp_path / "spec.yaml").write_text("""\
graphc: 1
inputs: {x: "f32[64]"}
constants: {w: {file: w.npy}}
outputs:
  y: x @ cast(w, f32) + cast(argmax(cast(w, f32), 0), f32)
""")
    script = """\
import sys, graphc.api
from graphc_runtime.backends.ipu.support import prepare_for_ipu
ir = graphc.api.load_lazily("spec.yaml", optimize=False).ir
prepare_for_ipu(ir)
[weight] = [t.stored for t in ir.main.tensors.values() if t.stored and t.info.size == 4096]
assert not weight.is_loaded and "onnx" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
