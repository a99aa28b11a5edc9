"""Checking and converting the arrays that a caller hands in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from graphc_runtime.dlpack import REFUSALS, as_array
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import (
    unreadable_feed,
    wrong_feed_dtype,
    wrong_feed_shape,
)
from graphc_schema.types import DTYPE_NAMES, Array, DType, FixedShape, TensorInfo
from graphc_schema.types.arrays import convert, convert_checked, from_numbers, with_plain_bools

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Feeds: TypeAlias = Mapping[str, "ArrayLike"]

_LONGEST_BITS = 1024


class TableNumbers(np.ndarray):
    """They have no dtype: like a literal's, they round or stand for bools. And `3.0` is whole."""

    dated: str | None
    """The name of a column of dates among them."""

    def __array_finalize__(self, origin: object) -> None:
        self.dated = getattr(origin, "dated", None)


def conform(
    value: ArrayLike, info: TensorInfo, what: str, params: Sequence[str | None] = ()
) -> Array:
    """The value as an array of the given type. `params` names the param behind each dimension."""
    if type(value) is np.ndarray and value.shape == info.shape and value.dtype == info.dtype.numpy:
        return with_plain_bools(value)
    if isinstance(value, TableNumbers) and value.dtype == object:
        value = value.tolist()
    is_literal = isinstance(value, list | tuple | bool | int | float) and not isinstance(
        value, np.generic
    )
    array = _literal(value, info.dtype, what) if is_literal else _array(value, info.dtype, what)
    if is_literal and not array.size and info.shape[: array.ndim] == array.shape:
        return array.reshape(info.fixed_shape)
    if array.shape != info.shape:
        changed = _params_for(array.shape, info.fixed_shape, params)
        raise wrong_feed_shape(what, info, array.shape, changed)
    return with_plain_bools(array)


def _params_for(
    found: FixedShape, built: FixedShape, params: Sequence[str | None]
) -> dict[str, int]:
    """The params that would make a build take the shape found, if any would."""
    if not len(found) == len(built) == len(params):
        return {}
    changes = [
        (name, size) for name, size, old in zip(params, found, built, strict=True) if size != old
    ]
    named = {name: size for name, size in changes if name}
    return named if set(named.items()) == set(changes) else {}


def _literal(value: Any, dtype: DType, what: str) -> Array:
    """Python numbers are rounded once, to the dtype that they are given for."""
    try:
        items = np.array(value, dtype=object)
    except ValueError:
        raise unreadable_feed(what, "its rows differ in length") from None
    except REFUSALS as error:
        raise unreadable_feed(what, str(error), "stack its rows into one array") from None
    _check_unmasked(value, what, items.ndim)
    numbers = [_plain(item) for item in items.reshape(-1)]
    for kind in {type(number): None for number in numbers}:
        if issubclass(kind, list | tuple | np.ndarray):
            raise unreadable_feed(what, "its rows differ in length")
        if kind not in (bool, int, float):
            found = "null" if kind is type(None) else f"a {kind.__name__}"
            raise unreadable_feed(what, f"it holds {found}, which is not a number")
        if kind is float and not dtype.is_float:
            raise wrong_feed_dtype(what, dtype, "floats", "converting them could lose information")
        if kind is bool and dtype is not DType.BOOL:
            raise wrong_feed_dtype(what, dtype, "bools", "a bool is not a number")
    if any(type(number) is int and number.bit_length() > _LONGEST_BITS for number in numbers):
        raise wrong_feed_dtype(what, dtype, "other numbers", "an integer is beyond every dtype")
    try:
        for number in numbers:
            dtype.check_fits(number)
    except Fault as fault:
        raise wrong_feed_dtype(what, dtype, "other numbers", fault.diagnostic.message) from None
    return from_numbers(numbers, TensorInfo(dtype, [items.size])).reshape(items.shape)


def _check_unmasked(value: Any, what: str, rank: int = 0) -> None:
    """Converting drops a mask, also that of a row among lists. `rank` is the depth of those."""
    # Asking `np.ma` would import it for every caller.
    if isinstance(value, np.ndarray) and np.count_nonzero(getattr(value, "mask", False)):
        raise unreadable_feed(what, "some of its elements are masked", "fill them with `.filled`")
    if rank > 1 and isinstance(value, list | tuple):
        for row in value:
            _check_unmasked(row, what, rank - 1)


def _plain(item: Any) -> Any:
    is_scalar = getattr(item, "ndim", None) == 0 and not hasattr(item, "mask")
    return item.item() if is_scalar else item


def array_of(value: Any, what: str = "the array") -> Array:
    """Of any library, on its own memory where that can be."""
    try:
        return as_array(value)
    except REFUSALS as error:
        raise unreadable_feed(what, str(error).partition("\n")[0]) from None


def _array(value: Any, dtype: DType, what: str) -> Array:
    array = array_of(value, what)
    found = DTYPE_NAMES.get(array.dtype.name)
    if found is None:
        is_array = hasattr(value, "__array__") or hasattr(value, "__dlpack__")
        kind = array.dtype if is_array else type(value).__name__
        fault = wrong_feed_dtype(what, dtype, kind, "that is not a kind of number that graphc has")
        is_frame = hasattr(value, "columns")
        raise fault.helping("give its columns one dtype, as with `.astype`") if is_frame else fault
    _check_unmasked(value, what)
    has_dtype = not isinstance(value, TableNumbers)
    if not has_dtype:
        _check_precise_enough(value, dtype, what)
    if (
        has_dtype
        and found is not dtype
        and (DType.BOOL in (found, dtype) or (found.is_float and not dtype.is_float))
    ):
        raise wrong_feed_dtype(what, dtype, found, "convert it first, if that is what you mean")
    try:
        converted = convert_checked(array, dtype)
    except Fault as fault:
        raise wrong_feed_dtype(what, dtype, found, fault.diagnostic.message) from None
    if has_dtype and found.is_integer and dtype.is_float and 8 * found.itemsize > dtype.precision:
        # Converting back saturates, which would hide rounding up past the largest integer.
        is_beyond = converted.astype(np.float64) >= float(found.bounds[1] + 1)
        for rounded in array[is_beyond | (convert(converted, found) != array)][:1]:
            raise wrong_feed_dtype(what, dtype, found, f"{rounded} does not fit {dtype} exactly")
    return converted


def _check_precise_enough(numbers: TableNumbers, dtype: DType, what: str) -> None:
    if numbers.dated and dtype.is_float and dtype is not DType.F64:
        fault = wrong_feed_dtype(
            what, dtype, "dates", f"{dtype} cannot hold the seconds since 1970"
        )
        raise fault.helping(
            f"declare f64 or i64, or leave the column out, as in `FILE:-{numbers.dated}`"
        )
    if numbers.dtype.kind == "f" and dtype.is_integer:
        floats = np.asarray(numbers)
        for rounded in floats[np.abs(floats) >= 2 ** (np.finfo(floats.dtype).nmant + 1)][:1]:
            raise wrong_feed_dtype(what, dtype, "floats", f"{rounded} may have been rounded")


def for_each_replica(array: Array, fed: TensorInfo) -> Array:
    return array if array.shape == fed.shape else np.broadcast_to(array, fed.fixed_shape)


def shapes_of(feeds: Feeds) -> dict[str, FixedShape]:
    """Leaves out what has no shape; converting it will say why."""
    shapes = {}
    for name, value in feeds.items():
        if type(value) is np.ndarray:
            shapes[name] = value.shape
        else:
            with suppress(*REFUSALS):
                shapes[name] = tuple((value if hasattr(value, "shape") else as_array(value)).shape)
    return shapes
