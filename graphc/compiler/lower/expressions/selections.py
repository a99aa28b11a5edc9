"""The built-ins whose results have a size that data decides."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import cast

from graphc.compiler.lower.coercion import common_dtype, to_python, to_tensor
from graphc.compiler.lower.context import Context
from graphc.compiler.lower.data_sizes import (
    as_index,
    formula_of_trips,
    found_size,
    named_after,
    size_from,
    term_of,
)
from graphc.compiler.static.values import Record, Value, describe
from graphc_schema.composites.terms import Term
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.creation import IOTA, arange_bounds
from graphc_schema.ops.elementwise import CEIL, EQUAL, FLOOR_DIVIDE, MAXIMUM, NOT_EQUAL, REMAINDER
from graphc_schema.ops.finding import POSITIONS
from graphc_schema.ops.indexing import SCATTER, TAKE
from graphc_schema.ops.reductions import ARGSORT, CUMSUM, SORT, SUM
from graphc_schema.ops.shaping import PAD, ROLL
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import found_in, maximum


def _positions(cx: Context, x: Term, hint: str) -> Term:
    mask = (x if x.dtype is DType.BOOL else x.apply(NOT_EQUAL, 0)).reshape([x.info.size])
    count = size_from(cx, mask.cast(DType.I64).apply(SUM), hint, x.info.size)
    return mask.apply(POSITIONS, count=count)


def coordinates(cx: Context, x: Term, hint: str) -> list[Term]:
    """For each axis, the indices of the elements that are not zero."""
    rest, indices = _positions(cx, x, hint), list[Term]()
    for length in (maximum(dim, 1) for dim in x.shape[:0:-1]):
        indices.insert(0, rest.apply(REMAINDER, length))
        rest = rest.apply(FLOOR_DIVIDE, length)
    return [rest, *indices]


def _term(cx: Context, span: Span, value: Value) -> Term:
    return term_of(cx, to_tensor(cx, value, span), span)


def _flatnonzero(cx: Context, span: Span, x: Value) -> Value:
    return _positions(cx, _term(cx, span, x), named_after("len", span)).tensor


def _nonzero(cx: Context, span: Span, x: Value) -> Value:
    if not (term := _term(cx, span, x)).shape:
        raise wrong_value("a tensor with an axis", describe(x), "use `flatnonzero`")
    indices = enumerate(coordinates(cx, term, named_after("count", span)))
    # As an index, a list would be one tensor for the first axis.
    return Record({f"axis{axis}": each.tensor for axis, each in indices}, ordered=True)


def _unique(fields: tuple[str, ...], cx: Context, span: Span, value: Value) -> Value:
    x = _term(cx, span, value)
    flat, build = x.reshape([x.info.size]), x.build
    ordered, order = flat.apply(SORT), flat.apply(ARGSORT)
    before = ordered.apply(ROLL, shift=1, axis=0)
    # NaN sorts last, and counts once.
    is_new = ordered.apply(NOT_EQUAL, before) & before.apply(EQUAL, before)
    is_new |= build(IOTA, length=x.info.size) < 1
    starts = _positions(cx, is_new, named_after("len", span))
    ends = starts.apply(PAD, x.info.size, widths=[(0, 1)]).slice(0, 1, starts.shape[0])
    ranks = is_new.cast(DType.I64).apply(CUMSUM, axis=0) - 1
    parts = {
        "values": ordered.apply(TAKE, starts),
        "indices": order.apply(TAKE, starts),
        "inverse_indices": ranks.apply(SCATTER, ranks, order, pattern=[None]).reshape(x.shape),
        "counts": ends - starts,
    }
    if not fields:
        return parts["values"].tensor
    return Record({name: parts[name].tensor for name in ("values", *fields)}, ordered=True)


def range_of_the_run(cx: Context, given: dict[str, list[Value]], span: Span) -> Tensor | None:
    """None unless data decides a bound. The formulas of bounds take their places in `given`."""

    def is_data(x: Value) -> bool:
        statics = cx.build.statics
        return isinstance(x, Tensor) and statics.open_value(x) is None and not statics.is_static(x)

    for name in (name for name in ("start", "stop") if is_data(given.get(name, [None])[0])):
        if (formula := formula_of_trips(cx, cast(Tensor, given[name][0]), span)) is not None:
            given[name] = [formula]
    values = {name: value for name, [value] in given.items()}
    numbers = [*arange_bounds(values.get("start"), values.get("stop")), values.get("step", 1)]
    if not any(map(is_data, numbers)):
        return None
    dtype = common_dtype(cx, numbers)
    start, stop, step = (term_of(cx, to_tensor(cx, x, span, dtype), span) for x in numbers)
    wanted = to_python(cx, values.get("dtype"), "a dtype")
    if any(x.shape or x.dtype is not dtype or dtype is DType.BOOL for x in (start, stop, step)):
        raise wrong_value("scalar numbers of one dtype as the bounds", describe(numbers))
    if is_data(numbers[2]) or not cx.build.statics.known(step.tensor):
        cx.emit(ASSERT, [step.apply(NOT_EQUAL, 0).tensor], span, text="the step of `arange` != 0")
    if dtype.is_float:
        start, stop, step = (x.cast(DType.F64) for x in (start, stop, step))
        count = ((stop - start) / step).apply(CEIL)
        cx.emit(ASSERT, [count.apply(EQUAL, count).tensor], span, text="`arange` has no NaN")
        count = count.cast(DType.I64)
    elif numbers[0] == 0 and numbers[2] == 1:
        start, count, step = map(as_index, (start, stop, step))
    else:
        start, stop, step = map(as_index, (start, stop, step))
        count = -(start - stop).apply(FLOOR_DIVIDE, step)
    length = size_from(cx, count.apply(MAXIMUM, 0), named_after("len", span))
    steps = start.build(IOTA, length=length).cast(step.dtype)
    return (start + steps * step).cast(DType.parse(wanted or dtype)).tensor


def _as_size(cx: Context, span: Span, value: Value) -> Value:
    count = _term(cx, span, value)
    if count.shape or not count.dtype.is_integer:
        raise wrong_value("an integer scalar", describe(value))
    count = as_index(count)
    cx.emit(ASSERT, [(count >= 0).tensor], span, text=f"{span.text_on_one_line} >= 0")
    if found_in(formula := formula_of_trips(cx, count.tensor, span)):
        return maximum(cast(Dim, formula), 0)
    return found_size(cx, count.apply(MAXIMUM, 0), named_after("", span)[1:-1])


SELECTIONS: dict[str, Callable[..., Value]] = {
    "as_size": _as_size,
    "flatnonzero": _flatnonzero,
    "nonzero": _nonzero,
    "unique": partial(_unique, ()),
    "unique_values": partial(_unique, ()),
    "unique_counts": partial(_unique, ("counts",)),
    "unique_inverse": partial(_unique, ("inverse_indices",)),
    "unique_all": partial(_unique, ("indices", "inverse_indices", "counts")),
}
