"""The record `weights` holds what a person would train, and nothing else."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.onnx_import.models import (
    assert_matches_runtime,
    parsed,
    random_feeds,
    run_on_onnxruntime,
)


def model_of(nodes, initializers, functions="", inputs="float[2, 2] x", names=None):
    """`names` renames values to what ONNX's text form cannot spell."""
    text = f"g ({inputs}) => (y) <{initializers}> {{ {nodes} }}\n{functions}"
    model, names = parsed(text), names or {}
    for tensor in model.graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in model.graph.node:
        for values in node.input, node.output:
            values[:] = [names.get(name, name) for name in values]
    return model


def fields_of(model, record="weights"):
    names = (name.partition(".") for name in graphc.from_onnx(model).constants)
    return {field for own, _, field in names if own == record}


def import_for_editing(model):
    onnx.save(model, "m.onnx")
    result = CliRunner().invoke(main, ["import", "m.onnx"])
    assert result.exit_code == 0, result.output
    return yaml.safe_load(Path("m.yaml").read_text())


def gradients_of(model, feeds):
    """Of the sum of the squares of `y`, by the name of the weight."""
    spec = import_for_editing(model)
    [y] = spec["outputs"]
    spec["outputs"] = {"g": f"grad(sum(square({y if y == 'y' else y['y']})), weights)"}
    return {name.removeprefix("g."): g for name, g in graphc.compile(spec).run(feeds).items()}


def initializers_in(nodes, own=()):
    yield from own
    for graph in (item.g for node in nodes for item in node.attribute if item.HasField("g")):
        yield from initializers_in(graph.node, graph.initializer)


def finite_differences(model, feeds, name, step=2**-8):
    everywhere = [*model.graph.node, *(node for f in model.functions for node in f.node)]
    [tensor] = (t for t in initializers_in(everywhere, model.graph.initializer) if t.name == name)
    value = onnx.numpy_helper.to_array(tensor)

    def loss(array):
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(array, value.dtype), name))
        return np.square(run_on_onnxruntime(model, feeds)[0], dtype=np.float64).sum()

    nudges = step * np.eye(value.size).reshape(-1, *value.shape)
    slopes = [(loss(value + nudge) - loss(value - nudge)) / (2 * step) for nudge in nudges]
    loss(value)
    return np.reshape(slopes, value.shape)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


W = "float[2, 2] w = {1, -2, 0.5, 3}"
LOCAL = '<domain: "local", opset_import: ["" : 21]>'
NORM = """float[2] scale = {1, 2}, float[2] shift = {0, 0}, float[2] m = {1, -1},
    float[2] v = {2, 3}"""
TRAINED = {
    "a small layer": (
        model_of("y = Gemm<transB=1>(x, w, b)", f"{W}, float[2] b = {{0, 0}}"),
        "w b",
    ),
    "scalars": (
        model_of(
            "p = PRelu(x, slope)  q = Mul(p, gain)  y = Add(q, b)",
            "float slope = {0.25}, float gain = {1}, float[1] b = {0}",
        ),
        "slope gain b",
    ),
    "arithmetic on parameters alone": (
        model_of(
            "t = Transpose(w)  e = Exp(s)  u = Mul(t, e)  y = MatMul(x, u)",
            f"{W}, float s = {{0.5}}",
        ),
        "w s",
    ),
    "equal values": (
        model_of("p = Mul(x, a)  q = Tanh(p)  y = Mul(q, b)", "float[1] a = {1}, float[1] b = {1}"),
        "a b",
    ),
    "tied": (model_of("u = Identity(w)  p = MatMul(x, w)  y = MatMul(p, u)", W), "w"),
    "batch norm": (model_of("y = BatchNormalization(x, scale, shift, m, v)", NORM), "scale shift"),
    "recurrent": (
        model_of(
            "y = RNN<hidden_size=1>(x, w, r, b, , h)",
            """float[1, 1, 2] w = {0.5, -1}, float[1, 1, 1] r = {0.5}, float[1, 2] b = {0, 0.25},
            float[1, 1, 1] h = {0}""",
            inputs="float[3, 1, 2] x",
        ),
        "w r b",
    ),
    "in a loop": (
        model_of(
            """y = Loop(n, , x) <body = body (int64 i, bool c, float[2, 2] h) => (bool d, k)
            <float[2] b = {1, 2}> { d = Identity(c)  p = Mul(h, a)  k = Add(p, b) }>""",
            "int64 n = {2}, float a = {0.5}",
        ),
        "a b",
    ),
    "passed to a function": (
        model_of(
            "y = local.Norm(x, scale, shift, m, v)",
            NORM,
            f"{LOCAL} Norm (a, b, c, d, e) => (r) {{ r = BatchNormalization(a, b, c, d, e) }}",
        ),
        "scale shift",
    ),
    "in a function that is expanded twice": (
        model_of(
            "p = local.F(x, yes)  s = ReduceSum(p)  y = local.F(s, yes)",
            "bool yes = {1}",
            f"""{LOCAL} F (a, c) => (r) {{ r = If(c) <
                then_branch = t () => (u) <float k = {{0.5}}> {{ u = Mul(a, k) }},
                else_branch = e () => (w) {{ w = Neg(a) }}> }}""",
        ),
        "k",
    ),
    "also an input": (
        model_of(
            "y = Gemm(x, w, b)",
            f"{W}, float[2] b = {{1, 2}}",
            inputs="float[2, 2] x, float[2, 2] w",
        ),
        "w b",
    ),
}


