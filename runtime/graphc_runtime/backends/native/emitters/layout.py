"""Ops that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.nest_plans import layout_for
from graphc_runtime.backends.native.kernels.pieces import count_of_boxes, joined
from graphc_runtime.backends.native.kernels.values import Value, is_long
from graphc_schema.ir.op import Op
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import SLICE
from graphc_schema.ops.shaping import BROADCAST_TO, CONCAT, PAD, RESHAPE, TRANSPOSE
from graphc_schema.types import Dim

_MOST_PIECES = 3


def _may_stay_in_pieces(build: Builder, axis: int) -> bool:
    """Its readers then take each part from where it is. Short rows would not fill their vectors."""
    size = build.result.size
    is_fixed = not build.op.is_sized and bool(build.machine.vector_bytes)
    is_long = (
        axis < build.result.rank - 1
        or likely(build.result.shape[axis]) >= thresholds.SHORTEST_DENSE_PART // 2
    )
    return is_fixed and is_long and likely(size) >= thresholds.LEAST_IN_PIECES


def takes_pieces(op: Op) -> bool:
    return (
        not op.is_sized and (op.is_elementwise or op.definition in (CONCAT, PAD, SLICE, TRANSPOSE))
    ) or _only_adds_axes(op)


def _only_adds_axes(op: Op) -> bool:
    """Or drops them."""
    shapes = ([*filter(is_long, x.info.shape)] for x in (*op.operands, *op.outputs))
    return op.definition is RESHAPE and next(shapes) == next(shapes)


def _pad(build: Builder, x: Value, value: Value, widths: Widths) -> Value:
    axes = [axis for axis, pair in enumerate(widths) if any(pair)]
    if not (x.size and 0 < len(axes) <= 2 and _may_stay_in_pieces(build, axes[-1])):
        return padded(build, x, value, widths)
    x, value = build.whole(x), build.computed(value)
    for axis in reversed(axes):
        margins = (
            value.broadcast((*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in widths[axis]
        )
        x = joined([part for part in (next(margins), x, next(margins)) if part.size], axis)
    return x


def _concat(build: Builder, *parts: Value, axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    dtype, shape = build.result.dtype, build.result.shape
    if len(parts) <= _MOST_PIECES and _may_stay_in_pieces(build, axis):
        result = joined([part for part in parts if part.size], axis)
        if count_of_boxes(result) <= _MOST_PIECES**2:
            return result
    order = list(range(len(shape)))
    # Columns are best kept apart, unless all that follows is to read them in order.
    is_reshaped = any(op.definition is RESHAPE for op in build.op.output.consumers)
    if not is_reshaped and all(part.shape[axis] == 1 for part in parts):
        order = max(layout_for(build.machine, part.broadcast(shape)) for part in parts)
    result = build.allocate(dtype, tuple(shape[at] for at in order)).transposed_back(order)
    start: Dim = 0
    for part in parts:
        build.store(result.sliced(axis, start, part.shape[axis]), part)
        start += part.shape[axis]
    return result


def surrounded(build: Builder, inner: Value, starts: Sequence[Dim], around: Value) -> Value:
    """`around`, in a new buffer, with `inner` in place of the box that begins at `starts`."""
    result = box = build.allocate(inner.dtype, around.shape)
    for axis, (start, count) in enumerate(zip(starts, inner.shape, strict=True)):
        for first, length in (0, start), (start + count, around.shape[axis] - start - count):
            build.store(box.sliced(axis, first, length), around.sliced(axis, first, length))
        box, around = box.sliced(axis, start, count), around.sliced(axis, start, count)
    build.store(box, inner)
    return result


def padded(build: Builder, x: Value, fill: Value, widths: Widths) -> Value:
    if not any(map(any, widths)):
        return x
    shape = tuple(
        before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)
    )
    return surrounded(build, x, [before for before, _ in widths], build.broadcast(fill, shape))


EMITTERS: dict[OpDef, Emitter] = {
    RESHAPE: lambda build, x, shape: build.reshaped(x, shape),
    TRANSPOSE: lambda build, x, axes: x.transposed(axes),
    BROADCAST_TO: lambda build, x, shape: build.broadcast(x, shape),
    CONCAT: _concat,
    PAD: _pad,
}
