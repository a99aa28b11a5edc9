"""Arithmetic on weak values, which are Python's numbers until they meet a tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any, cast

from graphc.compiler.static.values import (
    Computed,
    Open,
    Unavailable,
    Value,
    is_weak_number,
    stand_in,
)
from graphc_runtime.semantics.evaluator import compute_definition
from graphc_runtime.semantics.size_arithmetic import size_result
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import division_by_zero
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import MAX_WEAK_BITS, integer_too_large
from graphc_schema.diagnostics.specs.typing_rules import wrong_dtype, wrong_value
from graphc_schema.ir.tensor import Data
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops import reductions
from graphc_schema.ops.definition import BOOLS, Attrs, OpDef, Trait
from graphc_schema.types import DType, Number, Size, TensorInfo
from graphc_schema.types.sizes import Condition, Truth, implies
from graphc_schema.types.sizes.proofs import refuted


def _power(base: int, exponent: int) -> Number:
    if abs(base) > 1 and exponent > MAX_WEAK_BITS:
        raise integer_too_large()
    return cast(Number, base**exponent)


def _negative_shift(count: object) -> Fault:
    return wrong_value("a shift count that is not negative", str(count))


def _shift(shift: Callable[[int, int], int], value: int, count: int) -> int:
    if count < 0:
        raise _negative_shift(count)
    return shift(value, min(count, MAX_WEAK_BITS + 1))


def _fmod(x: int, y: int) -> int:
    return abs(x) % abs(y) * (-1 if x < 0 else 1)


def _same(x: Number) -> Number:
    return x


# For any numbers. Floats that Python refuses, such as `1.0 / 0`, go to the kernels instead.
_EXACT: dict[OpDef, Callable[..., Number]] = {
    ops.ADD: operator.add,
    ops.SUBTRACT: operator.sub,
    ops.MULTIPLY: operator.mul,
    ops.DIVIDE: operator.truediv,
    ops.FLOOR_DIVIDE: operator.floordiv,
    ops.REMAINDER: operator.mod,
    ops.NEGATIVE: operator.neg,
    ops.ABS: abs,
    ops.SQUARE: lambda x: x * x,
    ops.STOP_GRADIENT: _same,
    ops.EQUAL: operator.eq,
    ops.NOT_EQUAL: operator.ne,
    ops.LESS: operator.lt,
    ops.LESS_EQUAL: operator.le,
    ops.GREATER: operator.gt,
    ops.GREATER_EQUAL: operator.ge,
}
_INTEGERS_ONLY: dict[OpDef, Callable[..., Number]] = {
    ops.POW: _power,
    ops.FMOD: _fmod,
    ops.MAXIMUM: max,
    ops.MINIMUM: min,
    ops.SIGN: lambda x: (x > 0) - (x < 0),
    ops.RELU: lambda x: max(x, 0),
    ops.CLIP: lambda x, low, high: min(
        max(x, x if low is None else low), math.inf if high is None else high
    ),
    ops.FLOOR: _same,
    ops.CEIL: _same,
    ops.ROUND: _same,
    ops.TRUNC: _same,
    ops.BITWISE_AND: operator.and_,
    ops.BITWISE_OR: operator.or_,
    ops.BITWISE_XOR: operator.xor,
    ops.BITWISE_NOT: lambda x: not x if isinstance(x, bool) else ~x,
    ops.LEFT_SHIFT: partial(_shift, operator.lshift),
    ops.RIGHT_SHIFT: partial(_shift, operator.rshift),
    ops.LOGICAL_AND: operator.and_,
    ops.LOGICAL_OR: operator.or_,
    ops.LOGICAL_XOR: operator.xor,
    ops.LOGICAL_NOT: operator.not_,
}
_DECIDING = {ops.LOGICAL_AND: False, ops.LOGICAL_OR: True}
_REDUCTIONS: dict[OpDef, tuple[OpDef, Number | None]] = {
    reductions.SUM: (ops.ADD, 0),
    reductions.PROD: (ops.MULTIPLY, 1),
    reductions.MAX: (ops.MAXIMUM, None),
    reductions.MIN: (ops.MINIMUM, None),
}


def weak_result(
    definition: OpDef, operands: Sequence[Value], attrs: Attrs, span: Span, known: Truth = True
) -> Value:
    """The op's value if it is weak, and None if it is a tensor. `known` is what the guards say."""
    if definition in _REDUCTIONS and not attrs:
        combine, start = _REDUCTIONS[definition]
        items = operands[0]
        if (
            isinstance(items, list)
            and (items or start is not None)
            and all(map(is_weak_number, items))
        ):
            items = items if start is None else [start, *items]
            return reduce(lambda x, y: weak_result(combine, [x, y], {}, span, known), items)
    if Trait.ELEMENTWISE not in definition.traits or definition is ops.CAST:
        return None
    for operand, value in zip(definition.operands, operands, strict=True):
        if not is_weak_number(value) and not (value is None and operand.default is None):
            return None
    numbers: list[Any] = [x if type(x) is int else stand_in(x) for x in operands]
    _check_kinds(definition, numbers)
    if definition is ops.WHERE and isinstance(operands[0], bool):
        chosen = operands[1 if operands[0] else 2]
        if float not in map(type, numbers) or isinstance(chosen, Unavailable):
            return chosen
        return weak_result(ops.MULTIPLY, [chosen, 1.0], {}, span)
    # As in Python, `n > 0 and 6 // n > 1` is false when `n` is 0.
    if operands[0] is _DECIDING.get(definition, ...):
        return operands[0]
    failure = next((x.fault for x in operands if isinstance(x, Unavailable)), None)
    try:
        result = _compute(definition, numbers, attrs)
    except ZeroDivisionError:
        failure = failure or division_by_zero().at(span)
        result = 1.0 if definition in (ops.DIVIDE, ops.POW) else 1
    if failure:
        return Unavailable(failure, type(result)(1))
    if isinstance(result, int) and result.bit_length() > MAX_WEAK_BITS:
        raise integer_too_large()
    if any(isinstance(x, Open) for x in operands):
        return _open_result(Computed(definition, operands, attrs, type(result), span), known)
    return result


