"""Ops that compute each element of the result from the same element of their operands."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from graphc_schema.diagnostics.runs.running import division_by_zero, negative_power
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops.attributes import integer_within, one_of, read_dtype
from graphc_schema.ops.axes import broadcasting
from graphc_schema.ops.definition import (
    ANY,
    BITS,
    BOOLS,
    FLOAT_X,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Attribute,
    DTypeSet,
    OpDef,
    Operand,
    Option,
    Requirement,
    Trait,
    X,
)
from graphc_schema.types import DType, TensorInfo


def same_type(x: TensorInfo, **attrs: object) -> TensorInfo:
    return x


def _broadcast(x: TensorInfo, *others: TensorInfo | None, **attrs: object) -> TensorInfo:
    return reduce(TensorInfo.broadcast, filter(None, others), x)


def _op(
    name: str,
    parameters: tuple[Operand | Attribute, ...],
    identifier: str | None,
    doc: str,
    *aliases: str,
    rule: Callable[..., TensorInfo] = _broadcast,
    costly: bool = False,
    **more: Any,
) -> OpDef:
    traits = {Trait.ELEMENTWISE, Trait.FIELDWISE, *[Trait.COSTLY] * costly}
    return OpDef(
        name, parameters, rule, doc, identifier, traits, aliases, axes=broadcasting, **more
    )


def _unary(
    name: str, accepts: DTypeSet, identifier: str | None, doc: str, *aliases: str, **more: Any
) -> OpDef:
    return _op(name, (Operand("x", accepts),), identifier, doc, *aliases, rule=same_type, **more)


def _binary(
    name: str, accepts: DTypeSet, identifier: str | None, doc: str, *aliases: str, **more: Any
) -> OpDef:
    operands = Operand("x", accepts), Operand("y", accepts)
    return _op(name, operands, identifier, doc, *aliases, **{"rule": TensorInfo.broadcast, **more})


_costly = partial(_unary, costly=True)


def _nonzero_divisor(x: TensorInfo, y: TensorInfo) -> list[Requirement]:
    if x.dtype.is_float:
        return []
    return [Requirement(1, lambda divisor: divisor != 0, lambda _: division_by_zero())]


def _natural_exponent(x: TensorInfo, y: TensorInfo) -> list[Requirement]:
    return [] if x.dtype.is_float else [Requirement(1, lambda power: power >= 0, negative_power)]


ADD = _binary("add", NUMBERS, "ai.onnx.Add:14", "`x + y`. Integers wrap.")
SUBTRACT = _binary("subtract", NUMBERS, "ai.onnx.Sub:14", "`x - y`.")
MULTIPLY = _binary("multiply", NUMBERS, "ai.onnx.Mul:14", "`x * y`.")
DIVIDE = _binary("divide", FLOATS, "ai.onnx.Div:14", "`x / y`.")
FLOOR_DIVIDE = _binary(
    "floor_divide", NUMBERS, None, "`x // y`, rounded down.", requires=_nonzero_divisor
)
REMAINDER = _binary(
    "remainder", NUMBERS, None, "`x % y`, with the sign of `y`.", "mod", requires=_nonzero_divisor
)
FMOD = _binary(
    "fmod", NUMBERS, None, "The remainder with the sign of `x`.", requires=_nonzero_divisor
)
POW = _binary(
    "pow",
    NUMBERS,
    "ai.onnx.Pow:15",
    "`x ** y`. A negative power of an integer stops the run.",
    "power",
    requires=_natural_exponent,
    costly=True,
)
MAXIMUM = _binary("maximum", ANY, "ai.onnx.Max:13", "The greater of the two; NaN if either is.")
MINIMUM = _binary("minimum", ANY, "ai.onnx.Min:13", "The lesser of the two; NaN if either is.")
COPYSIGN = _binary("copysign", FLOATS, None, "The magnitude of `x`, with the `signbit` of `y`.")
HYPOT = _binary("hypot", FLOATS, None, "`sqrt(x * x + y * y)`, without overflow or underflow.")
LOGADDEXP = _binary(
    "logaddexp", FLOATS, None, "`log(exp(x) + exp(y))`, without overflow.", costly=True
)
ARCTAN2 = _op(
    "arctan2",
    (Operand("y", FLOATS), FLOAT_X),
    None,
    "The angle of the point `(x, y)`, from `-pi` to `pi`.",
    "atan2",
    costly=True,
)

NEGATIVE = _unary("negative", NUMBERS, "ai.onnx.Neg:13", "`-x`.")
ABS = _unary("abs", NUMBERS, "ai.onnx.Abs:13", "The magnitude.", "absolute")
SIGN = _unary("sign", NUMBERS, "ai.onnx.Sign:13", "-1, 0 or 1; NaN for NaN.")
SQUARE = _unary("square", NUMBERS, None, "`x * x`.")
RECIPROCAL = _unary("reciprocal", FLOATS, None, "`1 / x`.")
SQRT = _unary("sqrt", FLOATS, "ai.onnx.Sqrt:13", "The square root.")
RSQRT = _unary("rsqrt", FLOATS, None, "`1 / sqrt(x)`.")
EXP = _costly("exp", FLOATS, "ai.onnx.Exp:13", "e to the power `x`.")
EXPM1 = _costly("expm1", FLOATS, None, "`exp(x) - 1`, accurate near 0.")
LOG = _costly("log", FLOATS, "ai.onnx.Log:13", "The natural logarithm.")
LOG1P = _costly("log1p", FLOATS, None, "`log(1 + x)`, accurate near 0.")
LOG2 = _costly("log2", FLOATS, None, "The logarithm to base 2.")
LOG10 = _costly("log10", FLOATS, None, "The logarithm to base 10.")
SIN = _costly("sin", FLOATS, "ai.onnx.Sin:7", "The sine of radians.")
COS = _costly("cos", FLOATS, "ai.onnx.Cos:7", "The cosine of radians.")
TAN = _costly("tan", FLOATS, "ai.onnx.Tan:7", "The tangent of radians.")
TANH = _costly("tanh", FLOATS, "ai.onnx.Tanh:13", "The hyperbolic tangent.")
ARCSIN = _unary("arcsin", FLOATS, "ai.onnx.Asin:7", "The inverse sine.", "asin")
ARCCOS = _unary("arccos", FLOATS, "ai.onnx.Acos:7", "The inverse cosine.", "acos")
ARCTAN = _unary("arctan", FLOATS, "ai.onnx.Atan:7", "The inverse tangent.", "atan")
SINH = _unary("sinh", FLOATS, "ai.onnx.Sinh:9", "The hyperbolic sine.")
COSH = _unary("cosh", FLOATS, "ai.onnx.Cosh:9", "The hyperbolic cosine.")
ARCSINH = _unary("arcsinh", FLOATS, "ai.onnx.Asinh:9", "The inverse hyperbolic sine.", "asinh")
ARCCOSH = _unary("arccosh", FLOATS, "ai.onnx.Acosh:9", "The inverse hyperbolic cosine.", "acosh")
ARCTANH = _unary("arctanh", FLOATS, "ai.onnx.Atanh:9", "The inverse hyperbolic tangent.", "atanh")
ERF = _costly("erf", FLOATS, "ai.onnx.Erf:13", "The error function.")
ERFC = _costly("erfc", FLOATS, None, "`1 - erf(x)`, accurate in its tail.")
LGAMMA = _costly(
    "lgamma",
    FLOATS,
    None,
    "The logarithm of the gamma function's magnitude. Left of 0, its error and that of its "
    "derivatives is small beside 1, but not beside a result near 0.",
)
DIGAMMA = _costly("digamma", FLOATS, None, "The derivative of `lgamma`.")
POLYGAMMA = _op(
    "polygamma",
    # The constants of higher orders do not fit f32.
    (Attribute("n", integer_within(0, 24)), FLOAT_X),
    None,
    "Derivative `n` of `digamma`.",
    costly=True,
)
FLOOR = _unary("floor", NUMBERS, "ai.onnx.Floor:13", "Rounds down, and keeps the dtype.")
CEIL = _unary("ceil", NUMBERS, "ai.onnx.Ceil:13", "Rounds up, and keeps the dtype.")
TRUNC = _unary("trunc", NUMBERS, None, "Rounds towards 0, and keeps the dtype.")
ROUND = _op(
    "round",
    (Operand("x", NUMBERS), Option("decimals", integer_within(-308, 308), 0)),
    "ai.onnx.Round:11",
    "Rounds to `decimals` places, or to tens and on if that is negative; halves go to even.",
    rule=same_type,
)
RELU = _unary("relu", NUMBERS, "ai.onnx.Relu:14", "`maximum(x, 0)`.")
SIGMOID = _costly("sigmoid", FLOATS, "ai.onnx.Sigmoid:13", "`1 / (1 + exp(-x))`.")
SILU = _costly("silu", FLOATS, None, "`x * sigmoid(x)`.")
SOFTPLUS = _costly("softplus", FLOATS, "ai.onnx.Softplus:1", "`log(1 + exp(x))`, without overflow.")
STOP_GRADIENT = _unary(
    "stop_gradient", ANY, "ai.graphcore.Detach:1", "`x`, as a constant to gradients."
)
SENSITIVITY = OpDef(
    "sensitivity",
    (FLOAT_X,),
    same_type,
    "Zeros; but in a loop that a derivative goes through, a "
    "[tangent](gradients.md#loops-that-adapt) of `x`.",
    traits={Trait.FIELDWISE},
    axes=broadcasting,
)
GELU = _op(
    "gelu",
    (FLOAT_X, Attribute("approximate", one_of("none", "tanh"), "none")),
    "ai.onnx.Gelu:20",
    '`x` times the normal distribution function of `x`; `"tanh"` selects the usual approximation.',
    costly=True,
)


def _test(x: TensorInfo) -> TensorInfo:
    return x.with_dtype(DType.BOOL)


ISNAN = _op("isnan", (X,), "ai.onnx.IsNaN:13", "Whether `x` is NaN.", rule=_test)
ISINF = _op("isinf", (X,), "ai.onnx.IsInf:10", "Whether `x` is infinite.", rule=_test)
ISFINITE = _op("isfinite", (X,), None, "Whether `x` is neither infinite nor NaN.", rule=_test)
SIGNBIT = _op(
    "signbit", (FLOAT_X,), None, "Whether `x` is negative or `-0.0`. False for any NaN.", rule=_test
)


def _compare(x: TensorInfo, y: TensorInfo) -> TensorInfo:
    return x.broadcast(y).with_dtype(DType.BOOL)


EQUAL = _binary("equal", ANY, "ai.onnx.Equal:13", "`x == y`.", rule=_compare)
NOT_EQUAL = _binary("not_equal", ANY, None, "`x != y`.", rule=_compare)
LESS = _binary("less", ANY, "ai.onnx.Less:13", "`x < y`.", rule=_compare)
LESS_EQUAL = _binary("less_equal", ANY, "ai.onnx.LessOrEqual:16", "`x <= y`.", rule=_compare)
GREATER = _binary("greater", ANY, "ai.onnx.Greater:13", "`x > y`.", rule=_compare)
GREATER_EQUAL = _binary(
    "greater_equal", ANY, "ai.onnx.GreaterOrEqual:16", "`x >= y`.", rule=_compare
)

LOGICAL_AND = _binary("logical_and", BOOLS, "ai.onnx.And:7", "`x and y`. Both sides are computed.")
LOGICAL_OR = _binary("logical_or", BOOLS, "ai.onnx.Or:7", "`x or y`. Both sides are computed.")
LOGICAL_XOR = _binary("logical_xor", BOOLS, "ai.onnx.Xor:7", "Whether just one of the two is true.")
LOGICAL_NOT = _unary("logical_not", BOOLS, "ai.onnx.Not:1", "`not x`.")
BITWISE_AND = _binary("bitwise_and", BITS, "ai.onnx.BitwiseAnd:18", "`x & y`.")
BITWISE_OR = _binary("bitwise_or", BITS, "ai.onnx.BitwiseOr:18", "`x | y`.")
BITWISE_XOR = _binary("bitwise_xor", BITS, "ai.onnx.BitwiseXor:18", "`x ^ y`.")
BITWISE_NOT = _unary(
    "bitwise_not", BITS, "ai.onnx.BitwiseNot:18", "`~x`.", "invert", "bitwise_invert"
)
LEFT_SHIFT = _binary(
    "left_shift",
    INTEGERS,
    None,
    "`x << y`. A count outside the dtype's width gives 0.",
    "bitwise_left_shift",
)
RIGHT_SHIFT = _binary(
    "right_shift",
    INTEGERS,
    None,
    "`x >> y`, keeping the sign. A count outside the dtype's width gives 0 or -1.",
    "bitwise_right_shift",
)

CLIP = _op(
    "clip",
    (
        Operand("x", NUMBERS),
        Operand("min", NUMBERS, default=None, alias="a_min"),
        Operand("max", NUMBERS, default=None, alias="a_max"),
    ),
    "ai.onnx.Clip:13",
    "`minimum(maximum(x, min), max)`. Either bound may be left out.",
)

WHERE = _op(
    "where",
    (
        Operand("c", BOOLS, shared=False, alias="condition"),
        Operand("a", alias="x"),
        Operand("b", alias="y"),
    ),
    "ai.onnx.Where:16",
    "`a` where `c` is true, and `b` elsewhere. Both are computed.",
    rule=lambda c, a, b: _broadcast(a, b, c),
)

CAST = _op(
    "cast",
    (X, Attribute("dtype", read_dtype)),
    "ai.onnx.Cast:13",
    "Converts. Integers wrap. A float becomes an integer by dropping its fraction; it saturates at "
    "the dtype's bounds, and NaN gives 0. Any value but 0 is true.",
    "astype",
    rule=lambda x, dtype: x.with_dtype(dtype),
)


def _same_bits(x: TensorInfo, dtype: DType) -> TensorInfo:
    if x.dtype.is_float == dtype.is_float or x.dtype.itemsize != dtype.itemsize:
        raise bad_shapes("bitcast", [x, dtype], "it takes a float and an integer of one width")
    return x.with_dtype(dtype)


_WIDE_NUMBERS = DTypeSet(
    "a number of 16 bits or more", NUMBERS.members - {DType.I8, DType.U8}, DType.I32
)
# It lacks the trait of its family, since a weak number has no bits.
BITCAST = OpDef(
    "bitcast",
    (Operand("x", _WIDE_NUMBERS), Attribute("dtype", read_dtype)),
    _same_bits,
    "The integer of the same width that has a float's bits, or the reverse. Exported to ONNX, a "
    "NaN loses its sign and payload.",
    axes=broadcasting,
)
