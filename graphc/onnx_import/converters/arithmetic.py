"""Elementwise ops and products."""

from __future__ import annotations

import math
import operator
from functools import reduce

from graphc.onnx_import.converters.common import moved, scaled
from graphc.onnx_import.expr.demands import surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, apply, constant
from graphc.onnx_import.nodes import Converter, Node, dtype_for
from graphc.onnx_import.refusals import Unsupported
from graphc_schema.ops import FAMILIES
from graphc_schema.types import DType

_SAME_MEANING = {"Det": "det", "Expm1": "expm1", "Log1p": "log1p", "MatMul": "matmul"} | {
    op.identifier.removeprefix("ai.onnx.").partition(":")[0]: op.name
    for op in FAMILIES["Elementwise"]
    if op.identifier and op.identifier.startswith("ai.onnx.") and not op.attributes
}
"""Unless a converter below says otherwise."""


def _plain(name: str) -> Converter:
    return lambda node, *inputs: apply(name, *inputs)


def _chained(name: str) -> Converter:
    return lambda node, *inputs: reduce(getattr(ops, name), inputs)


def _unless_neutral(name: str) -> Converter:
    """Exporters leave `x * 1` and `true and x` behind."""

    def convert(node: Node, x: Term, y: Term) -> Term:
        for one, other in (x, y), (y, x):
            if one.is_fixed and one.info == other.info.with_shape(()) and one.fixed("value") == 1:
                return other
        return apply(name, x, y)[0]

    return convert


def _is_natural(x: Term) -> bool:
    if x.items is not None and x.has_formulas:
        return all(surely(item >= 0) for item in x.items.flat)
    return x.dtype.is_unsigned


def truncated_quotient(x: Term, y: Term) -> Term:
    """ONNX's division of integers rounds towards zero, and ours down."""
    if _is_natural(x) and _is_natural(y):
        return x // y
    if x.varies and x.has_formulas and _is_natural(y):
        return ops.maximum(x, 0) // y - ops.maximum(-x, 0) // y
    return (x - ops.fmod(x, y)) // y


def _mod(node: Node, x: Term, y: Term) -> Term:
    agree = x.dtype.is_integer and _is_natural(x) and _is_natural(y)
    return ops.fmod(x, y) if node.attr("fmod") and not agree else x % y


def _pow(node: Node, x: Term, y: Term) -> Term:
    """The exponent may have another dtype than the base, and may be negative for an integer."""
    if y.is_fixed and not y.rank and y.fixed("exponent") == 2:
        return ops.square(x)
    if x.dtype.is_float:
        wide = x.dtype if x.dtype is y.dtype or not x.dtype.is_half else DType.F32
        return (x.cast(wide) ** y.cast(wide)).cast(x.dtype)
    if y.dtype.is_float:
        return (x.cast(DType.F64) ** y.cast(DType.F64)).cast(x.dtype)
    base, exponent = x.cast(DType.I64), y.cast(DType.I64)
    if _is_natural(y):
        return (base**exponent).cast(x.dtype)
    is_fraction = (exponent < 0) & ops.not_equal(ops.abs(base), 1)
    return ops.where(is_fraction, 0, base ** ops.abs(exponent)).cast(x.dtype)


def _clip(node: Node, x: Term, low: Term | None = None, high: Term | None = None) -> Term:
    if node.version < 11:
        bounds = (node.attr("min"), node.attr("max"))
        low, high = (constant(bound, x.dtype) for bound in bounds)
    return ops.clip(x, low, high) if low or high else x


def _cast(node: Node, x: Term, like: Term | None = None) -> Term:
    node.ignore("saturate", "round_mode")
    return x.cast(like.dtype if like else dtype_for(node.attr("to")))


def _bit_cast(node: Node, x: Term) -> Term:
    dtype = dtype_for(node.attr("to"))
    if dtype.itemsize != x.dtype.itemsize:
        raise ValueError(f"{x.dtype} and {dtype} differ in width")
    if x.is_fixed:
        return constant(x.fixed("value").view(dtype.numpy))
    if dtype is x.dtype or not (dtype.is_float or x.dtype.is_float):
        return x.cast(dtype)
    return ops.bitcast(ops.bitcast(x, DType.U16) if x.dtype.is_half and dtype.is_half else x, dtype)


def _isinf(node: Node, x: Term) -> Term:
    positive, negative = node.attr("detect_positive"), node.attr("detect_negative")
    if positive and negative:
        return ops.isinf(x)
    return ops.equal(x, math.inf if positive else -math.inf if negative else math.nan)


def _bit_shift(node: Node, x: Term, count: Term) -> Term:
    is_left = node.choice("direction", ("LEFT", "RIGHT")) == "LEFT"
    return (ops.left_shift if is_left else ops.right_shift)(x, count)


def gemm(node: Node, a: Term, b: Term, c: Term | None = None) -> Term:
    left, right = (
        moved(x, -1, -2) if node.attr(flag) and x.rank > 1 else x
        for x, flag in ((a, "transA"), (b, "transB"))
    )
    alpha, beta = node.attr("alpha"), node.attr("beta")
    if not a.dtype.is_float and (alpha % 1 or beta % 1):
        raise Unsupported("it scales integers by a fraction")
    y = scaled(left @ right, alpha)
    return y + scaled(c, beta) if c and beta else y


CONVERTERS: dict[str, Converter] = {
    **{op: _plain(name) for op, name in _SAME_MEANING.items()},
    "Sum": _chained("add"),
    "Max": _chained("maximum"),
    "Min": _chained("minimum"),
    "Mean": lambda node, *inputs: reduce(operator.add, inputs) / len(inputs),
    "Div": lambda node, x, y: x / y if x.dtype.is_float else truncated_quotient(x, y),
    "Mul": _unless_neutral("multiply"),
    "And": _unless_neutral("logical_and"),
    "Mod": _mod,
    "Pow": _pow,
    "Reciprocal": lambda node, x: 1 / x,
    "Clip": _clip,
    "Cast": _cast,
    "CastLike": _cast,
    "BitCast": _bit_cast,
    "BitShift": _bit_shift,
    "IsInf": _isinf,
    "Identity": lambda node, x: x,
    "OptionalGetElement": lambda node, x: x,
    "OptionalHasElement": lambda node, x=None: constant(x is not None),
    "Gemm": gemm,
    "Einsum": lambda node, *inputs: ops.einsum(node.attr("equation"), *inputs),
}
