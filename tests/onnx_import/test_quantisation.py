import numpy as np
import pytest

import graphc
from tests.onnx_import.models import (
    assert_matches_runtime,
    node_model,
    random_feeds,
    run_on_reference,
)

LAYOUTS = [
    ([], {"opset": 10}),
    ([1], {"opset": 13}),
    ([3], {"opset": 13}),
    ([7], {"opset": 19, "axis": -1}),
    ([2, 3, 3], {"axis": 2, "block_size": 3}),
]


def integers(dtype, shape):
    bounds = np.iinfo(dtype)
    return np.asarray(np.random.default_rng(1).integers(bounds.min, bounds.max + 1, shape, dtype))


def scales(shape):
    return np.asarray(np.random.default_rng(2).uniform(0.005, 0.02, shape), np.float32)


def with_constants(op, x, constants, **attributes):
    return node_model(op, {"x": x} | dict.fromkeys(constants), constants=constants, **attributes)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(("shape", "attributes"), LAYOUTS)
def test_quantize_and_dequantize(dtype, shape, attributes):
    constants = {"scale": scales(shape), "zero": integers(dtype, shape)}
    dims = [2, 3, 7]
    assert_matches_runtime(
        with_constants("QuantizeLinear", ("float32", dims), constants, **attributes)
    )
    model = with_constants("DequantizeLinear", (dtype, dims), constants, **attributes)
    assert_matches_runtime(model, {"x": integers(dtype, dims)}, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint16"])
def test_ties_go_to_even_before_the_zero_point_is_added(dtype):
    constants = {"scale": np.float32(2), "zero": np.array(3, dtype)}
    model = with_constants("QuantizeLinear", ("float32", ["n"]), constants)
    assert_matches_runtime(model, {"x": np.float32([1, 3, 5, -1, -3, 1e6, -1e6])})


def test_blocks_along_a_named_dimension():
    inputs = {"x": ("uint8", [2, "n"]), "scale": ("float32", [2, "blocks"])}
    model = node_model("DequantizeLinear", inputs, block_size=4)
    feeds = [random_feeds(model, n=7, blocks=2), random_feeds(model, n=9, blocks=3)]
    assert_matches_runtime(model, *feeds)


def test_a_scale_that_does_not_fit_is_refused():
    model = with_constants("DequantizeLinear", ("uint8", [2, 3]), {"scale": scales([2])})
    with pytest.raises(graphc.Error, match="does not fit axis 1"):
        graphc.from_onnx(model)


@pytest.mark.parametrize(("rows", "columns"), [([], []), ([3], [4]), ([2, 3, 1], [1])])
def test_matmul_integer(rows, columns):
    b, a_zero, b_zero = (
        integers("int8", [900, 4]),
        integers("uint8", rows),
        integers("int8", columns),
    )
    constants = {"b": b, "a_zero": a_zero, "b_zero": b_zero}
    model = with_constants("MatMulInteger", ("uint8", [2, 3, 900]), constants)
    a = integers("uint8", [2, 3, 900])
    left = a.astype("i") - (a_zero[:, None] if len(rows) == 1 else a_zero)
    expected = left @ (b.astype("i") - b_zero)
    assert_matches_runtime(model, {"x": a}, reference=lambda model, feeds: [expected])


def test_a_sum_past_32_bits_wraps():
    model = node_model("MatMulInteger", {"a": ("uint8", [1, "k"]), "b": ("uint8", ["k", 1])})
    a = np.full([1, 40000], 255, "uint8")
    assert_matches_runtime(model, {"a": a, "b": a.T}, reference=run_on_reference)


def linear_constants(w_shape, per_channel):
    return {
        "x_scale": np.float32(0.02),
        "x_zero": np.uint8(120),
        "w": integers("uint8", w_shape),
        "w_scale": scales(per_channel),
        "w_zero": np.full(per_channel, 131, "uint8"),
        "y_scale": np.float32(0.07),
        "y_zero": np.uint8(101),
    }


@pytest.mark.parametrize("per_channel", [[], [4]])
def test_qlinear_matmul(per_channel):
    constants = linear_constants([9, 4], per_channel)
    model = with_constants("QLinearMatMul", ("uint8", ["n", 5, 9]), constants)
    assert_matches_runtime(model, *({"x": integers("uint8", [n, 5, 9])} for n in (1, 3)))


@pytest.mark.parametrize("per_channel", [[], [4]])
@pytest.mark.parametrize(
    "attributes", [{"pads": [1, 0, 2, 1]}, {"auto_pad": "SAME_UPPER", "strides": [2, 2]}]
)
def test_convolutions(per_channel, attributes):
    x, constants = ("uint8", ["n", 4, "h", "w"]), linear_constants([4, 2, 3, 2], per_channel)
    feeds = [{"x": integers("uint8", [n, 4, h, 5])} for n, h in [(2, 6), (1, 3)]]
    with_bias = constants | {"bias": np.int32([5000, -70, 0, 900])}
    model = with_constants("QLinearConv", x, with_bias, group=2, **attributes)
    assert_matches_runtime(model, *feeds)

    constants = {"w": constants["w"], "x_zero": np.uint8(9), "w_zero": np.uint8(200)}
    model = with_constants("ConvInteger", x, constants, group=2, **attributes)
    assert_matches_runtime(model, *feeds)


@pytest.mark.parametrize(
    ("name", "width"),
    list(
        {
            "q4_0": 18,
            "q4_1": 20,
            "q5_0": 22,
            "q5_1": 24,
            "q8_0": 34,
            "q8_1": 36,
            "iq4_nl": 18,
            "mxfp4": 17,
        }.items()
    ),
)
def test_packed_formats(name, width):
    blocks = integers("uint8", [256, width])
    # Every exponent, with the subnormal, infinite and undefined scales among them.
    blocks[:, 0], blocks[:, 1] = np.roll(np.arange(256), 124), np.arange(256)
    inputs = {"x": ("uint8", [blocks.size])}
    model = node_model("DequantizePacked", inputs, opset=29, format=f"gguf:{name}", shape=[128, 64])
    with np.errstate(all="ignore"):
        assert_matches_runtime(
            model, {"x": blocks.ravel()}, reference=run_on_reference, rtol=0, atol=0
        )


def test_another_packed_format_is_refused():
    inputs = {"x": ("uint8", [84])}
    model = node_model("DequantizePacked", inputs, opset=29, format="gguf:q2_k", shape=[256])
    with pytest.raises(graphc.Error, match="q2_k"):
        graphc.from_onnx(model)
