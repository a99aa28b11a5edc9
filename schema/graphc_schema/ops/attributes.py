"""Readers of attributes. Each checks a static value, and gives its canonical form."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from graphc_schema.diagnostics.wording import counted, did_you_mean
from graphc_schema.ops.definition import Attribute, Unsuitable, spell
from graphc_schema.types import Dim, DType, FixedShape, Shape, Size, TensorInfo
from graphc_schema.types.sizes import is_sized
from graphc_schema.types.sizes.proofs import granted

Reader: TypeAlias = Callable[[Any, TensorInfo], Any]
Widths: TypeAlias = tuple[tuple[Dim, Dim], ...]
FixedWidths: TypeAlias = tuple[tuple[int, int], ...]


def is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def is_dim(value: object) -> bool:
    return is_integer(value) or isinstance(value, Size)


def _dims(value: Any, expected: str, least: int | None = None) -> Shape:
    items = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(is_dim(item) and (least is None or granted(item >= least)) for item in items):
        raise Unsuitable(expected)
    return items


def _integers(value: Any, expected: str, least: int | None = None) -> FixedShape:
    return cast(FixedShape, _dims(_fixed(value), expected, least))


def _fixed(value: Any) -> Any:
    if is_sized(value):
        raise Unsuitable("the same for all sizes", "use a number or a param")
    return value


def optional(read: Reader) -> Reader:
    return lambda value, x: None if value is None else read(value, x)


def one_of(*choices: str) -> Reader:
    def read(value: Any, x: TensorInfo) -> str:
        if value not in choices:
            raise Unsuitable(" or ".join(map(spell, choices)), did_you_mean(str(value), choices))
        return str(value)

    return read


def read_text(value: Any, x: TensorInfo) -> str:
    if not isinstance(value, str):
        raise Unsuitable("a string")
    return value


def read_flag(value: Any, x: TensorInfo) -> bool:
    if not isinstance(value, bool):
        raise Unsuitable("true or false")
    return value


def read_integer(value: Any, x: TensorInfo) -> int:
    if not is_integer(_fixed(value)):
        raise Unsuitable("an integer")
    return int(value)


def integer_within(low: int, high: int) -> Reader:
    def read(value: Any, x: TensorInfo) -> int:
        if not low <= read_integer(value, x) <= high:
            raise Unsuitable(f"an integer from {low} to {high}")
        return int(value)

    return read


def read_offset(value: Any, x: TensorInfo) -> Dim:
    return value if isinstance(value, Size) else read_integer(value, x)


def read_count(value: Any, x: TensorInfo) -> int:
    if not is_integer(_fixed(value)) or value < 0:
        raise Unsuitable("an integer that is not negative")
    return int(value)


def read_length(value: Any, x: TensorInfo) -> Dim:
    if isinstance(value, Size):
        return _dims(value, "an integer that is not negative", least=0)[0]
    return read_count(value, x)


def read_number(value: Any, x: TensorInfo) -> int | float:
    is_number = isinstance(_fixed(value), int | float) and not isinstance(value, bool)
    if not is_number or not math.isfinite(value):
        raise Unsuitable("a finite number")
    return cast(int | float, value)


def read_fraction(value: Any, x: TensorInfo) -> float:
    if not 0 <= read_number(value, x) <= 1:
        raise Unsuitable("a number from 0 to 1")
    return float(value)


def read_dtype(value: Any, x: TensorInfo) -> DType:
    if not isinstance(value, str):
        raise Unsuitable("a dtype")
    return DType.parse(value)


def read_float_dtype(value: Any, x: TensorInfo) -> DType:
    if not read_dtype(value, x).is_float:
        raise Unsuitable("a float dtype")
    return DType.parse(value)


def read_integers(value: Any, x: TensorInfo) -> tuple[int, ...]:
    return _integers(value, "an integer or a list of integers")


def read_dims(value: Any, x: TensorInfo) -> Shape:
    return _dims(value, "an integer or a list of integers")


def read_shape(value: Any, x: TensorInfo) -> Shape:
    return _dims(value, "a list of integers that are not negative", least=0)


def axes_within(value: Any, rank: int, subject: object) -> tuple[int, ...]:
    """Distinct axes in the order given, counted from the front."""
    axes = _integers(value, "an integer or a list of integers")
    if not all(-rank <= axis < rank for axis in axes):
        choice = f"from {-rank} to {rank - 1}" if rank else "which has none"
        raise Unsuitable(f"an axis of {subject}, {choice}")
    axes = tuple(axis % rank for axis in axes)
    if len(set(axes)) < len(axes):
        raise Unsuitable("distinct axes")
    return axes


def read_axis(value: Any, x: TensorInfo) -> int:
    return axes_within(read_integer(value, x), x.rank, x)[0]


def read_axes(value: Any, x: TensorInfo) -> tuple[int, ...]:
    """Sorted axes; null means all of them."""
    return tuple(range(x.rank) if value is None else sorted(axes_within(value, x.rank, x)))


def read_spatial(value: Any, x: TensorInfo) -> FixedShape:
    return cast(FixedShape, read_spatial_dims(_fixed(value), x, least=1))


def read_spatial_dims(value: Any, x: TensorInfo, least: int = 0) -> Shape:
    """An integer for each axis after the batch and the channels."""
    count = max(0, x.rank - 2)
    kind = "a positive integer" if least else "an integer that is not negative"
    expected = f"{kind}, or a list of {count}"
    items = _dims(value, expected, least)
    if len(items) not in (1, count):
        raise Unsuitable(expected)
    return items if len(items) == count else items * count


def read_padding(value: Any, x: TensorInfo) -> FixedWidths:
    return cast(FixedWidths, read_padding_dims(_fixed(value), x))


def read_padding_dims(value: Any, x: TensorInfo) -> Widths:
    """As in PyTorch, a flat list has one number for both sides of each spatial axis."""
    if isinstance(value, list | tuple):
        value = [(item, item) if is_dim(item) else item for item in value]
    return _pairs(value, max(0, x.rank - 2))


def read_widths(value: Any, x: TensorInfo) -> Widths:
    """As in numpy, a flat list is one pair for all axes."""
    if isinstance(value, list | tuple) and value and all(map(is_dim, value)):
        value = [value]
    return _pairs(value, x.rank)


def _pairs(value: Any, count: int) -> Widths:
    expected = f"a width that is not negative, or widths for {counted(count, 'axis', 'axes')}"
    rows = value if isinstance(value, list | tuple) else [value]
    pairs = [_dims(row, expected, least=0) for row in rows]
    if len(pairs) not in (1, count) or any(len(pair) not in (1, 2) for pair in pairs):
        raise Unsuitable(expected)
    return tuple((pair[0], pair[-1]) for pair in (pairs if len(pairs) == count else pairs * count))


def takes_text(attribute: Attribute) -> bool:
    return attribute.read is read_text or type(attribute.default) is str
