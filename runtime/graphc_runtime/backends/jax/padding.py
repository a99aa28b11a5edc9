"""XLA has only fixed shapes, so an axis whose length data decides is padded to a capacity.

Between two ops, a tensor's elements come first along each axis, and the rest are zeros.
"""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import Array, lax

from graphc_schema.diagnostics.runs.running import out_of_memory
from graphc_schema.diagnostics.specs.limits import MAX_TENSOR_BYTES
from graphc_schema.types import Dim, FixedShape, Number, Shape, Size, TensorInfo
from graphc_schema.types.sizes import Sizes, fold_formula, is_sized
from graphc_schema.types.sizes.formulas import OPERATORS

Length: TypeAlias = int | Array
_Interval: TypeAlias = tuple[int, int]

_ON_DEVICE: dict[str, Callable[[Any, Any], Any]] = {
    **OPERATORS,
    "minimum": jnp.minimum,
    "maximum": jnp.maximum,
}


class Padding:
    def __init__(self, sizes: Sizes, rooms: Mapping[str, int]) -> None:
        """`sizes` are all decided by data. One without an entry in `rooms` has a ceiling."""
        self._sizes, self._rooms = sizes, rooms
        self.found: dict[str, Array] = dict.fromkeys(sizes.found, jnp.int64(0))
        """Their values at the op that is being traced. It is replaced, and never changed."""

    def length(self, dim: Dim) -> Length:
        if isinstance(dim, int):
            return dim

        def leaf(own: int | str) -> Length:
            return own if isinstance(own, int) else self.found[own]

        return fold_formula(dim.formula, leaf, lambda symbol, x, y: _ON_DEVICE[symbol](x, y))

    def capacity(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return dim
        _, highest = fold_formula(dim.formula, self._interval, _applied)
        return max(1, min(highest, dim.interval[1]))

    def _interval(self, leaf: int | str) -> _Interval:
        if isinstance(leaf, int):
            return leaf, leaf
        ceiling = self._sizes.found[leaf].ceiling
        limits = self._rooms.get(leaf), None if ceiling is None else self.capacity(ceiling)
        return 0, min(limit for limit in limits if limit is not None)

    def may_outgrow(self, size: Size) -> bool:
        ceiling = self._sizes.found[str(size)].ceiling
        return ceiling is None or self.capacity(size) < self.capacity(ceiling)

    def padded(self, shape: Sequence[Dim]) -> FixedShape:
        """XLA would end the process on a shape whose bytes it cannot count."""
        if math.prod(padded := tuple(map(self.capacity, shape))) > MAX_TENSOR_BYTES:
            raise out_of_memory()
        return padded

    def zeros(self, info: TensorInfo) -> Array:
        return jnp.zeros(self.padded(info.shape), info.dtype.numpy)

    def filled(self, x: Array, shape: Shape, value: Number) -> Array:
        """With another value as padding."""
        masks = [
            lax.broadcasted_iota(jnp.int64, x.shape, axis) < self.length(dim)
            for axis, dim in enumerate(shape)
            if isinstance(dim, Size)
        ]
        if not masks:
            return x
        return jnp.where(reduce(operator.and_, masks), x, jnp.asarray(value, x.dtype))

    def fitted(self, x: Array, shape: Shape) -> Array:
        """The tensor whose elements come first in an array of any shape."""
        return self.filled(resized(x, self.padded(shape)), shape, 0)

    def flat_positions(self, shape: Shape) -> Array:
        """Of each element, as if there were no padding."""
        padded = self.padded(shape)
        positions = jnp.zeros(padded, jnp.int64)
        for axis, dim in enumerate(shape):
            positions = positions * self.length(dim) + lax.broadcasted_iota(jnp.int64, padded, axis)
        return positions

    def reshaped(self, x: Array, old: Shape, new: Shape) -> Array:
        """The result's padding may hold anything."""
        target = self.padded(new)
        if not is_sized([old, new]):
            return x.reshape(target)
        old, new = (tuple(dim for dim in shape if dim != 1) for shape in (old, new))
        kept = len([*itertools.takewhile(bool, map(operator.eq, old, new))])
        outer, old, new = self.padded(old[:kept]), old[kept:], new[kept:]
        rows = x.reshape((*outer, math.prod(self.padded(old))))
        if not rows.size or not is_sized([old[1:], new[1:]]):
            return resized(rows, (*outer, math.prod(self.padded(new)))).reshape(target)
        rest, sources, stride = self.flat_positions(new).ravel(), jnp.int64(0), 1
        for dim in reversed(old):
            rest, index = jnp.divmod(rest, jnp.maximum(self.length(dim), 1))
            sources, stride = sources + index * stride, stride * self.capacity(dim)
        return jnp.take(rows, jnp.broadcast_to(sources, rest.shape), -1, mode="clip").reshape(
            target
        )


def resized(x: Array, shape: FixedShape) -> Array:
    """Cuts each axis short, or adds zeros at its end."""
    if x.shape == shape:
        return x
    widths = [(0, new - old, 0) for old, new in zip(x.shape, shape, strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), widths)


def _applied(symbol: str, left: _Interval, right: _Interval) -> _Interval:
    if symbol in ("//", "%"):
        right = max(1, right[0]), max(1, right[1])
    if symbol == "%":
        return 0, right[1] - 1
    corners = [OPERATORS[symbol](x, y) for x in left for y in right]
    return min(corners), max(corners)
