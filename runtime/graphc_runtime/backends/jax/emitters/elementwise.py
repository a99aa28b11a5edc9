"""The elementwise primitives."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use, in_f32, plain
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.checks import FAIL, PASSING_CHECKS
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

_LARGEST_UNROLLED_POWER = 64
_UNCHANGED = plain(lambda x: x)


def _function(function: Callable[..., Any]) -> Emitter:
    return in_f32(plain(function))


def _number(tensor: Tensor) -> Any:
    """None unless it is a constant scalar."""
    return tensor.data.item() if tensor.is_constant and not tensor.info.shape else None


def _in_order(function: Callable[..., Array], *family: OpDef) -> Emitter:
    """XLA would compute `(x + a) + b` as `x + (a + b)` if it saw that both are constants."""

    def emit(use: Use, *operands: Array) -> Array:
        tensors = use.op.operands
        earlier = [x.producer for x in tensors if x.producer and x.producer.definition in family]
        if use.dtype.is_float and any(x.is_constant for op in earlier for x in op.operands):
            pairs = zip(operands, tensors, strict=True)
            operands = tuple(lax.optimization_barrier(x) if t.is_constant else x for x, t in pairs)
        return function(*operands)

    return in_f32(emit)


def quotient(x: Array, y: Array | int) -> Array:
    """XLA would multiply by the reciprocal of a divisor that it sees repeated, and so make
    `49 / 49` less than 1."""
    return x / jnp.where(jnp.isnan(x), x, y)


def _divide(use: Use, x: Array, y: Array) -> Array:
    dividend, divisor = use.op.operands
    if dividend.producer and dividend.producer.definition is ops.DIVIDE:
        # XLA would divide once, by the product of the divisors.
        x = jnp.where(jnp.isnan(x), math.nan, x)
    has_exact_reciprocal = abs(math.frexp(_number(divisor) or 0)[0]) == 0.5
    return x / y if has_exact_reciprocal or _number(dividend) == 1 else quotient(x, y)


def _bits_of_divisor(use: Use) -> int | None:
    """For a power of two. XLA does not see that dividing an integer by one is a shift."""
    divisor = _number(use.op.operands[1])
    is_power = use.dtype.is_integer and divisor and divisor > 0 and divisor.bit_count() == 1
    return divisor.bit_length() - 1 if is_power else None


def _floor_divide(use: Use, x: Array, y: Array) -> Array:
    if use.dtype.is_integer:
        return x // y if (bits := _bits_of_divisor(use)) is None else x >> bits
    rest, ratio = jnp.fmod(x, y), quotient(x, y)
    whole = jnp.rint(quotient(x - rest, y)) - ((rest != 0) & ((rest < 0) != (y < 0)))
    return jnp.where(y == 0, ratio, jnp.where(whole == 0, jnp.copysign(0, ratio), whole))


def _remainder(use: Use, x: Array, y: Array) -> Array:
    if use.dtype.is_integer:
        return x % y if _bits_of_divisor(use) is None else x & (y - 1)
    return jnp.where((rest := x % y) == 0, jnp.copysign(0, y), rest)


def _power(use: Use, x: Array, y: Array) -> Array:
    exponent = _number(use.op.operands[1])
    if exponent in range(4 if use.dtype.is_float else _LARGEST_UNROLLED_POWER):
        return lax.integer_pow(x, int(exponent))
    if use.dtype.is_float:
        return jnp.power(x, y)

    # `jnp.power` reads only six bits of the exponent.
    def step(bit: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        power, square = state
        return jnp.where((y >> bit.astype(y.dtype)) & 1, power * square, power), square * square

    ones = jnp.ones(jnp.broadcast_shapes(x.shape, y.shape), x.dtype)
    return lax.fori_loop(0, 8 * y.dtype.itemsize, step, (ones, x))[0]


def _log1p(x: Array) -> Array:
    """In f64, XLA's is off by ten units in the last place."""
    if x.dtype != jnp.float64:
        return jnp.log1p(x)
    rounded = lax.optimization_barrier(1 + x)
    error = (rounded - 1 - x) / rounded
    return jnp.where(rounded == 1, x, jnp.log(rounded) - jnp.where(jnp.isfinite(error), error, 0))


def _log_in_base(function: Callable[[Array], Array], base: int) -> Emitter:
    """A quotient of logarithms misses the whole results of the base's powers."""

    def log(x: Array) -> Array:
        whole = jnp.rint(y := function(x))
        return jnp.where(jnp.power(jnp.asarray(base, x.dtype), whole) == x, whole, y)

    return _function(log)


