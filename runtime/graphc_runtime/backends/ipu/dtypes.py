"""The dtypes that the IPU lacks, and those that it holds in fewer bits."""

from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType, TensorInfo

LACKING = frozenset({DType.F64, DType.BF16})
NARROWED = {DType.I64: DType.I32, DType.U64: DType.U32}
MOST_POSITIONS = DType.I32.bounds[1]


def is_lacking(tensor: Tensor) -> bool:
    """A tensor with no elements never reaches the device."""
    return tensor.info.dtype in LACKING and tensor.info.fixed_size > 0


def device_bytes(info: TensorInfo) -> int:
    return info.fixed_size * min(info.dtype.itemsize, 4)


def weight_dtype(dtype: DType) -> DType:
    """PopART updates only floats and integers of 32 bits."""
    dtype = NARROWED.get(dtype, dtype)
    return dtype if dtype.is_float or dtype is DType.U32 else DType.I32