def _open_result(value: Computed, known: Truth) -> Value:
    definition, span = value.definition, value.span
    operands = _as_guarded(definition, value.operands, known)
    if (exact := size_result(definition, operands, known)) is not None:
        return exact
    if definition in (ops.LEFT_SHIFT, ops.RIGHT_SHIFT):
        shifted, count = operands
        if isinstance(count, Size) and not implies(known, count >= 0):
            raise refuted(_negative_shift(count), known, count >= 0)
        if definition is ops.LEFT_SHIFT:
            # The shift of a tensor would drop bits.
            power = weak_result(ops.POW, [2, count], {}, span)
            return weak_result(ops.MULTIPLY, [shifted, power], {}, span)
    power = operands[-1]
    if definition is ops.POW and isinstance(power, Size) and implies(known, power < 0):
        return replace(value, kind=float)
    return replace(value, operands=operands)


def weak_at(value: Value, sizes: Mapping[str, int]) -> Value:
    """What a pinned build has for an open number."""

    @cache
    def at(value: Open) -> Value:
        if not isinstance(value, Computed):
            return value.at(sizes)
        operands = [at(x) if isinstance(x, Open) else x for x in value.operands]
        return weak_result(value.definition, operands, value.attrs, value.span)

    return at(value) if isinstance(value, Open) else value


def _as_guarded(definition: OpDef, operands: Sequence[Value], known: Truth) -> Sequence[Value]:
    """In `n > 0 and 6 // n > 1`, the first operand guards the second."""
    if definition not in (*_DECIDING, ops.WHERE) or not isinstance(first := operands[0], Condition):
        return operands
    guards = [~first] if definition is ops.LOGICAL_OR else [first, ~first]

    @cache
    def computed_again(value: Computed, guard: Truth) -> Value:
        parts = [again(x, guard) for x in value.operands]
        return weak_result(value.definition, parts, value.attrs, value.span, guard)

    def again(value: Value, guard: Truth) -> Value:
        return computed_again(value, guard) if isinstance(value, Computed) else value

    return [
        first,
        *(again(x, known & guard) for x, guard in zip(operands[1:], guards, strict=False)),
    ]


def _check_kinds(definition: OpDef, numbers: Sequence[Number | None]) -> None:
    for (name, accepts, *_), number in zip(definition.operands, numbers, strict=True):
        if accepts is BOOLS:
            is_wrong, fix = not isinstance(number, bool), "compare it, as in `x != 0`"
        else:
            is_wrong = isinstance(number, float) and DType.F64 not in accepts.members
            fix = "use an integer"
        if is_wrong:
            raise wrong_dtype(definition.name, name, accepts.description, number, fix)


def _compute(definition: OpDef, numbers: Sequence[Any], attrs: Attrs) -> Number:
    has_float = float in map(type, numbers)
    if definition is ops.WHERE:
        return 1.0 if has_float else cast(Number, numbers[1])
    if definition in _INTEGERS_ONLY and not has_float:
        return _INTEGERS_ONLY[definition](*numbers)
    if definition in _EXACT:
        try:
            return _EXACT[definition](*numbers)
        except ZeroDivisionError:
            if not has_float:
                raise
    info = TensorInfo(DType.F64)
    inputs = [None if x is None else Data.of_numbers([x], info).array for x in numbers]
    [result] = compute_definition(definition, inputs, attrs)
    return cast(Number, result.item())
