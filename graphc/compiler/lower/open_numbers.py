"""Weak numbers that sizes decide, as tensors of the run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphc.compiler.lower.context import Context, sides_of
from graphc.compiler.static.values import Computed, Open, stand_in
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.typing_rules import weak_kind_mismatch
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.creation import SIZE, check_size_fits
from graphc_schema.ops.definition import BOOLS, FLOATS
from graphc_schema.types import DType, Number, Size, TensorInfo
from graphc_schema.types.sizes import Condition, equal
from graphc_schema.types.sizes.proofs import proving

_GROWING = frozenset({ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.SQUARE, ops.POW, ops.NEGATIVE})


def open_tensor(cx: Context, value: Open, span: Span, dtype: DType) -> Tensor:
    """Like any weak number, it is computed in 64 bits and rounded once, and it never wraps."""
    if type(stand_in(value)) is float and not dtype.is_float:
        raise weak_kind_mismatch(value, dtype)
    if isinstance(value, Size) and dtype is DType.BOOL:
        with proving(cx.frame.known):
            check_size_fits(value, dtype)
    tensor = _tensor(cx, value, span, dtype)
    cx.build.untyped.add_number(cx, tensor, lambda at: _tensor(at, value, span, DType.F64))
    return tensor


def _tensor(cx: Context, value: Open | Number, span: Span, dtype: DType) -> Tensor:
    if isinstance(value, int | float):
        dtype.check_fits(value)
        return cx.frame.literal([value], TensorInfo(dtype))
    if isinstance(value, Size):
        return cx.emit(SIZE, [], span, value=value, dtype=dtype).output
    if isinstance(value, Condition):
        exact = cx.emit(SIZE, [], span, value=value.margin + 1, dtype=DType.BOOL).output
    elif arms := _alternatives(value):
        return _chosen(cx, value, arms, dtype)
    else:
        exact = _applied(cx, value, _working_dtype(value, dtype))
        may_not_fit = value.definition in _GROWING or dtype is not DType.I64
        if value.kind is int and not dtype.is_float and may_not_fit:
            _assert_fits(cx, value, dtype)
    if exact.info.dtype is dtype:
        return exact
    return cx.emit(ops.CAST, [exact], span, dtype=dtype).output


def _alternatives(value: Computed) -> tuple[Open | Number, Open | Number] | None:
    """What a choice gives if its first operand is true, and if not. None for any other number, and
    where neither could fail."""
    _, *rest = value.operands
    if not any(isinstance(x, Computed) for x in rest):
        return None
    if value.definition is ops.WHERE:
        return rest[0], rest[1]
    return {ops.LOGICAL_AND: (rest[0], False), ops.LOGICAL_OR: (True, rest[0])}.get(
        value.definition
    )


def _chosen(cx: Context, value: Computed, arms: Sequence[Open | Number], dtype: DType) -> Tensor:
    """As in a pinned build, what is not chosen cannot fail."""
    made, condition, span = cx.frame.numbers, value.operands[0], value.span
    if (value, dtype) not in made:
        test = _tensor(cx, condition, span, DType.BOOL)
        makers = (partial(_tensor, value=arm, span=span, dtype=dtype) for arm in arms)
        made[value, dtype] = cx.choose(test, sides_of(condition)[0], span, *makers)
    return made[value, dtype]


def _working_dtype(value: Computed, wanted: DType) -> DType:
    """That of the op's operands. An integer such as `2 ** n` may be too large for any but f64."""
    pairs = zip(value.definition.operands, value.operands, strict=True)
    shared = [(operand.accepts, type(stand_in(x))) for operand, x in pairs if operand.shared]
    kinds = {kind for _, kind in shared}
    if float in (*kinds, value.kind) or shared[0][0] is FLOATS:
        return DType.F64
    if wanted.is_float and value.definition in _GROWING:
        return DType.F64
    return DType.BOOL if kinds == {bool} and value.kind is bool else DType.I64


def _applied(cx: Context, value: Computed, dtype: DType) -> Tensor:
    made, definition, span = cx.frame.numbers, value.definition, value.span
    if (value, dtype) not in made:
        inputs = [
            None
            if x is None
            else _tensor(cx, x, span, DType.BOOL if own.accepts is BOOLS else dtype)
            for own, x in zip(definition.operands, value.operands, strict=True)
        ]
        if definition is ops.DIVIDE and _may_divide_integers_by_zero(cx, value):
            inputs[1] = _checked_divisor(cx, value.operands[1], span)
        made[value, dtype] = cx.emit(definition, inputs, span, **value.attrs).output
    return made[value, dtype]


def _may_divide_integers_by_zero(cx: Context, value: Computed) -> bool:
    divisor = value.operands[1]
    if float in map(type, map(stand_in, value.operands)) or not isinstance(divisor, Open):
        return False
    return not isinstance(divisor, Size) or (cx.frame.known & equal(divisor, 0)) is not False


def _checked_divisor(cx: Context, divisor: Open, span: Span) -> Tensor:
    """`0 % divisor` adds nothing, and fails where the division of weak integers does."""
    whole, zero = (_tensor(cx, x, span, DType.I64) for x in (divisor, 0))
    nothing = cx.emit(ops.REMAINDER, [zero, whole], span).output
    same = cx.emit(ops.ADD, [whole, nothing], span).output
    return cx.emit(ops.CAST, [same], span, dtype=DType.F64).output


def _assert_fits(cx: Context, value: Computed, dtype: DType) -> None:
    span = value.span
    rough = _tensor(cx, value, span, DType.F64)
    low, high = dtype.bounds[0], min(dtype.bounds[1], DType.I64.bounds[1])
    tests = [
        cx.emit(compare, [rough, _tensor(cx, end, span, DType.F64)], span).output
        for compare, end in ((ops.GREATER, low - 1), (ops.LESS, high + 1))
    ]
    fits = cx.emit(ops.LOGICAL_AND, tests, span).output
    cx.emit(ASSERT, [fits], span, text=f"{value} fits {dtype}")
