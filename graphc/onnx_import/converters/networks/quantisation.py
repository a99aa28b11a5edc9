"""Linear quantisation. A cast from a float saturates, as these ops do.

Products of integers are taken in `f64`, where they are exact and far faster than in `i32`.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc.onnx_import.converters.common import ceil_div, scalar, widened
from graphc.onnx_import.converters.networks.convolution import conv
from graphc.onnx_import.expr.demands import fits, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Converter, Node, axis_of, dtype_for
from graphc_schema.types import Dim, DType, product

_LONGEST_SUM_IN_I32 = 2**31 // 255**2


def _is_single(parameter: Term) -> bool:
    return all(size == 1 for size in parameter.dims)


def _unless_zero(zero: Term | None) -> Term | None:
    return None if zero is None or (zero.is_fixed and not zero.fixed("zero").any()) else zero


def _per_axis(parameter: Term, x: Term, axis: int) -> Term:
    """Makes a scale or zero point, for all of `x` or for each index of an axis, broadcast."""
    if _is_single(parameter):
        return scalar(parameter)
    axis = axis_of(axis, x.rank)
    if not fits(parameter.dims, [x.dims[axis]]):
        raise ValueError(f"{parameter.info} does not fit axis {axis} of {x.info}")
    return parameter[(slice(None), *[None] * (x.rank - 1 - axis))]


def _spread_over(node: Node, parameter: Term, x: Term) -> Term:
    axis, block = node.attr("axis", 1), node.attr("block_size")
    if not block or (parameter.rank != x.rank and _is_single(parameter)):
        return _per_axis(parameter, x, axis)
    axis, expected = axis_of(axis, x.rank), list(x.dims)
    expected[axis] = ceil_div(expected[axis], block)
    if block < 0 or not fits(parameter.dims, expected):
        raise ValueError(f"{parameter.info} does not fit blocks of {block} of {x.info}")
    return ops.take(parameter, ops.arange(x.dims[axis]) // block, axis=axis)


def _centred(x: Term, zero: Term | None, dtype: DType) -> Term:
    zero = _unless_zero(zero)
    return x.cast(dtype) - zero.cast(dtype) if zero else x.cast(dtype)


def _rounded(x: Term, zero: Term | None, dtype: DType) -> Term:
    whole: Term = ops.round(widened(x))
    zero = _unless_zero(zero)
    return (whole + zero.cast(whole.dtype) if zero else whole).cast(dtype)


def _quantize(node: Node, x: Term, scale: Term, zero: Term | None = None) -> Term:
    node.ignore("saturate")
    named, precision = node.attr("output_dtype"), node.attr("precision")
    dtype = dtype_for(named) if named else zero.dtype if zero else DType.U8
    if not dtype.is_integer or (zero and zero.dtype is not dtype):
        raise ValueError(f"its result cannot be {dtype}")
    real = dtype_for(precision) if precision else scale.dtype
    real = real if real.is_float else DType.F64
    steps = x.cast(real) / _spread_over(node, scale.cast(real), x)
    zero = _unless_zero(zero)
    return _rounded(steps, zero and _spread_over(node, zero, x), dtype)


def _dequantize(node: Node, x: Term, scale: Term, zero: Term | None = None) -> Term:
    named, zero = node.attr("output_dtype"), _unless_zero(zero)
    steps = _centred(x, zero and _spread_over(node, zero, x), DType.F32)
    y = steps * _spread_over(node, scale.cast(DType.F32), x)
    return y.cast(dtype_for(named) if named else scale.dtype)


def _accumulated(total: Term, summed: Sequence[Dim]) -> Term:
    """A sum that could pass the range of `i32` has to wrap."""
    is_short = surely(product(summed) <= _LONGEST_SUM_IN_I32)
    return (total if is_short else total.cast(DType.I64)).cast(DType.I32)


def _requantised(total: Term, one: Term, other: Term, scale: Term, zero: Term) -> Term:
    factor = one.cast(DType.F32) * other.cast(DType.F32) / scale.cast(DType.F32)
    return _rounded(total.cast(DType.F32) * factor, zero, zero.dtype)


def _per_line(parameter: Term, matrices: Term, axis: int) -> Term:
    """For each row or column, either of every matrix or, already able to broadcast, of each."""
    is_ready = parameter.rank > 1 and not _is_single(parameter)
    return parameter if is_ready else _per_axis(parameter, matrices, axis)


def _matmul_integer(
    node: Node, a: Term, b: Term, a_zero: Term | None = None, b_zero: Term | None = None
) -> Term:
    left = _centred(a, a_zero and _per_line(a_zero, a, -2), DType.F64)
    right = _centred(b, b_zero and _per_line(b_zero, b, -1), DType.F64)
    return _accumulated(left @ right, b.dims[-2:][:1])


def _qlinear_matmul(node: Node, *inputs: Term) -> Term:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    total = _matmul_integer(node, a, b, a_zero, b_zero)
    per_row = _per_line(a_scale, a, -2)
    per_row = per_row[..., 0] if per_row.rank and b.rank == 1 else per_row
    per_column = _per_line(b_scale, b, -1)
    per_column = per_column[..., 0, :] if per_column.rank > 1 and a.rank == 1 else per_column
    return _requantised(total, per_row, per_column, scalar(scale), scalar(zero))


def _conv_integer(
    node: Node, x: Term, w: Term, x_zero: Term | None = None, w_zero: Term | None = None
) -> Term:
    image = _centred(x, x_zero and scalar(x_zero), DType.F64)
    filters = _centred(w, w_zero and _per_axis(w_zero, w, 0), DType.F64)
    return _accumulated(conv(node, image, filters), w.dims[1:])


def _qlinear_conv(node: Node, *inputs: Term) -> Term:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    total = _conv_integer(node, x, w, x_zero, w_zero)
    if any(bias):
        total += _per_axis(bias[0], total, 1)
    per_filter = _per_axis(w_scale, total, 1)
    return _requantised(total, scalar(x_scale), per_filter, scalar(scale), scalar(zero))


CONVERTERS: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "MatMulInteger": _matmul_integer,
    "QLinearMatMul": _qlinear_matmul,
    "ConvInteger": _conv_integer,
    "QLinearConv": _qlinear_conv,
}
