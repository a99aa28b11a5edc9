"""Arrays to and from the device, which has no 64-bit integers and no empty tensors."""

from collections.abc import Sequence

import numpy as np

from graphc_runtime.backends.ipu.device.runner import bytes_of
from graphc_runtime.backends.ipu.dtypes import NARROWED
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.runs.dispatching import feed_too_wide_for_ipu
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.types import Array, DType, TensorInfo


def streamed_dtype(tensor: Tensor) -> DType:
    return NARROWED.get(tensor.info.dtype, tensor.info.dtype)


def streamed(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor.info.size]


def to_device(tensors: Sequence[Tensor], arrays: Sequence[Array]) -> list[memoryview]:
    """Raises `InputError` for each array with a value that narrowing would change."""
    blocks, faults = [], []
    for tensor, array in zip(tensors, arrays, strict=True):
        if not array.size:
            continue
        dtype = streamed_dtype(tensor)
        if dtype is not tensor.info.dtype:
            low, high = dtype.bounds
            if outside := [v for v in map(int, (array.min(), array.max())) if not low <= v <= high]:
                noun = "variable" if tensor.kind is TensorKind.VARIABLE else "input"
                fault = feed_too_wide_for_ipu(f"{noun} `{tensor.id}`", outside[0], dtype, low, high)
                faults.append(fault.at(tensor.span))
        blocks.append(bytes_of(np.ascontiguousarray(array, dtype.numpy)))
    if faults:
        raise InputError(fault.diagnostic for fault in faults)
    return blocks


def from_device(
    infos: Sequence[TensorInfo], dtypes: Sequence[str], blocks: Sequence[bytearray]
) -> list[Array]:
    """`dtypes` are those that PopART chose for the blocks."""
    arrays = map(np.frombuffer, blocks, dtypes)
    return [
        next(arrays).astype(info.dtype.numpy, copy=False).reshape(info.shape)
        if info.size
        else np.empty(info.shape, info.dtype.numpy)
        for info in infos
    ]
