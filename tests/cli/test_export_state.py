"""`graphc export --state`, and `Program.with_state`."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from graphc import InputError, load, loads
from tests.cli.harness import COMMAND, failure, files_in, graphc

TRAIN = """\
graphc: 1
imports: {optim: "std:optim"}
params: {replicas: 1}
target: {replicas: replicas}
variables:
  net.w: [0.0, 0.0]
  net.b: 0.0
  adam: optim.adam_init(net)
nodes:
  loss: sum((net.w - [1.0, -2.0]) ** 2) + (net.b - 3) ** 2
  new: optim.adam(net, grad(loss, net), adam, 0.1)
updates: {net: new.weights, adam: new.state}
"""
PREDICT = """\
graphc: 1
params: {n: 1}
inputs:
  x: f32[n, 2]
variables:
  net.w: [0.0, 0.0]
  net.b: 0.0
outputs:
  y: x @ net.w + net.b
tests:
  - {name: untrained, inputs: {x: [[1, 2]]}, expect: {y: [0]}}
"""
MAIN = """\
#include <stdio.h>
#include "predict.h"
int main(void) {
    static char memory[1 << 16];
    float x[] = {5, 2}, y;
    predict_session *session = predict_open(memory, sizeof memory, NULL);
    predict_run(session, &(predict_inputs){x}, &(predict_outputs){&y});
    printf("%.9g", y);
}
"""
STATE = "trained.safetensors"
X = np.float32([[5, 2]])


@pytest.fixture(autouse=True)
def _trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.yaml").write_text(TRAIN)
    Path("predict.yaml").write_text(PREDICT)
    graphc("run", "train.yaml", "--runs", 5, "--state", STATE)


def expected(x=X):
    state = load_file(STATE)
    assert state["net.w"].all()
    return x @ state["net.w"] + state["net.b"]


def onnx_result(model):
    return onnxruntime.InferenceSession(model).run(None, {"x": X})[0]


@pytest.mark.parametrize("source", ["predict.yaml", "predict.gcir"])
def test_onnx_has_the_trained_weights(source):
    graphc("build", "predict.yaml", "-o", "predict.gcir")
    assert graphc("export", source, "--state", STATE).status == 0
    np.testing.assert_allclose(onnx_result("predict.onnx"), expected(), 1e-6)
    assert [x.name for x in onnx.load("predict.onnx").graph.input] == ["x"]
    graphc("export", source)
    assert onnx_result("predict.onnx") == [0]


def test_training_goes_on_from_the_state():
    assert graphc("export", "train.yaml", "--state", STATE).status == 0
    model, state = onnx.load("train.onnx").graph, load_file(STATE)
    held = {x.name: onnx.numpy_helper.to_array(x).tolist() for x in model.initializer}
    assert {x.name: held[x.name] for x in model.input} == {k: x.tolist() for k, x in state.items()}


def test_so_has_a_model_for_the_ipu():
    assert graphc("export", "predict.yaml", "--target", "ipu", "--state", STATE).status == 0
    assert load_file(STATE)["net.w"].tobytes() in Path("predict.onnx").read_bytes()


def test_c_has_them():
    options = "--target", "c", "--with-tests", "--vectors", "none"
    assert graphc("export", "predict.yaml", "--state", STATE, *options, "-o", "c").status == 0
    Path("c/main.c").write_text(MAIN)
    script = "make test CFLAGS=-O0 && cc main.c predict.c -lm && ./a.out"
    printed = subprocess.check_output(script, shell=True, cwd="c", text=True)
    assert "untrained, from the state\n2 passed, 0 failed" in printed
    np.testing.assert_allclose(float(printed.split()[-1]), expected()[0], 1e-6)


@pytest.mark.parametrize("freeze", [False, True])
def test_every_use_of_the_program_starts_from_the_state(freeze):
    untrained = load("predict.yaml")
    program, rows = untrained.with_state(STATE, freeze=freeze), np.float32([[1, 2], [3, 4]])
    assert bool(program.variables) != freeze
    program.save("trained.gcir")
    for runner in program, program.session(), program.debug("y"), load("trained.gcir"):
        np.testing.assert_allclose(runner.run({"x": X})["y"], expected(), 1e-6)
    np.testing.assert_allclose(program.run({"x": rows})["y"], expected(rows), 1e-6)
    assert untrained.run({"x": X})["y"] == [0]


def test_a_session_of_replicas_serves_one():
    session = load("train.yaml", {"replicas": 2}).session()
    for _ in range(5):
        session.run()
    model = load("predict.yaml").with_state(session.variables).to_onnx()
    np.testing.assert_allclose(onnx_result(model.SerializeToString()), expected(), 1e-6)
    session.variables["net.b"] = [1, 2]
    with pytest.raises(InputError, match=r"replicas differ in `net\.b`"):
        load("predict.yaml").with_state(session.variables)


def test_a_sharded_variable_keeps_its_rows():
    program = loads("{graphc: 1, target: {replicas: 2}, variables: {v: replica_index()}}")
    assert program.with_state({"v": [5, 7]}).session().variables["v"].tolist() == [5, 7]


def test_the_rows_of_a_sharded_variable_are_exported():
    spec = "{graphc: 1, target: {replicas: 2}, variables: {v: replica_index()}, outputs: {y: -v}}"
    model = loads(spec).with_state({"v": [5, 7]}).to_onnx()
    onnx.checker.check_model(model, full_check=True)
    [rows] = model.graph.initializer
    assert (rows.name, onnx.numpy_helper.to_array(rows).tolist()) == ("v.initial", [5, 7])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("net.b", "net.bias", "lacks `net.bias`"),
        ("net.b: 0.0", "net.b: [0.0]", "`net.b` must be f32[1], but has the shape []"),
        ("variables:", "constants:", "holds `net."),
        ("  net.b: 0.0", "constants:\n  net.b: 0.0", "holds `net.b`"),
        ("  net.b: 0.0", "nodes:\n  net.b: cast(0, f32)", "holds `net.b`"),
    ],
)
def test_no_weight_is_left_untrained(old, new, words):
    Path("predict.yaml").write_text(PREDICT.replace(old, new))
    before = files_in(".")
    assert words in failure(1, "export", "predict.yaml", "--state", STATE)
    assert files_in(".") == before


def test_a_constant_may_hold_the_trained_value_already():
    constant = f"constants:\n  net.b: {{file: {STATE}, key: net.b}}"
    program = loads(PREDICT.replace("  net.b: 0.0", constant)).with_state(STATE)
    np.testing.assert_allclose(program.run({"x": X})["y"], expected(), 1e-6)


def test_a_program_without_variables_is_refused():
    with pytest.raises(InputError, match="no variables"):
        loads("{graphc: 1, outputs: {y: 1}}").with_state(STATE)


def test_one_more_axis_is_not_taken_for_replicas():
    save_file({"net.w": np.ones((2, 2), np.float32), "net.b": np.ones((), np.float32)}, STATE)
    assert "has the shape [2, 2]" in failure(1, "export", "predict.yaml", "--state", STATE)


def test_the_state_must_be_whole_and_is_not_replaced():
    assert "no such file" in failure(1, "export", "predict.yaml", "--state", "absent")
    assert "would overwrite" in failure(2, "export", "predict.yaml", "--state", STATE, "-o", STATE)
    contents = Path(STATE).read_bytes()
    Path(STATE).write_bytes(contents[:-1] + bytes([contents[-1] ^ 1]))
    assert "checksum" in failure(1, "export", "predict.yaml", "--state", STATE)


def test_a_dash_is_standard_output():
    before = files_in(".")
    command = [*COMMAND, "export", "predict.yaml", "--state", STATE, "-o", "-"]
    model = subprocess.run(command, capture_output=True, check=True).stdout
    np.testing.assert_allclose(onnx_result(model), expected(), rtol=1e-6)
    assert "a folder" in failure(2, "export", "predict.yaml", "--target", "c", "-o", "-")
    assert "--target c" in failure(2, "export", "predict.yaml", "-o", "predict.c")
    assert files_in(".") == before
