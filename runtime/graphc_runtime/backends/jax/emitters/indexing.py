"""The primitives that read or replace the elements at given positions."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use, widened
from graphc_runtime.backends.jax.padding import Length
from graphc_schema.ops import indexing
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import Pattern, Run
from graphc_schema.types import Dim, DType, FixedShape, Size
from graphc_schema.types.sizes import is_sized

_PAST_THE_END = DType.I64.bounds[1]


def _from_front(use: Use, index: Array, axis: int, operand: int = -1) -> Array:
    length = use.shape_of(0)[axis]
    is_narrow = index.dtype.itemsize <= 4 and use.padding.capacity(length) <= DType.I32.bounds[1]
    wide = index.astype(jnp.int32 if is_narrow else jnp.int64)
    if not use.may_be_negative(operand):
        return wide
    return jnp.where(wide < 0, wide + jnp.asarray(use.padding.length(length), wide.dtype), wide)


def _indices(use: Use, given: Sequence[Array], pattern: Pattern) -> list[Array]:
    axes = (axis for axis, run in enumerate(pattern) if run is None)
    places = enumerate(zip(given, axes, strict=True), -len(given))
    return [_from_front(use, index, axis, operand) for operand, (index, axis) in places]


def _positions(use: Use, start: Length, count: Dim, step: int = 1) -> Array:
    positions = start + step * jnp.arange(use.padding.capacity(count))
    return use.padding.filled(positions, (count,), _PAST_THE_END)


def _moving_runs(use: Use, pattern: Pattern) -> dict[int, Array]:
    """The positions of each run that no fixed slice can stand for."""
    return {
        axis: _positions(use, use.padding.length(run[0]), *run[1:])
        for axis, (run, length) in enumerate(zip(pattern, use.shape_of(0), strict=True))
        if run and is_sized(run) and run != (0, length, 1)
    }


def _slice(run: Run) -> slice:
    if is_sized(run):
        return slice(None)
    start, count, step = cast(FixedShape, run)
    stop = start + count * step
    return slice(start, None if stop < 0 else stop, step)


def _key(pattern: Pattern, indices: Sequence[Array]) -> tuple[Array | slice, ...]:
    """For an array from which the moving runs have been taken."""
    rest = iter(indices)
    return tuple(_slice(run) if run else next(rest) for run in pattern)


def _box(x: Array, key: Sequence[Array | slice]) -> tuple[list[Array], list[int]] | None:
    """Its corner and its shape, if the key selects one."""
    corner, shape = [], []
    for entry, length in zip(key, x.shape, strict=True):
        if isinstance(entry, slice):
            if (run := range(length)[entry]).step != 1:
                return None
            corner.append(jnp.int64(run.start))
            shape.append(len(run))
        elif entry.ndim:
            return None
        else:
            corner.append(entry.astype(jnp.int64))
            shape.append(1)
    return corner, shape


def _without_indexed(shape: Sequence[int], pattern: Pattern) -> list[int]:
    return [length for length, run in zip(shape, pattern, strict=True) if run]


def _in_memory(table: Array) -> Array:
    """XLA would compute an entry anew for each look-up, but not through a scatter."""
    return jnp.zeros_like(table).at[jnp.arange(len(table))].set(table, unique_indices=True)


def _gather(use: Use, x: Array, *given: Array, pattern: Pattern) -> Array:
    if not x.size:
        return use.padding.zeros(use.op.output.info)
    for axis, positions in _moving_runs(use, pattern).items():
        is_prefix = cast(Run, pattern[axis])[::2] == (0, 1)
        x = x if is_prefix else jnp.take(x, positions, axis, mode="clip")
    key = _key(pattern, _indices(use, given, pattern))
    if given and (box := _box(x, key)):
        part = lax.dynamic_slice(x, *box, allow_negative_indices=False)
        return part.reshape(_without_indexed(part.shape, pattern))
    table = use.op.operands[0].producer
    if given and table and table.is_elementwise and use.op.output.info.typical_size > 16 * x.size:
        x = _in_memory(x)
    # XLA itself keeps a gather within its operand.
    return x.at[key].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _within(x: Array, runs: Sequence[tuple[int, Array]], change: Callable[[Array], Array]) -> Array:
    """Changes the part at these positions along these axes."""
    if not runs:
        return change(x)
    (axis, positions), *others = runs
    part = _within(jnp.take(x, positions, axis, mode="clip"), others, change)
    return x.at[(*[slice(None)] * axis, positions)].set(part, mode="drop")


def without_repeats(first: Array, *others: Array, lengths: FixedShape) -> Array:
    """The first index, but out of range wherever a later place has the same indices."""
    indices = first, *others
    order = jnp.arange(math.prod(shape := jnp.broadcast_shapes(*(x.shape for x in indices))))
    order = order.reshape(shape)
    last = jnp.zeros(lengths, order.dtype).at[indices].max(order, mode="drop")
    return jnp.where(last.at[indices].get(mode="clip") == order, first, lengths[0])


def _scatter(
    use: Use, x: Array, value: Array, *given: Array, pattern: Pattern, adds: bool
) -> Array:
    indices = _indices(use, given, pattern)
    lengths = tuple(length for length, run in zip(x.shape, pattern, strict=True) if not run)
    if not (value.size and all(index.size for index in indices) and all(lengths)):
        return x
    for at, (index, length) in enumerate(zip(indices, lengths, strict=True)):
        indices[at] = use.padding.filled(index, use.shape_of(2 + at), length)
    if any(index.size > 1 for index in indices):
        if adds:
            x, value = widened(x), widened(value)
        else:
            # The last must win, and only a CPU writes in order.
            indices[0] = lax.platform_dependent(
                *jnp.broadcast_arrays(*indices),
                cpu=lambda first, *others: first,
                default=partial(without_repeats, lengths=lengths),
            )
    key = _key(pattern, indices)

    def change(x: Array) -> Array:
        if box := _box(x, key):
            corner, shape = box
            part = jnp.broadcast_to(value, _without_indexed(shape, pattern)).reshape(shape)
            part = lax.dynamic_slice(x, *box, allow_negative_indices=False) + part if adds else part
            return lax.dynamic_update_slice(x, part, corner, allow_negative_indices=False)
        update: Any = x.at[key].add if adds else x.at[key].set
        return cast(Array, update(value, mode="drop", wrap_negative_indices=False))

    return _within(x, [*_moving_runs(use, pattern).items()], change)


def _dynamic_slice(use: Use, x: Array, start: Array, size: Dim, axis: int) -> Array:
    start = _from_front(use, start, axis)
    if isinstance(size, Size) or size > x.shape[axis]:
        return jnp.take(x, _positions(use, start, size), axis, mode="clip")
    return lax.dynamic_slice_in_dim(x, start, size, axis, allow_negative_indices=False)


def _dynamic_update(use: Use, x: Array, update: Array, start: Array, axis: int) -> Array:
    start, size = _from_front(use, start, axis), use.shape_of(1)[axis]
    if isinstance(size, Size) or size > x.shape[axis]:
        return _within(x, [(axis, _positions(use, start, size))], lambda part: update)
    return lax.dynamic_update_slice_in_dim(x, update, start, axis, allow_negative_indices=False)


EMITTERS: dict[OpDef, Emitter] = {
    indexing.SLICE: _gather,
    indexing.GATHER: _gather,
    indexing.SCATTER: partial(_scatter, adds=False),
    indexing.SCATTER_ADD: partial(_scatter, adds=True),
    indexing.DYNAMIC_SLICE: _dynamic_slice,
    indexing.DYNAMIC_UPDATE: _dynamic_update,
}
