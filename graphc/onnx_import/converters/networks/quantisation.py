"""Linear quantisation. A cast from a float saturates, as these ops do.

Products of integers are taken in `f64`, where they are exact and far faster than in `i32`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from weakref import WeakKeyDictionary

import numpy as np

from graphc.onnx_import.converters.common import ceil_div, scalar, widened
from graphc.onnx_import.converters.networks.convolution import conv
from graphc.onnx_import.expr.demands import fits, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.syntax import Stored
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.model.tensors import bits_of
from graphc.onnx_import.nodes import NARROW, Converter, Node, axis_of, dtype_for
from graphc_schema.types import Dim, DType, product

_LONGEST_SUM_IN_I32 = 2**31 // 255**2
_PACKED: WeakKeyDictionary[Term, Term] = WeakKeyDictionary()
"""So that a tensor which several nodes read is stored once."""


def _is_single(parameter: Term) -> bool:
    return all(size == 1 for size in parameter.dims)


def _unless_zero(zero: Term | None) -> Term | None:
    return None if zero is None or (zero.is_fixed and not zero.fixed("zero").any()) else zero


def per_axis(parameter: Term, x: Term, axis: int) -> Term:
    """Makes a scale or zero point, for all of `x` or for each index of an axis, broadcast."""
    if _is_single(parameter):
        return scalar(parameter)
    axis = axis_of(axis, x.rank)
    if not fits(parameter.dims, [x.dims[axis]]):
        raise ValueError(f"{parameter.info} does not fit axis {axis} of {x.info}")
    return parameter[(slice(None), *[None] * (x.rank - 1 - axis))]


def _layout(node: Node, parameter: Term, x: Term) -> tuple[Term, int | None, int]:
    """A scale or zero point, its block and that block's axis, as `dequantize` takes them."""
    axis, block = node.attr("axis", 1), node.attr("block_size")
    if not block or (parameter.rank != x.rank and _is_single(parameter)):
        return per_axis(parameter, x, axis), None, -1
    axis, expected = axis_of(axis, x.rank), list(x.dims)
    expected[axis] = ceil_div(expected[axis], block)
    if block < 0 or not fits(parameter.dims, expected):
        raise ValueError(f"{parameter.info} does not fit blocks of {block} of {x.info}")
    return parameter, block, axis


