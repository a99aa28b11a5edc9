"""Ops that read or replace the elements at given positions. Their indices have been checked."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial, reduce

from graphc_runtime import thresholds
from graphc_runtime.analysis.ranges import bounds_of
from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emitters.layout import surrounded
from graphc_runtime.backends.native.emitters.reductions import reduced
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    likely,
    most,
    surely,
    total,
)
from graphc_runtime.backends.native.kernels.buffers import Buffer, memories_of
from graphc_runtime.backends.native.kernels.formulas import ADDED_TO_TARGET
from graphc_runtime.backends.native.kernels.nest_plans import Reduction, formula_cost
from graphc_runtime.backends.native.kernels.values import (
    Literal,
    Value,
    applied,
    broadcast_shapes,
    buffers_of,
    is_long,
    loads_in,
    nodes_in,
)
from graphc_schema.ops import indexing as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, CAST, LESS, MULTIPLY, WHERE
from graphc_schema.ops.indexing import Pattern, index_position
from graphc_schema.types import Dim, DType, Size, product
from graphc_schema.types.sizes import maximum, minimum, opaque

_LONGEST_OFFSET = 40
_CHEAP_FORMULA = 12
# So that no two threads write to one line of the cache.
_ELEMENTS_BETWEEN_TABLES = 128


def _position(index: Literal, size: Dim) -> Dim:
    number = int(index.number)
    return number % max(1, size) if isinstance(size, int) else number + size * (number < 0)


def _counts_from_the_front(build: Builder) -> bool:
    """Whether no index of the op can be negative, where the C compiler could not see that."""
    op = build.op
    indices = [op.operands[each.operand] for each in op.requirements]
    if not (build.unit.has_sizes or any(index.info.shape for index in indices)):
        return False
    ranges = (bounds_of(index, build.ranges) for index in indices)
    return all(ends and (ends >= 0) is True for ends in ranges)


def _from_the_front(build: Builder, index: Value, size: Dim, dtype: DType = DType.I64) -> Value:
    if isinstance(index.node, Literal):
        return _count(_position(index.node, size), dtype).broadcast(index.shape)
    own = build.cast(index, dtype)
    if index.dtype.is_unsigned or _counts_from_the_front(build):
        return own
    is_negative = applied(LESS, DType.BOOL, own, Value.filled(0, dtype))
    return applied(WHERE, dtype, is_negative, applied(ADD, dtype, own, _count(size, dtype)), own)


def _count(count: Dim, dtype: DType) -> Value:
    if isinstance(count, int):
        return Value.filled(count, dtype)
    return (
        Value.counting(count) if dtype is DType.I64 else applied(CAST, dtype, Value.counting(count))
    )


def _offset_type(x: Value) -> DType:
    """A vector of offsets is best as wide as the elements."""
    places = (amount(n) * _distance(step) for n, step in zip(x.shape, x.load.strides, strict=True))
    fits = surely(total(places) <= DType.I32.bounds[1])
    return DType.I32 if fits and x.dtype.itemsize < 8 else DType.I64


def _distance(stride: Dim) -> Amount:
    return most(stride, -stride)


def _start(build: Builder, index: Value, size: Dim) -> Dim | Buffer:
    if isinstance(index.node, Literal):
        return _position(index.node, size)
    return build.variable(_from_the_front(build, index, size), "index")


def _gather(build: Builder, x: Value, *indices: Value, pattern: Pattern) -> Value:
    """Indices of one element only move the view. The others become a formula of offsets."""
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
    dtype = _offset_type(x)

    def step(axis: int, index: Value) -> Value:
        position, stride = _from_the_front(build, index, x.shape[axis], dtype), x.load.strides[axis]
        if stride != 1:
            position = applied(MULTIPLY, dtype, position, _count(stride, dtype))
        return build.broadcast(position, chosen)

    offsets = reduce(partial(applied, ADD, dtype), itertools.starmap(step, tables.items()))
    spread = [(axis, 1) for axis in (*[None] * at, *range(len(chosen)), *[None] * (len(kept) - at))]
    is_repeated = any(map(is_long, sizes)) or len(nodes_in(offsets.node)) > _LONGEST_OFFSET
    lookup = (build.computed(offsets) if is_repeated else offsets).remapped(shape, spread).node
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
    build.store(*_ready_for_one_thread(build, target, build.broadcast(value, target.shape)))
    return x


def _ready_for_one_thread(build: Builder, target: Value, value: Value) -> tuple[Value, Value]:
    """Repeated indices keep their order, so the threads can only help with what comes before."""
    is_many = likely(value.size) >= thresholds.LEAST_SHARED_COST and build.machine.threads > 1
    has_lookups = any(load.lookup for load in loads_in(value.node))
    is_costly = has_lookups or formula_cost(value.node) > _CHEAP_FORMULA
    is_by_rows = not target.load.lookup or target.load.strides[-1]
    return target, build.computed(value) if is_many and is_costly and not is_by_rows else value


def _counted_apart(build: Builder, x: Value, target: Value, value: Value) -> tuple[Value, Value]:
    """Integers give the same sums in any order, so each thread adds a share of many to a table of
    its own. Gives those that are left over."""
    threads, count, size = build.machine.threads, target.size, x.size
    if not (x.dtype.is_integer and threads > 1 and isinstance(size, int)):
        return target, value
    flat = [y for y in (target.reshaped((count,)), value.reshaped((count,))) if y]
    is_many = likely(count) >= max(thresholds.LEAST_SHARED_COST, 4 * threads * size)
    if not is_many or len(flat) < 2 or any(target.load.strides) or target.load[2:4] != (0, ()):
        return target, value
    share, room = opaque(count) // threads, size + _ELEMENTS_BETWEEN_TABLES
    tables = build.allocate(x.dtype, (threads, room), "tables", in_arena=True)
    build.store(tables, Value.filled(0, x.dtype))
    places, addends = (y.remapped((threads, share), [(0, share), (0, 1)]) for y in flat)
    own = places.load._replace(buffer=tables.buffer, strides=(room, 0))
    build.store(Value(own, places.shape), applied(ADDED_TO_TARGET, x.dtype, addends))
    totals = reduced(build, tables.sliced(1, 0, size), Reduction(ADD, [0]))
    build.store(x, applied(ADD, x.dtype, x, build.reshaped(totals, x.shape)))
    target, value = (y.sliced(0, threads * share, opaque(count) % threads) for y in flat)
    return target, value


def _scatter_add(
    build: Builder, x: Value, value: Value, *indices: Value, pattern: Pattern
) -> Value:
    if _selects_nothing(indices, pattern):
        return x
    if x.dtype.is_half and any(index.shape for index in indices):
        return in_f32(_scatter_add)(build, x, value, *indices, pattern=pattern)[0]
    x, [value, *rest] = build.scopes.writable(x, [value, *indices])
    target = _gather(build, x, *rest, pattern=pattern)
    value = build.broadcast(value, target.shape)
    if target.load.lookup:
        target, value = _ready_for_one_thread(build, *_counted_apart(build, x, target, value))
        build.store(target, applied(ADDED_TO_TARGET, x.dtype, value))
    else:
        build.store(target, applied(ADD, x.dtype, target, value))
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