def _rounding(function: Callable[[Array], Array]) -> Emitter:
    return in_f32(lambda use, x: function(x) if use.dtype.is_float else x)


def _cast(use: Use, x: Array, dtype: DType) -> Array:
    """XLA's conversions wrap and saturate as ours do, but it may round twice to a half."""
    source = use.op.operands[0].info.dtype
    if dtype.is_half and source.itemsize >= 4 and source is not DType.F32:
        x = _rounded_to_odd(x if source.is_float else _shortened(x))
    return x.astype(dtype.numpy)


def _shortened(x: Array) -> Array:
    """In f64. A long integer's low bits only say whether any is set."""
    if x.dtype.itemsize == 8:
        sticky = (x >> 12 << 12) | jnp.minimum(x & 0xFFF, 1) << 11
        x = jnp.where(jnp.abs(x.astype(jnp.float64)) > 2.0**53, sticky, x)
    return x.astype(jnp.float64)


def _rounded_to_odd(wide: Array) -> Array:
    """In f32, so that a second rounding gives what one would have."""
    bits = lax.bitcast_convert_type(wide, jnp.int64)
    dropped = (1 << DType.F64.precision - DType.F32.precision) - 1
    odd = bits & ~dropped | jnp.where(bits & dropped, dropped + 1, 0)
    return lax.bitcast_convert_type(odd, jnp.float64).astype(jnp.float32)


EMITTERS: dict[OpDef, Emitter] = {
    ops.ADD: _in_order(jnp.add, ops.ADD, ops.SUBTRACT),
    ops.SUBTRACT: _in_order(jnp.subtract, ops.ADD, ops.SUBTRACT),
    ops.MULTIPLY: _in_order(jnp.multiply, ops.MULTIPLY),
    ops.DIVIDE: in_f32(_divide),
    ops.FLOOR_DIVIDE: in_f32(_floor_divide),
    ops.REMAINDER: in_f32(_remainder),
    ops.FMOD: _function(jnp.fmod),
    ops.POW: in_f32(_power),
    ops.MAXIMUM: plain(jnp.maximum),
    ops.MINIMUM: plain(jnp.minimum),
    ops.NEGATIVE: plain(jnp.negative),
    ops.ABS: plain(jnp.abs),
    ops.SIGN: _function(lambda x: jnp.where(x == 0, 0, jnp.sign(x))),
    ops.SQRT: _function(jnp.sqrt),
    ops.EXP: _function(jnp.exp),
    ops.EXPM1: _function(jnp.expm1),
    ops.LOG: _function(jnp.log),
    ops.LOG1P: _function(_log1p),
    ops.LOG2: _log_in_base(jnp.log2, 2),
    ops.LOG10: _log_in_base(jnp.log10, 10),
    ops.SIN: _function(jnp.sin),
    ops.COS: _function(jnp.cos),
    ops.TAN: _function(jnp.tan),
    ops.ARCTAN: _function(jnp.arctan),
    ops.TANH: _function(jnp.tanh),
    ops.ERF: _function(lax.erf),
    ops.FLOOR: _rounding(jnp.floor),
    ops.CEIL: _rounding(jnp.ceil),
    ops.ROUND: _rounding(jnp.rint),
    ops.ISNAN: plain(jnp.isnan),
    ops.ISINF: plain(jnp.isinf),
    ops.EQUAL: plain(jnp.equal),
    ops.NOT_EQUAL: plain(jnp.not_equal),
    ops.LESS: plain(jnp.less),
    ops.LESS_EQUAL: plain(jnp.less_equal),
    ops.GREATER: plain(jnp.greater),
    ops.GREATER_EQUAL: plain(jnp.greater_equal),
    ops.LOGICAL_AND: plain(jnp.logical_and),
    ops.LOGICAL_OR: plain(jnp.logical_or),
    ops.LOGICAL_XOR: plain(jnp.logical_xor),
    ops.LOGICAL_NOT: plain(jnp.logical_not),
    ops.BITWISE_AND: plain(jnp.bitwise_and),
    ops.BITWISE_OR: plain(jnp.bitwise_or),
    ops.BITWISE_XOR: plain(jnp.bitwise_xor),
    ops.BITWISE_NOT: plain(jnp.invert),
    ops.LEFT_SHIFT: plain(jnp.left_shift),
    ops.RIGHT_SHIFT: plain(jnp.right_shift),
    ops.WHERE: plain(jnp.where),
    ops.CAST: _cast,
    ops.BITCAST: lambda use, x, dtype: lax.bitcast_convert_type(x, dtype.numpy),
    **dict.fromkeys((ops.STOP_GRADIENT, FAIL, *PASSING_CHECKS), _UNCHANGED),
}