def _spread_over(node: Node, parameter: Term, x: Term) -> Term:
    parameter, block, axis = _layout(node, parameter, x)
    return ops.take(parameter, ops.arange(x.dims[axis]) // block, axis=axis) if block else parameter


def declared_bits(x: Term) -> int:
    """Those of the model's type, which a term of bytes may stand for."""
    while x.array is None and (operands := x.made_by[1]) and operands[0].dtype is x.dtype:
        x = operands[0]
    return 8 * x.dtype.itemsize if x.array is None else bits_of(x.array)


def packed(x: Term) -> tuple[Term, int]:
    """A stored tensor of narrow integers, several to a byte if its rows fill bytes; and `bits`."""
    if not isinstance(x.expr, Stored) or (bits := declared_bits(x)) >= 8:
        return x, 8
    array, count = x.expr.array.view(np.uint8), 8 // bits
    if array.shape[-1] % count:
        return x, 8
    if x not in _PACKED:
        fields = ((array[..., at::count] % 2**bits) << at * bits for at in range(count))
        _PACKED[x] = constant(reduce(np.bitwise_or, fields).view(x.dtype.numpy), hint=x.expr.hint)
    return _PACKED[x], bits


def dequantised(q: Term, scale: Term, zero: Term | None, **layout: int | None) -> Term:
    """With a scale and a zero point that are ready to broadcast."""
    return ops.dequantize(q, scale, _unless_zero(zero), **layout)


def _centred(x: Term, zero: Term | None) -> Term:
    """A cast of a stored tensor would be done once and kept, at eight times the size."""
    if x.from_file:
        return dequantised(x, constant(1, DType.F64), zero)
    zero = _unless_zero(zero)
    return x.cast(DType.F64) - zero.cast(DType.F64) if zero else x.cast(DType.F64)


def rounded(x: Term, zero: Term | None, dtype: DType) -> Term:
    whole: Term = ops.round(widened(x))
    zero = _unless_zero(zero)
    return (whole + zero.cast(whole.dtype) if zero else whole).cast(dtype)


def _quantize(node: Node, x: Term, scale: Term, zero: Term | None = None) -> Term:
    node.ignore("saturate")
    named, precision = node.attr("output_dtype"), node.attr("precision")
    if named:
        dtype, bits = NARROW.get(named) or (dtype_for(named), 8)
    else:
        dtype, bits = (zero.dtype, declared_bits(zero)) if zero else (DType.U8, 8)
    if not dtype.is_integer or (zero and zero.dtype is not dtype):
        raise ValueError(f"its result cannot be {dtype}")
    real = dtype_for(precision) if precision else scale.dtype
    real = real if real.is_float else DType.F64
    steps = x.cast(real) / _spread_over(node, scale.cast(real), x)
    zero = _unless_zero(zero)
    q = rounded(steps, zero and _spread_over(node, zero, x), dtype)
    return ops.clip(q, *(bound >> 8 - bits for bound in dtype.bounds)) if bits < 8 else q


def _dequantize(node: Node, x: Term, scale: Term, zero: Term | None = None) -> Term:
    named, zero = node.attr("output_dtype"), _unless_zero(zero)
    dtype = dtype_for(named) if named else scale.dtype
    scale, block, axis = _layout(node, scale if scale.dtype is dtype else scale.cast(DType.F32), x)
    q, bits = packed(x)
    zero = zero and _layout(node, zero, x)[0]
    return dequantised(q, scale, zero, bits=bits, block=block, axis=axis).cast(dtype)


def dynamically_quantised(x: Term) -> tuple[Term, Term, Term]:
    """Bytes that span the elements and 0, their scale and their zero point."""
    data = widened(x)
    if not surely(product(x.dims) > 0):
        data = ops.pad(ops.reshape(data, [product(x.dims)]), [[0, 1]])
    low, high = ops.minimum(ops.min(data), 0), ops.maximum(ops.max(data), 0)
    scale = ops.where(high > low, (high - low) / 255, 1)
    zero = rounded(-low / scale, None, DType.U8)
    return rounded(widened(x) / scale, zero, DType.U8), scale, zero


def _accumulated(total: Term, summed: Sequence[Dim]) -> Term:
    """A sum that could pass the range of `i32` has to wrap."""
    is_short = surely(product(summed) <= _LONGEST_SUM_IN_I32)
    return (total if is_short else total.cast(DType.I64)).cast(DType.I32)


def requantised(total: Term, one: Term, other: Term, scale: Term, zero: Term) -> Term:
    factor = one.cast(DType.F32) * other.cast(DType.F32) / scale.cast(DType.F32)
    return rounded(total.cast(DType.F32) * factor, zero, zero.dtype)


def per_line(parameter: Term, matrices: Term, axis: int) -> Term:
    """For each row or column, either of every matrix or, already able to broadcast, of each."""
    is_ready = parameter.rank > 1 and not _is_single(parameter)
    return parameter if is_ready else per_axis(parameter, matrices, axis)


def matmul_integer(
    node: Node, a: Term, b: Term, a_zero: Term | None = None, b_zero: Term | None = None
) -> Term:
    left = _centred(a, a_zero and per_line(a_zero, a, -2))
    right = _centred(b, b_zero and per_line(b_zero, b, -1))
    return _accumulated(left @ right, b.dims[-2:][:1])


def _qlinear_matmul(node: Node, *inputs: Term) -> Term:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    total = matmul_integer(node, a, b, a_zero, b_zero)
    per_row = per_line(a_scale, a, -2)
    per_row = per_row[..., 0] if per_row.rank and b.rank == 1 else per_row
    per_column = per_line(b_scale, b, -1)
    per_column = per_column[..., 0, :] if per_column.rank > 1 and a.rank == 1 else per_column
    return requantised(total, per_row, per_column, scalar(scale), scalar(zero))


def _conv_integer(
    node: Node, x: Term, w: Term, x_zero: Term | None = None, w_zero: Term | None = None
) -> Term:
    image = _centred(x, x_zero and scalar(x_zero))
    filters = _centred(w, w_zero and per_axis(w_zero, w, 0))
    return _accumulated(conv(node, image, filters), w.dims[1:])


def _qlinear_conv(node: Node, *inputs: Term) -> Term:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    total = _conv_integer(node, x, w, x_zero, w_zero)
    if any(bias):
        total += per_axis(bias[0], total, 1)
    per_filter = per_axis(w_scale, total, 1)
    return requantised(total, scalar(x_scale), per_filter, scalar(scale), scalar(zero))


CONVERTERS: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": lambda node, x: dynamically_quantised(x),
    "MatMulInteger": matmul_integer,
    "QLinearMatMul": _qlinear_matmul,
    "ConvInteger": _conv_integer,
    "QLinearConv": _qlinear_conv,
}
