"""Element types, and the Python and numpy values that have them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias, cast

from graphc_schema.diagnostics.specs.typing_rules import (
    does_not_fit,
    unknown_dtype,
)

if TYPE_CHECKING:
    import numpy as np

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    Array = Any

Number: TypeAlias = bool | int | float


class DType(StrEnum):
    """An element type. It equals its name in a spec: `DType.F32 == "f32"`."""

    numpy_name: str
    itemsize: int
    is_float: bool
    is_integer: bool
    is_half: bool

    def __new__(cls, name: str, numpy_name: str, itemsize: int) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        member.numpy_name = numpy_name
        member.itemsize = itemsize
        member.is_float = "float" in numpy_name
        member.is_integer = "int" in numpy_name
        member.is_half = member.is_float and itemsize == 2
        return member

    BOOL = "bool", "bool", 1
    I8 = "i8", "int8", 1
    I16 = "i16", "int16", 2
    I32 = "i32", "int32", 4
    I64 = "i64", "int64", 8
    U8 = "u8", "uint8", 1
    U16 = "u16", "uint16", 2
    U32 = "u32", "uint32", 4
    U64 = "u64", "uint64", 8
    F16 = "f16", "float16", 2
    BF16 = "bf16", "bfloat16", 2
    F32 = "f32", "float32", 4
    F64 = "f64", "float64", 8

    @staticmethod
    def parse(name: str) -> DType:
        """The dtype with this name, ours or numpy's."""
        if name not in DTYPE_NAMES:
            raise unknown_dtype(str(name), DTYPE_NAMES)
        return DTYPE_NAMES[name]

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        import numpy as np

        if self is DType.BF16:
            import ml_dtypes

            return cast("np.dtype[Any]", np.dtype(ml_dtypes.bfloat16))
        return np.dtype(self.numpy_name)

    @property
    def is_unsigned(self) -> bool:
        return self.startswith("u")

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest value of an integer dtype, or of bool."""
        if self is DType.BOOL:
            return 0, 1
        count = 1 << (8 * self.itemsize)
        return (0, count - 1) if self.is_unsigned else (-count // 2, count // 2 - 1)

    @property
    def lowest(self) -> Number:
        """What no other value is below."""
        return -math.inf if self.is_float else self.bounds[0]

    @cached_property
    def precision(self) -> int:
        """The bits in a float's significand."""
        return {"f16": 11, "bf16": 8, "f32": 24, "f64": 53}[self]

    @cached_property
    def overflow(self) -> int:
        """The least magnitude that a float dtype rounds to infinity."""
        exponent = {"f16": 16, "bf16": 128, "f32": 128, "f64": 1024}[self]
        return (1 << exponent) - (1 << (exponent - self.precision - 1))

    def check_fits(self, value: Number) -> None:
        """Raises unless this dtype holds the number: exactly, or for a float, to rounding."""
        if self.is_float:
            if self.overflow <= abs(value) != math.inf:
                largest = self.overflow - (self.overflow & -self.overflow)
                raise does_not_fit(value, self, f"magnitudes up to {float(largest):.6g}")
            return
        low, high = self.bounds
        if not low <= value <= high or value % 1:
            whole = f"whole numbers from {low} to {high}"
            raise does_not_fit(value, self, "true and false" if self is DType.BOOL else whole)

    def __repr__(self) -> str:
        return repr(self.value)


DTYPE_NAMES: dict[str, DType] = {dtype.value: dtype for dtype in DType} | {
    dtype.numpy_name: dtype for dtype in DType
}


def default_dtype(numbers: Iterable[Number]) -> DType:
    """The dtype of Python numbers that meet no tensor."""
    kinds = set(map(type, numbers))
    if kinds == {bool}:
        return DType.BOOL
    return DType.F32 if float in kinds else DType.I64
