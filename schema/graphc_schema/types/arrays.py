"""Conversions between numpy arrays and our dtypes, each rounding once."""

from collections.abc import Sequence
from io import BufferedIOBase
from typing import Any

import numpy as np

from graphc_schema.diagnostics.specs.files import unsupported_dtype
from graphc_schema.types.dtype import DTYPE_NAMES, Array, DType, Number
from graphc_schema.types.tensor_info import TensorInfo

_EXACT_IN_F64 = 2**53
_CACHE_LINE = 64


def info_of(array: Array, what: str = "the array") -> TensorInfo:
    if array.dtype.name not in DTYPE_NAMES:
        raise unsupported_dtype(what, str(array.dtype))
    return TensorInfo(array.dtype.name, array.shape)


def with_plain_bools(array: Array) -> Array:
    """numpy takes any byte but 0 as true, and Pillow's masks hold 255. Compiled code needs 1."""
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return np.asarray(array.view(np.uint8) != 0)
    return array


def non_finite_values(array: Array) -> set[str]:
    """Which of `nan`, `inf` and `-inf` it holds."""
    with np.errstate(invalid="ignore"):
        if np.isfinite(array).all():
            return set()
        found = {"nan": np.isnan(array), "inf": array == np.inf, "-inf": array == -np.inf}
    return {name for name, where in found.items() if where.any()}


def from_numbers(numbers: Sequence[Number], info: TensorInfo) -> Array:
    """An array of numbers that are known to fit. A single number fills the shape."""
    if info.dtype.is_float:
        wide = np.array(numbers, np.float64)
        if info.dtype is not DType.F64:
            for index in np.flatnonzero(np.abs(wide) >= _EXACT_IN_F64).tolist():
                if isinstance(number := numbers[index], int):
                    wide[index] = _round_to_odd_f64(number)
        array = convert(wide, info.dtype)
    else:
        array = np.array([int(number) for number in numbers], info.dtype.numpy)
    if len(numbers) == 1 and info.size != 1:
        return np.full(info.fixed_shape, array[0])
    return array.reshape(info.fixed_shape)


def convert(array: Array, dtype: DType) -> Array:
    """A new array of another dtype, as `cast` defines it. Integers wrap, and floats saturate."""
    source = DTYPE_NAMES[array.dtype.name]
    with np.errstate(all="ignore"):
        if source is DType.BF16:
            array, source = array.astype(np.float32), DType.F32
        if source.is_float and dtype.is_integer:
            return _saturate(array, dtype)
        if dtype is DType.BF16 and source is not DType.F32:
            array = _round_to_odd_f32(_widen(array))
        return array.astype(dtype.numpy)


def convert_checked(array: Array, dtype: DType) -> Array:
    """As `convert`, but raises for the first value that does not fit."""
    if array.dtype == dtype.numpy:
        return array
    result = convert(array, dtype)
    if np.can_cast(array.dtype, dtype.numpy) or (dtype.is_float and np.isfinite(result).all()):
        return result
    with np.errstate(all="ignore"):
        suspect = np.isinf(result) & ~np.isinf(array) if dtype.is_float else result != array
        if dtype.is_integer and DTYPE_NAMES[array.dtype.name].is_float:
            # The greatest 64-bit integer compares equal to the float just past it.
            suspect |= array.astype(np.float64) >= float(dtype.bounds[1] + 1)
    for value in np.asarray(array)[suspect][:1].tolist():
        dtype.check_fits(value)
    return result


def _saturate(array: Array, dtype: DType) -> Array:
    low, high = dtype.bounds
    if array.size and low <= float(array.min()) and float(array.max()) <= high:
        return array.astype(dtype.numpy)
    wide = array.astype(np.float64)
    above, below = wide >= float(high + 1), wide <= float(low)
    result = np.where(above | below | np.isnan(wide), 0, wide).astype(dtype.numpy)
    result[above], result[below] = high, low
    return result


def _widen(array: Array) -> Array:
    """As f64, for a second rounding. A long integer's low bits only say whether any is set."""
    if array.dtype.kind in "iu" and array.itemsize == 8:
        shortened = (array >> 12 << 12) | np.minimum(array & 0xFFF, 1) << 11
        array = np.where((array > _EXACT_IN_F64) | (array < -_EXACT_IN_F64), shortened, array)
    return array.astype(np.float64)


def _round_to_odd_f64(number: int) -> float:
    """Rounds so that a second rounding, to a narrower float, gives what one would have."""
    excess = max(0, number.bit_length() - DType.F64.precision)
    kept, dropped = divmod(number, 1 << excess)
    return float((kept | bool(dropped)) << excess)


def _round_to_odd_f32(wide: Array) -> Array:
    """Narrows so that a second rounding, to bf16, gives what one rounding would have."""
    narrow = np.array(wide, np.float32)
    inexact = np.isfinite(narrow) & (narrow != wide)
    overshot = inexact & (np.abs(narrow) > np.abs(wide))
    bits = narrow.view(np.uint32)
    bits -= overshot
    bits |= inexact
    return narrow


def is_all_zero(array: Array) -> bool:
    """In every bit, which -0.0 is not."""
    bits = array.view(f"u{array.itemsize}")
    return not (bits.flat[:64].any() or bits.any())


def read_array(stream: BufferedIOBase, offset: int, info: TensorInfo) -> Array:
    """The array at an offset of a file, in memory of its own that starts on a cache line. A
    mapping would follow the file's later changes. Raises `EOFError`."""
    memory = np.empty(info.fixed_nbytes + _CACHE_LINE, np.uint8)
    contents = memory[-memory.ctypes.data % _CACHE_LINE :][: info.fixed_nbytes]
    stream.seek(offset)
    if stream.readinto(contents.data) != info.nbytes:
        raise EOFError
    return contents.view(info.dtype.numpy).reshape(info.fixed_shape)


def shortest_float(number: float, dtype: DType = DType.F32) -> float:
    """The fewest digits that give this very number in the dtype."""
    for digits in range(1, 17):
        short = float(f"{number:.{digits}g}")
        if abs(short) < dtype.overflow and float(convert(np.array(short), dtype)) == number:
            return short
    return number


def shortest_numbers(numbers: Any, dtype: DType) -> Any:
    """Of a number, or of nested lists of them."""
    if isinstance(numbers, list):
        return [shortest_numbers(item, dtype) for item in numbers]
    return shortest_float(float(numbers), dtype) if dtype.is_float else numbers