@pytest.mark.parametrize(("model", "names"), TRAINED.values(), ids=TRAINED)
def test_each_parameter_gets_its_gradient(model, names):
    feeds = {"x": random_feeds(model)["x"]}
    found = gradients_of(model, feeds)
    assert found.keys() == set(names.split())
    for name, gradient in found.items():
        expected = finite_differences(model, feeds, name)
        np.testing.assert_allclose(gradient, expected, rtol=2e-3, atol=2e-3, err_msg=name)


UNTRAINED = {
    "exponent": ("a = Abs(h)  y = Pow(a, c)", "float c = {3}"),
    "bounds": ("y = Clip(h, c, d)", "float c = {0}, float d = {6}"),
    "epsilon": ("a = Abs(h)  b = Add(a, c)  y = Sqrt(b)", "float[1] c = {0.001}"),
    "threshold": ("a = Less(h, c)  y = Where(a, h, d)", "float[2] c = {0, 1}, float d = {-1}"),
    "quantiser": (
        "q = QuantizeLinear(x, c, z)  r = DequantizeLinear(q, c, z)  y = Add(h, r)",
        "float c = {0.1}, int8 z = {3}",
    ),
    "scales": ("y = Resize(h, , c)", "float[2] c = {1, 2}"),
    "mask": ("y = Add(h, c)", "float[2] c = {0, -10000}"),
    "statistic by name": ("y = Sub(h, running_mean)", "float[2] running_mean = {1, 2}"),
    "generated name": ("y = Div(h, val_7)", "float val_7 = {8}"),
    "indices": ("y = Gather(h, c)", "int64[2] c = {1, 0}"),
    "shape": (
        "s = Mul(c, c)  n = Cast<to=7>(s)  y = Reshape(h, n)",
        "float[2] c = {2, 1}",
    ),
    "constant node": ("c = Constant<value = float[2] {1, 2}>()  y = Mul(h, c)", "float c0 = {1}"),
}


@pytest.mark.parametrize(("nodes", "initializers"), UNTRAINED.values(), ids=UNTRAINED)
def test_what_is_not_trained_is_no_weight(nodes, initializers):
    model = model_of(f"h = MatMul(x, w)  {nodes}", f"{W}, {initializers}")
    assert fields_of(model) == {"w"}
    assert_matches_runtime(model)


def test_a_number_that_also_decides_a_shape_is_a_constant():
    model = model_of(
        "h = MatMul(x, w)  p = Mul(h, c)  n = Cast<to=7>(c)  y = Reshape(p, n)",
        f"{W}, float[1] c = {{4}}",
    )
    assert fields_of(model) == {"w"}
    assert_matches_runtime(model)


@pytest.mark.parametrize(
    ("name", "is_weight"),
    [
        ("net/scale/mul/ReadVariableOp:0", True),
        ("pool.p", True),
        ("onnx::Mul_31", True),
        ("net/dense/truediv/y:0", False),
        ("net/attention/Sqrt:0", False),
        ("/layer.0/Constant_2_output_0", False),
        ("norm.eps", False),
    ],
)
def test_scalars_as_exporters_name_them(name, is_weight):
    model = model_of("y = Mul(x, c)", "float c = {0.5}", names={"c": name})
    assert len(fields_of(model)) == is_weight


