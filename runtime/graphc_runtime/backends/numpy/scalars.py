"""Expressions for scalars, which cost far less as Python numbers than as arrays.

Integers, bools and f64 are Python's own; the other floats are numpy scalars. An integer expression
carries the range of its value, and wraps only where that range can leave its dtype.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphc_runtime.backends.numpy.writing import Module, literal
from graphc_schema.ir.op import Op
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, Number

# CPython compares integers of one digit much faster than longer ones.
_ONE_DIGIT = 2**30 - 1
# After a larger factor, a value seldom has one digit, and testing for that is a waste.
_LARGEST_SMALL_FACTOR = 256
_WIDEST_UNWRAPPED = 2**200


class Code(NamedTuple):
    """An expression that can stand beside any operator. A `depth` of 0 is a name or a literal.
    `low` and `high` bound an integer, which may not have been wrapped yet."""

    text: str
    dtype: DType
    names: frozenset[str] = frozenset()
    depth: int = 0
    low: int = 0
    high: int = 0

    @staticmethod
    def name(text: str, dtype: DType) -> Code:
        low, high = dtype.bounds if dtype.is_integer else (0, 0)
        return Code(text, dtype, frozenset({text}), 0, low, high)

    @staticmethod
    def number(value: Number, dtype: DType) -> Code:
        bound = int(value) if dtype.is_integer else 0
        return Code(literal(value), dtype, low=bound, high=bound)

    @property
    def known(self) -> int | None:
        return self.low if self.dtype.is_integer and self.low == self.high else None


def is_python_number(dtype: DType) -> bool:
    return dtype is DType.F64 or not dtype.is_float


def wrap_signed(value: int, half: int) -> int:
    return value if -half <= value < half else (value + half) % (2 * half) - half


def _formula(template: str, dtype: DType, *operands: Code, reach: Sequence[int] = ()) -> Code:
    bounds = reach or (dtype.bounds if dtype.is_integer else (0,))
    return Code(
        f"({template.format(*(operand.text for operand in operands))})",
        dtype,
        frozenset().union(*(operand.names for operand in operands)),
        1 + max(operand.depth for operand in operands),
        min(bounds),
        max(bounds),
    )


_COMPARISONS = {
    ops.EQUAL: "{} == {}",
    ops.NOT_EQUAL: "{} != {}",
    ops.LESS: "{} < {}",
    ops.LESS_EQUAL: "{} <= {}",
    ops.GREATER: "{} > {}",
    ops.GREATER_EQUAL: "{} >= {}",
}
_BOOL = {
    ops.LOGICAL_AND: "{} and {}",
    ops.LOGICAL_OR: "{} or {}",
    ops.LOGICAL_XOR: "{} != {}",
    ops.LOGICAL_NOT: "not {}",
    ops.BITWISE_AND: "{} and {}",
    ops.BITWISE_OR: "{} or {}",
    ops.BITWISE_XOR: "{} != {}",
    ops.BITWISE_NOT: "not {}",
}
_FLOAT = {
    ops.ADD: "{} + {}",
    ops.SUBTRACT: "{} - {}",
    ops.MULTIPLY: "{} * {}",
    ops.NEGATIVE: "-{}",
    ops.ABS: "abs({})",
}
_EXTREMES = {
    ops.MAXIMUM: "{0} if {0} > {1} or {0} != {0} else {1}",
    ops.MINIMUM: "{0} if {0} < {1} or {0} != {0} else {1}",
}
# Where Python's function would raise, numpy's gives the infinity or the NaN.
_F64_FUNCTIONS: dict[OpDef, tuple[Callable[[float], float], np.ufunc, str]] = {
    ops.SQRT: (math.sqrt, np.sqrt, "{0} >= 0.0"),
    ops.EXP: (math.exp, np.exp, "{0} < 709.0"),
    ops.LOG: (math.log, np.log, "{0} > 0.0"),
    ops.SIN: (math.sin, np.sin, "{0} - {0} == 0.0"),
    ops.COS: (math.cos, np.cos, "{0} - {0} == 0.0"),
    ops.TANH: (math.tanh, np.tanh, "{0} == {0}"),
}
# These commute with wrapping, so a chain of them wraps once, at its end.
_RING: dict[OpDef, tuple[str, Callable[..., int]]] = {
    ops.ADD: ("{} + {}", operator.add),
    ops.SUBTRACT: ("{} - {}", operator.sub),
    ops.MULTIPLY: ("{} * {}", operator.mul),
    ops.NEGATIVE: ("-{}", operator.neg),
    ops.BITWISE_NOT: ("~{}", operator.invert),
}
_INTEGER = {
    ops.BITWISE_AND: "{} & {}",
    ops.BITWISE_OR: "{} | {}",
    ops.BITWISE_XOR: "{} ^ {}",
    ops.REMAINDER: "{} % {}",
}


def _low_bits_kept(definition: OpDef, right: Code) -> int | None:
    """The mask of an op that keeps only low bits, which wrapping its operand would not change."""
    known = right.known
    if known is None or not 0 <= known <= right.dtype.bounds[1]:
        return None
    if definition is ops.REMAINDER and known.bit_count() == 1:
        return known - 1
    return known if definition is ops.BITWISE_AND else None


class ScalarCoder:
    """`settle` assigns an expression to a name, for a formula that reads it more than once."""

    def __init__(self, module: Module, settle: Callable[[Code], Code]) -> None:
        self._module = module
        self._settle = settle

    def wrapped(self, code: Code) -> Code:
        """The expression, brought into its dtype's range."""
        if not code.dtype.is_integer:
            return code
        low, high = code.dtype.bounds
        if low <= code.low and code.high <= high:
            return code
        if code.dtype.is_unsigned:
            return _formula(f"{{}} & {high}", code.dtype, code)
        slow = f"{self._module.share(wrap_signed, 'wrap')}(_t, {high + 1})"
        exact = f"_t.bit_length() <= {high.bit_length()}"
        if high <= _ONE_DIGIT or max(-code.low, code.high) <= high * _LARGEST_SMALL_FACTOR:
            quick = min(high, _ONE_DIGIT)
            tests = [f"_t <= {quick}"] * (code.high > high) + [f"_t >= -{quick}"] * (code.low < low)
            exact = " and ".join(tests) + f" or {exact}" * (quick < high)
        return _formula(
            f"_t if {exact.replace('_t', '(_t := {})', 1)} else {slow}", code.dtype, code
        )

    def elementwise(self, op: Op, operands: Sequence[Code]) -> Code | None:
        """None where only the kernel will do."""
        definition, result, dtype = op.definition, op.output.info.dtype, operands[-1].dtype
        if dtype.is_integer and definition in _RING:
            return self._ring(*_RING[definition], operands)
        if (mask := _low_bits_kept(definition, operands[-1])) is not None:
            return _formula(f"{{}} & {mask}", result, operands[0], reach=(0, mask))
        operands = [self.wrapped(operand) for operand in operands]
        if definition is ops.WHERE:
            return _formula("{1} if {0} else {2}", result, *operands)
        if definition is ops.CAST:
            return self._cast(operands[0], result)
        if dtype.is_half:
            return None
        if definition is ops.EQUAL and operands[1].known == 0:
            return _formula("not {}", result, operands[0])
        if definition in _COMPARISONS:
            return _formula(_COMPARISONS[definition], result, *operands)
        if definition in _EXTREMES:
            return _formula(_EXTREMES[definition], result, *map(self._settle, operands))
        if dtype.is_integer:
            return self._integer(definition, *operands)
        if template := (_FLOAT if dtype.is_float else _BOOL).get(definition):
            return _formula(template, result, *operands)
        if definition is ops.DIVIDE:
            return self._divide(op, *operands)
        if dtype is DType.F64 and definition in _F64_FUNCTIONS:
            function, ufunc, safe = _F64_FUNCTIONS[definition]
            quick = self._module.share(function, f"math_{definition.name}")
            slow = self._module.share(ufunc, definition.name)
            template = f"{quick}({{0}}) if {safe} else float({slow}({{0}}))"
            return _formula(template, result, self._settle(operands[0]))
        return None

    def _ring(self, template: str, function: Callable[..., int], operands: Sequence[Code]) -> Code:
        corners = itertools.product(*((operand.low, operand.high) for operand in operands))
        reach = [function(*corner) for corner in corners]
        code = _formula(template, operands[0].dtype, *operands, reach=reach)
        return self.wrapped(code) if max(map(abs, reach)) > _WIDEST_UNWRAPPED else code

    def _integer(self, definition: OpDef, x: Code, y: Code | None = None) -> Code | None:
        magnitude = max(-x.low, x.high)
        if definition is ops.ABS:
            return _formula("abs({})", x.dtype, x, reach=(0, magnitude))
        if y is None:
            return None
        known = y.known
        if definition is ops.FLOOR_DIVIDE and known and known > 0 and known.bit_count() == 1:
            return self._ring(
                "{} >> {}", operator.rshift, (x, Code.number(known.bit_length() - 1, x.dtype))
            )
        if definition is ops.FLOOR_DIVIDE:
            reach = (x.low // known, x.high // known) if known else (-magnitude, magnitude)
            return _formula("{} // {}", x.dtype, x, y, reach=reach)
        if definition is ops.REMAINDER and known and known > 0:
            return _formula("{} % {}", x.dtype, x, y, reach=(0, known - 1))
        if definition is ops.BITWISE_AND and y.low >= 0:
            return _formula("{} & {}", x.dtype, x, y, reach=(0, y.high))
        if known is not None and 0 <= known < 8 * x.dtype.itemsize:
            if definition is ops.LEFT_SHIFT:
                return self._ring("{} << {}", operator.lshift, (x, y))
            if definition is ops.RIGHT_SHIFT:
                return self._ring("{} >> {}", operator.rshift, (x, y))
        return _formula(_INTEGER[definition], x.dtype, x, y) if definition in _INTEGER else None

    def _divide(self, op: Op, x: Code, y: Code) -> Code:
        divisor = op.operands[1]
        if x.dtype is not DType.F64 or (divisor.is_constant and divisor.data != 0):
            return _formula("{} / {}", x.dtype, x, y)
        slow = self._module.share(np.divide, "divide")
        template = f"{{0}} / {{1}} if {{1}} else float({slow}({{0}}, {{1}}))"
        return _formula(template, x.dtype, self._settle(x), self._settle(y))

    def _cast(self, x: Code, dtype: DType) -> Code | None:
        if x.dtype is dtype:
            return x
        if x.dtype.is_half or dtype.is_half:
            return None
        if dtype is DType.BOOL:
            return _formula("{} != 0", dtype, x)
        if dtype is DType.F64:
            return _formula("float({})", dtype, x)
        if dtype is DType.F32:
            # A longer integer would be rounded twice, first to f64.
            if max(-x.low, x.high) > 2**53:
                return None
            return _formula(f"{self._module.share(np.float32, 'f32')}({{}})", dtype, x)
        if x.dtype is DType.BOOL:
            return _formula("1 if {} else 0", dtype, x, reach=(0, 1))
        return x._replace(dtype=dtype) if x.dtype.is_integer else None
