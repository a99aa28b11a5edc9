"""Reading and replacing elements at positions that a run computes.

A pattern with several indices, and every update, sees the tensor as a table: a row for each
position on the leading axes, up to the last one that the pattern does not take whole.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.layout import sliced
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32
from graphc_runtime.backends.onnx.profile import Declined, Emitter
from graphc_schema.ops import indexing as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import Pattern, along, index_position, selection
from graphc_schema.types import Dim, DType, Shape, TensorInfo, product

Offsets: TypeAlias = Callable[[Nodes, Value, Dim, Dim], Value]
"""Counts the indices into an axis of some size from its start, and multiplies them by a stride."""


class Index(NamedTuple):
    value: Value
    info: TensorInfo


class Rows(NamedTuple):
    """The rows that a pattern selects. The selection's shape is `shape + row`."""

    numbers: Value
    shape: Shape
    table_length: Dim
    row: Shape


def indices_of(nodes: Nodes, values: Sequence[Value]) -> list[Index]:
    """The last operands."""
    pairs = enumerate(values, len(nodes.op.operands) - len(values))
    return [Index(nodes.cast(value, DType.I64), nodes.info(at)) for at, value in pairs]


def cut_axes(x: TensorInfo, pattern: Pattern) -> list[int]:
    return [axis for axis, size in enumerate(x.shape) if pattern[axis] != (0, size, 1)]


def _looked_up(nodes: Nodes, index: Value, size: Dim, stride: Dim) -> Value:
    """Gathering checks the range, and counts a negative index from the end."""
    return nodes("Gather", nodes.range(0, size, stride), index)


def rows_of(
    nodes: Nodes, indices: Sequence[Index], pattern: Pattern, offsets: Offsets = _looked_up
) -> Rows:
    x = nodes.info()
    leading = 1 + max(cut_axes(x, pattern))
    selected = selection(x, *(index.info for index in indices), pattern=pattern).shape
    shape = selected[: len(selected) - (x.rank - leading)]
    index_rank = len(selected) - (x.rank - pattern.count(None))
    first = index_position(pattern)
    slice_places = (at for at in range(len(shape)) if not first <= at < first + index_rank)
    terms, remaining = [], iter(indices)
    for axis, run in enumerate(pattern[:leading]):
        stride = product(x.shape[axis + 1 : leading])
        own: Shape
        if run:
            term, own = nodes.range(run[0] * stride, run[1], run[2] * stride), run[1:2]
            end = next(slice_places) + 1
        else:
            index = next(remaining)
            term = offsets(nodes, index.value, x.shape[axis], stride)
            own, end = index.info.shape, first + index_rank
        terms.append(nodes.reshape(term, own, own + (1,) * (len(shape) - end)) if own else term)
    numbers = reduce(partial(nodes, "Add"), terms)
    return Rows(numbers, shape, product(x.shape[:leading]), x.shape[leading:])


def emit_gather(
    nodes: Nodes, x: Value, *values: Value, pattern: Pattern, offsets: Offsets | None = None
) -> Value:
    """`offsets` is for a consumer whose `Gather` takes no negative index."""
    shape, indices = nodes.info().shape, indices_of(nodes, values)
    if nodes.is_empty(nodes.info()):
        return nodes.filled(0, nodes.result)
    if len(indices) > 1:
        rows = rows_of(nodes, indices, pattern, offsets or _looked_up)
        table = nodes.reshape(x, shape, (rows.table_length, *rows.row))
        return nodes("Gather", table, rows.numbers, axis=0)
    x = sliced(nodes, x, shape, pattern)
    if not indices:
        return x
    axis, index = pattern.index(None), indices[0].value
    return nodes(
        "Gather", x, offsets(nodes, index, shape[axis], 1) if offsets else index, axis=axis
    )


def _update(
    nodes: Nodes, x: Value, value: Value, indices: Sequence[Index], pattern: Pattern
) -> Value:
    info, adds = nodes.info(), nodes.op.definition is ops.SCATTER_ADD
    selected = selection(info, *(index.info for index in indices), pattern=pattern)
    if nodes.is_empty(info) or nodes.is_empty(selected):
        return x
    value = nodes.expand(value, nodes.info(1).shape, selected.shape)
    if not cut_axes(info, pattern):
        return nodes("Add", x, value) if adds else value
    rows = rows_of(nodes, indices, pattern)
    count, width = product(rows.shape), product(rows.row)
    table = nodes.reshape(x, info.shape, (rows.table_length, width))
    value = nodes.reshape(value, selected.shape, (count, width))
    numbers = nodes.reshape(rows.numbers, rows.shape, (count, 1))
    if adds:
        # Unlike its `ScatterND`, ONNX Runtime's `ScatterElements` adds on one thread, in order.
        numbers = nodes.expand(numbers, (count, 1), (count, width))
        table = nodes("ScatterElements", table, numbers, value, reduction="add")
    else:
        if any((index.info.size > 1) is not False for index in nodes.op.operands[2:]):
            value = nodes("Gather", value, _last_writers(nodes, numbers, count, rows.table_length))
        table = nodes("ScatterND", table, numbers, value)
    return nodes.reshape(table, (rows.table_length, width), info.shape)


def _last_writers(nodes: Nodes, numbers: Value, count: Dim, table_length: Dim) -> Value:
    """For each write, the last one to the same row. ONNX leaves their order open, so they are all
    given the same value."""
    numbers = nodes.shaped(numbers, [count])
    unwritten = nodes.expand(constant(0), (), (table_length,))
    last = nodes("ScatterElements", unwritten, numbers, nodes.range(0, count), reduction="max")
    return nodes("Gather", last, numbers)


def _scatter(nodes: Nodes, x: Value, value: Value, *values: Value, pattern: Pattern) -> Value:
    return _update(nodes, x, value, indices_of(nodes, values), pattern)


def _window(nodes: Nodes, start: Value, size: Dim) -> Index:
    """The window as indices, since the shape of a `Slice` would depend on its start."""
    positions = nodes("Add", nodes.cast(start, DType.I64), nodes.range(0, size))
    return Index(positions, TensorInfo(DType.I64, (size,)))


def _dynamic_slice(nodes: Nodes, x: Value, start: Value, size: Dim, axis: int) -> Value:
    return nodes("Gather", x, _window(nodes, start, size).value, axis=axis)


def _dynamic_update(nodes: Nodes, x: Value, update: Value, start: Value, axis: int) -> Value:
    if not nodes.info(1).size:
        return x
    window = _window(nodes, start, nodes.info(1).shape[axis])
    return _update(nodes, x, update, [window], along(nodes.info(), axis, None))


def _take_along_axis(nodes: Nodes, x: Value, indices: Value, axis: int) -> Value:
    source, result = nodes.info().shape, nodes.result.shape
    others = (at for at in range(len(source)) if at != axis)
    if any(source[at] != result[at] for at in others) or not nodes.decide(source[axis] > 0):
        raise Declined("`GatherElements` does not broadcast")
    indices = nodes.expand(nodes.cast(indices, DType.I64), nodes.info(1).shape, result)
    return nodes("GatherElements", x, indices, axis=axis)


EMITTERS: dict[OpDef, Emitter] = {
    ops.GATHER: emit_gather,
    ops.SCATTER: _scatter,
    ops.SCATTER_ADD: in_f32(_scatter),
    ops.DYNAMIC_SLICE: _dynamic_slice,
    ops.DYNAMIC_UPDATE: _dynamic_update,
    ops.TAKE_ALONG_AXIS: _take_along_axis,
}
