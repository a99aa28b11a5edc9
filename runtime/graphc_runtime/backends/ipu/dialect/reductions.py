"""Sums of integers, running sums, positions of extremes, and sorting."""

import math
from functools import partial

import numpy as np

from graphc_runtime.backends.ipu.dialect.indexing import padded, take
from graphc_runtime.backends.ipu.dialect.operators import DOMAIN, in_signed_order
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.reductions import emit_extreme, emit_sum
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ABS
from graphc_schema.types import DType, FixedShape


def _abs(nodes: Nodes, x: Value) -> Value:
    return x if x.dtype.is_unsigned else nodes("Abs", x)


def _sum(nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
    """PopLibs sums integers as integers, so they wrap as in `Add`, however many there are."""
    if x.dtype.is_float or not axis or not nodes.info().size:
        return emit_sum(nodes, x, axis, keepdims)
    return nodes("ReduceSum", nodes.cast(x, DType.I32), axis, keepdims=int(keepdims))


def _cumsum(nodes: Nodes, x: Value, axis: int | None) -> Value:
    """In doubling steps. PopART's `CumSum` multiplies by a triangle of ones, which takes a square
    of memory, and spreads an infinity backwards as NaN."""
    shape, axis = nodes.result.fixed_shape, axis or 0
    x = nodes.reshape(x, nodes.info().fixed_shape, shape)
    x = x if x.dtype.is_float else nodes.cast(x, DType.I32)
    for step in (1 << bit for bit in range((shape[axis] - 1).bit_length())):
        kept = (*shape[:axis], shape[axis] - step, *shape[axis + 1 :])
        widths = tuple((step * (at == axis), 0) for at in range(len(shape)))
        earlier = nodes.slice(x, axis, 0, kept[axis])
        x = nodes("Add", x, padded(nodes, earlier, kept, widths, constant(0, x.dtype)))
    return x


def _position(type: str, nodes: Nodes, x: Value, axis: int | None, keepdims: bool) -> Value:
    """The least position that has the extreme. PopART leaves ties and NaN to Poplar."""
    shape = nodes.info().fixed_shape if axis is not None else (nodes.info().fixed_size,)
    x, axis = nodes.reshape(x, nodes.info().fixed_shape, shape), axis or 0
    is_hit = nodes("Equal", x, emit_extreme(type, nodes, x, (axis,), keepdims=True))
    if x.dtype.is_float:
        is_hit = nodes("Or", is_hit, nodes("IsNaN", x))
    positions = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
    hits = nodes.where(is_hit, constant(positions, DType.I32), shape[axis])
    found = nodes("ReduceMin", hits, [axis], keepdims=1)
    return nodes.reshape(found, (*shape[:axis], 1, *shape[axis + 1 :]), nodes.result.fixed_shape)


class _Rows:
    """The first operand as a matrix with a row for each line along an axis."""

    def __init__(self, nodes: Nodes, x: Value, axis: int) -> None:
        shape = nodes.info().fixed_shape
        self._nodes = nodes
        self._axes = [*range(axis), *range(axis + 1, len(shape)), axis]
        self._lines = tuple(shape[at] for at in self._axes[:-1])
        self._shape = math.prod(self._lines), shape[axis]
        self.x = nodes.reshape(
            nodes.transpose(x, self._axes), (*self._lines, shape[axis]), self._shape
        )

    def order(self, descending: bool) -> Value:
        """Equal elements keep their order, and NaN is the greatest."""
        nodes = self._nodes
        if not self.x.dtype.is_float:
            key = in_signed_order(nodes, self.x)
            return self._ascending(nodes("BitwiseNot", key) if descending else key)
        x = nodes.cast(self.x, DType.F32)
        is_nan = nodes("IsNaN", x)
        # The two zeros are equal too.
        ties = nodes("Or", is_nan, nodes("Equal", x, 0))
        by_value = self._ascending(nodes.where(ties, 0, nodes("Neg", x) if descending else x))
        is_late = nodes.cast(nodes("Not", is_nan) if descending else is_nan, DType.I32)
        return self.picked(by_value, self._ascending(self.picked(is_late, by_value)))

    def _ascending(self, key: Value) -> Value:
        """PopART's `TopK` is not stable."""
        attrs = {"axis": 1, "descending": 0, "stable": 1}
        return self._nodes.add(f"{DOMAIN}.Sort", [key], [key.dtype, DType.I32], **attrs)[1]

    def picked(self, rows: Value, columns: Value) -> Value:
        nodes, (count, length) = self._nodes, self._shape
        firsts = constant(np.arange(count)[:, None] * length, DType.I32)
        return take(nodes, nodes("Reshape", rows, [count * length]), nodes("Add", columns, firsts))

    def restored(self, rows: Value, length: int) -> Value:
        """The first `length` columns, with the axes as they were."""
        nodes = self._nodes
        rows = rows if length == self._shape[1] else nodes.slice(rows, 1, 0, length)
        lines = nodes.reshape(rows, (self._shape[0], length), (*self._lines, length))
        return nodes.transpose(lines, np.argsort(self._axes).tolist())


def _argtopk(nodes: Nodes, x: Value, k: int, axis: int, largest: bool) -> Value:
    rows = _Rows(nodes, x, axis)
    return rows.restored(rows.order(largest), k)


def _argsort(nodes: Nodes, x: Value, axis: int, descending: bool) -> Value:
    return _argtopk(nodes, x, nodes.info().fixed_shape[axis], axis, descending)


def _sort(nodes: Nodes, x: Value, axis: int, descending: bool) -> Value:
    rows = _Rows(nodes, x, axis)
    return rows.restored(
        rows.picked(rows.x, rows.order(descending)), nodes.info().fixed_shape[axis]
    )


EMITTERS: dict[OpDef, Emitter] = {
    ABS: in_f32(_abs),
    ops.SUM: in_f32(_sum),
    ops.CUMSUM: in_f32(_cumsum),
    ops.ARGMAX: in_f32(partial(_position, "Max")),
    ops.ARGMIN: in_f32(partial(_position, "Min")),
    ops.SORT: _sort,
    ops.ARGSORT: _argsort,
    ops.ARGTOPK: _argtopk,
}
