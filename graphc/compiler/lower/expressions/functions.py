"""The built-ins that are not ops: they work on types, records and state."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from graphc.compiler.lower.coercion import to_python, to_tensor
from graphc.compiler.lower.context import Context
from graphc.compiler.lower.expressions.records import (
    evaluate_record,
    evaluate_replace,
    evaluate_without,
)
from graphc.compiler.lower.expressions.selections import SELECTIONS
from graphc.compiler.lower.state import evaluate_after
from graphc.compiler.static.values import (
    Value,
    as_items,
    available,
    children,
    describe,
    field_order,
    map_fields,
)
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import (
    input_given_twice,
    too_few_inputs,
    too_many_inputs,
)
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ONES, ZEROS
from graphc_schema.ops.definition import OpDef
from graphc_schema.spec.expressions.syntax import Call
from graphc_schema.spec.vocabulary import FUNCTIONS


def call_function(cx: Context, name: str, call: Call) -> Value:
    if name in _OF_CALLS:
        return _OF_CALLS[name](cx, call)
    names = FUNCTIONS[name].keywords or ()
    if len(call.arguments) > len(names):
        raise too_many_inputs(name, len(call.arguments), names)
    given = dict(zip(names, call.arguments, strict=False))
    for keyword in call.keywords:
        if given.setdefault(keyword.name, keyword.value) is not keyword.value:
            raise input_given_twice(name, keyword.name).at(keyword.span)
    needed = names if name in _DERIVATIVES else names[:1]
    if missing := [key for key in needed if key not in given]:
        raise too_few_inputs(name, missing)
    values = cx.evaluate_all(given[key] for key in names if key in given)
    return _OF_VALUES[name](cx, call.span, *values)


def _len(cx: Context, span: Span, value: Value) -> Value:
    if (items := as_items(value)) is not None:
        return len(items)
    if not isinstance(value, Tensor) or not value.info.shape:
        raise wrong_value("a list, or a tensor with rows", describe(value))
    return value.info.shape[0]


def _like(definition: OpDef, cx: Context, span: Span, value: Value, dtype: Value = None) -> Value:
    def make(field: Value) -> Value:
        like = to_tensor(cx, field, span)
        if dtype is None and cx.build.untyped.has_any([like]):
            return cx.emit(definition, [], span, shape=like.info.shape).output
        wanted = like.info.dtype if dtype is None else to_python(cx, dtype, "a dtype")
        return cx.emit(definition, [], span, shape=like.info.shape, dtype=wanted).output

    return map_fields(value, make)


def _leaves(cx: Context, span: Span, value: Value) -> list[Value]:
    parts = children(value)
    if parts is None:
        return [available(value)]
    parts.sort(key=lambda part: field_order(part[0]))
    return [leaf for _, part in parts for leaf in _leaves(cx, span, part)]


def _derivative(name: str, cx: Context, span: Span, *values: Value) -> Value:
    # Most specs need not import the rules of every op.
    from graphc.compiler.lower.expressions.gradients import DERIVATIVES

    return DERIVATIVES[name](cx, span, *values)


def _vmap(cx: Context, call: Call) -> Value:
    # Nor those for rows.
    from graphc.compiler.lower.calls.mapping import evaluate_vmap

    return evaluate_vmap(cx, call)


_DERIVATIVES = "grad", "jacobian", "hessian", "jvp", "vjp"
_OF_CALLS: dict[str, Callable[[Context, Call], Value]] = {
    "after": evaluate_after,
    "record": evaluate_record,
    "replace": evaluate_replace,
    "vmap": _vmap,
    "without": evaluate_without,
}
_OF_VALUES: dict[str, Callable[..., Value]] = {
    "shape": lambda cx, span, value: [*to_tensor(cx, value, span).info.shape],
    "dtype": lambda cx, span, value: to_tensor(cx, value, span).info.dtype,
    "len": _len,
    "zeros_like": partial(_like, ZEROS),
    "ones_like": partial(_like, ONES),
    "leaves": _leaves,
    **SELECTIONS,
    **{name: partial(_derivative, name) for name in _DERIVATIVES},
}
