"""What training needs in narrow dtypes, in the tails of activations, and with padding."""

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import expit, log_softmax, softmax

import graphc
from graphc_schema.types import DType

BACKENDS = ["numpy", "interpreter", "native", "onnxruntime"]
OPTIM = {"graphc": 1, "imports": {"optim": "std:optim"}}


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_adam_takes_whole_steps_in_half_precision(dtype):
    """Under a constant gradient, each step of Adam is the learning rate."""
    loop = {
        "times": 3000,
        "carry": {"state": "optim.adam_init(g)", "moved": "g"},
        "nodes": {"new": "optim.adam(zeros_like(g), g, state, 0.125)"},
        "next": {"state": "new.state", "moved": "new.weights"},
    }
    spec = OPTIM | {"inputs": {"g": f"{dtype}[4]"}, "nodes": {"run": {"loop": loop}}}
    found = graphc.compile(spec | {"outputs": {"y": "run.moved"}}).run({"g": [0, 1e-4, 1, -300]})
    assert found["y"].dtype == DType.parse(dtype).numpy
    np.testing.assert_allclose(np.float64(found["y"]), [0, -0.125, -0.125, 0.125], rtol=2e-3)


def test_clipping_by_a_factor_that_f16_cannot_hold():
    outputs = {"y": "optim.clip_by_global_norm(g, 0.001)"}
    found = graphc.compile(OPTIM | {"inputs": {"g": "f16[2]"}, "outputs": outputs})
    np.testing.assert_allclose(found.run({"g": [30000, 40000]})["y"], [6e-4, 8e-4], rtol=1e-3)


def _bell(x):
    return expit(x) * expit(-x)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "rtol"), [("f32", 1e-5), ("f64", 1e-12)])
def test_slopes_keep_their_digits_in_both_tails(backend, dtype, rtol):
    x = np.array([-40, -18, -3, -0.25, 0.5, 3, 18, 40])
    expected = {
        "softplus": (expit(x), _bell(x)),
        "sigmoid": (_bell(x), -_bell(x) * np.tanh(x / 2)),
        "tanh": (np.cosh(x) ** -2, -2 * np.tanh(x) * np.cosh(x) ** -2),
        "silu": (expit(x) + x * _bell(x), _bell(x) * (2 - x * np.tanh(x / 2))),
    }
    nodes = {f"{f}_1": f"grad(sum({f}(x)), x)" for f in expected}
    nodes |= {f"{f}_2": f"grad(sum({f}_1), x)" for f in expected}
    spec = {"graphc": 1, "inputs": {"x": f"{dtype}[8]"}, "nodes": nodes, "outputs": list(nodes)}
    found = graphc.compile(spec).run({"x": x}, backend)
    for name, slopes in expected.items():
        for order, slope in enumerate(slopes, 1):
            np.testing.assert_allclose(found[f"{name}_{order}"], slope, rtol, err_msg=name)


def _loss(arguments, labels="i64"):
    return graphc.compile(
        {
            "graphc": 1,
            "inputs": {"logits": "f32[3, 200]", "labels": f"{labels}[3]"},
            "nodes": {"loss": f"cross_entropy(logits, labels{arguments})"},
            "outputs": {"loss": "loss", "slope": "grad(loss, logits)"},
        }
    )


