"""The axes of a loop's carries that change their lengths from trip to trip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from graphc.compiler.lower.context import Context
from graphc.compiler.lower.data_sizes import new_size
from graphc.compiler.static.values import Record, tensors_in
from graphc_schema.ir.sites import Resized
from graphc_schema.types import Dim, Size, TensorInfo

_Axis = tuple[str, int]


def _dims(carries: Record) -> dict[_Axis, Dim]:
    shapes = ((name, x.info.shape) for name, x in tensors_in(carries))
    return {(name, axis): dim for name, shape in shapes for axis, dim in enumerate(shape)}


class Resizing:
    """A body is first built as if no axis changed, and then again for as long as it shows more that
    do. Axes that start alike and change alike keep one size."""

    def __init__(self, cx: Context, initial: Record) -> None:
        self._cx, self._initial = cx, initial
        self._sizes: dict[_Axis, Size] = {}

    def __bool__(self) -> bool:
        return bool(self._sizes)

    def types(self) -> Iterator[TensorInfo]:
        """Of the carries, within a trip."""
        for name, x in tensors_in(self._initial):
            dims = enumerate(x.info.shape)
            yield x.info.with_shape(self._sizes.get((name, axis), dim) for axis, dim in dims)

    def learns_from(self, carries: Record, following: Record) -> bool:
        before, after, groups = _dims(carries), _dims(following), dict[object, list[_Axis]]()
        for axis, dim in before.items():
            if axis in self._sizes or dim != after[axis]:
                groups.setdefault((dim, after[axis]), []).append(axis)
        known = {*self._sizes.values()}
        if len(groups) == len(known) and sum(map(len, groups.values())) == len(self._sizes):
            return False
        for axes in groups.values():
            self._sizes |= dict.fromkeys(axes, self._new_size(axes[0]))
        return True

    def resized(self, following: Record) -> tuple[Resized, ...]:
        first, after = _dims(self._initial), _dims(following)
        axes = {size: axis for axis, size in reversed(self._sizes.items())}
        return tuple(
            Resized(size, first[axis], after[axis], self._new_size(axis, f"{self._cx.node}."))
            for size, axis in axes.items()
        )

    def _new_size(self, axis: _Axis, prefix: str = "") -> Size:
        name, at = axis
        hint = f"shape({prefix}{name})[{at}]" if at else f"len({prefix}{name})"
        return cast(Size, new_size(self._cx, hint))
