"""Weights keep their nesting, and repeated layers become one graph."""

from itertools import pairwise
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
import yaml
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.onnx_import.models import (
    assert_matches_runtime,
    assert_same,
    parsed,
    random_feeds,
    run_on_onnxruntime,
)

WIDTH = 3


class Network:
    """Writes nodes as an exporter does. `style` is `legacy` or `dynamo`, PyTorch's two, or
    `nameless`."""

    def __init__(self, style):
        self.style, self.nodes, self.stored = style, [], {}
        self.random = np.random.default_rng(2)

    def weight(self, name, *shape, folded=False):
        if folded or self.style == "nameless":
            stem = {"legacy": "onnx::MatMul_", "dynamo": "val_", "nameless": ""}[self.style]
            name = f"{stem}{len(self.stored)}"
        self.stored[name] = self.random.normal(size=shape).astype(np.float32) / 2
        return name

    def node(self, module, op, *inputs, **attributes):
        node = onnx.helper.make_node(op, inputs, [f"out_{len(self.nodes)}"], **attributes)
        if self.style == "legacy":
            node.name = f"/{module.replace('.', '/').replace('layers/', 'layers.')}/{op}"
        elif self.style == "dynamo":
            node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", module, op]))
        self.nodes.append(node)
        return node.output[0]

    def dense(self, module, x):
        weight = self.weight(f"{module}.weight", WIDTH, WIDTH, folded=True)
        product = self.node(module, "MatMul", x, weight)
        return self.node(module, "Add", product, self.weight(f"{module}.bias", WIDTH))

    def block(self, module, x, gate, activation="Tanh", **attributes):
        """Gives its result, and the value in its middle."""
        hidden = self.node(module, activation, self.dense(f"{module}.up", x), **attributes)
        gated = self.node(module, "Mul", hidden, gate)
        return self.node(module, "Add", x, self.dense(f"{module}.down", gated)), hidden

    def model(self, *outputs):
        model = parsed(f"g (float[batch, {WIDTH}] x, float[batch, 1] mask) => () {{}}")
        model.graph.node.extend(self.nodes)
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
        for name, array in self.stored.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return model


def stack(style, blocks=({}, {}, {}), shown=()):
    """The gate is computed in the first block for them all, as an optimiser leaves it."""
    net = Network(style)
    x, inner = net.dense("stem", "x"), []
    gate = net.node("layers.0", "Sigmoid", "mask")
    for number, how in enumerate(blocks):
        x, hidden = net.block(f"layers.{number}", x, gate, **how)
        inner.append(hidden)
    features = net.node("pool", "Softsign", x)
    return net.model(net.dense("head", features), *(inner[number] for number in shown))


def written(model):
    """The spec that `graphc import` writes, once it has given ONNX Runtime's results."""
    onnx.save(model, "m.onnx")
    result = CliRunner().invoke(main, ["import", "m.onnx", "--force"])
    assert result.exit_code == 0, result.output
    feeds = random_feeds(model, batch=4)
    assert_same(model, graphc.load("m.yaml").run(feeds), run_on_onnxruntime(model, feeds))
    return yaml.safe_load(Path("m.yaml").read_text())


def calls_in(spec):
    texts = [text for text in spec["nodes"].values() if isinstance(text, str)]
    return [text for text in texts if text.partition("(")[0] in spec.get("graphs", ())]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("style", "record"), [("legacy", "layers"), ("dynamo", "layers"), ("nameless", "block")]
)
def test_like_layers_are_one_graph_with_a_record_for_each_call(style, record):
    spec = written(stack(style))
    assert list(spec["graphs"]) == [record]
    assert spec["graphs"][record]["inputs"] == ["x", "mask", "w"]
    last_arguments = [call.rpartition(", ")[2] for call in calls_in(spec)]
    assert last_arguments == [f"weights.{record}[{number}])" for number in range(3)]


@pytest.mark.parametrize("style", ["legacy", "nameless"])
@pytest.mark.parametrize(
    "odd", [{"activation": "Sigmoid"}, {"activation": "LeakyRelu", "alpha": 0.25}], ids=str
)
def test_a_layer_that_computes_something_else_stays_apart(style, odd):
    usual = {"activation": "LeakyRelu", "alpha": 0.5}
    assert len(calls_in(written(stack(style, [usual, odd, usual])))) == 2


@pytest.mark.parametrize("style", ["dynamo", "nameless"])
def test_a_value_inside_some_layers_can_be_an_output(style):
    assert len(calls_in(written(stack(style, shown=[0, 2])))) == 3


def test_layers_may_differ_in_what_they_read_and_share_weights():
    net = Network("legacy")
    x = net.dense("stem", "x")
    for number, gate in enumerate(["mask", x, net.weight("gain", WIDTH)]):
        x, _ = net.block(f"layers.{number}", x, gate)
    for node in net.nodes:
        node.input[:] = [name.replace("layers.2.up", "layers.0.up") for name in node.input]
    assert len(calls_in(written(net.model(x)))) == 3


