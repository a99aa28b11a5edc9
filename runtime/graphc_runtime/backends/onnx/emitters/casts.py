"""Conversions that saturate, and that round once."""

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import Dim, DType

_LEAST_NORMAL = {DType.F16: 2.0**-14, DType.BF16: 2.0**-126}
_EXACT_IN_F64 = 2.0**53


def _saturate(nodes: Nodes, x: Value, dtype: DType) -> Value:
    low, high = dtype.bounds
    above, below = nodes("GreaterOrEqual", x, float(high + 1)), nodes("LessOrEqual", x, float(low))
    fits = nodes("Less", x, float(high + 1))
    inside = nodes.cast(nodes.where(nodes("Xor", fits, below), x, 0), dtype)
    return nodes.where(above, high, nodes.where(below, low, inside))


def _widen(nodes: Nodes, x: Value) -> Value:
    """As f64, for a second rounding. A long integer's low bits only say whether any is set."""
    wide = nodes.cast(x, DType.F64)
    if x.dtype.is_float or x.dtype.itemsize < 8:
        return wide
    low = nodes("BitwiseAnd", x, 0xFFF)
    sticky = nodes.where(nodes("Equal", low, 0), low, 0x800)
    shortened = nodes.cast(nodes("Add", nodes("Sub", x, low), sticky), DType.F64)
    return nodes.where(nodes("Less", nodes("Abs", wide), _EXACT_IN_F64), wide, shortened)


def _round_once(nodes: Nodes, x: Value, dtype: DType) -> Value:
    """Runtimes reach half precision through f32. So what f32 cannot hold is rounded beforehand:
    by Veltkamp's splitting, or, if subnormal, by adding a number that has the right last place."""
    narrow = nodes.cast(x, DType.F32)
    spare_bits = DType.F64.precision - dtype.precision
    scaled = nodes("Mul", x, 2.0**spare_bits + 1)
    normal = nodes("Sub", scaled, nodes("Sub", scaled, x))
    shift = constant(1.5 * _LEAST_NORMAL[dtype] * 2.0**spare_bits, DType.F64)
    subnormal = nodes("Sub", nodes("Add", x, shift), shift)
    rounded = nodes.where(nodes("Less", nodes("Abs", x), _LEAST_NORMAL[dtype]), subnormal, normal)
    is_exact = nodes("Equal", nodes.cast(narrow, DType.F64), x)
    # What rounds to zero would lose its sign to the shift.
    vanishes = nodes("Equal", rounded, 0)
    is_settled = nodes("Or", nodes("Or", is_exact, vanishes), nodes("IsInf", narrow))
    return nodes.where(is_settled, narrow, nodes.cast(rounded, DType.F32))


def emit_cast(nodes: Nodes, x: Value, dtype: DType) -> Value:
    dtype = nodes.profile.held(dtype)
    if x.dtype is dtype:
        return x
    if x.dtype.is_half:
        x = nodes.cast(x, DType.F32)
    if x.dtype.is_float and dtype.is_integer:
        return _saturate(nodes, x, dtype)
    is_long_integer = x.dtype.is_integer and x.dtype.itemsize >= 4
    if (dtype.is_half and x.dtype is DType.F64) or (dtype is DType.BF16 and is_long_integer):
        x = _round_once(nodes, _widen(nodes, x), dtype)
    return nodes.cast(x, dtype)


def _size(nodes: Nodes, value: Dim, dtype: DType) -> Value:
    x = nodes.integers(value)
    return nodes("Greater", x, 0) if dtype is DType.BOOL else emit_cast(nodes, x, dtype)


EMITTERS: dict[OpDef, Emitter] = {CAST: emit_cast, SIZE: _size}
