"""An exported model fails wherever its spec stops, and so does a spec imported from it."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import graphc
from graphc.ir import Ir, TensorInfo
from graphc_schema.types import DType
from tests.runtime.backends.onnx.support import STOPPED, loaded, op_types, run
from tests.runtime.programs import values_of

SPEC = """\
graphc: 1
inputs: {x: "i64[3]", k: i64}
graphs:
  leaf:
    inputs: [a]
    outputs:
      y: FAILING
nodes:
  run:
    loop:
      times: 2
      carry: {total: k * 0}
      next:
        total: total + leaf(k) if k != 1 else total
outputs: {y: run.total}
"""
X = np.array([10, 20, 30])
INDEX = "index N is out of range for a length of"
WINDOW = "a window of 2 from index N is out of range for a length of 3"


def assert_stops(program, inputs, *words):
    model = program.to_onnx()
    with pytest.raises(STOPPED) as raised:
        run(loaded(model), inputs)
    assert all(part in str(raised.value) for part in words), raised.value
    imported = graphc.compile(graphc.from_onnx(model))
    with pytest.raises(graphc.RunError):
        imported.run(inputs, timeout=60)


def assert_gives(program, inputs, expected):
    model = program.to_onnx()
    assert values_of(run(loaded(model), inputs)) == expected
    assert values_of(graphc.compile(graphc.from_onnx(model)).run(inputs)) == expected


@pytest.mark.parametrize(
    ("failing", "good", "result", "bad", "message"),
    [
        ("7 // a", 2, 3, 0, "integer division by zero"),
        ("sum(x % a)", 7, 11, 0, "integer division by zero"),
        ("fmod(-7, a)", 2, -1, 0, "integer division by zero"),
        ("3 ** a", 2, 9, -1, "cannot raise an integer to the negative power N"),
        ("x[a]", -3, 10, 3, f"{INDEX} 3"),
        ("x[cast(a, u64)]", 2, 30, -1, f"{INDEX} 3"),
        ("sum(x.at[a].set(0))", 2, 30, -4, f"{INDEX} 3"),
        ("x[:0][a] if a > 5 else a", 2, 2, 6, f"{INDEX} 0"),
        ("sum(dynamic_slice(x, a, 2))", -2, 50, -1, WINDOW),
        ("sum(dynamic_update(x, x[:2], a))", 0, 60, 2, WINDOW),
        ("1 // 0 if a > 5 else a", 2, 2, 6, "division by zero"),
    ],
)
def test_each_kind_of_failure(failing, good, result, bad, message):
    program = graphc.loads(SPEC.replace("FAILING", failing))
    assert_gives(program, {"x": X, "k": good}, {"y": 2 * result})
    assert_stops(program, {"x": X, "k": bad}, ":7: ", message)


ASSERTING = """\
graphc: 1
inputs: {x: f32, n: i64}
graphs:
  positive:
    inputs: [a]
    assert: [a > 0]
    outputs: {y: a + a}
nodes:
  _n: positive(n)
  run: {loop: {carry: {i: 0}, while: i < 10, next: {i: i + _n}}}
assert: [n < 5]
outputs: {y: positive(x), i: run.i, x: x}
"""


@pytest.mark.parametrize("optimize", [False, True])
def test_the_error_names_the_assertion_that_failed(optimize, tmp_path):
    """For an `n` of 0, the loop would never end."""
    path = Path(tmp_path, "guarded.yaml")
    path.write_text(ASSERTING)
    program, one = graphc.load(path, optimize=optimize), np.float32(1)
    assert_gives(program, {"x": one, "n": 2}, {"y": 2, "i": 12, "x": 1})
    assert_stops(program, {"x": -one, "n": 2}, "'guarded.yaml:6: assertion failed: a > 0'")
    assert_stops(program, {"x": one, "n": 0}, "'guarded.yaml:6: assertion failed: a > 0'")
    assert_stops(program, {"x": one, "n": 5}, "'guarded.yaml:11: assertion failed: n < 5'")


def test_bytes_do_not_depend_on_the_folder(tmp_path):
    paths = [Path(tmp_path, folder, "guarded.yaml") for folder in ("one", "two")]
    for path in paths:
        path.parent.mkdir()
        path.write_text(ASSERTING)
    graphc.load(paths[1]).save(tmp_path / "guarded.gcir")
    paths.append(tmp_path / "guarded.gcir")
    assert len({graphc.load(path).to_onnx().SerializeToString() for path in paths}) == 1


@pytest.mark.parametrize("output", ["k", "7", "zeros([0, 2])", "cast(k, bf16)", "k > 0"])
def test_any_output_is_enough_to_stop(output):
    spec = {"graphc": 1, "inputs": {"k": "i64"}, "assert": ["k > 0"], "outputs": {"k": output}}
    program = graphc.compile(spec)
    [found] = run(loaded(program.to_onnx()), {"k": 1}).values()
    np.testing.assert_array_equal(found, program.run({"k": 1})["k"], strict=True)
    assert_stops(program, {"k": 0}, "assertion failed: k > 0")


def test_the_check_survives_cutting_the_model_down_to_one_output():
    model = graphc.loads(ASSERTING).to_onnx()
    part = onnx.utils.Extractor(model).extract_model(["x", "n"], ["y"])
    with pytest.raises(STOPPED, match="n < 5"):
        run(loaded(part), {"x": np.float32(1), "n": 5})


def test_a_check_that_always_fails_does_so_in_the_run():
    ir = Ir()
    k, zero = ir.main.add_input("k", TensorInfo("i64")), ir.main.add_scalar(0, DType.I64)
    ir.main.add_output(ir.main.add_op("floor_divide", [k, zero]).output, "y")
    session = loaded(graphc.Program(ir).to_onnx())
    with pytest.raises(STOPPED, match="'integer division by zero'"):
        run(session, {"k": 1})


def test_calls_do_not_multiply_the_nodes_that_stop():
    graphs = {"g0": {"inputs": ["a"], "assert": ["a < 9"], "outputs": {"y": "a + 1"}}}
    for n in range(1, 30):
        graphs[f"g{n}"] = {"inputs": ["a"], "outputs": {"y": f"g{n - 1}(g{n - 1}(a))"}}
    spec = {"graphc": 1, "inputs": {"k": "i64"}, "graphs": graphs, "outputs": {"y": "g29(k)"}}
    model = graphc.compile(spec).to_onnx()
    assert sum("assertion failed" in node.name for node in model.graph.node) == 1


def test_nothing_to_check_needs_no_node():
    spec = {"graphc": 1, "inputs": {"k": "u32[2]"}, "outputs": {"y": "k // 3"}}
    assert op_types(graphc.compile(spec).to_onnx().graph) == ["Div"]
