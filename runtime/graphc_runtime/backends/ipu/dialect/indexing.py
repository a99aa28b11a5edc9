"""Reading, replacing and adding elements, with the few ways to index that PopART has."""

import math
from functools import partial

from graphc_runtime.backends.ipu.dialect.operators import graphcore
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.indexing import (
    cut_axes,
    emit_gather,
    indices_of,
    rows_of,
)
from graphc_runtime.backends.onnx.emitters.layout import edges
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, known
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import indexing as ops
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import Pattern, selection
from graphc_schema.ops.shaping import PAD
from graphc_schema.types import Dim, DType, Shape


def _offsets(nodes: Nodes, index: Value, size: Dim, stride: Dim = 1) -> Value:
    """PopART takes every index as unsigned, so one that counts from the end must not reach it."""
    if (values := known(index)) is not None:
        return constant(values % size * stride, DType.I32)
    index = nodes.where(nodes("Less", index, 0), nodes("Add", index, size), index)
    return index if stride == 1 else nodes("Mul", index, stride)


def take(nodes: Nodes, x: Value, indices: Value, axis: int = 0) -> Value:
    return nodes("Gather", x, indices, axis=axis)


def write_window(
    nodes: Nodes, x: Value, update: Value, start: Value, axis: int, size: Dim
) -> Value:
    """`start` is a scalar that is not negative."""
    wide = nodes.kernel_dtype("DynamicUpdate", x.dtype)
    offset = nodes("Reshape", nodes.cast(start, DType.U32), [1])
    inputs = nodes.cast(x, wide), offset, nodes.cast(update, wide)
    result = graphcore("DynamicUpdate", nodes, *inputs, axes=[axis], sizes=[size], noOverlap=0)
    return nodes.cast(result, x.dtype)


def _scatter_reduce(
    nodes: Nodes, table: Value, length: Dim, numbers: Value, value: Value, reduction: str
) -> Value:
    inputs = value, nodes.cast(numbers, DType.U32), table
    return graphcore("ScatterReduce", nodes, *inputs, axis=0, axis_size=length, reduction=reduction)


def _scatter(nodes: Nodes, x: Value, value: Value, *values: Value, pattern: Pattern) -> Value:
    info, indices = nodes.info(), indices_of(nodes, values)
    selected = selection(info, *(index.info for index in indices), pattern=pattern)
    if not selected.size:
        return x
    value = nodes.expand(value, nodes.info(1).shape, selected.shape)
    cut, adds = cut_axes(info, pattern), nodes.op.definition is ops.SCATTER_ADD
    if not cut:
        return nodes("Add", x, value) if adds else value
    if not adds and len(cut) == len(indices) == 1 and not indices[0].info.shape:
        [axis] = cut
        value = nodes("Reshape", value, (*info.shape[:axis], 1, *info.shape[axis + 1 :]))
        start = _offsets(nodes, indices[0].value, info.shape[axis])
        return write_window(nodes, x, value, start, axis, 1)
    rows = rows_of(nodes, indices, pattern, _offsets)
    count, width, length = math.prod(rows.shape), math.prod(rows.row), rows.table_length
    table = nodes.reshape(x, info.shape, (length, width))
    value = nodes.reshape(value, selected.shape, (count, width))
    numbers = nodes.reshape(rows.numbers, rows.shape, (count, 1))
    everywhere = nodes.expand(numbers, (count, 1), (count, width))
    if adds:
        wide = nodes.kernel_dtype("ReduceSum", x.dtype)
        table, value = nodes.cast(table, wide), nodes.cast(value, wide)
        table = _scatter_reduce(nodes, table, length, everywhere, value, "sum")
    else:
        if any(index.info.size > 1 for index in indices):
            value = take(nodes, value, _last_writers(nodes, numbers, count, length))
        table = nodes("ScatterElements", table, everywhere, value, axis=0)
    return nodes.reshape(table, (length, width), info.shape)


def _last_writers(nodes: Nodes, numbers: Value, count: Dim, length: Dim) -> Value:
    """For each write, the last one to the same row. Their order is open, so they are all given the
    same value."""
    numbers = nodes("Reshape", numbers, [count])
    unwritten = nodes.expand(constant(0, DType.I32), (), (length,))
    last = _scatter_reduce(nodes, unwritten, length, numbers, nodes.range(0, count), "max")
    return take(nodes, last, numbers)


def _start(nodes: Nodes, start: Value, axis: int) -> Value:
    return _offsets(nodes, nodes.cast(start, DType.I32), nodes.info().shape[axis])


def _dynamic_slice(nodes: Nodes, x: Value, start: Value, size: Dim, axis: int) -> Value:
    return take(nodes, x, nodes("Add", _start(nodes, start, axis), nodes.range(0, size)), axis)


def _dynamic_update(nodes: Nodes, x: Value, update: Value, start: Value, axis: int) -> Value:
    if not nodes.info(1).size:
        return x
    size = nodes.info(1).shape[axis]
    return write_window(nodes, x, update, _start(nodes, start, axis), axis, size)


def padded(nodes: Nodes, x: Value, shape: Shape, widths: Widths, value: Value) -> Value:
    """PopART's `Pad` needs its value at load time, and holds it as a float."""
    fill = known(value)
    if not math.prod(shape):
        sizes = (size + sum(pair) for size, pair in zip(shape, widths, strict=True))
        return nodes.expand(value, (), tuple(sizes))
    if x.dtype.is_float and fill is not None and not any(fill.tobytes()):
        return nodes("Pad", x, edges(widths)) if any(edges(widths)) else x
    for axis, (before, after) in enumerate(widths):
        if before or after:
            leading, trailing = shape[:axis], shape[axis + 1 :]
            left, right = (
                [nodes("Expand", value, (*leading, width, *trailing))] if width else []
                for width in (before, after)
            )
            x = nodes("Concat", *left, x, *right, axis=axis)
            shape = (*leading, before + shape[axis] + after, *trailing)
    return x


EMITTERS: dict[OpDef, Emitter] = {
    ops.GATHER: partial(emit_gather, offsets=_offsets),
    ops.SCATTER: _scatter,
    ops.SCATTER_ADD: in_f32(_scatter),
    ops.DYNAMIC_SLICE: _dynamic_slice,
    ops.DYNAMIC_UPDATE: _dynamic_update,
    PAD: lambda nodes, x, value, widths: padded(nodes, x, nodes.info().shape, widths, value),
}
