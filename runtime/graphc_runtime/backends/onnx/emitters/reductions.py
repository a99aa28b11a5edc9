"""Reductions. ONNX Runtime's own skip NaN, and take integers through doubles."""

import math
from functools import partial

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.arithmetic import Combine, extreme
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, whole
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, Shape

_EXACT_IN_F64 = 2**53


def in_signed_order(nodes: Nodes, x: Value) -> Value:
    """A `u64` as an `i64` that compares alike. Every other dtype widens without a change."""
    if x.dtype is not DType.U64:
        return x
    return nodes("BitwiseXor", nodes.cast(x, DType.I64), DType.I64.bounds[0])


def _reduce(type: str, nodes: Nodes, x: Value, axis: Shape, keepdims: bool) -> Value:
    return nodes(type, x, axis, keepdims=int(keepdims)) if axis else x


def _as_rows(nodes: Nodes, x: Value, axis: Shape) -> tuple[Value, int]:
    """A matrix with a row for each element of the result, and the length of the rows."""
    shape = nodes.info().shape
    kept = [index for index in range(len(shape)) if index not in axis]
    length = math.prod(shape[index] for index in axis)
    return nodes("Reshape", nodes.transpose(x, [*kept, *axis]), [nodes.result.size, length]), length


def _fold(nodes: Nodes, x: Value, axis: Shape, combine: Combine) -> Value:
    """Combines the halves of each row, until one element is left."""
    rows, length = _as_rows(nodes, x, axis)
    while length > 1:
        half, odd = divmod(length, 2)
        pairs = combine(nodes, nodes.slice(rows, 1, 0, half), nodes.slice(rows, 1, half, 2 * half))
        rows = nodes("Concat", pairs, nodes.slice(rows, 1, -1, length), axis=1) if odd else pairs
        length = half + odd
    return nodes("Reshape", rows, nodes.result.shape)


def emit_sum(nodes: Nodes, x: Value, axis: Shape, keepdims: bool) -> Value:
    if not nodes.info().size:
        return nodes.filled(0, nodes.result)
    if x.dtype.is_float:
        return _reduce("ReduceSum", nodes, x, axis, keepdims)
    greatest = max(map(abs, x.dtype.bounds)) * nodes.info().size // nodes.result.size
    x = nodes.cast(x, DType.I64)
    if not axis or greatest <= _EXACT_IN_F64:
        return _reduce("ReduceSum", nodes, x, axis, keepdims)
    rows, length = _as_rows(nodes, x, axis)
    totals = nodes("MatMul", rows, nodes("Expand", constant(1), [length, 1]))
    return nodes("Reshape", totals, nodes.result.shape)


def _sum(nodes: Nodes, x: Value, axis: Shape, keepdims: bool) -> Value:
    is_long = x.dtype is DType.F32 and nodes.info().size > ops.LONG_SUM * nodes.result.size
    if not is_long:
        return emit_sum(nodes, x, axis, keepdims)
    return nodes.cast(emit_sum(nodes, nodes.cast(x, DType.F64), axis, keepdims), DType.F32)


def _prod(nodes: Nodes, x: Value, axis: Shape, keepdims: bool) -> Value:
    if not nodes.info().size:
        return nodes.filled(1, nodes.result)
    if x.dtype.is_float:
        return _reduce("ReduceProd", nodes, x, axis, keepdims)
    return _fold(nodes, nodes.cast(x, DType.I64), axis, lambda nodes, a, b: nodes("Mul", a, b))


def emit_extreme(type: str, nodes: Nodes, x: Value, axis: Shape, keepdims: bool) -> Value:
    if not axis:
        return x
    if not x.dtype.is_float and nodes.kernel_dtype("ReduceMax", x.dtype) is DType.I64:
        return _fold(nodes, x, axis, extreme(type))
    result = _reduce(f"Reduce{type}", nodes, x, axis, keepdims)
    if not x.dtype.is_float:
        return result
    has_nan = _reduce("ReduceMax", nodes, nodes("IsNaN", x), axis, keepdims)
    return nodes.where(has_nan, math.nan, result)


def _truth(type: str, nodes: Nodes, x: Value, axis: Shape, keepdims: bool) -> Value:
    if not nodes.info().size:
        return nodes.filled(type == "ReduceMin", nodes.result)
    return _reduce(type, nodes, nodes.cast(x, DType.BOOL), axis, keepdims)


def _position(type: str, nodes: Nodes, x: Value, axis: int | None, keepdims: bool) -> Value:
    if axis is None:
        flat = nodes.reshape(x, nodes.info().shape, (nodes.info().size,))
        return nodes.reshape(_position(type, nodes, flat, 0, False), (), nodes.result.shape)
    found = nodes(type, in_signed_order(nodes, x), axis=axis, keepdims=int(keepdims))
    if not x.dtype.is_float:
        return found
    is_nan = nodes("IsNaN", x)
    first_nan = nodes("ArgMax", is_nan, axis=axis, keepdims=int(keepdims))
    return nodes.where(_reduce("ReduceMax", nodes, is_nan, (axis,), keepdims), first_nan, found)


def _cumsum(nodes: Nodes, x: Value, axis: int | None) -> Value:
    x = nodes.reshape(x, nodes.info().shape, nodes.result.shape)
    return nodes("CumSum", x if x.dtype.is_float else nodes.cast(x, DType.I64), constant(axis or 0))


EMITTERS: dict[OpDef, Emitter] = {
    ops.SUM: in_f32(_sum),
    ops.PROD: in_f32(_prod),
    ops.MEAN: whole(partial(_reduce, "ReduceMean")),
    ops.MAX: in_f32(partial(emit_extreme, "Max")),
    ops.MIN: in_f32(partial(emit_extreme, "Min")),
    ops.ANY_OF: in_f32(partial(_truth, "ReduceMax")),
    ops.ALL_OF: in_f32(partial(_truth, "ReduceMin")),
    ops.ARGMAX: in_f32(partial(_position, "ArgMax")),
    ops.ARGMIN: in_f32(partial(_position, "ArgMin")),
    ops.CUMSUM: in_f32(_cumsum),
}
