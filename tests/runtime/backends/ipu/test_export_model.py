"""The form of a model for PopART: its streams, subgraphs and placement."""

import random
import re

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.runtime.backends.ipu.exported import (
    graphs_in,
    model_or_none,
    nodes_in,
    run_exported,
    setting,
)
from tests.runtime.backends.ipu.standin import popart
from tests.runtime.backends.ipu.standin_models import load, prepare, step
from tests.runtime.programs import values_of

X = np.array([1, -2, 3], np.float32)
DOUBLE = {"inputs": ["v"], "outputs": {"w": "v * 2"}}


def built(optimize=False, **sections):
    return graphc.compile({"graphc": 1, "inputs": {"x": "f32[3]"}, **sections}, optimize=optimize)


def callees(model):
    calls = [node for node in nodes_in(model) if node.op_type == "Call"]
    return [next(a.g for a in call.attribute if a.name == "callee") for call in calls]


def test_streams_have_32_bits_legal_names_and_their_modes():
    inputs = {
        "x": {"type": "i64[2]", "stream": "broadcast"},
        "none": "f32[0]",
        "x_c1": "u64",
        "a___b": "bool",
    }
    program = built(inputs=inputs, outputs={"x": "x", "e": "none", "p": "where(a___b, x_c1, 0)"})
    program.ir.output_labels[-1] = "as/imported"
    model = program.to_onnx("ipu")
    assert {(o.domain, o.version) for o in model.opset_import} == {("", 11), ("ai.graphcore", 1)}
    streams = [*model.graph.input, *model.graph.output]
    types = [onnx.TensorProto.DataType.Name(s.type.tensor_type.elem_type) for s in streams]
    assert types == ["BOOL", "INT32", "UINT32", "UINT32", "INT32"]
    names = [stream.name for stream in streams]
    assert len(set(names)) == 5
    assert not any(re.search(r"/|__|_c\d+$", name) for name in names)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    assert [metadata[f"__replicated_stream_mode/{name}"] for name in names[:3]] == ["1", "0", "1"]


def test_an_initial_value_does_not_freeze_a_stream():
    program = built(
        inputs={"x": {"type": "f32[3]", "default": "ones([3])"}},
        variables={"level": "full([3], 7.0)", "gain": "full([3], 2.0)"},
        updates={"level": "level + gain * x"},
        outputs={"y": "level"},
    )
    model = program.to_onnx("ipu")
    stored = {t.name: onnx.numpy_helper.to_array(t).tolist() for t in model.graph.initializer}
    assert stored == {"x.initial": [1] * 3, "level.initial": [7] * 3, "gain": [2] * 3}
    found = step(prepare(model, ["level.next"]), x=X, level=np.ones(3, np.float32))
    assert found["level.next"].tolist() == [3, -3, 7]


def test_calls_share_a_callee_and_pass_it_the_one_copy_of_its_weights():
    inner = {"loop": {"times": 2, "carry": {"c": "v"}, "next": {"c": "c @ w"}}}
    program = built(
        inputs={"x": "f32[20]"},
        graphs={
            "layer": {
                "inputs": ["v"],
                "constants": {"w": "cast(eye(20, k=1, dtype=f64), f32)"},
                "nodes": {"twice": inner},
                "outputs": {"out": "twice.c"},
            },
            "block": {"inputs": ["v"], "outputs": {"out": "layer(layer(v))"}},
        },
        outputs={"y": "block(layer(x))"},
    )
    model = program.to_onnx("ipu")
    layers = [graph.SerializeToString() for graph in callees(model) if "layer" in graph.name]
    assert len(layers) == 3
    assert len(set(layers)) == 1
    assert [list(tensor.dims) for tensor in model.graph.initializer] == [[20, 20]]
    x = np.arange(20, dtype=np.float32)
    assert run_exported(program, {"x": x})["y"].tolist() == [0] * 6 + list(range(14))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("exits", [False, True])
