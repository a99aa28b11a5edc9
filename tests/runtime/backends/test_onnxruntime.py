"""What is particular to the back end `onnxruntime`: providers, stopping, and checks as values."""

import _thread
import threading
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import onnxruntime
import pytest

import graphc
from graphc_runtime.transforms.checks import Checked
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.verifier import verify
from tests.cli import harness
from tests.runtime.programs import ACCUMULATOR, FOR_EVER, identity, refusal, values_of

CUDA = "CUDAExecutionProvider"


@pytest.mark.parametrize("providers", [None, ["cpu"], ("CPU", "CPUExecutionProvider")])
def test_names_of_the_cpu(providers):
    found = graphc.loads(ACCUMULATOR).run({"trips": 3}, "onnxruntime", providers=providers)
    assert values_of(found) == {"before": [0, 0], "after": [3, 6], "quotient": 3}


@pytest.mark.parametrize(
    ("backend", "options", "code", "words"),
    [
        ("onnxruntime", {"providers": ["cdua"]}, "G0824", "did you mean `cuda`"),
        ("onnxruntime", {"providers": ["vitisai", "cpu"]}, "G0824", "lacks this execution"),
        ("onnxruntime", {"providers": "cpu"}, "G0823", "a list of names"),
        ("onnxruntime", {"providers": []}, "G0823", "a list of names"),
        ("onnxruntime", {"provider": ["cpu"]}, "G0823", "did you mean `providers`"),
        ("numpy", {"providers": ["cpu"]}, "G0823", "belongs to the back end `onnxruntime`"),
    ],
)
def test_wrong_options(backend, options, code, words):
    program = graphc.loads(ACCUMULATOR)
    program.run(backend=backend)
    for start in (program.run, program.session):
        diagnostic = refusal(graphc.BackendError, start, backend=backend, **options)
        assert diagnostic.code == code
        assert words in str(diagnostic)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("providers", [["cuda"], ["cuda", "cpu"]])
def test_a_provider_that_does_not_start_is_not_replaced_by_the_cpu(providers, monkeypatch):
    if CUDA in onnxruntime.get_available_providers():
        pytest.skip("this build has CUDA, which may start")
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: [CUDA, "CPUExecutionProvider"]
    )
    start = graphc.loads(ACCUMULATOR).session
    diagnostic = refusal(graphc.BackendError, start, "onnxruntime", providers=providers)
    assert diagnostic.code == "G0824"
    assert "start" in diagnostic.message


def test_cuda_is_asked_for_full_precision(monkeypatch):
    start = mock.Mock(side_effect=RuntimeError("no device"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", start)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    session = graphc.loads(ACCUMULATOR).session
    refusal(graphc.BackendError, session, "onnxruntime", providers=["cuda"])
    assert start.call_args.args[2:] == ([CUDA], [{"use_tf32": "0"}])


@pytest.mark.parametrize("command", ["run", "test"])
def test_provider_on_the_command_line(command, tmp_path):
    spec = Path(tmp_path, "spec.yaml")
    spec.write_text("graphc: 1\noutputs: {y: 1}\ntests: [{name: one, expect: {y: 1}}]\n")
    arguments = command, spec, "--backend", "onnxruntime", "--provider", "cpu"
    assert harness.graphc(*arguments).status == 0
    assert "G0824" in harness.failure(3, *arguments, "--provider", "vitisai")
    assert "G0823" in harness.failure(3, command, spec, "--provider", "cpu")


def test_a_timeout_stops_an_endless_loop():
    session = graphc.loads(ACCUMULATOR).session("onnxruntime")
    assert refusal(graphc.RunError, session.run, FOR_EVER, timeout=0.05).code == "G0810"
    assert session.run()["after"].tolist() == [1, 2]


def test_an_interrupt_stops_an_endless_loop():
    session = graphc.loads(ACCUMULATOR).session("onnxruntime")
    threads = set(threading.enumerate())
    timer = threading.Timer(0.2, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        session.run(FOR_EVER)
    timer.join()
    assert set(threading.enumerate()) <= threads
    assert session.run()["after"].tolist() == [1, 2]


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 400)])
def test_bf16_inputs_weights_and_outputs(shape):
    x = np.random.default_rng(0).normal(size=shape[::-1]).astype(ml_dtypes.bfloat16).T
    spec = {"inputs": {"x": f"bf16{list(shape)}"}, "constants": {"w": x}}
    program = graphc.compile({"graphc": 1, **spec, "outputs": {"y": "x + w", "x": "x", "w": "w"}})
    found = program.run({"x": x}, "onnxruntime")
    for label, expected in {"y": x + x, "x": x, "w": x}.items():
        np.testing.assert_array_equal(found[label], expected, strict=True)


def test_an_output_is_not_its_input():
    x = np.arange(3.0)
    assert not np.shares_memory(identity("f64[3]").run({"x": x}, "onnxruntime")["x"], x)


def test_the_logarithm_of_a_small_sigmoid_is_finite():
    program = graphc.loads("graphc: 1\ninputs: {x: f32}\noutputs: {y: log(sigmoid(x))}")
    assert program.run({"x": -30.0}, "onnxruntime")["y"] == pytest.approx(-30)


def test_a_program_that_only_asserts():
    session = graphc.loads("graphc: 1\ninputs: {k: i64}\nassert: [k > 0]\noutputs: {}").session(
        "onnxruntime"
    )
    assert session.run({"k": 1}) == {}
    assert refusal(graphc.RunError, session.run, {"k": 0}).code == "G0801"


def test_a_tensor_too_large_for_memory():
    spec = "graphc: 1\ninputs: {x: f32}\noutputs: {y: 'cumsum(full([60000000000000], x))[-1]'}"
    assert refusal(graphc.RunError, graphc.loads(spec).run, {"x": 1}, "onnxruntime").code == "G0811"


GUARDED = """\
graphc: 1
inputs: {step: i64, i: "i8[3]", table: "i64[200]", start: u8}
graphs:
  count:
    inputs: [by]
    assert: [by > 0]
    nodes:
      run: {loop: {carry: {n: 0}, while: n < 10, next: {n: n + by}}}
    outputs: {n: run.n}
  checked:
    inputs: [a]
    outputs: {y: "sum(dynamic_slice(table, start, 4)) + a if a < 12 else sum(table[:3][i])"}
outputs:
  y: checked(count(step))
"""


@pytest.mark.parametrize(
    ("changes", "line", "message"),
    [
        ({"step": 0, "start": 255}, 6, "assertion failed: by > 0"),
        ({"start": 197}, 12, "a window of 4 from index 197 is out of range for a length of 200"),
        ({"step": 6, "i": [0, -4, 5]}, 12, "index -4 is out of range for a length of 3"),
    ],
)
def test_checks_as_values_need_no_onnx(changes, line, message):
    """The loop would never end after its guard has failed."""
    program = graphc.loads(GUARDED)
    checked = Checked(program.ir)
    verify(checked.ir)
    session = graphc.Program(checked.ir).session("interpreter")
    inputs = {"step": 1, "i": [9, 9, 9], "table": np.arange(200), "start": 196}
    assert checked.results_of(list(session.run(inputs).values())) == [sum(range(196, 200)) + 10]
    results = list(session.run(inputs | changes, timeout=60).values())
    found = refusal(Fault, checked.results_of, results)
    assert (found.line, found.message, len(found.notes)) == (line, message, 1)
    assert refusal(graphc.RunError, program.run, inputs | changes, "onnxruntime") == found
