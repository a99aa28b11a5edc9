"""Ops on quantised tensors, against ONNX Runtime.

Weights are unsigned: on x86 without VNNI, its products of `u8` and `i8` saturate.
"""

import ml_dtypes
import numpy as np
import onnx
import pytest

import graphc
from tests.onnx_import.microsoft.nodes import SIZES, check, fed, feeds_of, model_of, scales, values
from tests.onnx_import.models import assert_matches_runtime, run_on_onnxruntime


def u8(*shape):
    return values(*shape, dtype="uint8")


def narrow(dtype, *shape):
    return (u8(*shape) >> 4).astype("i1").astype(dtype)


Q, IMAGE = fed("b", "s", 8, dtype="uint8"), fed("b", 3, "t", 6, dtype="uint8")
SIGNED = fed("b", "s", 8, dtype="int8"), np.float32(0.031), np.int8(-3)
A, B, Y = ((np.float32(s), np.uint8(z)) for s, z in [(0.0213, 120), (0.0371, 99), (0.0417, 131)])
HALFWAY = np.float32(2 / 255), np.uint8(128)
POOL = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QuantizeLinear", [fed("s", 8), scales(8), u8(8)], {"axis": 1}),
        ("DequantizeLinear", [Q, *A], {}),
        ("QLinearAdd", [Q, *A, u8(8), *B, *Y], {}),
        (
            "QLinearAdd",
            [Q, *HALFWAY, np.uint8(255), np.float32(1 / 255), np.uint8(0), HALFWAY[0], np.uint8(0)],
            {},
        ),
        ("QLinearMul", [*SIGNED, *SIGNED, np.float32(0.07), np.int8(0)], {}),
        ("QLinearSigmoid", [Q, *A, np.float32(1 / 256), np.uint8(0)], {}),
        ("QLinearLeakyRelu", [Q, *A, *B], {"alpha": 0.2}),
        ("QLinearSoftmax", [Q, *A, np.float32(0.0043), np.uint8(3)], {"opset": 13}),
        ("QLinearSoftmax", [*SIGNED, np.float32(1 / 256), np.int8(-128)], {"opset": 11, "axis": 1}),
        ("QLinearAveragePool", [IMAGE, *A, *B], POOL),
        (
            "QLinearAveragePool",
            [IMAGE, *A, *B],
            POOL | {"channels_last": 1, "count_include_pad": 1},
        ),
        ("QLinearGlobalAveragePool", [IMAGE, *A, *B], {}),
        ("QLinearConcat", [*Y, Q, *A, Q, *B], {"axis": 1}),
        ("QLinearWhere", [values(8) > 0, Q, *A, Q, *B, *Y], {}),
        (
            "QGemm",
            [
                fed("s", 8, dtype="uint8"),
                *A,
                u8(3, 8),
                scales(3),
                u8(3),
                np.int32([9, -700, 0]),
                *Y,
            ],
            {"transB": 1, "alpha": 0.5},
        ),
        ("QGemm", [fed(8, "s", dtype="uint8"), *A, u8(8, 3), *B], {"transA": 1}),
        ("MatMulIntegerToFloat", [Q, u8(8, 3), A[0], scales(3), A[1], u8(3), values(3)], {}),
        ("DynamicQuantizeMatMul", [fed("b", "s", 8), u8(8, 3), scales(3), u8(3), values(3)], {}),
        (
            "DynamicQuantizeLSTM",
            [
                *(fed("s", "b", 8), u8(2, 8, 12), u8(2, 3, 12), values(2, 24), None),
                *(fed(2, "b", 3), None, None, scales(2), u8(2), scales(2), u8(2)),
            ],
            {"hidden_size": 3, "direction": "bidirectional", "outputs": 3},
        ),
    ],
)
def test_bytes(op, inputs, attributes):
    opset = attributes.get("opset")
    model = model_of(op, *inputs, **attributes | {"opset": 21})
    if opset:
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
    check(model)


def test_zeros_are_quantised_with_a_scale_of_one():
    model = model_of("DynamicQuantizeLinear", fed("s", 3), domain="", outputs=3)
    assert_matches_runtime(model, {"x0": np.zeros((2, 3), "f")}, {"x0": values(4, 3)})


@pytest.mark.parametrize(
    ("bits", "k", "zero"),
    [(4, 32, None), (4, 40, u8(5, 2)), (4, 40, values(5, 3)), (8, 20, u8(5, 2)), (2, 64, None)],
)
def test_matmul_n_bits(bits, k, zero):
    blocks = -(-k // 16)
    inputs = fed("b", "s", k), u8(5, blocks, 2 * bits), scales(5, blocks), zero, None, values(5)
    check(model_of("MatMulNBits", *inputs, K=k, N=5, bits=bits, block_size=16))


@pytest.mark.parametrize(("kind", "k"), [(0, 32), (1, 21)])
def test_matmul_bnb4(kind, k):
    inputs = fed("s", k), u8(-(-5 * k // 2)), values(-(-5 * k // 16))
    check(model_of("MatMulBnb4", *inputs, K=k, N=5, block_size=16, quant_type=kind))


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ([u8(5, 24), scales(5, 3), u8(5, 2)], {}),
        ([u8(5, 32), scales(5, 2), None], {"bits": 8}),
        ([narrow(ml_dtypes.int4, 5, 40), scales(5, 3), narrow(ml_dtypes.int4, 5, 3)], {}),
        ([narrow(ml_dtypes.uint4, 20, 6), scales(2, 6), None], {"quantize_axis": 0}),
        (
            [narrow(ml_dtypes.int4, 20, 6), scales(2, 6), None],
            {"quantize_axis": 0, "gather_axis": 1},
        ),
    ],
)
def test_gather_block_quantized(inputs, attributes):
    data, *rest = inputs
    indices = fed("b", 3, dtype="int64")
    model = model_of("GatherBlockQuantized", data, indices, *rest, block_size=16, **attributes)
    assert_matches_runtime(model, {"x1": np.int64([[0, 4, -2], [17, 99, -99]])})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("columns", [6, 7])
def test_four_bit_initializers(dtype, columns, tmp_path):
    inputs = narrow(dtype, 20, columns), fed(3, columns), narrow(dtype, 3, columns)
    model = model_of("DequantizeLinear", *inputs, domain="", axis=0, block_size=8)
    feeds = feeds_of(model, SIZES[0])
    [expected] = run_on_onnxruntime(model, feeds)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    np.testing.assert_array_equal(graphc.load(tmp_path / "m.onnx").run(feeds)["y0"], expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_four_bit_activations_saturate(dtype):
    inputs = fed("s", 8), np.float32(0.1), np.array(3, dtype)
    model = model_of("QuantizeLinear", *inputs, domain="")
    model.graph.node[0].output[0] = "q"
    model.graph.node.append(onnx.helper.make_node("DequantizeLinear", ["q", "x1", "x2"], ["y0"]))
    check(model)
