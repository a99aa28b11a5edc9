"""Arithmetic, comparisons and bits."""

from collections.abc import Callable
from typing import TypeAlias

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, known, operator, whole
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.checks import FAIL, PASSING_CHECKS
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

Combine: TypeAlias = Callable[[Nodes, Value, Value], Value]


def by_kind(floats: Emitter, others: Emitter) -> Emitter:
    widened = in_f32(floats)
    return lambda nodes, x, *rest: (widened if x.dtype.is_float else others)(nodes, x, *rest)


def unchanged(nodes: Nodes, x: Value) -> Value:
    return x


def add(nodes: Nodes, x: Value, y: Value) -> Value:
    return nodes("Add", x, y)


def differs(nodes: Nodes, x: Value, y: Value | int) -> Value:
    return nodes("Not", nodes("Equal", x, y))


def _safe_divisor(nodes: Nodes, y: Value) -> tuple[Value, Value | None]:
    """The divisor with 1 for 0 and -1, on which a processor may trap, and where those were."""
    traps = (0,) if y.dtype.is_unsigned else (0, -1)
    if (values := known(y)) is not None and not any((values == trap).any() for trap in traps):
        return y, None
    replaced = nodes("Equal", y, 0)
    if not y.dtype.is_unsigned:
        replaced = nodes("Or", replaced, nodes("Equal", y, -1))
    return nodes.where(replaced, 1, y), replaced


def _floor_divide_integers(nodes: Nodes, x: Value, y: Value) -> Value:
    divisor, replaced = _safe_divisor(nodes, y)
    quotient = nodes("Div", x, divisor)
    if not x.dtype.is_unsigned:
        truncated = nodes("Sub", x, nodes("Mul", quotient, divisor))
        rounded_up = differs(nodes, nodes("Mod", x, divisor), truncated)
        quotient = nodes("Sub", quotient, nodes.cast(rounded_up, x.dtype))
    return nodes("Mul", quotient, nodes.where(replaced, y, 1)) if replaced else quotient


def _fmod_integers(nodes: Nodes, x: Value, y: Value) -> Value:
    # ONNX Runtime's `Mod` with `fmod` goes through doubles.
    divisor = _safe_divisor(nodes, y)[0]
    return nodes("Sub", x, nodes("Mul", nodes("Div", x, divisor), divisor))


def _has_other_sign(nodes: Nodes, rest: Value, y: Value) -> Value:
    return nodes("Less", nodes("Mul", nodes("Sign", rest), y), 0)


def _remainder_floats(nodes: Nodes, x: Value, y: Value) -> Value:
    rest = nodes("Mod", x, y, fmod=1)
    wrapped = nodes.where(_has_other_sign(nodes, rest, y), nodes("Add", rest, y), rest)
    # Even a zero has the sign of the divisor.
    return nodes("Mul", nodes("Abs", wrapped), nodes("Sign", y))


def _floor_divide_floats(nodes: Nodes, x: Value, y: Value) -> Value:
    """As Python does it: `floor(x / y)` is wrong where the division rounds to a whole number."""
    rest = nodes("Mod", x, y, fmod=1)
    nearly = nodes("Div", nodes("Sub", x, rest), y)
    nearly = nodes("Sub", nearly, nodes.cast(_has_other_sign(nodes, rest, y), x.dtype))
    below = nodes("Floor", nearly)
    fell_short = nodes("Greater", nodes("Sub", nearly, below), 0.5)
    quotient = nodes("Add", below, nodes.cast(fell_short, x.dtype))
    # Even a zero has the sign of the true quotient.
    ratio = nodes("Div", x, y)
    quotient = nodes.where(nodes("Equal", quotient, 0), nodes("Mul", ratio, 0), quotient)
    return nodes.where(nodes("Equal", y, 0), ratio, quotient)


def _power_integers(nodes: Nodes, x: Value, y: Value) -> Value:
    """By squaring, as ONNX Runtime's `Pow` goes through doubles and does not wrap."""
    exponents = known(y)
    is_natural = exponents is not None and exponents.min() >= 0
    highest = int(exponents.max()) if exponents is not None and is_natural else y.dtype.bounds[1]
    is_uniform = exponents is not None and is_natural and not exponents.shape
    power = None
    for bit in range(highest.bit_length()):
        x = nodes("Mul", x, x) if bit else x
        if is_uniform and not highest >> bit & 1:
            continue
        factor = x
        if not is_uniform:
            factor = nodes.where(nodes("Equal", nodes("BitwiseAnd", y, 1 << bit), 0), 1, x)
        power = nodes("Mul", power, factor) if power else factor
    return power or nodes.filled(1, nodes.result)


