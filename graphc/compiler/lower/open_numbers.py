"""Weak numbers that sizes decide, as tensors of the run."""

from __future__ import annotations

from graphc.compiler.lower.context import Context
from graphc.compiler.static.values import Computed, Open, stand_in
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.typing_rules import weak_kind_mismatch
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import SIZE, check_size_fits
from graphc_schema.ops.definition import BOOLS, FLOATS
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import DType, Number, Size, TensorInfo
from graphc_schema.types.sizes import Condition
from graphc_schema.types.sizes.proofs import proving


def open_tensor(cx: Context, value: Open, span: Span, dtype: DType) -> Tensor:
    """Like any weak number, it is computed in 64 bits and rounded once."""
    if type(stand_in(value)) is float and not dtype.is_float:
        raise weak_kind_mismatch(value, dtype)
    if isinstance(value, Size) and dtype is DType.BOOL:
        with proving(cx.frame.known):
            check_size_fits(value, dtype)
    tensor = _computed(cx, value, span, dtype)
    cx.build.untyped.add_number(tensor, lambda at: _computed(at, value, span, DType.F64))
    return tensor


def _computed(cx: Context, value: Open | Number, span: Span, dtype: DType) -> Tensor:
    if isinstance(value, int | float):
        dtype.check_fits(value)
        return cx.frame.literal([value], TensorInfo(dtype))
    if isinstance(value, Size):
        return cx.emit(SIZE, [], span, value=value, dtype=dtype).output
    if isinstance(value, Condition):
        exact = cx.emit(SIZE, [], span, value=value.margin + 1, dtype=DType.BOOL).output
    elif (exact := cx.frame.numbers.get(value)) is None:  # type: ignore[assignment]
        exact = cx.frame.numbers[value] = _applied(cx, value)
    return exact if exact.info.dtype is dtype else cx.emit(CAST, [exact], span, dtype=dtype).output


def _applied(cx: Context, value: Computed) -> Tensor:
    definition, pairs = (
        value.definition,
        [*zip(value.definition.operands, value.operands, strict=True)],
    )
    kinds = {type(stand_in(x)) for operand, x in pairs if operand.shared and x is not None}
    accepted = next(operand.accepts for operand, _ in pairs if operand.shared)
    if float in (*kinds, value.kind) or accepted is FLOATS:
        dtype = DType.F64
    else:
        dtype = DType.BOOL if kinds == {bool} and value.kind is bool else DType.I64
    inputs = [
        None
        if x is None
        else _computed(cx, x, value.span, DType.BOOL if o.accepts is BOOLS else dtype)
        for o, x in pairs
    ]
    return cx.emit(definition, inputs, value.span, **value.attrs).output
