"""`graphc import`, and `.onnx` files wherever a spec goes."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.onnx_import.models import parsed

W = np.arange(12, dtype=np.float32).reshape(3, 4)
X = np.array([[1, 2, 3], [0, 1, 0]], np.float32)
AWKWARD = [
    "gpu_0/data",
    "input.1",
    "0",
    "1e3",
    "if",
    "f32",
    "a: b # c",
    "ﬁ",
    "x-y",
    "{n}",
    "<<",
    "a\nb",
]


def dense(input_name="x", output_name="y"):
    model = parsed("dense (float[batch, 3] x) => (float[batch, 4] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = input_name
    graph.output[0].name = graph.node[0].output[0] = output_name
    return model


def graphc_command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(dense(), "dense.onnx")


def test_import_writes_a_readable_spec():
    assert graphc_command("import", "dense.onnx", "--set", "batch=2").exit_code == 0
    assert Path("dense.yaml").read_text() == (
        "graphc: 1\nname: dense\nparams:\n  batch: 2\ninputs:\n  - x: f32[batch, 3]\n"
        "constants:\n  weights:\n    file: dense.safetensors\n    key: weights\n"
        "outputs:\n  - y: x @ weights.w\n"
    )
    np.testing.assert_array_equal(graphc.load("dense.yaml").run({"x": X})["y"], X @ W)


@pytest.mark.parametrize("existing", ["dense.yaml", "dense.safetensors"])
def test_import_replaces_nothing_unasked(existing):
    Path(existing).write_text("mine")
    result = graphc_command("import", "dense.onnx")
    assert (result.exit_code, Path(existing).read_text()) == (1, "mine")
    assert len(list(Path().iterdir())) == 2
    assert graphc_command("import", "dense.onnx", "--force").exit_code == 0
    assert graphc.check("dense.yaml") == []


@pytest.mark.parametrize("suffix", ["yaml", "json"])
@pytest.mark.parametrize("name", AWKWARD)
def test_names_that_are_no_identifiers(name, suffix):
    onnx.save(dense(name, f"{name}:0"), "m.onnx")
    assert graphc_command("import", "m.onnx", "-o", f"out/m.{suffix}").exit_code == 0
    graphc.load(f"out/m.{suffix}", {"batch": 2}).save("m.gcir")
    for path in ("m.onnx", f"out/m.{suffix}", "m.gcir"):
        result = graphc_command("run", path, "-i", f"{name}={X.tolist()}", "--json")
        assert json.loads(result.stdout) == {f"{name}:0": (X @ W).tolist()}


def test_model_under_imports():
    Path("outer.yaml").write_text(
        "graphc: 1\nimports: {net: dense.onnx}\n"
        "inputs:\n  x: f32[2, "
        "3]\noutputs:\n  y: net(x) + net(x[:1])\n"
    )
    np.testing.assert_array_equal(graphc.load("outer.yaml").run({"x": X})["y"], (X + X[:1]) @ W)


def test_a_caller_with_sizes_must_keep_to_the_models_bounds():
    model = parsed("g (float[n] x) => (y) <int64 i = {2}> { y = Gather(x, i) }")
    onnx.save(model, "third.onnx")
    spec = {"graphc": 1, "imports": {"net": "third.onnx"}, "inputs": {"x": "f32[k]"}}
    spec["outputs"] = {"y": "net(x)"}
    assert graphc.compile(spec | {"sizes": {"k": {"min": 3}}}).run({"x": [4, 5, 6, 7]}) == {"y": 6}
    with pytest.raises(graphc.SpecError, match="fails for k = 1"):
        graphc.compile(spec | {"sizes": ["k"]})


def test_import_lists_the_sizes():
    assert graphc_command("import", "dense.onnx").stdout.endswith("batch: at least 0\n")
    for path in ("dense.onnx", "dense.yaml"):
        assert graphc.load(path).inputs["x"].shape == ("batch", 3)
        assert graphc.load(path, {"batch": 4}).inputs["x"].shape == (4, 3)


def test_freeze_from_the_command_line():
    onnx.save(parsed("g (float[n] x, int64[2] s) => (y) { y = Reshape(x, s) }"), "r.onnx")
    assert (
        graphc_command("import", "r.onnx", "--freeze", "s=[2, 3]", "--freeze", "n=6").exit_code == 0
    )
    assert str(graphc.load("r.yaml").outputs["y"]) == "f32[2, 3]"


def test_initializer_that_is_an_input_is_its_default_unless_it_decides_a_shape():
    model = parsed("""g (float[4] x, float b, int64[2] s) => (y)
        <float b = {1}, int64[2] s = {2, 2}> {
        t = Add(x, b)  y = Reshape(t, s) }""")
    program = graphc.compile(graphc.from_onnx(model))
    assert list(program.inputs) == ["x", "b"]
    assert program.run({"x": [0, 1, 2, 3]})["y"].tolist() == [[1, 2], [3, 4]]
    assert program.run({"x": [0, 1, 2, 3], "b": 0})["y"].tolist() == [[0, 1], [2, 3]]


def test_external_data():
    Path("big").mkdir()
    onnx.save(
        dense(), "big/m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    np.testing.assert_array_equal(graphc.load("big/m.onnx").run({"x": X})["y"], X @ W)
    model = onnx.load("big/m.onnx", load_external_data=False)
    with pytest.raises(graphc.SpecError, match="beside the model"):
        graphc.from_onnx(model)
    Path("big/m.data").write_bytes(b"short")
    assert [d.code for d in graphc.check("big/m.onnx")] == ["G0502"]
    Path("big/m.data").rename("m.data")
    assert [d.code for d in graphc.check("big/m.onnx")] == ["G0501"]
    Path("big/m.data").symlink_to("../m.data")
    assert [d.code for d in graphc.check("big/m.onnx", root="big")] == ["G0506"]
    model.graph.initializer[0].external_data[0].value = "../m.data"
    Path("big/m.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in graphc.check("big/m.onnx")[0].message


def test_without_the_onnx_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "the `onnx` extra" in str(graphc.check("dense.onnx")[0])


def sparse_model(indices):
    model = parsed("g () => (y) { y = Identity(w) }")
    parts = np.array([1, 2], np.float32), np.array(indices)
    tensors = map(onnx.numpy_helper.from_array, parts, ("w", "at"))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*tensors, [2, 2]))
    return model


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_initializer(indices):
    program = graphc.compile(graphc.from_onnx(sparse_model(indices)))
    assert program.run({})["y"].tolist() == [[0, 1], [2, 0]]


@pytest.mark.parametrize("indices", [[0, -1], [0, 4], [[0], [1]]])
def test_sparse_initializer_with_bad_positions(indices):
    with pytest.raises(graphc.SpecError, match="the tensor `w` is not valid"):
        graphc.from_onnx(sparse_model(indices))


def test_external_data_without_a_location(tmp_path):
    model = parsed("g () => (y) { y = Identity(w) }")
    model.graph.initializer.add(name="w", data_type=1, data_location=onnx.TensorProto.EXTERNAL)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(graphc.SpecError, match="does not say which file"):
        graphc.from_onnx(tmp_path / "m.onnx")