def extreme(type: str) -> Combine:
    """`Max` or `Min`, of which ONNX Runtime gets some 64-bit integers wrong."""

    def emit(nodes: Nodes, x: Value, y: Value) -> Value:
        if nodes.kernel_dtype(type, x.dtype) is not DType.I64:
            return nodes(type, x, y)
        return nodes.where(nodes("Greater" if type == "Max" else "Less", x, y), x, y)

    return emit


def _sign_integers(nodes: Nodes, x: Value) -> Value:
    above, below = (nodes.cast(nodes(test, x, 0), x.dtype) for test in ("Greater", "Less"))
    return nodes("Sub", above, below)


def _shift(nodes: Nodes, x: Value, count: Value, direction: str) -> Value:
    """Moves zeros in. ONNX shifts only unsigned integers, and by less than their width."""
    width = 8 * x.dtype.itemsize
    bits, count = (nodes.cast(value, DType.parse(f"u{width}")) for value in (x, count))
    if (counts := known(count)) is not None and counts.max() < width:
        return nodes.cast(nodes("BitShift", bits, count, direction=direction), x.dtype)
    shifted = nodes("BitShift", bits, nodes("BitwiseAnd", count, width - 1), direction=direction)
    return nodes.where(nodes("Less", count, width), nodes.cast(shifted, x.dtype), 0)


def _right_shift(nodes: Nodes, x: Value, count: Value) -> Value:
    if x.dtype.is_unsigned:
        return _shift(nodes, x, count, "RIGHT")
    sign = nodes("Neg", nodes.cast(nodes("Less", x, 0), x.dtype))
    return nodes("BitwiseXor", _shift(nodes, nodes("BitwiseXor", x, sign), count, "RIGHT"), sign)


def _bitwise(logical: str) -> Emitter:
    return lambda nodes, x, *rest: nodes(
        logical if x.dtype is DType.BOOL else f"Bitwise{logical}", x, *rest
    )


def _never(nodes: Nodes, x: Value) -> Value:
    return nodes.filled(False, nodes.result)


EMITTERS: dict[OpDef, Emitter] = {
    ops.ADD: in_f32(operator("Add")),
    ops.SUBTRACT: in_f32(operator("Sub")),
    ops.MULTIPLY: in_f32(operator("Mul")),
    ops.DIVIDE: in_f32(operator("Div")),
    ops.FLOOR_DIVIDE: by_kind(_floor_divide_floats, _floor_divide_integers),
    ops.REMAINDER: by_kind(
        _remainder_floats, lambda nodes, x, y: nodes("Mod", x, _safe_divisor(nodes, y)[0])
    ),
    ops.FMOD: by_kind(operator("Mod", fmod=1), _fmod_integers),
    ops.POW: by_kind(operator("Pow"), _power_integers),
    ops.MAXIMUM: in_f32(extreme("Max")),
    ops.MINIMUM: in_f32(extreme("Min")),
    ops.RELU: whole(operator("Relu")),
    ops.NEGATIVE: in_f32(operator("Neg")),
    ops.ABS: in_f32(operator("Abs")),
    ops.SIGN: by_kind(operator("Sign"), _sign_integers),
    ops.FLOOR: by_kind(operator("Floor"), unchanged),
    ops.CEIL: by_kind(operator("Ceil"), unchanged),
    ops.ROUND: by_kind(operator("Round"), unchanged),
    ops.ISNAN: by_kind(operator("IsNaN"), _never),
    ops.ISINF: by_kind(operator("IsInf"), _never),
    ops.EQUAL: in_f32(operator("Equal")),
    ops.NOT_EQUAL: in_f32(differs),
    ops.LESS: in_f32(operator("Less")),
    ops.LESS_EQUAL: in_f32(operator("LessOrEqual")),
    ops.GREATER: in_f32(operator("Greater")),
    ops.GREATER_EQUAL: in_f32(operator("GreaterOrEqual")),
    ops.LOGICAL_AND: operator("And"),
    ops.LOGICAL_OR: operator("Or"),
    ops.LOGICAL_XOR: operator("Xor"),
    ops.LOGICAL_NOT: operator("Not"),
    ops.BITWISE_AND: _bitwise("And"),
    ops.BITWISE_OR: _bitwise("Or"),
    ops.BITWISE_XOR: _bitwise("Xor"),
    ops.BITWISE_NOT: _bitwise("Not"),
    ops.LEFT_SHIFT: lambda nodes, x, count: _shift(nodes, x, count, "LEFT"),
    ops.RIGHT_SHIFT: _right_shift,
    ops.WHERE: Nodes.where,
    ops.STOP_GRADIENT: unchanged,
    **dict.fromkeys(PASSING_CHECKS, unchanged),
    FAIL: lambda nodes, never, code, message, dtype: constant(0, dtype),
}
