"""The interface and the structure of exported models."""

import random

import numpy as np
import onnx
import pytest

import graphc
from graphc.ir import Ir, TensorInfo
from graphc_runtime.backends.onnx.interface import INTERFACE_KEY, Interface, read_interface
from tests.runtime.backends.onnx.support import loaded, run, run_exported
from tests.runtime.backends.random_specs import random_case
from tests.runtime.programs import values_of


def built(**spec):
    return graphc.compile({"graphc": 1, **spec})


def names(values):
    return [value.name for value in values]


def test_inputs_variables_and_labels():
    model = built(
        inputs=[{"x": "i64"}, {"step": {"type": "i64", "default": 10}}],
        variables={"count": 1, "fixed": 100},
        updates={"count": "count + step"},
        outputs=[{"x": "x + fixed"}, {"x_1": "7"}, "fixed", {"count.next": "x"}, {"same": "x"}],
    ).to_onnx()
    assert names(model.graph.input) == ["x", "step", "count", "fixed"]
    assert read_interface(model) == Interface(
        {"x_2": "x"}, {"count": "count.next_1", "fixed": None}
    )
    session = loaded(model)
    assert list(values_of(run(session, {"x": 5})).items()) == [
        ("x_2", 105),
        ("x_1", 7),
        ("fixed", 100),
        ("count.next", 5),
        ("same", 5),
        ("count.next_1", 11),
    ]
    assert run(session, {"x": 5, "step": 2, "count": 11})["count.next_1"] == 13


def test_a_plain_model_has_no_metadata_and_keeps_the_specs_names():
    model = built(
        inputs={"x": "f32[2]"},
        constants={"bias": [1.0, 2.0]},
        nodes={"hidden": "x + bias"},
        outputs={"y": "tanh(hidden)"},
    ).to_onnx()
    assert (model.ir_version, model.opset_import[0].version) == (10, 21)
    assert not model.metadata_props
    assert read_interface(model) == Interface()
    assert [(list(node.input), list(node.output)) for node in model.graph.node] == [
        (["x", "bias"], ["hidden"]),
        (["hidden"], ["y"]),
    ]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"other": {}}', '{"outputs": {"a": null}}', '{"variables": ["a"]}']
)
def test_malformed_interface(text):
    model = onnx.ModelProto()
    model.metadata_props.add(key=INTERFACE_KEY, value=text)
    with pytest.raises(ValueError, match="it"):
        read_interface(model)


def negation(name, label):
    ir = Ir()
    x = ir.main.add_input(name, TensorInfo("f32"))
    ir.main.add_output(ir.main.add_op("negative", [x]).output, label)
    return graphc.Program(ir)


def test_names_may_be_any_text():
    found = run_exported(negation("in/put:0 \u00e9", "1 out"), {"in/put:0 \u00e9": np.float32(2)})
    assert values_of(found) == {"1 out": -2}
    assert read_interface(negation("x", "\ud800").to_onnx()).outputs == {"output_1": "\ud800"}
    with pytest.raises(graphc.SpecError, match=r"G1101.*cannot hold its name"):
        negation("\ud800", "y").to_onnx()


def test_calls_share_a_function_and_its_weights():
    w = np.random.default_rng(0).normal(size=(32, 32)).astype(np.float32) / 8
    step = {"inputs": ["a"], "constants": {"w": w}, "outputs": {"y": "tanh(a @ w) + 1"}}
    twice = {"inputs": ["a"], "outputs": {"y": "step(step(a)) if a[0] > 0 else a"}}
    model = built(
        inputs={"x": "f32[32]"},
        graphs={"step": step, "twice": twice},
        outputs={"y": "step(twice(x))"},
    ).to_onnx()
    assert sorted(names(model.functions)) == ["step", "twice"]
    assert w.nbytes < model.ByteSize() < 2 * w.nbytes
    expected = x = np.ones(32, np.float32)
    for _ in range(3):
        expected = np.tanh(expected @ w) + 1
    np.testing.assert_allclose(run(loaded(model), {"x": x})["y"], expected, atol=1e-5)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 1, 5])
def test_stacks_keep_their_length_after_an_exit(reverse, length):
    loop = {
        "scan": {"x": "xs"},
        "reverse": reverse,
        "index": "i",
        "carry": {"total": 0},
        "while": "total < limit",
        "next": {"total": "total + x"},
        "stack": {"seen": "total + x"},
    }
    program = built(
        inputs={"xs": f"i64[{length}]", "limit": "i64"},
        nodes={"run": {"loop": loop}},
        outputs={name: f"run.{name}" for name in ("total", "seen", "i")},
    )
    session, xs = loaded(program.to_onnx()), np.arange(1, length + 1)
    for limit in (0, 3, 8, 100):
        total, seen, trips = 0, [0] * length, 0
        for row in range(length)[:: -1 if reverse else 1]:
            if total < limit:
                total = seen[row] = total + xs[row]
                trips += 1
        found = values_of(run(session, {"xs": xs, "limit": limit}))
        assert found == {"total": total, "seen": seen, "i": trips}


def test_a_loop_that_stacks_has_constant_trips_and_no_condition():
    loop = {"times": 4, "index": "i", "until": "i > k", "stack": {"squares": "i * i"}}
    spec = {"inputs": {"k": "i64"}, "nodes": {"run": {"loop": loop}}}
    graph = built(**spec, outputs={"y": "run.squares"}).to_onnx().graph
    [node] = graph.node
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    assert [constants[name].item() for name in node.input[:2]] == [4, True]
    body = node.attribute[0].g
    [passing] = [inner for inner in body.node if body.output[0].name in inner.output]
    assert (passing.op_type, list(passing.input)) == ("Identity", [body.input[1].name])


def test_branches_nested_deeper_than_protobuf_reads():
    node = "-k"
    for level in reversed(range(60)):
        node = {"if": f"k > {level}", "then": node, "else": f"k * {level}"}
    session = loaded(built(inputs={"k": "i64"}, nodes={"y": node}, outputs=["y"]).to_onnx())
    assert [run(session, {"k": k})["y"] for k in (3, 30, 59, 60)] == [9, 900, 59**2, -60]


@pytest.mark.parametrize("seed", range(5))
def test_the_same_build_gives_the_same_bytes(seed):
    program = graphc.compile(random_case(random.Random(seed), 16).spec)
    assert program.to_onnx().SerializeToString() == program.to_onnx().SerializeToString()


def test_a_program_without_results_is_no_model_but_runs():
    program = built(inputs={"x": "f32"}, outputs={})
    with pytest.raises(graphc.SpecError, match=r"G1101.*no outputs"):
        program.to_onnx()
    assert program.run({"x": 1}, "onnxruntime") == {}