def test_weights_that_are_inputs_are_passed_to_the_layers_too():
    model = stack("legacy")
    for tensor in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
    assert len(calls_in(written(model))) == 3


def test_a_branch_can_read_a_layers_result():
    model = stack("legacy")
    [middle] = (node.output[0] for node in model.graph.node if node.name == "/layers.1/Add")
    extra = parsed(f"""g () => () {{ total = ReduceSum<keepdims=0>(x)  c = Cast<to=9>(total)
        z = If(c) <then_branch = t () => (a) {{ a = Neg({middle}) }},
                   else_branch = e () => (b) {{ b = Abs(x) }}> }}""")
    model.graph.node.extend(extra.graph.node)
    model.graph.output.add(name="z")
    assert len(calls_in(written(model))) == 3


def test_blocks_of_different_widths_are_one_graph_despite_biases_of_zeros():
    net, x = Network("dynamo"), "images"
    for number, widths in enumerate([(1, 9, 10), (10, 11, 12)]):
        for before, width in pairwise(widths):
            module, zeros = f"layers.{number}", np.zeros(width, np.float32)
            bias = net.node(module, "Constant", value=onnx.numpy_helper.from_array(zeros))
            x = net.node(module, "Conv", x, net.weight("", width, before, 1, folded=True), bias)
            x = net.node(module, "Sin", net.node(module, "Relu", x))
    model = net.model(x)
    model.graph.input.append(onnx.helper.make_tensor_value_info("images", 1, [2, 1, 3]))
    assert len(calls_in(written(model))) == 2


def random_step(net, module, choice, x, y):
    """Ops with lists, several results, graphs and sizes, which a copy of a layer must follow."""
    if choice < 3:
        return net.dense(f"{module}.fc{len(net.nodes)}" if choice else module, x)
    if choice < 6:
        return net.node(module, ["Add", "Sub", "Max"][choice - 3], x, y)
    if choice == 6:
        count = net.node(module, "Constant", value_ints=[WIDTH])
        values = net.node(module, "TopK", net.node(module, "Concat", x, y, axis=1), count)
        net.nodes[-1].output.append(f"{values}_at")
        return values
    if choice == 7:
        shape = net.node(module, "Shape", y)
        return net.node(module, "Expand", net.node(module, "ReduceMean", x), shape)
    if choice == 8:
        low = net.node(module, "Pair", x, y, domain="local")
        net.nodes[-1].output.append(f"{low}_high")
        return net.node(module, "Sub", f"{low}_high", low)
    return net.node(module, "Tanh", x)


def random_stack(seed):
    random = np.random.default_rng(seed)
    net = Network(["legacy", "dynamo", "nameless"][seed % 3])
    values, plan = ["x"] * 4, random.integers([10, 4], size=(7, 2))
    for number in range(4):
        own = random.permutation(plan) if random.random() < 0.2 else plan
        for choice, back in [(0, 0), *own]:
            module = f"layers.{number}"
            values.append(random_step(net, module, choice, values[-1], values[-1 - back]))
    for number, node in enumerate(net.nodes):
        node.name += f"_{number}" * bool(node.name)
    model = net.model(*{values[-1]: 0, str(random.choice(values[4:])): 0})
    pair = "Pair (a, b) => (p, q) { p = Min(a, b)  q = Add(a, b) }"
    header = '<domain: "local", opset_import: ["" : 21]>'
    model.functions.append(onnx.parser.parse_function(f"{header} {pair}"))
    return model


def test_random_stacks_keep_their_results():
    specs = [written(random_stack(seed)) for seed in range(9)]
    assert sum(bool({"layers", "block"} & spec.get("graphs", {}).keys()) for spec in specs) > 6


def with_names(*names):
    net, x = Network("dynamo"), "x"
    for name in names:
        x = net.node("", "Sin", net.node("", "Mul", x, net.weight(name, WIDTH)))
    return net.model(x)


@pytest.mark.parametrize(
    "fields",
    [
        {"c1.weight": "c1.weight", "layer.10.self.LayerNorm.bias": "layer.10.self.LayerNorm.bias"},
        {"0.weight": "0.weight", "scales.1": "scales.1", "net/dense/kernel:0": "net.dense.kernel"},
        {"a": "a_1", "a.b": "a.b_1", "a.b.c": "a.b.c", "p.0": "p.tensor_0", "p.0.w": "p.0.w"},
        {"in.lambda": "in_1.lambda_1", "fc.T": "fc.T_1", "f32.at": "f32_1.at_1"},
        {"a-b.w": "a_b.w", "a b.w": "a_b_1.w", "n.007": "n.tensor_007", "..": "tensor"},
        {"a..w": "a.w", "a.w": "a.w_1", "7": "tensor_7", "é.²": "e.tensor_2"},
    ],
    ids=["nested", "numbered", "prefixes", "reserved", "odd", "nearly equal"],
)
def test_names_nest(fields):
    model = with_names(*fields)
    written(model)
    constants = graphc.from_onnx(model).constants
    assert constants.keys() == {f"weights.{field}" for field in fields.values()}
    for tensor in model.graph.initializer:
        found = constants[f"weights.{fields[tensor.name]}"]
        np.testing.assert_array_equal(found, onnx.numpy_helper.to_array(tensor))


