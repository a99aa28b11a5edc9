"""Ops that move elements without changing them."""

from __future__ import annotations

from collections.abc import Sequence

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.nest_plans import layout_for
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.shaping import BROADCAST_TO, CONCAT, PAD, RESHAPE, TRANSPOSE
from graphc_schema.types import Dim


def _concat(build: Builder, *parts: Value, axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    dtype, shape = build.result.dtype, build.result.shape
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
    PAD: lambda build, x, value, widths: padded(build, x, value, widths),
}
