"""Applies an op to values: field by field, to weak numbers, or to tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import cast

from graphc.compiler.lower.coercion import common_dtype, provable, to_python, to_tensor
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.expressions.options import apply_with_options
from graphc.compiler.lower.expressions.selections import range_of_the_run
from graphc.compiler.static.values import (
    Computed,
    Open,
    Record,
    Value,
    as_items,
    available,
    describe,
    tensors_in,
    walk,
)
from graphc.compiler.static.weak import weak_result
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import (
    input_given_twice,
    too_few_inputs,
    too_many_inputs,
)
from graphc_schema.diagnostics.specs.typing_rules import fields_differ, wrong_value
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ARANGE, FULL
from graphc_schema.ops.definition import (
    FLOATS,
    REQUIRED,
    Arity,
    Attribute,
    Attrs,
    Misfit,
    OpDef,
    Operand,
    Trait,
)
from graphc_schema.ops.elementwise import CAST, NOT_EQUAL
from graphc_schema.ops.reductions import MAX, MIN
from graphc_schema.spec.expressions.syntax import Call, Expr
from graphc_schema.spec.vocabulary import parameter_names
from graphc_schema.types import DType

_LONGEST_QUOTED = 40


def call_op(cx: Context, definition: OpDef, call: Call) -> Value:
    try:
        return _call_op(cx, definition, call)
    except Fault as fault:
        if definition in (MAX, MIN) and len(call.arguments) == 2:
            fix = f"to compare two values, write `{definition.name}imum(a, b)`"
            raise fault.helping(f"the second argument is an axis; {fix}") from None
        raise


def _call_op(cx: Context, definition: OpDef, call: Call) -> Value:
    given = _bind(definition, call)
    operands: list[Value] = []
    attrs = {}
    evaluated = iter(cx.evaluate_all(chain.from_iterable(given.values())))
    values = {name: [*islice(evaluated, len(exprs))] for name, exprs in given.items()}
    if definition is ARANGE and (ranged := range_of_the_run(cx, values, call.span)):
        return ranged
    for item in definition.parameters:
        value = values.get(item.name)
        if isinstance(item, Attribute):
            if value is not None:
                with pointing_at(given[item.name][0].span):
                    what = f"`{item.name}` of `{definition.name}`"
                    attrs[item.name] = provable(to_python(cx, value[0], what), what, cx.frame.known)
        elif value is None:
            operands += [item.default] * (item.arity is Arity.ONE)
        elif item.arity is Arity.LIST and len(value) == 1:
            with pointing_at(given[item.name][0].span):
                operands += _listed(value[0], definition, allow_single=call.kind == "op")
        else:
            operands += value
    try:
        apply = partial(apply_op, cx, span=call.span)
        return apply_with_options(apply, definition, operands, attrs)
    except Misfit as misfit:
        exprs = given.get(misfit.parameter, ())
        if len(exprs) != 1 or (misfit.remedy and definition.is_variadic):
            raise
        raise in_own_words(misfit, exprs[0]) from None


def in_own_words(misfit: Misfit, argument: Expr) -> Fault:
    """Points at a wrong attribute, or spells out the cast that an operand needs."""
    if misfit.remedy is None:
        return misfit.at(argument.span)
    text = argument.span.text
    if len(text) > _LONGEST_QUOTED or not text.isprintable() or not text:
        return misfit
    return misfit.helping(f"convert it: `cast({text}, {misfit.remedy})`")


def _listed(value: Value, definition: OpDef, allow_single: bool) -> list[Value]:
    items = [value] if allow_single and isinstance(value, Tensor) else as_items(value)
    if isinstance(value, Record) and value.ordered:
        items = items or [*value.fields.values()]
    if not items:
        fix = f"write `{definition.name}([a, b])`"
        raise wrong_value("a list of one tensor or more", describe(value), fix)
    return [available(item) for item in items]


def _bind(definition: OpDef, call: Call) -> dict[str, Sequence[Expr]]:
    """The expressions for each parameter. An `op` node's inputs fill those that `attrs` leaves."""
    by_name = parameter_names(definition)
    named = {by_name[keyword.name].name for keyword in call.keywords} if call.kind == "op" else ()
    open_ = [item for item in definition.parameters if item.name not in named]
    given: dict[str, Sequence[Expr]] = {}
    for position, (item, argument) in enumerate(zip(open_, call.arguments, strict=False)):
        arity = item.arity if isinstance(item, Operand) else Arity.ONE
        if arity is Arity.REST or (arity is Arity.LIST and call.kind == "op"):
            given[item.name] = call.arguments[position:]
            break
        given[item.name] = [argument]
    else:
        if len(call.arguments) > len(open_):
            fault = too_many_inputs(definition.name, len(call.arguments), [p.name for p in open_])
            raise _with_signature(fault, definition).at(call.arguments[len(open_)].span)
    for keyword in call.keywords:
        if (name := by_name[keyword.name].name) in given:
            raise input_given_twice(definition.name, name).at(keyword.span)
        given[name] = [keyword.value]
    required = (item.name for item in definition.parameters if item.default is REQUIRED)
    if missing := [name for name in required if name not in given]:
        raise _with_signature(too_few_inputs(definition.name, missing), definition)
    return given