@pytest.mark.parametrize(
    ("node", "scopes", "sources", "field"),
    [
        ("/layer1/layer1.0/down/down.1/MatMul", None, None, "layer1.0.down.1.weight"),
        ("node_3", "['', 'fc', 'fc.0', 'linear']", None, "fc.0.weight"),
        ("node_3", "['', 'fc', 'linear']", "['fc.in_weight', 'val_2']", "fc.in_weight"),
        ("/gain/MatMul", None, None, "gain.weight_folded"),
        ("MatMul_3", None, None, "val_1"),
    ],
)
def test_a_generated_name_gives_way_to_the_module(node, scopes, sources, field):
    model = parsed("""g (float[2] x) => (y) <float[2, 2] val_1 = {1, 2, 3, 4}, float[2] s = {1, 2}>
        { p = MatMul(x, val_1)  y = Mul(p, s) }""")
    model.graph.node[0].name = node
    model.graph.initializer[1].name = model.graph.node[1].input[1] = "gain.weight"
    if scopes:
        model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    if sources:
        value = model.graph.value_info.add(name="val_1")
        value.metadata_props.add(key="pkg.onnxscript.optimizer.folded_from", value=sources)
    assert graphc.from_onnx(model).constants.keys() == {f"weights.{field}", "weights.gain.weight"}
    assert_matches_runtime(model)


def test_the_parts_of_a_quantised_weight_go_to_its_module():
    model = parsed(f"""g (uint8[1, 1] x) => (y) <int8[1, 17] val_1_quantized = {{{"3, " * 16} 4}}>
        {{ y = MatMulInteger(x, val_1_quantized) }}""")
    model.graph.node[0].name = "/fc/MatMul_quant"
    [name] = graphc.from_onnx(model).constants
    assert name.endswith(".fc.weight_quantized")


TUNING = """
graphc: 1
imports: {m: FILE, optim: "std:optim"}
sizes: [batch]
inputs: {x: "f32[batch, 3]", mask: "f32[batch, 1]"}
variables:
  layers: m.weights.layers
  head: ones([3])
  state: optim.sgd_init(record(layers=layers, head=head))
nodes:
  features: m(x, mask, weights=replace(m.weights, layers=layers), outputs="pool")
  loss: sum(square(features @ head - 1))
  trained: record(layers=layers, head=head)
  new: optim.sgd(trained, grad(loss, trained), state, 0.05)
updates: {layers: new.weights.layers, head: new.weights.head, state: new.state}
outputs: [loss]
"""


@pytest.mark.parametrize("file", ["m.onnx", "m.yaml"])
def test_fine_tuning_under_a_new_head_follows_jax(file):
    model = stack("legacy")
    written(model)
    feeds = random_feeds(model, batch=5)
    arrays = map(onnx.numpy_helper.to_array, model.graph.initializer)
    modules = ["stem", *(f"layers.{n}.{part}" for n in range(3) for part in ("up", "down"))]
    start = {
        f"{module}.{field}": next(arrays) for module in modules for field in ("weight", "bias")
    }

    def loss(trained):
        def dense(module, x):
            return x @ (start | trained)[f"{module}.weight"] + (start | trained)[f"{module}.bias"]

        x = dense("stem", feeds["x"])
        for n in range(3):
            hidden = jax.numpy.tanh(dense(f"layers.{n}.up", x)) * jax.nn.sigmoid(feeds["mask"])
            x += dense(f"layers.{n}.down", hidden)
        return ((jax.nn.soft_sign(x) @ trained["head"] - 1) ** 2).sum()

    expected = {name: x for name, x in start.items() if name.startswith("layers")}
    expected["head"], slopes_at = np.ones(3, np.float32), jax.jit(jax.grad(loss))
    session = graphc.loads(TUNING.replace("FILE", file)).session()
    for _ in range(3):
        session.run(feeds)
        slopes = slopes_at(expected)
        expected = {name: x - 0.05 * np.asarray(slopes[name]) for name, x in expected.items()}
    for name, array in expected.items():
        np.testing.assert_allclose(session.variables[name], array, 1e-4, 1e-5, err_msg=name)