def test_stacks_have_zeros_past_the_exit(exits, reverse):
    loop = {"scan": {"v": "x"}, "stack": {"twice": "2 * v", "seen": "v == v"}, "reverse": reverse}
    program = built(
        nodes={"run": {"loop": loop | ({"until": "v < 0"} if exits else {})}}, outputs=["run"]
    )
    made = np.array([not (exits and reverse), True, not exits or reverse])
    found = run_exported(program, {"x": X})
    assert found["run.twice"].tolist() == (2 * X * made).tolist()
    assert found["run.seen"].tolist() == made.tolist()


def test_no_site_passes_a_tensor_without_elements():
    loop = {
        "times": 2,
        "carry": {"e": "x[:0]", "t": "x"},
        "next": {"e": "same(e)", "t": "concat([e, t]) + sum(e) + 1"},
        "stack": {"s": "e"},
    }
    program = built(
        graphs={"same": {"inputs": ["v"], "outputs": {"w": "-v"}}},
        nodes={"run": {"loop": loop}},
        outputs=["run"],
    )
    found = run_exported(program, {"x": X})
    assert (found["run.t"].tolist(), found["run.s"].shape) == ([3, 0, 5], (2, 0))


def test_deep_calls_are_inlined_so_that_protobuf_reads_the_model():
    graphs = {"g0": DOUBLE} | {
        f"g{depth}": {"inputs": ["v"], "outputs": {"w": f"g{depth - 1}(v) + 1"}}
        for depth in range(1, 40)
    }
    program = built(graphs=graphs, outputs={"y": "g39(x)"})
    assert callees(onnx.load_from_string(program.to_onnx("ipu").SerializeToString()))
    assert run_exported(program, {"x": X})["y"].tolist() == (2 * X + 39).tolist()


@pytest.mark.parametrize(
    "sections",
    [
        {"outputs": {"y": "-x"}, "assert": ["x[0] > 0"]},
        {"outputs": {"y": "7 // cast(x[0], i32)"}},
        {"outputs": {"y": "2 ** cast(x[0] - 1, i32)"}},
        {"outputs": {"y": "x[cast(3 - x[0], i32)]"}},
        {"outputs": {"y": "x[:, null][:, :0][cast(3 - x[0], i32)]", "x": "x"}},
    ],
)
def test_the_model_aborts_where_the_spec_stops(sections):
    program = built(**sections)
    assert values_of(run_exported(program, {"x": X})) == values_of(program.run({"x": X}))
    with pytest.raises(popart.poplar_runtime_error, match="Abort"):
        run_exported(program, {"x": X - 1})


def placed(expr, ipu, stage=None, **more):
    return {
        "expr": expr,
        "place": {"ipu": ipu, **more} | ({} if stage is None else {"pipeline_stage": stage}),
    }


def settings_of(model, name):
    return {node.op_type: setting(node, name) for node in nodes_in(model)}


def test_one_ipu_means_no_numbers():
    model = built(graphs={"double": DOUBLE}, outputs={"y": "double(x)"}).to_onnx("ipu")
    assert not [a.name for node in nodes_in(model) for a in node.attribute if a.name[:2] == "__"]


def test_each_ipu_has_its_own_callee_and_a_graph_on_two_is_inlined():
    both = {
        "inputs": ["v"],
        "nodes": {"far": placed("double(v)", 1)},
        "outputs": {"w": "double(far)"},
    }
    program = built(
        target={"ipus": 2}, graphs={"double": DOUBLE, "both": both}, outputs={"y": "both(x)"}
    )
    model = program.to_onnx("ipu")
    assert [setting(node, "__ipu_number") for node in model.graph.node] == [1, 0]
    assert [{setting(n, "__ipu_number") for n in g.node} for g in callees(model)] == [{1}, {0}]
    assert len({graph.name for graph in graphs_in(model.graph)}) == 3
    assert run_exported(program, {"x": X})["y"].tolist() == (4 * X).tolist()


def test_ops_without_a_stage_or_phase_get_one_that_keeps_the_order():
    nodes = {
        "a": "abs(x)",
        "b": placed("exp(a)", 0, 0, execution_phase=2),
        "c": placed("sin(b)", 1, 4, execution_phase=3),
        "d": "cos(c)",
    }
    model = built(target={"ipus": 2}, nodes=nodes, outputs=["d"]).to_onnx("ipu")
    assert settings_of(model, "__pipeline_stage") == {"Abs": 0, "Exp": 0, "Sin": 1, "Cos": 2}
    assert settings_of(model, "__execution_phase") == {"Abs": 2, "Exp": 2, "Sin": 3, "Cos": 3}


