"""Ops on weights of a few bits, with a scale for each block."""

from __future__ import annotations

from graphc.onnx_import.converters.common import ceil_div, plus, reshaped, widened
from graphc.onnx_import.converters.microsoft.domain import demand_shape, in_domain, refuse_inputs
from graphc.onnx_import.converters.networks.quantisation import declared_bits, dequantised, packed
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Node, axis_of
from graphc.onnx_import.refusals import Malformed, Unsupported
from graphc_schema.types import Dim, DType

_FP4 = [sign * size / 12 for sign in (1, -1) for size in (0, 0.0625, 8, 12, 4, 6, 2, 3)]
# The quantiles of the normal distribution that QLoRA defines.
_NF4 = [
    *(-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
]


def _bits(node: Node) -> int:
    bits: int = node.attr("bits", 4)
    if bits not in (2, 4, 8):
        raise Unsupported(f"it has {bits} `bits`, and only 2, 4 and 8 are supported")
    return bits


def _first(x: Term, count: Dim) -> Term:
    return x if x.dims[-1] == count else x[..., :count]


def _numbers(q: Term, bits: int, count: Dim) -> Term:
    """The first that are packed along the last axis."""
    return _first(q if bits == 8 else ops.dequantize(q, 1.0, bits=bits), count)


def _matmul_n_bits(
    node: Node,
    a: Term,
    b: Term,
    scales: Term,
    zero: Term | None,
    g_idx: Term | None,
    bias: Term | None,
) -> Term:
    node.assume(weight_prepacked=0)
    # It is the least accuracy that will do.
    node.ignore("accuracy_level")
    refuse_inputs(g_idx=g_idx)
    (k, n, block), bits = map(node.count, ("K", "N", "block_size")), _bits(node)
    blocks = ceil_div(k, block)
    demand_shape([n, blocks, block * bits // 8], B=b)
    if zero is None:
        zero = constant(2 ** (bits - 1))
    elif zero.dtype.is_float:
        zero = reshaped(zero, [n, blocks])
    else:
        zero = _numbers(reshaped(zero, [n, ceil_div(blocks * bits, 8)]), bits, blocks)
    q, scales = reshaped(b, [n, blocks * block * bits // 8]), reshaped(scales, [n, blocks])
    w = _first(dequantised(q, widened(scales), zero, bits=bits, block=block), k)
    return plus(widened(a) @ ops.transpose(w), bias and widened(bias)).cast(a.dtype)


def _matmul_bnb4(node: Node, a: Term, b: Term, absmax: Term) -> Term:
    node.assume(training_mode=0)
    k, n, block = map(node.count, ("K", "N", "block_size"))
    if (kind := node.attr("quant_type")) not in (0, 1):
        raise Malformed("its `quant_type` must be 0 or 1")
    pairs, blocks = ceil_div(n * k, 2), ceil_div(n * k, block)
    # A row for each byte, whose high half comes first.
    levels = _NF4 if kind else _FP4
    table = constant([[high, low] for high in levels for low in levels], DType.F32, "levels")
    codes = ops.dequantize(reshaped(b, [pairs]), 1.0).cast(DType.I32)
    if lacking := blocks * block // 2 - pairs:
        codes = ops.pad(codes, [[0, lacking]])
    rows = reshaped(table[codes], [blocks, block]) * reshaped(absmax, [blocks, 1]).cast(DType.F32)
    w = reshaped(_first(reshaped(rows, [blocks * block]), n * k), [n, k])
    return (a.cast(DType.F32) @ (ops.transpose(w) if node.attr("transB", 1) else w)).cast(a.dtype)


def _gather(node: Node, data: Term, indices: Term, scales: Term, zero: Term | None) -> Term:
    """Only the rows that are picked are dequantised, unless the blocks run across them."""
    node.assume(block_size=128, gather_axis=0, quantize_axis=1)
    block, bits, last = node.count("block_size"), _bits(node), data.rank - 1
    picked, axis = (axis_of(node.attr(f"{x}_axis"), data.rank) for x in ("gather", "quantize"))
    dims, is_bytes = list(data.dims), declared_bits(data) == 8
    if is_bytes:
        dims[-1] *= 8 // bits
    else:
        data, bits = (data, 8) if picked == last else packed(data)
    if is_bytes and picked:
        raise Malformed("its `gather_axis` must be 0 for bytes")
    length, dims[axis] = dims[picked], ceil_div(dims[axis], block)
    demand_shape(dims, scales=scales)
    is_inside = (indices >= -length) & (indices < length)
    rows = ops.where(is_inside, indices % length, 0)
    key = along(picked, rows // block if axis == picked else rows)
    if zero is None:
        zero = constant(2 ** (bits - 1) * is_bytes)
    else:
        zero = _numbers(zero[key], bits, dims[-1]) if is_bytes else zero[key]
    after = axis + (indices.rank - 1) * (axis > picked)
    layout = {} if axis == picked else {"block": block, "axis": after}
    y = dequantised(data[along(picked, rows)], scales[key], zero, bits=bits, **layout)
    return ops.where(is_inside[(..., *[None] * (last - picked))], y, 0)


CONVERTERS = in_domain(
    MatMulNBits=_matmul_n_bits, MatMulBnb4=_matmul_bnb4, GatherBlockQuantized=_gather
)
