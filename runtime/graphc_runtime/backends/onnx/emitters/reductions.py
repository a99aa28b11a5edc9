"""Reductions. ONNX Runtime's own skip NaN, and take integers through doubles."""

import math
from functools import partial

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.arithmetic import Combine, extreme
from graphc_runtime.backends.onnx.emitters.layout import padded
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, whole
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, DType, FixedShape, Size, product

_EXACT_IN_F64 = 2**53


def in_signed_order(nodes: Nodes, x: Value) -> Value:
    """A `u64` as an `i64` that compares alike. Every other dtype widens without a change."""
    if x.dtype is not DType.U64:
        return x
    return nodes("BitwiseXor", nodes.cast(x, DType.I64), DType.I64.bounds[0])


def _reduce(type: str, nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
    return nodes(type, x, axis, keepdims=int(keepdims)) if axis else x


def _count(nodes: Nodes, axis: FixedShape) -> Dim:
    """Of the elements that go into one of the result."""
    return product(nodes.info().shape[index] for index in axis)


def _as_rows(nodes: Nodes, x: Value, axis: FixedShape) -> Value:
    """A matrix with a row for each element of the result."""
    kept = [index for index in range(nodes.info().rank) if index not in axis]
    shape = nodes.result.size, _count(nodes, axis)
    return nodes.shaped(nodes.transpose(x, [*kept, *axis]), shape)


def _fold(nodes: Nodes, rows: Value, length: int, combine: Combine) -> Value:
    """Combines the halves of each row, until one element is left."""
    while length > 1:
        half, odd = divmod(length, 2)
        pairs = combine(nodes, nodes.slice(rows, 1, 0, half), nodes.slice(rows, 1, half, 2 * half))
        rows = nodes("Concat", pairs, nodes.slice(rows, 1, -1, length), axis=1) if odd else pairs
        length = half + odd
    return rows


def _product_in_a_loop(nodes: Nodes, rows: Value, length: Size) -> Value:
    """Each trip multiplies every element by the one that lies twice as far on as in the last. The
    1 that is put at the end of a row stands for all that would lie past it."""
    shape = nodes.result.size, length + 1
    rows, positions = padded(nodes, rows, ((0, 0), (0, 1)), 1), nodes.range(0, length + 1)
    body = nodes.within(nodes.block.nested("product"))
    body.block.add_input("index", DType.I64)
    body.block.add_input("again", DType.BOOL)
    step = body.block.add_input("step", DType.I64)
    parts = body.block.add_input("parts", DType.I64, shape)
    further = extreme("Min")(body, body("Add", positions, step), nodes.integers(length))
    parts, step = body("Mul", parts, body("Gather", parts, further, axis=1)), body("Mul", step, 2)
    body.finish([body("Less", step, length), step, parts], [(), (), shape])
    inputs = [None, constant(True, DType.BOOL), constant(1), rows]
    _, rows = nodes.add("Loop", inputs, [DType.I64] * 2, body=body.block)
    return nodes.slice(rows, 1, 0, 1)


def emit_sum(nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
    if not nodes.info().size:
        return nodes.filled(0, nodes.result)
    if x.dtype.is_float:
        return _reduce("ReduceSum", nodes, x, axis, keepdims)
    length = _count(nodes, axis)
    is_exact = length <= _EXACT_IN_F64 // max(map(abs, x.dtype.bounds))
    x = nodes.cast(x, DType.I64)
    if not axis or is_exact is True:
        return _reduce("ReduceSum", nodes, x, axis, keepdims)
    rows = _as_rows(nodes, x, axis)
    totals = nodes("MatMul", rows, nodes("Expand", constant(1), [length, 1]))
    return nodes.shaped(totals, nodes.result.shape)


def _sum(nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
    is_long = x.dtype is DType.F32 and nodes.decide(_count(nodes, axis) > ops.LONG_SUM)
    if not is_long:
        return emit_sum(nodes, x, axis, keepdims)
    return nodes.cast(emit_sum(nodes, nodes.cast(x, DType.F64), axis, keepdims), DType.F32)


def _prod(nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
    if not nodes.info().size:
        return nodes.filled(1, nodes.result)
    if x.dtype.is_float:
        return _reduce("ReduceProd", nodes, x, axis, keepdims)
    rows, length = _as_rows(nodes, nodes.cast(x, DType.I64), axis), _count(nodes, axis)
    if isinstance(length, Size):
        totals = _product_in_a_loop(nodes, rows, length)
    else:
        totals = _fold(nodes, rows, length, lambda nodes, a, b: nodes("Mul", a, b))
    return nodes.shaped(totals, nodes.result.shape)


def _long_extreme(type: str, nodes: Nodes, x: Value, axis: FixedShape) -> Value:
    """Of integers that a double cannot hold."""
    rows, length = _as_rows(nodes, x, axis), _count(nodes, axis)
    if isinstance(length, Size):
        position = nodes(f"Arg{type}", in_signed_order(nodes, rows), axis=1)
        found = nodes("GatherElements", rows, position, axis=1)
    else:
        found = _fold(nodes, rows, length, extreme(type))
    return nodes.shaped(found, nodes.result.shape)


def emit_extreme(type: str, nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
    if not axis:
        return x
    if not x.dtype.is_float and nodes.kernel_dtype("ReduceMax", x.dtype) is DType.I64:
        return _long_extreme(type, nodes, x, axis)
    result = _reduce(f"Reduce{type}", nodes, x, axis, keepdims)
    if not x.dtype.is_float:
        return result
    has_nan = _reduce("ReduceMax", nodes, nodes("IsNaN", x), axis, keepdims)
    return nodes.where(has_nan, math.nan, result)


def _truth(type: str, nodes: Nodes, x: Value, axis: FixedShape, keepdims: bool) -> Value:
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
