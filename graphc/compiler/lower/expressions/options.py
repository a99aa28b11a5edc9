"""Writes a call that sets an option, such as `sum(x, dtype=f64)`, as ops that have none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphc.compiler.lower.coercion import dtype_of
from graphc.compiler.static.values import Value, map_fields
from graphc_schema.diagnostics.specs.typing_rules import bad_attribute
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import Attrs, Misfit, OpDef, spell
from graphc_schema.ops.shaping import PAD, PADDING
from graphc_schema.types import DType

_Apply: TypeAlias = Callable[..., Value]
"""Takes an op, its operands by position and its attributes by name."""


def apply_with_options(
    apply_op: Callable[..., Value], definition: OpDef, operands: Sequence[Value], given: Attrs
) -> Value:
    def apply(op: OpDef, /, *values: Value, **attrs: Any) -> Value:
        return apply_op(op, values, attrs=attrs)

    attrs = dict(given)
    for option in definition.options:
        value = option.checked(definition.name, attrs.pop(option.name, option.default))
        if value != option.default:
            return _WRITERS[option.name](apply, definition, value, *operands, **attrs)
    return apply(definition, *operands, **attrs)


def _in_dtype(apply: _Apply, op: OpDef, dtype: DType, *operands: Value, **attrs: Any) -> Value:
    def converted(value: Value) -> Value:
        return apply(ops.CAST, value, dtype=dtype)

    result = apply(op, *map(converted, operands), **attrs)
    return result if dtype.is_float else converted(result)


def _in_mode(apply: _Apply, op: OpDef, mode: str, x: Value, value: Value, widths: Any) -> Value:
    if value != PAD.operands[1].default:
        fault = bad_attribute(op.name, "mode", '"constant" where a value is given', spell(mode))
        raise Misfit(fault, "mode")
    # Nothing reads this one, but wrong widths are then reported under the name that was called.
    apply(op, x, value, widths=widths)
    return apply(PADDING, x, widths=widths, mode=mode)


def _to_decimals(apply: _Apply, op: OpDef, decimals: int, x: Value) -> Value:
    def rounded(field: Value) -> Value:
        dtype = dtype_of([field])
        if dtype.is_half:
            return apply(ops.CAST, rounded(apply(ops.CAST, field, dtype=DType.F32)), dtype=dtype)
        if dtype.is_float:
            return _rounded_float(apply, field, decimals)
        whole = apply(op, field)
        return whole if decimals > 0 else _rounded_integer(apply, whole, 10**-decimals)

    return map_fields(x, rounded)


def _rounded_float(apply: _Apply, x: Value, decimals: int) -> Value:
    """numpy's way, but a number too large to have such decimals stays, and cannot overflow."""
    factor = 10.0 ** abs(decimals)
    there, back = (ops.MULTIPLY, ops.DIVIDE) if decimals > 0 else (ops.DIVIDE, ops.MULTIPLY)
    whole = apply(ops.ROUND, apply(there, x, factor))
    stays = apply(ops.GREATER, apply(ops.ABS, whole), 2.0**53)
    return apply(ops.WHERE, stays, apply(ops.STOP_GRADIENT, x), apply(back, whole, factor))


def _rounded_integer(apply: _Apply, x: Value, unit: int) -> Value:
    """An odd count of units tips a half upwards."""
    count, rest = (apply(op, x, unit) for op in (ops.FLOOR_DIVIDE, ops.REMAINDER))
    tipped = apply(ops.ADD, rest, apply(ops.REMAINDER, count, 2))
    carry = apply(ops.FLOOR_DIVIDE, tipped, unit // 2 + 1)
    return apply(ops.MULTIPLY, apply(ops.ADD, count, carry), unit)


_WRITERS: dict[str, Callable[..., Value]] = {
    "dtype": _in_dtype,
    "mode": _in_mode,
    "decimals": _to_decimals,
}
