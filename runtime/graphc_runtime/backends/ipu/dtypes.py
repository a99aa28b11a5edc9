"""The dtypes that the IPU lacks, and those that it holds in fewer bits."""

from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType

LACKING = frozenset({DType.F64, DType.BF16})
NARROWED = {DType.I64: DType.I32, DType.U64: DType.U32}
MOST_POSITIONS = DType.I32.bounds[1]


def is_lacking(tensor: Tensor) -> bool:
    """A tensor with no elements never reaches the device."""
    return tensor.info.dtype in LACKING and tensor.info.fixed_size > 0
