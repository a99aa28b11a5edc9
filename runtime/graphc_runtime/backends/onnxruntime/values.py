"""Arrays to and from ONNX Runtime, whose Python interface does not know bf16."""

import ctypes

import numpy as np
from onnxruntime import OrtValue  # type: ignore[import-untyped]

from graphc_runtime.backends.onnx.writer import element_type
from graphc_schema.types import Array, DType


def to_ort(array: Array, dtype: DType) -> OrtValue:
    """May share the array's memory, which it keeps alive."""
    array = np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])
    if dtype is not DType.BF16:
        return OrtValue.ortvalue_from_numpy(array)
    return OrtValue.ortvalue_from_numpy_with_onnx_type(array.view(np.uint16), element_type(dtype))


def from_ort(value: OrtValue, dtype: DType) -> Array:
    """A copy, since a result may lie in the memory of an input or a weight."""
    if dtype is not DType.BF16:
        return np.array(value.numpy())
    array = np.empty(value.shape(), dtype.numpy)
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array
