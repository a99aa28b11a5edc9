"""Ops that read or replace the elements at given positions. Their indices have been checked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from graphc_runtime.analysis.ranges import range_of
from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emitters.layout import surrounded
from graphc_runtime.backends.native.kernels.amounts import likely, surely
from graphc_runtime.backends.native.kernels.buffers import Buffer, memories_of
from graphc_runtime.backends.native.kernels.values import (
    Literal,
    Value,
    applied,
    broadcast_shapes,
    buffers_of,
    is_long,
)
from graphc_schema.ops import indexing as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, LESS, MULTIPLY, WHERE
from graphc_schema.ops.indexing import Pattern, index_position
from graphc_schema.types import Dim, DType, Size, product
from graphc_schema.types.sizes import maximum, minimum


def _position(index: Literal, size: Dim) -> Dim:
    number = int(index.number)
    return number % max(1, size) if isinstance(size, int) else number + size * (number < 0)


def _counts_from_the_front(build: Builder) -> bool:
    """Whether no index of the op can be negative, where the C compiler could not see that."""
    op = build.op
    if not build.unit.has_sizes:
        return False
    ranges = (range_of(op.operands[each.operand], build.ranges) for each in op.requirements)
    return all(ends and (ends >= 0) is True for ends in ranges)


def _from_the_front(build: Builder, index: Value, size: Dim) -> Value:
    wide = build.cast(index, DType.I64)
    if isinstance(index.node, Literal):
        return Value.counting(_position(index.node, size)).broadcast(index.shape)
    if index.dtype.is_unsigned or _counts_from_the_front(build):
        return wide
    is_negative = applied(LESS, DType.BOOL, wide, Value.filled(0, DType.I64))
    wrapped = applied(ADD, DType.I64, wide, Value.counting(size))
    return applied(WHERE, DType.I64, is_negative, wrapped, wide)


def _start(build: Builder, index: Value, size: Dim) -> Dim | Buffer:
    if isinstance(index.node, Literal):
        return _position(index.node, size)
    return build.variable(_from_the_front(build, index, size), "index")


def _gather(build: Builder, x: Value, *indices: Value, pattern: Pattern) -> Value:
    """Indices of one element only move the view. The others become a table of offsets."""
    axes = [axis for axis, run in enumerate(pattern) if run is None]
    for axis, run in enumerate(pattern):
        x = x if run is None else x.sliced(axis, *run)
    tables = {axis: index for axis, index in zip(axes, indices, strict=True) if is_long(index.size)}
    for axis, index in zip(axes, indices, strict=True):
        if axis not in tables:
            x = x.sliced(axis, _start(build, index, x.shape[axis]), 1)
    chosen = broadcast_shapes(*(index.shape for index in indices))
    kept = [axis for axis in range(x.rank) if axis not in axes]
    at = index_position(pattern)
    sizes = [x.shape[axis] for axis in kept]
    shape = (*sizes[:at], *chosen, *sizes[at:])
    moves = [(axis, 1) for axis in (*kept[:at], *[None] * len(chosen), *kept[at:])]
    if not tables or isinstance(x.node, Literal):
        return x.remapped(shape, moves)
    x = build.computed(x)

    def step(axis: int, index: Value) -> Value:
        stride = Value.counting(x.load.strides[axis])
        return applied(MULTIPLY, DType.I64, _from_the_front(build, index, x.shape[axis]), stride)

    steps = (step(axis, index) for axis, index in tables.items())
    offsets = build.viewable(reduce(partial(applied, ADD, DType.I64), steps)).broadcast(chosen)
    spread = [(axis, 1) for axis in (*[None] * at, *range(len(chosen)), *[None] * (len(kept) - at))]
    lookup = offsets.remapped(shape, spread).load
    return Value(x.remapped(shape, moves).load._replace(lookup=lookup), shape)


def _selects_nothing(indices: Sequence[Value], pattern: Pattern) -> bool:
    return not all(index.size for index in indices) or any(run and not run[1] for run in pattern)


def _is_most_of(part: Dim, whole: Dim) -> bool:
    """Likely, and also as the whole grows."""
    own, others = ({*size.names} if isinstance(size, Size) else set() for size in (part, whole))
    return own >= others and 2 * likely(part) > likely(whole)


def _within(start: Dim, count: Dim, size: Dim) -> Dim:
    """A slice that is empty in some runs may then start anywhere."""
    return start if surely(count) else maximum(minimum(start, size - count), 0)


def _scatter(build: Builder, x: Value, value: Value, *indices: Value, pattern: Pattern) -> Value:
    if _selects_nothing(indices, pattern):
        return x
    if all(run and run[2] == 1 for run in pattern):
        starts, box = [run[0] for run in pattern if run], tuple(run[1] for run in pattern if run)
        reads_x = memories_of(buffers_of(value)) & memories_of(buffers_of(x))
        # A stencil would otherwise be computed aside, and then copied in.
        if _is_most_of(product(box), x.size) and (reads_x or not build.scopes.spare_buffer(x)):
            starts = [*map(_within, starts, box, x.shape)]
            return surrounded(build, build.broadcast(value, box), starts, x)
    x, [value, *rest] = build.scopes.writable(x, [value, *indices])
    target = _gather(build, x, *rest, pattern=pattern)
    build.store(target, build.broadcast(value, target.shape))
    return x


def _scatter_add(
    build: Builder, x: Value, value: Value, *indices: Value, pattern: Pattern
) -> Value:
    if _selects_nothing(indices, pattern):
        return x
    if x.dtype.is_half and any(index.shape for index in indices):
        return in_f32(_scatter_add)(build, x, value, *indices, pattern=pattern)[0]
    x, [value, *rest] = build.scopes.writable(x, [value, *indices])
    target = _gather(build, x, *rest, pattern=pattern)
    build.store(target, applied(ADD, x.dtype, target, build.broadcast(value, target.shape)))
    return x


def _dynamic_slice(build: Builder, x: Value, start: Value, size: Dim, axis: int) -> Value:
    return x.sliced(axis, _start(build, start, x.shape[axis]), size)


def _dynamic_update(build: Builder, x: Value, update: Value, start: Value, axis: int) -> Value:
    if not update.size:
        return x
    first = _start(build, start, x.shape[axis])
    x, [update] = build.scopes.writable(x, [update])
    build.store(x.sliced(axis, first, update.shape[axis]), update)
    return x


EMITTERS: dict[OpDef, Emitter] = {
    ops.SLICE: _gather,
    ops.GATHER: _gather,
    ops.SCATTER: _scatter,
    ops.SCATTER_ADD: _scatter_add,
    ops.DYNAMIC_SLICE: _dynamic_slice,
    ops.DYNAMIC_UPDATE: _dynamic_update,
}