def _with_signature(fault: Fault, definition: OpDef) -> Fault:
    return fault.helping(f"the signature is `{definition.signature}`")


def apply_op(
    cx: Context, definition: OpDef, operands: Sequence[Value], span: Span, attrs: Attrs
) -> Value:
    kinds, tensors = set(map(type, operands)), cast("Sequence[Tensor | None]", operands)
    if kinds != {Tensor} or cx.build.untyped.has_any(tensors):
        if Record in kinds and Trait.FIELDWISE in definition.traits:
            return _fieldwise(cx, definition, operands, span, attrs)
        if Tensor not in kinds:
            weak = weak_result(definition, operands, attrs, span, cx.frame.known)
            if weak is not None:
                return weak
        tensors = _as_tensors(cx, definition, operands, span, attrs)
    results: list[Value] = [*cx.emit(definition, tensors, span, **attrs).outputs]
    if definition.results is None:
        return results[0]
    if not definition.results:
        return results
    return Record(dict(zip(definition.results, results, strict=True)), ordered=True)


def _fieldwise(
    cx: Context, definition: OpDef, operands: Sequence[Value], span: Span, attrs: Attrs
) -> Record:
    first, *others = (operand for operand in operands if isinstance(operand, Record))
    if not first.fields:
        raise wrong_value("a tensor", describe(first))
    for other in others:
        if other.fields.keys() != first.fields.keys():
            raise fields_differ(first.fields, other.fields)
    fields = {}
    for name in first.names():
        parts = [x.select(name) if isinstance(x, Record) else x for x in operands]
        try:
            fields[name] = apply_op(cx, definition, parts, span, attrs)
        except Fault as fault:
            raise fault.noting(f"in the field `{name}`") from None
    return Record(fields, first.ordered)


def _as_tensors(
    cx: Context, definition: OpDef, operands: Sequence[Value], span: Span, attrs: Attrs
) -> list[Tensor | None]:
    named = attrs.get("dtype") if definition in (CAST, FULL) else None
    wanted = DType.parse(named) if isinstance(named, str) else None
    if wanted and tensors_in(operands[0]):
        untyped, tensor = cx.build.untyped, to_tensor(cx, operands[0], span)
        needs_twin = untyped.needs_twin(tensor, wanted)
        operands = [untyped.converted(cx, tensor, wanted, span) if needs_twin else tensor]
    pairs = list(zip(definition.operands_for(len(operands)), operands, strict=True))
    shared = [value for operand, value in pairs if operand.shared]
    dtype = common_dtype(cx, shared, wanted)
    if definition is CAST and not tensors_in(operands[0]):
        pairs = [(pairs[0][0], _cast_numbers(cx, operands[0], dtype, span))]
    if Trait.NEEDS_SEED in definition.traits:
        pairs = [(o, value if o.shared else _widened_seed(cx, value, span)) for o, value in pairs]
    if pairs and pairs[0][0].accepts is FLOATS and not dtype.is_float and not tensors_in(shared):
        dtype = cx.float_dtype
    if dtype is DType.F32 and not wanted and _outgrows_f32(cx, shared):
        dtype = DType.F64
    return [
        None
        if value is None and operand.default is None
        else to_tensor(cx, value, span, dtype if operand.shared else None)
        for operand, value in pairs
    ]


def _outgrows_f32(cx: Context, values: list[Value]) -> bool:
    """Whether literals that have met no type need `f64`, as in `sqrt([1e60])`."""
    outgrows = False
    for _, leaf in walk(values):
        if isinstance(leaf, Tensor) and leaf not in cx.build.untyped:
            return False
        outgrows |= isinstance(leaf, int | float) and DType.F32.overflow <= abs(leaf) != math.inf
    return outgrows


def _widened_seed(cx: Context, seed: Value, span: Span) -> Value:
    """The integers of a seed, like `[step, layer]`, need not have one dtype."""
    if not isinstance(seed, list):
        return seed
    return [
        cx.emit(CAST, [part], span, dtype=DType.I64).output
        if isinstance(part, Tensor)
        and part.info.dtype.is_integer
        and part.info.dtype is not DType.I64
        else part
        for part in seed
    ]


def _cast_numbers(cx: Context, value: Value, dtype: DType, span: Span) -> Value:
    """Weak numbers go straight to the dtype of a `cast`, and so are rounded once."""
    if isinstance(value, list):
        return [_cast_numbers(cx, item, dtype, span) for item in value]
    if isinstance(value, Open) and dtype is DType.BOOL:
        return weak_result(NOT_EQUAL, [value, 0], {}, span)
    if isinstance(value, Computed) and value.kind is float and not dtype.is_float:
        return cx.emit(CAST, [to_tensor(cx, value, span, DType.F64)], span, dtype=dtype).output
    if not isinstance(value, int | float) or dtype.is_float:
        return value
    if dtype is DType.BOOL:
        return value != 0
    if not math.isfinite(value):
        dtype.check_fits(value)
    return int(value)
