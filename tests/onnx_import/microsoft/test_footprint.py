"""Quantised weights stay so in the weight file, in the `.gcir` file and in a session."""

import gc
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.onnx_import.microsoft.nodes import fed, model_of, scales, values
from tests.onnx_import.models import run_on_onnxruntime

N = 1024
X, BYTES = fed(2, N), values(N, N, dtype="uint8")
HALVES = BYTES[:, : N // 2]


def behind_dequantize(*inputs, **attributes):
    model = model_of("DequantizeLinear", *inputs, domain="", **attributes)
    model.graph.node[0].output[0] = "w"
    model.graph.node.append(onnx.helper.make_node("MatMul", ["x", "w"], ["y0"]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("x", 1, X.dims))
    return model


MODELS = {
    "int8": lambda: behind_dequantize(BYTES.view("i1"), scales(N)),
    "int4 in ragged blocks": lambda: behind_dequantize(
        (BYTES >> 4).astype(ml_dtypes.uint4), scales(11, N), axis=0, block_size=100
    ),
    "dynamic": lambda: model_of("DynamicQuantizeMatMul", X, BYTES, scales(), np.uint8(128)),
    "n bits": lambda: model_of(
        "MatMulNBits", X, HALVES.reshape(N, -1, 16), scales(N, 32), K=N, N=N, block_size=32
    ),
    "bnb4": lambda: model_of(
        "MatMulBnb4", X, HALVES.ravel(), scales(16 * N), K=N, N=N, block_size=64, quant_type=1
    ),
}


def held_by_session(path, backend, feeds):
    """The bytes of the arrays that are alive after a run, and its results."""
    tracemalloc.start()
    try:
        session = graphc.load(path).session(backend)
        results = session.run(feeds)
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
        return sum(x.size for x in traces if x.domain == np.lib.tracemalloc_domain), results
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", MODELS)
def test_imported_weights(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model := MODELS[name](), "m.onnx")
    room = 1.1 * model.ByteSize()
    assert CliRunner().invoke(main, ["import", "m.onnx", "-o", "m.yaml"]).exit_code == 0
    graphc.load("m.yaml").save("m.gcir")
    assert (tmp_path / "m.safetensors").stat().st_size < room
    assert (tmp_path / "m.gcir").stat().st_size < room
    feeds = {model.graph.input[0].name: values(*X.dims)}
    held, results = held_by_session("m.gcir", "numpy", feeds)
    assert room / 2 < held < room
    np.testing.assert_allclose(results["y0"], run_on_onnxruntime(model, feeds)[0], atol=1e-3)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_weights_quantised_in_a_spec(backend, tmp_path):
    """On `native`, the layers share the scratch space for one matrix of floats."""
    layers, result = values(12, 256, 256) / 16, "x"
    np.savez(tmp_path / "w.npz", **{f"w{at}": w for at, w in enumerate(layers)})
    constants = {"real": {"file": str(tmp_path / "w.npz")}}
    for at in range(len(layers)):
        constants[f"w{at}"] = f"quantize(real.w{at}, bits=4, block=32)"
        result = f"tanh({result} @ {WEIGHT.replace('w.', f'w{at}.')}.T)"
    spec = {"graphc": 1, "inputs": {"x": "f32[2, 256]"}, "constants": constants}
    graphc.compile(spec | {"outputs": {"y": result}}).save(path := tmp_path / "m.gcir")
    assert path.stat().st_size < layers.nbytes / 5
    assert held_by_session(path, backend, {"x": values(2, 256)})[0] < layers.nbytes / 3


def quantised_by_hand(w, **sections):
    constants = {"real": w, "w": "quantize(real, bits=4, block=32)"}
    return graphc.compile(
        {"graphc": 1, "inputs": {"x": "f32[256]"}, "constants": constants} | sections
    )


WEIGHT = "dequantize(w.q, w.scale, w.zero, bits=4, block=32)"


def test_a_loop_dequantises_in_each_trip(tmp_path):
    loop = {"times": 3, "carry": {"h": "x"}, "next": {"h": f"tanh({WEIGHT} @ h)"}}
    program = quantised_by_hand(values(256, 256), nodes={"run": {"loop": loop}}, outputs=["run"])
    [site] = program.ir.main.sites
    assert "dequantize" in [op.definition.name for op in site.body.ops]


def test_gradients_reach_the_input_and_the_scales():
    outputs = {"w": WEIGHT, "scale": "w.scale", "d": "grad(loss, record(x=x, scale=w.scale))"}
    x, real = values(256), values(8, 256)
    found = quantised_by_hand(real, nodes={"loss": f"sum({WEIGHT} @ x)"}, outputs=outputs).run(
        {"x": x}
    )
    w, scale = found["w"], found["scale"]
    assert (abs(w - real) <= 0.5001 * scale.repeat(32, 1)).all()
    np.testing.assert_allclose(found["d.x"], w.sum(0), atol=1e-5)
    np.testing.assert_allclose(
        found["d.scale"], (w * x).reshape(8, 8, 32).sum(2) / scale, atol=1e-4
    )
