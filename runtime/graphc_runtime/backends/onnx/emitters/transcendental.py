"""Roots, exponentials and angles, with those that ONNX or its runtime lacks built from others."""

import math
from functools import cache, partial

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, operator, whole
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

# erf(6) rounds to 1, and this many terms reach f64's last place between two of the points.
_ERF_END, _ERF_POINTS_PER_UNIT, _ERF_TERMS = 6, 16, 12
_ARCTAN_IS_FLAT = 1e30


def _expm1(nodes: Nodes, x: Value) -> Value:
    """Kahan's way: near 0, the logarithm undoes the rounding error of the exponential."""
    power = nodes("Exp", x)
    plain = nodes("Sub", power, 1)
    corrected = nodes("Mul", plain, nodes("Div", x, nodes("Log", power)))
    near_zero = nodes.where(nodes("Equal", power, 1), x, corrected)
    return nodes.where(nodes("Less", nodes("Abs", x), 1), near_zero, plain)


def _log1p(nodes: Nodes, x: Value) -> Value:
    total = nodes("Add", x, 1)
    plain = nodes("Log", total)
    corrected = nodes("Mul", plain, nodes("Div", x, nodes("Sub", total, 1)))
    near_zero = nodes.where(nodes("Equal", total, 1), x, corrected)
    return nodes.where(nodes("Less", nodes("Abs", x), 1), near_zero, plain)


def _logarithm(base: int, nodes: Nodes, x: Value) -> Value:
    """A power of the base gives its exponent exactly."""
    near = nodes("Div", nodes("Log", x), math.log(base))
    whole = nodes("Round", near)
    return nodes.where(nodes("Equal", nodes("Pow", base, whole), x), whole, near)


def _odd(nodes: Nodes, x: Value, result: Value) -> Value:
    """An odd function keeps the sign of a zero."""
    return nodes.where(nodes("Equal", x, 0), x, result)


def _tan(nodes: Nodes, x: Value) -> Value:
    if x.dtype is not DType.F64:
        return nodes("Tan", x)
    return nodes("Div", nodes("Sin", x), nodes("Cos", x))


def _arctan(nodes: Nodes, x: Value) -> Value:
    """In f64, the f32 angle plus the tangent of what it misses by, which triples its digits."""
    if x.dtype is not DType.F64:
        return nodes("Atan", x)
    x = nodes("Min", nodes("Max", x, -_ARCTAN_IS_FLAT), _ARCTAN_IS_FLAT)
    angle = nodes.cast(nodes("Atan", nodes.cast(x, DType.F32)), DType.F64)
    sine, cosine = nodes("Sin", angle), nodes("Cos", angle)
    across = nodes("Sub", nodes("Mul", x, cosine), sine)
    along = nodes("Add", nodes("Mul", x, sine), cosine)
    return _odd(nodes, x, nodes("Add", angle, nodes("Div", across, along)))


@cache
def _erf_series() -> list[tuple[float, ...]]:
    """For each power, its coefficient in the Taylor series around each point."""
    rows = []
    for index in range(_ERF_END * _ERF_POINTS_PER_UNIT + 1):
        point = index / _ERF_POINTS_PER_UNIT
        row = [math.erf(point), 2 / math.sqrt(math.pi) * math.exp(-point * point)]
        for n in range(_ERF_TERMS - 2):
            # From the equation y'' = -2 x y'.
            row.append(-2 * (point * (n + 1) * row[n + 1] + n * row[n]) / ((n + 1) * (n + 2)))
        rows.append(row)
    return list(zip(*rows, strict=True))


def _erf(nodes: Nodes, x: Value) -> Value:
    if x.dtype is not DType.F64:
        return nodes("Erf", x)
    size = nodes("Abs", x)
    size = nodes.where(nodes("Less", size, _ERF_END), size, _ERF_END)
    nearest = nodes("Round", nodes("Mul", size, _ERF_POINTS_PER_UNIT))
    offset = nodes("Sub", size, nodes("Div", nearest, _ERF_POINTS_PER_UNIT))
    index = nodes.cast(nearest, DType.I64)
    *lower, total = (nodes("Gather", constant(row, DType.F64), index) for row in _erf_series())
    for coefficient in reversed(lower):
        total = nodes("Add", nodes("Mul", total, offset), coefficient)
    return _odd(nodes, x, nodes("Mul", total, nodes("Sign", x)))


EMITTERS: dict[OpDef, Emitter] = {
    ops.SQRT: in_f32(operator("Sqrt")),
    ops.EXP: in_f32(operator("Exp")),
    ops.EXPM1: in_f32(_expm1),
    ops.LOG: in_f32(operator("Log")),
    ops.LOG1P: in_f32(_log1p),
    ops.LOG2: in_f32(partial(_logarithm, 2)),
    ops.LOG10: in_f32(partial(_logarithm, 10)),
    ops.SIN: in_f32(operator("Sin")),
    ops.COS: in_f32(operator("Cos")),
    ops.TAN: in_f32(_tan),
    ops.ARCTAN: in_f32(_arctan),
    ops.TANH: in_f32(operator("Tanh")),
    ops.ERF: in_f32(_erf),
    ops.ARCSIN: whole(operator("Asin")),
    ops.ARCCOS: whole(operator("Acos")),
    ops.SINH: whole(operator("Sinh")),
    ops.COSH: whole(operator("Cosh")),
    ops.ARCSINH: whole(operator("Asinh")),
    ops.ARCCOSH: whole(operator("Acosh")),
    ops.ARCTANH: whole(operator("Atanh")),
    ops.SIGMOID: whole(operator("Sigmoid")),
    ops.SOFTPLUS: whole(operator("Softplus")),
    ops.GELU: whole(lambda nodes, x, approximate: nodes("Gelu", x, approximate=approximate)),
}
