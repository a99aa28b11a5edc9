"""Kernels of the elementwise primitives."""

import math
import operator
from typing import Any

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, Memory, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.checks import ASSERT, FAIL, PASSING_CHECKS
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Array, DType
from graphc_schema.types.arrays import convert

# erf(x) = tanh(x P(x^2)) on [-4, 4], to a relative error of 1e-7 before rounding: a minimax fit.
# Past 4, erf is 1 in f32. The polynomial keeps rising, and by 5 `tanh` gives exactly 1.
_ERF_COEFFICIENTS = (
    1.419039666238078e-07,
    -5.669188638800417e-06,
    8.764071639768198e-05,
    -0.0006197914099402726,
    -0.00019182534640975913,
    0.10276905436740119,
    1.1283792743588477,
)


def _erf_f32(x: Array) -> Any:
    clamped = np.clip(x, -5, 5)
    square = clamped * clamped
    total = square * _ERF_COEFFICIENTS[0]
    for coefficient in _ERF_COEFFICIENTS[1:-1]:
        total += coefficient
        total *= square
    total += _ERF_COEFFICIENTS[-1]
    total *= clamped
    return np.tanh(total)


def _erf_f64(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape)


def _log10(x: Array) -> Any:
    """In f32, numpy misses the whole results of the powers of ten."""
    return np.log10(x, dtype=np.float64).astype(x.dtype, copy=False)


def _ufunc(function: np.ufunc) -> KernelMaker:
    return halves_in_f32(lambda op: Kernel(function, Memory.UFUNC))


def _bitcast(op: Op) -> Kernel:
    dtype = op.output.info.dtype.numpy
    return Kernel(lambda x: np.array(x).view(dtype))


def _float_power(x: Array, y: Array) -> Any:
    """numpy takes a square root for some layouts of the exponent, which differs at -inf."""
    result, lowest = np.power(x, y), x == -math.inf
    return np.where(lowest & (y == 0.5), math.inf, result) if lowest.any() else result


def _power(op: Op) -> Kernel:
    y = op.operands[1]
    if not y.info.dtype.is_float or (y.is_constant and not (y.data == 0.5).any()):
        return Kernel(np.power, Memory.UFUNC)
    return Kernel(_float_power)


def _rounding(function: np.ufunc) -> KernelMaker:
    for_floats = _ufunc(function)
    return lambda op: for_floats(op) if op.output.info.dtype.is_float else _identity(op)


def _identity(op: Op) -> Kernel:
    return Kernel(lambda x: x, Memory.RELABEL)


def _cast(op: Op) -> Kernel:
    source, target = op.operands[0].info.dtype, op.output.info.dtype
    if source is target:
        return _identity(op)
    if DType.BF16 in (source, target) or (source.is_float and target.is_integer):
        return Kernel(lambda x: convert(np.asarray(x), target))
    return Kernel(operator.methodcaller("astype", target.numpy))


KERNELS: dict[OpDef, KernelMaker] = {
    ops.ADD: _ufunc(np.add),
    ops.SUBTRACT: _ufunc(np.subtract),
    ops.MULTIPLY: _ufunc(np.multiply),
    ops.DIVIDE: _ufunc(np.divide),
    ops.FLOOR_DIVIDE: _ufunc(np.floor_divide),
    ops.REMAINDER: _ufunc(np.remainder),
    ops.FMOD: _ufunc(np.fmod),
    ops.POW: halves_in_f32(_power),
    # numpy deprecates a positional `out` for these two.
    ops.MAXIMUM: halves_in_f32(
        lambda op: Kernel(lambda x, y, out=None: np.maximum(x, y, out=out), Memory.UFUNC)
    ),
    ops.MINIMUM: halves_in_f32(
        lambda op: Kernel(lambda x, y, out=None: np.minimum(x, y, out=out), Memory.UFUNC)
    ),
    ops.NEGATIVE: _ufunc(np.negative),
    ops.ABS: _ufunc(np.absolute),
    ops.SIGN: _ufunc(np.sign),
    ops.SQRT: _ufunc(np.sqrt),
    ops.EXP: _ufunc(np.exp),
    ops.EXPM1: _ufunc(np.expm1),
    ops.LOG: _ufunc(np.log),
    ops.LOG1P: _ufunc(np.log1p),
    ops.LOG2: _ufunc(np.log2),
    ops.LOG10: halves_in_f32(lambda op: Kernel(_log10)),
    ops.SIN: _ufunc(np.sin),
    ops.COS: _ufunc(np.cos),
    ops.TAN: _ufunc(np.tan),
    ops.ARCTAN: _ufunc(np.arctan),
    ops.TANH: _ufunc(np.tanh),
    ops.ERF: halves_in_f32(
        lambda op: Kernel(_erf_f64 if op.output.info.dtype is DType.F64 else _erf_f32)
    ),
    ops.FLOOR: _rounding(np.floor),
    ops.CEIL: _rounding(np.ceil),
    ops.ROUND: _rounding(np.rint),
    ops.ISNAN: _ufunc(np.isnan),
    ops.ISINF: _ufunc(np.isinf),
    ops.EQUAL: _ufunc(np.equal),
    ops.NOT_EQUAL: _ufunc(np.not_equal),
    ops.LESS: _ufunc(np.less),
    ops.LESS_EQUAL: _ufunc(np.less_equal),
    ops.GREATER: _ufunc(np.greater),
    ops.GREATER_EQUAL: _ufunc(np.greater_equal),
    ops.LOGICAL_AND: _ufunc(np.logical_and),
    ops.LOGICAL_OR: _ufunc(np.logical_or),
    ops.LOGICAL_XOR: _ufunc(np.logical_xor),
    ops.LOGICAL_NOT: _ufunc(np.logical_not),
    ops.BITWISE_AND: _ufunc(np.bitwise_and),
    ops.BITWISE_OR: _ufunc(np.bitwise_or),
    ops.BITWISE_XOR: _ufunc(np.bitwise_xor),
    ops.BITWISE_NOT: _ufunc(np.invert),
    ops.LEFT_SHIFT: _ufunc(np.left_shift),
    ops.RIGHT_SHIFT: _ufunc(np.right_shift),
    ops.WHERE: lambda op: Kernel(np.where),
    ops.CAST: _cast,
    ops.BITCAST: _bitcast,
    ops.STOP_GRADIENT: _identity,
    # These two do their work through their requirements, which are checked before any kernel.
    ASSERT: lambda op: Kernel(lambda condition: None),
    **dict.fromkeys(PASSING_CHECKS, _identity),
    FAIL: lambda op: Kernel(lambda never: np.zeros((), op.output.info.dtype.numpy)),
}