@pytest.mark.parametrize(
    "product",
    [
        "p = Mul(n, s)  y = Mul(p, half)",
        "p = Mul(n, half)  y = Mul(p, s)",
        "p = Mul(half, s)  y = Mul(n, p)",
    ],
)
def test_idioms_are_recognised_with_initializers_for_their_numbers(product):
    model = model_of(
        f"""mean = ReduceMean(x, last)  d = Sub(x, mean)  q = Pow(d, two)  v = ReduceMean(q, last)
        t = Add(v, tiny)  r = Sqrt(t)  u = Div(d, r)  k = Mul(u, scale)  n = Add(k, shift)
        z = Div(n, root)  e = Erf(z)  s = Add(e, one)  {product}""",
        """int64[1] last = {-1}, float two = {2}, float tiny = {1e-5}, float one = {1},
        float half = {0.5}, float root = {1.4142135}, float[2] scale = {1, 1},
        float[2] shift = {0, 0}""",
    )
    text = yaml.dump(import_for_editing(model))
    assert (text.count("layer_norm("), text.count("gelu(")) == (1, 1)
    assert fields_of(model) == {"scale", "shift"}
    assert_matches_runtime(model)


def test_what_torch_export_recorded_decides():
    model = model_of(
        "a = Add(x, pe)  b = Mul(a, val_1)  c = Add(b, val_2)  d = Abs(c)  y = Pow(d, p)",
        "float[2] pe = {1, 2}, float val_1 = {2}, float[2] val_2 = {3, 4}, float p = {3}",
    )
    model.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="p_p: PARAMETER target='p'\np_gain: PARAMETER target='gain'\n"
        "b_pe: BUFFER target='pe' persistent=True\nx: USER_INPUT\n",
    )
    for name, sources in ("val_1", "['gain', 'val_0']"), ("val_2", "['pe']"):
        value = model.graph.value_info.add(name=name)
        value.metadata_props.add(key="pkg.onnxscript.optimizer.folded_from", value=sources)
    assert fields_of(model) == {"p", "gain"}


def test_initializers_that_torchscript_merged_are_apart_again():
    model = model_of(
        """[Identity_0] v = Identity(scale)  [Identity_1] m = Identity(shift)
        [Identity_2] b = Identity(shift)
        n = BatchNormalization(x, scale, shift, m, v)  t = Tanh(n)  y = Add(t, b)""",
        "float[2] scale = {1, 1}, float[2] shift = {0, 0}",
    )
    model.producer_name = "pytorch"
    feeds = random_feeds(model)
    found, y = gradients_of(model, feeds), np.tanh(feeds["x"])
    slope = 2 * y * (1 - y**2)
    expected = {"b": 2 * y, "shift": slope, "scale": slope * feeds["x"]}
    assert found.keys() == expected.keys()
    for name, rows in expected.items():
        np.testing.assert_allclose(found[name], rows.sum(0), rtol=1e-3, err_msg=name)


def test_branches_keep_their_own_parameters_of_one_name():
    model = model_of(
        """y = If(c) <then_branch = g () => (t) <float k = {2}> { t = Mul(x, k) },
                      else_branch = g () => (e) <float k = {2}> { e = Add(x, k) }>""",
        "float unused = {0}",
        inputs="float[2] x, bool c",
    )
    assert fields_of(model) == {"k", "k_1"}


def test_a_parameter_that_is_an_input_can_still_be_fed():
    model, _ = TRAINED["also an input"]
    assert_matches_runtime(model)


@pytest.mark.parametrize("variance", ["v", "scale"], ids=["its own", "merged with the scale"])
def test_training_moves_the_weights_and_not_the_running_statistics(variance):
    model = model_of(
        f"y = BatchNormalization<epsilon=0.0>(x, scale, shift, m, {variance})",
        ", ".join(
            f"float[12] {name} = {{{', '.join([str(number)] * 12)}}}"
            for name, number in {"scale": 4, "shift": 0, "m": 1, "v": 4}.items()
        ),
        inputs="float[2, 12] x",
    )
    spec = import_for_editing(model)
    spec["imports"] = {"optim": "std:optim"}
    spec["variables"] = {"weights": spec["constants"].pop("weights")}
    spec["nodes"] = {
        "y": spec["outputs"][0]["y"],
        "step": "optim.sgd(weights, grad(sum(y), weights), optim.sgd_init(weights), 0.5)",
    }
    spec |= {"updates": {"weights": "step.weights"}, "outputs": ["y"]}
    x = random_feeds(model)["x"]
    session, normal = graphc.compile(spec).session(), (x - 1) / 2
    session.run({"x": x})
    assert set(session.variables) == {"weights.scale", "weights.shift"}
    expected = normal * (4 - 0.5 * normal.sum(0)) - 1
    np.testing.assert_allclose(session.run({"x": x})["y"], expected, rtol=1e-5, atol=1e-6)