LOGITS = np.random.default_rng(0).normal(size=(3, 200))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("ignore", "dtype"), [(-100, "i64"), (255, "u8"), (0, "i32")])
def test_ignored_rows_count_for_nothing(backend, ignore, dtype):
    logits = LOGITS.copy()
    logits[1] = np.nan
    feeds = {"logits": logits, "labels": [5, ignore, 7]}
    found = _loss(f", ignore={ignore}", dtype).run(feeds, backend)
    slope = softmax(LOGITS, axis=1) - np.eye(200)[[5, 0, 7]]
    slope[1] = 0
    np.testing.assert_allclose(found["loss"], -log_softmax(LOGITS, 1)[[0, 2], [5, 7]].mean(), 1e-6)
    np.testing.assert_allclose(found["slope"], slope / 2, 1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("arguments", ["", ", ignore=-1"])
def test_a_negative_label_stops_the_run(backend, arguments):
    with pytest.raises(graphc.RunError, match="ignore=-100") as caught:
        _loss(arguments).run({"logits": LOGITS, "labels": [5, -100, 7]}, backend)
    assert [found.code for found in caught.value.diagnostics] == ["G0806"]


STAGED = """\
graphc: 1
imports: {nn: "std:nn", optim: "std:optim"}
target: {ipus: 2}
inputs: {x: "f32[1]"}
constants: {layer.weight: [[2.0]], layer.bias: [0.0]}
nodes:
  h: {expr: "nn.dense(x, layer)", place: {ipu: 0, pipeline_stage: FIRST}}
  y: {expr: "nn.dense(h, layer)", place: {ipu: 1, pipeline_stage: 1}}
  new: {expr: "layer - grad(loss, layer)", place: {ipu: 0, pipeline_stage: FIRST}}
  loss: sum(y)
outputs: [new]
"""


def test_a_stage_updates_its_own_weights():
    found = graphc.loads(STAGED.replace("FIRST", "0")).run({"x": [3]})
    assert (found["new.weight"], found["new.bias"]) == (2 - 2 * 2 * 3, -3)


def test_stages_out_of_order_are_shown_at_the_users_lines():
    with pytest.raises(graphc.SpecError) as caught:
        graphc.loads(STAGED.replace("FIRST", "2"))
    [error] = caught.value.diagnostics
    assert (error.code, error.file, error.line) == ("G0431", "<text>", 8)
    assert "the value is computed at <text>:7:14" in error.notes


def test_a_run_that_stops_in_the_library_names_the_users_line():
    program = graphc.loads(
        "graphc: 1\nimports: {optim: 'std:optim'}\ninputs: {w: f32}\n"
        "outputs: {y: 'optim.clip_by_global_norm(w, 1)'}"
    )
    with pytest.raises(graphc.RunError) as caught:
        program.debug(check_nan=True).run({"w": 1e30})
    assert (caught.value.diagnostics[0].file, caught.value.diagnostics[0].line) == ("<text>", 4)


@pytest.mark.parametrize(
    ("code", "node"),
    [
        ("G1207", "{expr: 'nn.dense(h, layer)', place: {ipu: 1, pipeline_stage: 0}}"),
        (
            "G1301",
            "'nn.attention(h * ones([20000, 1]), h * ones([20000, 1]), h * ones([20000, 1]))'",
        ),
        ("G1201", "\"nn.dense_init(cast(h[0], i32), 1, 1, dtype='f64')\""),
    ],
)
def test_what_the_ipu_refuses_in_the_library_is_shown_at_the_users_line(code, node, tmp_path):
    head = STAGED.replace("FIRST", "0").partition("  y: ")[0]
    (path := tmp_path / "spec.yaml").write_text(f"{head}  y: {node}\noutputs: [y]")
    errors = [found for found in graphc.check(path, target="ipu") if found.severity == "error"]
    assert {(error.code, error.file, error.line) for error in errors} == {(code, str(path), 8)}


def test_a_state_with_moments_in_f16_still_opens(tmp_path):
    stored = {"w": np.float16([1]), "adam.m": np.float16([0.1]), "adam.v": np.float16([0.2])}
    save_file(stored | {"adam.step": np.array(3, np.int32)}, tmp_path / "state")
    variables = {"w": {"type": "f16[1]", "value": 0}, "adam": "optim.adam_init(w)"}
    session = graphc.compile(OPTIM | {"variables": variables, "outputs": ["w"]}).session()
    session.load_state(tmp_path / "state")
    np.testing.assert_array_equal(
        session.variables["adam.v"], np.float32(stored["adam.v"]), strict=True
    )
