"""Evaluates names, fields, lists, operators and calls."""

from __future__ import annotations

from graphc.compiler.lower.calls.callees import Callee, find_callee
from graphc.compiler.lower.calls.graphs import call_graph
from graphc.compiler.lower.calls.imports import imported_constant
from graphc.compiler.lower.coercion import to_python
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.expressions.functions import call_function
from graphc.compiler.lower.expressions.operations import apply_op, call_op, in_own_words
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import (
    Record,
    Value,
    as_items,
    available,
    children,
    describe,
    is_weak_number,
    tensors_in,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.typing_rules import list_arithmetic, wrong_value
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import Misfit
from graphc_schema.ops.elementwise import EQUAL, LOGICAL_AND, LOGICAL_NOT
from graphc_schema.ops.shaping import TRANSPOSE
from graphc_schema.spec.expressions.operators import ARITHMETIC, BINARY, UNARY
from graphc_schema.spec.expressions.syntax import (
    Binary,
    Broken,
    Call,
    GraphName,
    ListOf,
    Name,
    Select,
    Unary,
)
from graphc_schema.spec.vocabulary import BUILTIN_VALUES, FUNCTIONS
from graphc_schema.types import DTYPE_NAMES

_TENSOR_ATTRIBUTES = {
    "at": "write `x.at[index].set(value)`",
    "dtype": "name the dtype with a string param, or use `zeros_like(x)`",
    "ndim": "write `len(shape(x))`",
    "shape": "write `shape(x)`",
    "size": "write `prod(shape(x))`",
}


def evaluate_name(cx: Context, name: Name) -> Value:
    context: Context | None = cx
    while context:
        if name.id in context.values.fields:
            return available(context.values.fields[name.id])
        if name.id in context.namespace.values:
            # Only a cycle, which has been reported, lets a name be read before it is built.
            raise Poisoned
        context = context.parent
    return BUILTIN_VALUES[name.id]


def evaluate_broken(cx: Context, broken: Broken) -> Value:
    cx.evaluate_all(broken.sound)
    raise Poisoned


def evaluate_list(cx: Context, expr: ListOf) -> Value:
    return cx.build.growth.measured(cx.evaluate_all(expr.items))


def evaluate_select(cx: Context, expr: Select) -> Value:
    if (constant := imported_constant(cx, expr)) is not None:
        return constant
    base = cx.evaluate(expr.base)
    if expr.field == "T" and not (isinstance(base, Record) and "T" in base.fields):
        return apply_op(cx, TRANSPOSE, [base], expr.span, {})
    with pointing_at(expr.field_span):
        if isinstance(base, Record):
            return base.select(expr.field)
        if isinstance(base, list) and expr.field.isdigit():
            return Record(dict(children(base) or ())).select(expr.field)
        fix = _TENSOR_ATTRIBUTES.get(expr.field, "a graph with one output gives that value itself")
        raise wrong_value(f"a record with the field `{expr.field}`", describe(base), fix)


def evaluate_unary(cx: Context, expr: Unary) -> Value:
    operand = cx.evaluate(expr.operand)
    if expr.symbol == "+":
        return operand
    return apply_op(cx, UNARY[expr.symbol], [operand], expr.span, {})


def evaluate_binary(cx: Context, expr: Binary) -> Value:
    # A long sum leans left, and is walked without recursion.
    chain = [expr]
    while isinstance(chain[-1].left, Binary):
        chain.append(chain[-1].left)
    link = chain[-1]
    try:
        value = cx.evaluate(link.left)
        while chain:
            link = chain.pop()
            value = _operate(cx, link, value, cx.evaluate(link.right))
        return value
    except Fault as fault:
        cx.build.fail(fault.at(link.span))
    except Poisoned:
        pass
    # The operands that are left may have mistakes of their own.
    cx.evaluate_all(rest.right for rest in chain)
    raise Poisoned


def _operate(cx: Context, expr: Binary, left: Value, right: Value) -> Value:
    symbol, pair = expr.symbol, [left, right]
    if (left is None or right is None) and symbol in ("==", "!="):
        return (left is right) == (symbol == "==")
    if type(left) is not Tensor and type(right) is not Tensor:
        if symbol in ("==", "!=") and _compares_whole(left, right):
            same = _equal(cx, _comparable(cx, left), _comparable(cx, right), expr.span)
            return same if symbol == "==" else apply_op(cx, LOGICAL_NOT, [same], expr.span, {})
        if symbol in ARITHMETIC and any(isinstance(value, list) for value in pair):
            first, second = as_items(left), as_items(right)
            if symbol == "+" and first is not None and second is not None:
                return cx.build.growth.measured(first + second)
            if not any(isinstance(value, Record) for value in pair):
                raise list_arithmetic(symbol)
    try:
        return apply_op(cx, BINARY[symbol], pair, expr.span, {})
    except Misfit as misfit:
        if symbol == "^":
            raise misfit.helping("`^` is exclusive or; a power is `**`") from None
        is_left = misfit.parameter == BINARY[symbol].operands[0].name
        raise in_own_words(misfit, expr.left if is_left else expr.right) from None


def _compares_whole(left: Value, right: Value) -> bool:
    """Strings, and lists without tensors, compare as Python compares them."""
    if isinstance(left, str) or isinstance(right, str):
        return not isinstance(left, Record) and not isinstance(right, Record)
    return isinstance(left, list) and isinstance(right, list) and not tensors_in([left, right])


def _equal(cx: Context, left: Value, right: Value, span: Span) -> Value:
    """As Python compares them, but for the numbers that are open."""
    if isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        same: Value = True
        for pair in zip(left, right, strict=True):
            if (part := _equal(cx, *pair, span)) is not True:
                same = apply_op(cx, LOGICAL_AND, [same, part], span, {})
        return same
    if is_weak_number(left) and is_weak_number(right):
        return apply_op(cx, EQUAL, [left, right], span, {})
    return left == right


def _comparable(cx: Context, value: Value) -> Value:
    plain = to_python(cx, value, "a value that is compared with a string")
    return DTYPE_NAMES.get(plain, plain) if isinstance(plain, str) else plain


def evaluate_call(cx: Context, call: Call) -> Value:
    if call.kind == "op":
        return _call_builtin(cx, call)
    callee = find_callee(cx, call.callee)
    if isinstance(callee, Callee):
        result = call_graph(cx, callee, call)
    elif callee.passing is None:
        return _call_builtin(cx, call)
    else:
        try:
            result = _call_builtin(cx, callee.called_as(call))
        except Fault as fault:
            raise callee.passing.blamed(fault, call.span) from None
    if callee.passing:
        callee.passing.result = describe(result)
    return result


def evaluate_graph_name(cx: Context, graph: GraphName) -> Value:
    name = ".".join(graph.path)
    raise wrong_value("a value", f"the graph `{name}`", f"call it, as in `{name}(...)`")


def _call_builtin(cx: Context, call: Call) -> Value:
    [name] = call.callee
    return call_function(cx, name, call) if name in FUNCTIONS else call_op(cx, SPEC_OPS[name], call)