def test_later_stages_move_up_for_one_that_must_come_between():
    nodes = {"a": placed("exp(x)", 1, 0), "b": "sin(a)", "c": placed("cos(b)", 1, 1)}
    model = built(target={"ipus": 2}, nodes=nodes, outputs=["c"]).to_onnx("ipu")
    assert settings_of(model, "__pipeline_stage") == {"Exp": 0, "Sin": 1, "Cos": 2}


@pytest.mark.parametrize("seed", range(10))
def test_random_stages_pass_the_rules_for_pipelines(seed):
    chance, nodes, names = random.Random(seed), {}, ["x"]
    forms = ["{} + {}", "double({}) - {}", "{}[cast({}, i32) % 3]", "{0} if sum({0}) > 0 else -{1}"]
    for index in range(8):
        expr, stage = chance.choice(forms).format(names[-1], chance.choice(names)), index // 2
        choices = [placed(expr, stage % 3, stage), placed(expr, chance.randrange(3)), expr]
        nodes[f"n{index}"] = choices[0] if index in (0, 2) else chance.choice(choices)
        names.append(f"n{index}")
    program = built(
        seed % 2 == 0, target={"ipus": 3}, graphs={"double": DOUBLE}, nodes=nodes, outputs=["n7"]
    )
    model = model_or_none(program.ir)
    for name in "__ipu_number", "__pipeline_stage":
        assert None not in {setting(node, name) for node in nodes_in(model)}
    device = popart.DeviceManager().createIpuModelDevice({"numIPUs": 4})
    options = {"enablePipelining": True, "virtualGraphMode": popart.VirtualGraphMode.Manual}
    load(model, [output.name for output in model.graph.output], 64, device, **options)
    assert run_exported(program, {"x": X})["n7"].tolist() == program.run({"x": X})["n7"].tolist()


def test_the_checks_of_a_loop_lie_with_its_body():
    step = {"place": {"ipu": 1}, "inputs": ["v"], "outputs": {"w": "v * 2"}}
    nodes = {
        "a": placed("cast(x[0], i64)", 0, 0),
        "b": {"repeat": "step", "times": "a", "inputs": ["a"], "place": {"pipeline_stage": 1}},
    }
    program = built(target={"ipus": 2}, graphs={"step": step}, nodes=nodes, outputs=["b"])
    assert run_exported(program, {"x": 3 * X})["b"] == 24


def test_a_branch_on_another_ipu_starts_and_ends_on_that_of_its_if():
    node = {"if": "x[0] > 0", "then": placed("exp(x)", 1), "else": "-x"}
    model = built(target={"ipus": 2}, nodes={"y": node}, outputs=["y"]).to_onnx("ipu")
    then = next(a.g for a in model.graph.node[-1].attribute if a.name == "then_branch")
    found = [(node.op_type, setting(node, "__ipu_number")) for node in then.node]
    assert found == [("Nop", 0), ("Exp", 1), ("Nop", 0)]


def test_the_command_writes_the_model_or_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, dtype in {"good": "i64", "bad": "f64"}.items():
        text = f"graphc: 1\ninputs: {{x: {dtype}}}\noutputs: {{y: -x}}\n"
        (tmp_path / f"{name}.yaml").write_text(text)
    good, bad = (
        CliRunner().invoke(main, ["export", f"{n}.yaml", "--target", "ipu"])
        for n in ("good", "bad")
    )
    assert (good.exit_code, bad.exit_code) == (0, 1)
    assert "error[G1201]" in bad.output
    assert not (tmp_path / "bad.onnx").exists()
    assert step(prepare(onnx.load("good.onnx")), x=np.int32(3))["y"] == -3


def test_an_unknown_target_is_refused():
    with pytest.raises(graphc.SpecError, match="there is no target 'IPU'"):
        built(outputs={"y": "x"}).to_onnx("IPU")
