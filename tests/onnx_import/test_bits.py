import numpy as np
import onnx
import pytest

import graphc
from graphc_schema.types import DType
from tests.onnx_import.models import node_model

PAIRS = [(DType.F16, "u2"), (DType.BF16, "i2"), (DType.F32, "u4"), (DType.F64, "i8")]


def bit_cast(x, dtype, backend="numpy"):
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model = node_model("BitCast", {"x": (x.dtype, ["n"])}, opset=26, to=to)
    with graphc.compile(graphc.from_onnx(model)).session(backend) as session:
        return session.run({"x": x})["y0"]


def patterns(dtype):
    """Every sign and exponent, and so NaNs of many payloads."""
    width = np.dtype(dtype).itemsize
    octets = np.random.default_rng(0).integers(256, size=(1 << 16, width), dtype="u1")
    octets.view("<u2")[:, -1] = np.arange(1 << 16)
    return octets.view(dtype).ravel()


@pytest.mark.parametrize(
    ("backend", "real", "whole"),
    [("numpy", *PAIRS[2]), ("native", *PAIRS[0]), *(("onnxruntime", *pair) for pair in PAIRS)],
)
def test_every_kind_of_float(backend, real, whole):
    bits = patterns(whole)
    if backend == "onnxruntime":
        with np.errstate(invalid="ignore"):
            is_nan = np.isnan(bits.view(real.numpy))
            assert np.isnan(bit_cast(bits[is_nan], real.numpy, backend)).all()
        bits = bits[~is_nan]
    np.testing.assert_array_equal(bit_cast(bits, real.numpy, backend).view(whole), bits)
    np.testing.assert_array_equal(bit_cast(bits.view(real.numpy), whole, backend), bits)


def test_from_one_float_to_another():
    bits = patterns("u2")
    np.testing.assert_array_equal(bit_cast(bits.view("f2"), DType.BF16.numpy).view("u2"), bits)
