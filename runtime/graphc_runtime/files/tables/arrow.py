"""Between Arrow's arrays and numpy's. pyarrow's own conversions import pandas, if it is there."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from graphc_schema.types import Array, Number

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_PER_DAY = 86_400


def is_date(type: Any) -> bool:
    return bool(pa.types.is_date(type) or pa.types.is_timestamp(type))


def is_plain(type: Any) -> bool:
    """Whether `to_numpy` takes it."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_null
    return any(test(type) for test in (*tests, is_date))


def to_matrix(batch: Any, missing: Number | None) -> Array:
    """Of plain columns. Those with nulls need `missing`."""
    # Arrow would wrap these beside signed integers. It refuses nulls, bools and dates.
    if pa.uint64() not in batch.schema.types:
        with suppress(pa.ArrowException):
            return _filled(np.asarray(batch.to_tensor()), missing)
    return np.stack([to_numpy(column, missing) for column in batch.columns]).T


def to_numpy(column: Any, missing: Number | None) -> Array:
    """Dates become the seconds since 1970."""
    if pa.types.is_null(column.type):
        return np.full(len(column), missing)
    return _filled(_values(column), missing, ~_bits(column, 0) if column.null_count else False)


def _filled(values: Array, missing: Number | None, is_null: Array | bool = False) -> Array:
    if missing is None or not (is_absent := (values != values) | is_null).any():
        return values
    keeps_dtype = values.dtype.kind == "f" and values.itemsize > 2
    return np.where(is_absent, missing if keeps_dtype else np.array(missing), values)


def first_null(column: Any) -> int:
    return 0 if pa.types.is_null(column.type) else int(np.argmin(_bits(column, 0)))


def _values(column: Any) -> Array:
    type = column.type
    if pa.types.is_boolean(type):
        return _bits(column, 1)
    kind = "f" if pa.types.is_floating(type) else "u" if pa.types.is_unsigned_integer(type) else "i"
    width = type.byte_width
    values = np.frombuffer(
        column.buffers()[1], f"{kind}{width}", len(column), column.offset * width
    )
    if not is_date(type):
        return values
    if pa.types.is_date32(type):
        return values.astype(np.int64) * _SECONDS_PER_DAY
    seconds, rest = np.divmod(values, ticks := _TICKS[getattr(type, "unit", "ms")])
    return seconds + rest / ticks if rest.any() else seconds


def _bits(column: Any, buffer: int) -> Array:
    bits = np.unpackbits(np.frombuffer(column.buffers()[buffer], np.uint8), bitorder="little")
    return bits[column.offset :][: len(column)].view(bool)


def from_numpy(array: Array) -> Any:
    """Further axes become lists."""
    flat = np.ascontiguousarray(array).reshape(-1)
    data = np.packbits(flat, bitorder="little") if flat.dtype == bool else flat
    type = pa.from_numpy_dtype(flat.dtype)
    column = pa.Array.from_buffers(type, flat.size, [None, pa.py_buffer(data)])
    for rank in range(array.ndim - 1, 0, -1):
        length, count = array.shape[rank], math.prod(array.shape[:rank])
        # Parquet cannot read back lists of the fixed length 0, so those get offsets.
        type = pa.list_(column.type, length or -1)
        offsets = [] if length else [pa.py_buffer(np.zeros(count + 1, np.int32))]
        column = pa.Array.from_buffers(type, count, [None, *offsets], children=[column])
    return column
