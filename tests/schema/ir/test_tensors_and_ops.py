import numpy as np
import pytest

import graphc
from graphc.ir import Ir, IrError, OpId, Placement, StreamMode, TensorInfo, TensorKind
from tests.schema.ir.programs import VECTOR, binary_graph, compiled, main_with


def test_a_tensor_knows_its_graph_and_its_edges():
    main, x = main_with("x")
    square, negative = main.add_op("multiply", [x, x]), main.add_op("negative", [x])
    assert (str(x), x.graph, x.ir, x.info) == ("x", main, main.ir, VECTOR)
    assert (x.producer, x.consumers) == (None, [square, negative])
    assert (square.output.producer, square.output.consumers) == (square, [])


def test_data_that_is_unset_is_an_error_that_names_the_tensor():
    _, pixels = main_with("pixels")
    assert not pixels.has_data
    with pytest.raises(IrError, match="tensor pixels has no data"):
        _ = pixels.data


def test_kind_info_data_and_stream_mode_can_be_set():
    _, x = main_with("x")
    assert x.stream_mode == "replicate"
    x.kind, x.stream_mode = TensorKind.VARIABLE, StreamMode.BROADCAST
    x.info = TensorInfo("i8", (3,))
    assert (x.kind, x.stream_mode, str(x.info)) == (TensorKind.VARIABLE, "broadcast", "i8[3]")
    x.data = np.uint8([[7]])
    assert (x.has_data, x.data.tolist(), str(x.info)) == (True, [[7]], "u8[1, 1]")


def test_data_is_a_read_only_copy():
    values = np.float32([1, 2])
    constant = Ir().main.tensors.add_constant("c", values)
    values[0] = 9
    assert constant.data.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        constant.data[0] = 9


def test_a_clone_has_the_type_and_nothing_else():
    ir = Ir()
    other = ir.create_graph("other")
    clone = ir.main.tensors.add_variable("w", np.float32([1, 2])).clone(other)
    assert (clone.id, clone.info, clone.kind) == ("clone_w", VECTOR, TensorKind.VARIABLE)
    assert (clone.graph, clone.has_data, len(other.tensors)) == (other, False, 0)


def test_a_tensor_is_on_the_ipu_of_its_ops():
    main, x = main_with("x")
    op = main.add_op("negative", [x])
    assert (x.ipu, op.output.ipu) == (None, None)
    op.placement = Placement(ipu=0)
    assert (x.ipu, op.output.ipu) == (0, 0)
    x.ipu = 3
    assert x.ipu == 3


def test_ops_decide_the_batch_axis():
    main = Ir().main
    x = main.add_input("x", TensorInfo("f32", (2, 3)))
    assert x.batch_axis is None
    assert main.add_op("relu", [x]).output.batch_axis == 0
    assert x.batch_axis == 0
    assert main.add_op("transpose", [x]).output.batch_axis == 1
    assert main.add_op("sum", [x], axis=0).output.batch_axis is None
    assert main.add_op("zeros", shape=[2]).output.batch_axis is None


def test_tensors_and_ops_point_at_the_spec():
    main = compiled("inputs:\n  x: f32\nnodes:\n  y: exp(x)\noutputs: [y]").main
    [op] = main.ops
    assert main.tensors["x"].span.line == 3
    assert (op.span.line, op.span.column, op.span.end_column) == (5, 6, 12)
    assert main.tensors["y"].span.line == 5


def test_infos_compare_by_value():
    info = TensorInfo("f32", (2, 3))
    assert {info, TensorInfo("float32", [2, np.int64(3)])} == {info}
    assert info not in (TensorInfo("f16", (2, 3)), TensorInfo("f32", (3, 2)))
    assert (info.dtype, info.shape) == ("f32", (2, 3))


@pytest.mark.parametrize("shapes", [((2, 1), (3,)), ((), (4,)), ((1,), (0, 1)), ((5, 1, 1), ())])
def test_infos_broadcast_as_numpy_does(shapes):
    one, other = (TensorInfo("f32", shape) for shape in shapes)
    assert one.broadcast(other).shape == np.broadcast_shapes(*shapes)


def test_infos_that_do_not_broadcast_are_both_named():
    with pytest.raises(graphc.Error, match=r"f32\[2, 3\].*f32\[4\]"):
        TensorInfo("f32", (2, 3)).broadcast(TensorInfo("f32", (4,)))


def test_op_ids_count_from_100_across_the_graphs_of_one_ir():
    for _ in range(2):
        main, x = main_with("x")
        first = main.add_op("negative", [x])
        [second] = binary_graph(main.ir, "add").ops
        assert [first.id, second.id, main.add_op("negative", [x]).id] == [100, 101, 102]


def test_an_op_describes_itself():
    main, x, y = main_with("x", "y")
    op = main.add_op("add", [x, y])
    assert (op.opid, op.graph) == (OpId("ai.onnx", "Add", 14, 2, 1), main)
    assert str(op) == "100 (ai.onnx.Add:14)"
    assert op.debug_name == f"Op(ai.onnx.Add:14, inputs=[x, y], outputs=[{op.output}])"
    op.name = "total"
    assert op.debug_name.startswith("Op(total (ai.onnx.Add:14), inputs=[x, y]")


def test_optional_inputs_may_be_absent_and_attributes_are_canonical():
    main, x, high = main_with("x", "high")
    assert main.add_op("clip", [x, None, high]).inputs == (x, None, high)
    assert main.add_op("clip", [x]).inputs == (x, None, None)
    assert main.add_op("sum", [x], axis=-1).attrs == {"axis": (0,), "keepdims": False}


@pytest.mark.parametrize(
    ("op", "count", "attrs", "words"),
    [
        ("ad", 2, {}, "did you mean `add`"),
        ("add", 1, {}, "`y`"),
        ("add", 3, {}, "takes 2 inputs, not 3"),
        ("sum", 1, {"axis": 4}, "an axis of f32"),
        ("sum", 1, {"axes": 0}, "`axes`"),
    ],
)
def test_a_wrong_op_is_refused_and_leaves_no_trace(op, count, attrs, words):
    main, x = main_with("x")
    with pytest.raises(graphc.Error, match=words):
        main.add_op(op, [x] * count, **attrs)
    assert (main.ops, x.consumers, list(main.tensors)) == ([], [], ["x"])


def test_an_unset_placement_is_not_zero():
    text = "inputs: {x: f32}\nnodes:\n  a: -x\n  b: {expr: -a, place: {ipu: 0, pipeline_stage: 2}}"
    unplaced, placed = compiled(f"{text}\noutputs: [b]").main.ops
    assert unplaced.placement == Placement(None, None, None, None)
    assert placed.placement == Placement(ipu=0, pipeline_stage=2)
    assert placed.placement.batch_serialised_phase is None


def test_traits_come_from_the_definition():
    main, x = main_with("x")
    seed, flag = main.tensors.add_constant("seed", 1), main.tensors.add_constant("flag", True)

    def traits(op):
        names = ("is_elementwise", "is_view", "has_side_effect", "needs_seed", "is_ipu_copy")
        return [name for name in names if getattr(op, name)]

    assert traits(main.add_op("add", [x, x])) == ["is_elementwise"]
    assert traits(main.add_op("reshape", [x], shape=[1, 2])) == ["is_view"]
    assert traits(main.add_op("assert", [flag], text="flag")) == ["has_side_effect"]
    assert traits(main.add_op("random_normal", [seed], shape=[2])) == ["needs_seed"]
    assert traits(main.add_op("matmul", [x, x])) == []
