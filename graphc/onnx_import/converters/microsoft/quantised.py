"""Ops on bytes with a scale and a zero point, given or found in each run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphc.onnx_import.converters.common import brief, moved, plus, scalar, scaled, transposed
from graphc.onnx_import.converters.microsoft.domain import demand_rank, in_domain
from graphc.onnx_import.converters.networks import quantisation
from graphc.onnx_import.converters.networks.activations import leaky_relu, over_classes
from graphc.onnx_import.converters.networks.pooling import average_pool
from graphc.onnx_import.converters.networks.quantisation import (
    dequantised,
    dynamically_quantised,
    matmul_integer,
    per_line,
    rounded,
)
from graphc.onnx_import.converters.networks.recurrent import lstm
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import DType


def _real(q: Term, scale: Term, zero: Term | None) -> Term:
    return dequantised(q, scalar(scale), zero and scalar(zero))


def _like(q: Term, y: Term, scale: Term, zero: Term | None) -> Term:
    return rounded(y / scalar(scale), zero and scalar(zero), q.dtype)


def _unary(function: Callable[[Node, Term], Term]) -> Converter:
    def convert(
        node: Node, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None
    ) -> Term:
        return _like(x, function(node, _real(x, x_scale, x_zero)), scale, zero)

    return convert


def _multiply(
    node: Node,
    a: Term,
    a_scale: Term,
    a_zero: Term | None,
    b: Term,
    b_scale: Term,
    b_zero: Term | None,
    scale: Term,
    zero: Term | None,
) -> Term:
    return _like(a, _real(a, a_scale, a_zero) * _real(b, b_scale, b_zero), scale, zero)


def _add(
    node: Node,
    a: Term,
    a_scale: Term,
    a_zero: Term | None,
    b: Term,
    b_scale: Term,
    b_zero: Term | None,
    scale: Term,
    zero: Term | None,
) -> Term:
    """In ONNX Runtime's order, with its fused multiply-adds. Calibrated scales often put many sums
    halfway between two levels, where another order would round the other way."""

    def fused(q: Term, ratio: Term, addend: Term) -> Term:
        return (dequantised(q, ratio.cast(DType.F64), None) + addend.cast(DType.F64)).cast(
            DType.F32
        )

    a_ratio, b_ratio = (scalar(own) / scalar(scale) for own in (a_scale, b_scale))
    a_origin, b_origin, origin = (
        scalar(own).cast(DType.F32) if own else 0 for own in (a_zero, b_zero, zero)
    )
    offset = origin - (a_ratio * a_origin + b_ratio * b_origin)
    return rounded(fused(a, a_ratio, fused(b, b_ratio, offset)), None, a.dtype)


def _pool(function: Callable[[Node, Term], Term]) -> Converter:
    def pooled(node: Node, x: Term) -> Term:
        if node.attr("channels_last"):
            return moved(function(node, moved(x, -1, 1)), 1, -1)
        return function(node, x)

    return _unary(pooled)


def _global_mean(node: Node, x: Term) -> Term:
    return ops.mean(x, axis=brief(range(2, x.rank)), keepdims=True)


def _softmax(
    node: Node, x: Term, x_scale: Term, x_zero: Term | None, scale: Term, zero: Term | None
) -> Term:
    node.assume(axis=-1)
    node.version = node.count("opset")
    shares = over_classes(ops.softmax)(node, _real(x, x_scale, x_zero))
    # ONNX Runtime takes a whole number of steps to 1.
    return rounded(shares * ops.floor(1 / scalar(scale)), zero and scalar(zero), x.dtype)


def _reals(triples: Sequence[Term]) -> list[Term]:
    if len(triples) % 3 or not all(triples):
        raise Malformed("each of its tensors needs a scale and a zero point")
    return list(map(_real, triples[::3], triples[1::3], triples[2::3]))


def _concat(node: Node, scale: Term, zero: Term, *triples: Term) -> Term:
    if (axis := node.attr("axis")) is None:
        raise Malformed("it lacks its attribute `axis`")
    return _like(zero, ops.concat(_reals(triples), axis=axis), scale, zero)


def _where(node: Node, condition: Term, *inputs: Term) -> Term:
    if len(inputs) != 8 or not all(inputs):
        raise Malformed("it needs nine inputs")
    return _like(inputs[0], ops.where(condition, *_reals(inputs[:6])), *inputs[6:])


def _gemm(
    node: Node,
    a: Term,
    a_scale: Term,
    a_zero: Term,
    b: Term,
    b_scale: Term,
    b_zero: Term,
    c: Term | None,
    scale: Term | None,
    zero: Term | None,
) -> Term:
    demand_rank(2, A=a, B=b)
    a, b = (ops.transpose(x) if node.attr(f"trans{n}") else x for x, n in ((a, "A"), (b, "B")))
    total = plus(matmul_integer(node, a, b, a_zero, b_zero), c).cast(DType.F32)
    factor = scaled(scalar(a_scale), node.attr("alpha", 1)) * per_line(b_scale, b, -1)
    if scale is None:
        return total * factor
    return rounded(total * (factor / scalar(scale)), zero and scalar(zero), a.dtype)


def scaled_product(
    node: Node,
    a: Term,
    b: Term,
    a_scale: Term,
    b_scale: Term,
    a_zero: Term | None,
    b_zero: Term | None,
    bias: Term | None,
) -> Term:
    total = matmul_integer(node, a, b, a_zero, b_zero).cast(DType.F32)
    factor = a_scale.cast(DType.F32) * b_scale.cast(DType.F32)
    return plus((total * factor).cast(a_scale.dtype), bias)


def _dynamic_matmul(
    node: Node, a: Term, b: Term, b_scale: Term, b_zero: Term | None, bias: Term | None
) -> Term:
    q, scale, zero = dynamically_quantised(a)
    return scaled_product(node, q, b, scale, b_scale, zero, b_zero, bias)


def _dynamic_lstm(
    node: Node,
    x: Term,
    w: Term,
    r: Term,
    bias: Term | None,
    lengths: Term | None,
    h: Term | None,
    c: Term | None,
    peepholes: Term | None,
    w_scale: Term,
    w_zero: Term,
    r_scale: Term,
    r_zero: Term,
) -> Term | Sequence[Term | None]:
    def matrices(q: Term, *scale_and_zero: Term) -> Term:
        scale, zero = (x[:, None, None] if x.rank == 1 else x[:, None] for x in scale_and_zero)
        return transposed(dequantised(q, scale, zero), [0, 2, 1])

    node.assume(direction="forward")
    demand_rank(3, W=w, R=r)
    w, r = matrices(w, w_scale, w_zero), matrices(r, r_scale, r_zero)
    convert = lstm(lambda x: dequantised(*dynamically_quantised(x)))
    return convert(node, x, w, r, bias, lengths, h, c, peepholes)


def _as_standard(op: str) -> Converter:
    def convert(
        node: Node, x: Term, scale: Term, zero: Term | None
    ) -> Term | Sequence[Term | None]:
        return quantisation.CONVERTERS[op](node, x, scale, zero)

    return convert


CONVERTERS = in_domain(
    QuantizeLinear=_as_standard("QuantizeLinear"),
    DequantizeLinear=_as_standard("DequantizeLinear"),
    QLinearAdd=_add,
    QLinearMul=_multiply,
    QLinearSigmoid=_unary(lambda node, x: ops.sigmoid(x)),
    QLinearLeakyRelu=_unary(lambda node, x: leaky_relu(x, node.attr("alpha", 0.01))),
    QLinearAveragePool=_pool(average_pool),
    QLinearGlobalAveragePool=_pool(_global_mean),
    QLinearSoftmax=_softmax,
    QLinearConcat=_concat,
    QLinearWhere=_where,
    QGemm=_gemm,
    MatMulIntegerToFloat=scaled_product,
    DynamicQuantizeMatMul=_dynamic_matmul,
    DynamicQuantizeLSTM=_dynamic_lstm,
)
