"""Activations that a spec writes as a formula, and the ops that pick among classes."""

from __future__ import annotations

from collections.abc import Callable

from graphc.onnx_import.converters.common import positions, scaled
from graphc.onnx_import.expr.demands import surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Like, Term
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc_schema.types import DType, product


def elu(x: Term, alpha: float) -> Term:
    return ops.where(x < 0, scaled(ops.expm1(x), alpha), x)


def hard_sigmoid(x: Term, alpha: float, beta: float) -> Term:
    return ops.clip(x * alpha + beta, 0, 1)


def leaky_relu(x: Term, slope: Like) -> Term:
    return ops.where(x < 0, x * slope, x)


def thresholded_relu(x: Term, alpha: float) -> Term:
    return ops.where(x > alpha, x, 0)


def softsign(x: Term) -> Term:
    return x / (ops.abs(x) + 1)


def _shrink(node: Node, x: Term) -> Term:
    limit, bias = node.attr("lambd"), node.attr("bias")
    real = x if x.dtype.is_float else x.cast(DType.F64)
    shrunk = ops.where(real < -limit, real + bias, ops.where(real > limit, real - bias, 0))
    return shrunk.cast(x.dtype)


def over_classes(function: Callable[..., Term]) -> Callable[[Node, Term], Term]:
    def convert(node: Node, x: Term) -> Term:
        axis = axis_of(node.attr("axis"), x.rank)
        if axis == x.rank - 1 or node.version >= 13:
            return function(x, axis=-1 if axis == x.rank - 1 else axis)
        # The older op takes all the axes from `axis` on as one.
        rows = ops.reshape(x, [*x.dims[:axis], product(x.dims[axis:])])
        return ops.reshape(function(rows, axis=-1), x.dims)

    return convert


def _softmax(x: Term, axis: int) -> Term:
    if x.dtype is not DType.F16 or not surely(x.dims[axis] > 0):
        return ops.softmax(x, axis=axis)
    # The standard's definition rounds to f16 after each step, and ours only at the end.
    weights = ops.exp(x - ops.max(x, axis=axis, keepdims=True))
    return weights / ops.sum(weights, axis=axis, keepdims=True)


def _hardmax(x: Term, axis: int) -> Term:
    first = ops.argmax(x, axis=axis, keepdims=True)
    return ops.equal(first, positions(x.dims[axis], axis % x.rank, x.rank)).cast(x.dtype)


CONVERTERS: dict[str, Converter] = {
    "Elu": lambda node, x: elu(x, node.attr("alpha")),
    "Selu": lambda node, x: elu(x, node.attr("alpha")) * node.attr("gamma"),
    "Gelu": lambda node, x: ops.gelu(x, approximate=node.attr("approximate")),
    "HardSigmoid": lambda node, x: hard_sigmoid(x, node.attr("alpha"), node.attr("beta")),
    "HardSwish": lambda node, x: x * hard_sigmoid(x, 1 / 6, 0.5),
    "LeakyRelu": lambda node, x: leaky_relu(x, node.attr("alpha")),
    "PRelu": lambda node, x, slope: leaky_relu(x, slope),
    "ThresholdedRelu": lambda node, x: thresholded_relu(x, node.attr("alpha")),
    "Shrink": _shrink,
    "Softsign": lambda node, x: softsign(x),
    "Softmax": over_classes(_softmax),
    "LogSoftmax": over_classes(ops.log_softmax),
    "Hardmax": over_classes(_hardmax),
}
