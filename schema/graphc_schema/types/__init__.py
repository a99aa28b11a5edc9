"""Dtypes and tensor types. Nothing here imports numpy, so that checking a spec need not."""

from graphc_schema.types.dtype import DTYPE_NAMES, Array, DType, Number, default_dtype
from graphc_schema.types.sizes import Dim, Size
from graphc_schema.types.tensor_info import (
    BOOL_SCALAR,
    INDEX_SCALAR,
    FixedShape,
    PartialShape,
    Shape,
    TensorInfo,
    product,
)

__all__ = [
    "BOOL_SCALAR",
    "DTYPE_NAMES",
    "INDEX_SCALAR",
    "Array",
    "DType",
    "Dim",
    "FixedShape",
    "Number",
    "PartialShape",
    "Shape",
    "Size",
    "TensorInfo",
    "default_dtype",
    "product",
]
