"""Indexing as in numpy, of tensors, lists and records, and `x.at[...]`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, cast

from graphc.compiler.lower.agreement import agree, disagreeing
from graphc.compiler.lower.coercion import dtype_of, fixed, provable, to_python, to_tensor
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.data_sizes import (
    as_index,
    formula_of_trips,
    named_after,
    size_from,
    term_of,
)
from graphc.compiler.lower.expressions.selections import coordinates
from graphc.compiler.static.values import Record, Unavailable, Value, available, describe, signature
from graphc.compiler.static.weak import weak_result
from graphc_schema.composites.terms import Term
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import index_out_of_range
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import positions_without_order
from graphc_schema.diagnostics.specs.typing_rules import bad_index, not_static, wrong_value
from graphc_schema.diagnostics.wording import counted, listing
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.attributes import is_dim, is_integer
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import MAXIMUM, MINIMUM, WHERE
from graphc_schema.ops.indexing import GATHER, SCATTER, SCATTER_ADD, SLICE, Run, run_of, selection
from graphc_schema.ops.shaping import RESHAPE, SQUEEZE
from graphc_schema.spec.expressions.syntax import AtUpdate, Constant, Expr, Slice, Subscript
from graphc_schema.types import Dim, DType, Shape, Size, TensorInfo
from graphc_schema.types.sizes import Truth, implies

Index: TypeAlias = "slice | _Masked | Value"

_LONGEST_CHOICE = 8


class _Bound(NamedTuple):
    """A slice's start or stop that data decides."""

    value: Term
    span: Span

    def within(self, cx: Context, length: Dim, is_backward: bool) -> Dim:
        """As a formula that cuts the axis at the same place."""
        at = self.value.unless(self.value < 0, self.value + length)
        at = (at.apply(MINIMUM, length - is_backward) + is_backward).apply(MAXIMUM, 0)
        size = size_from(cx, at, named_after("bound", self.span), length)
        # Counted from the end, a bound can lie before the first element.
        return size - 1 - length if is_backward else size


class _Masked(NamedTuple):
    """The indices that a mask gives for one of its axes."""

    indices: Tensor
    mask: TensorInfo
    axis: int


def evaluate_subscript(cx: Context, expr: Subscript) -> Value:
    base = cx.attempt(partial(cx.evaluate, expr.base))
    items, base = _evaluate_items(cx, expr.items), available(base)
    if isinstance(base, Record):
        return _from_record(cx, base, items, expr)
    if (
        isinstance(base, list)
        and len(items) == 1
        and (picked := _from_list(cx, base, items[0], expr.span))
    ):
        return picked[0]
    return _Selection(cx, to_tensor(cx, base, expr.span), items, expr.span).read()


def evaluate_at_update(cx: Context, expr: AtUpdate) -> Value:
    base, value = cx.evaluate_all([expr.base, expr.value])
    is_wide = isinstance(value, Tensor) and value.info.dtype is DType.F64
    x = to_tensor(cx, base, expr.span)
    x = to_tensor(cx, x, expr.span, DType.F64) if is_wide else x
    selection = _Selection(cx, x, _evaluate_items(cx, expr.items), expr.span)
    with pointing_at(expr.value.span):
        update = to_tensor(cx, value, expr.span, x.info.dtype)
    return selection.write(SCATTER_ADD if expr.adds else SCATTER, update)


def _evaluate_items(cx: Context, items: Sequence[Expr]) -> list[Index]:
    values = [_slice(cx, x) if isinstance(x, Slice) else cx.evaluate(x) for x in items]
    return [y for x, value in zip(items, values, strict=True) for y in _by_axis(cx, value, x.span)]


def _by_axis(cx: Context, index: Index, span: Span) -> Sequence[Index]:
    """Several results, as those of `nonzero`, cover an axis each, as a tuple does in numpy."""
    if isinstance(index, Record) and index.ordered and not index.as_list():
        return [available(each) for each in index.fields.values()]
    if not isinstance(index, Tensor | list) or dtype_of([index]) is not DType.BOOL:
        return [index]
    if not (mask := to_tensor(cx, index, span)).info.shape:
        return [index]
    indices = coordinates(cx, term_of(cx, mask, span), named_after("count", span))
    return [_Masked(x.tensor, mask.info, axis) for axis, x in enumerate(indices)]


def _slice(cx: Context, expr: Slice) -> slice:
    def bound(part: Expr | None) -> Dim | _Bound | None:
        if part is None or (isinstance(part, Constant) and part.value is None):
            return None
        value = cx.evaluate(part)
        what, statics = "a slice's bound", cx.build.statics
        with pointing_at(part.span):
            is_data = isinstance(value, Tensor) and statics.open_value(value) is None
            if is_data and not statics.is_static(cast(Tensor, value)):
                if part is expr.bounds[2]:
                    raise not_static("a slice's step").helping("index with `arange(0, len(x), k)`")
                return _bound_of_the_run(cx, cast(Tensor, value), part.span)
            found: Dim | None = provable(to_python(cx, value, what), what, cx.frame.known)
            if found is not None and not is_dim(found):
                raise wrong_value(f"an integer as {what}", describe(found))
        return found

    start, stop, step = map(bound, expr.bounds)
    with pointing_at(expr.span):
        fixed(step, "a slice's step")
    if step == 0:
        raise bad_index("a slice's step cannot be 0").at(expr.span)
    return slice(start, stop, step)


def _bound_of_the_run(cx: Context, value: Tensor, span: Span) -> Dim | _Bound:
    if value.info.shape or not value.info.dtype.is_integer:
        raise wrong_value("an integer as a slice's bound", describe(value))
    formula = formula_of_trips(cx, value, span)
    return _Bound(as_index(term_of(cx, value, span)), span) if formula is None else formula


def _static_position(cx: Context, index: Index) -> Index:
    if isinstance(index, Tensor) and not index.info.shape and index.info.dtype.is_integer:
        known = cx.build.statics.known(index)
        return index if known is None else int(known)
    return index


def _from_record(cx: Context, record: Record, items: Sequence[Index], expr: Subscript) -> Value:
    index = _static_position(cx, items[0]) if len(items) == 1 else ...
    if isinstance(index, Unavailable):
        index.refuse()
    listed = record.as_list()
    _check_fixed(index, "a record")
    if isinstance(index, str) or (is_integer(index) and str(index) in record.fields):
        return record.select(str(index))
    if listed is None and record.ordered:
        listed = list(record.fields.values())
    if listed is not None and (isinstance(index, slice) or is_integer(index)):
        if isinstance(index, int) and not -len(listed) <= index < len(listed):
            raise index_out_of_range(index, len(listed))
        return available(listed[cast(int, index)])
    if is_integer(index):
        if not any(name.isdigit() for name in record.fields):
            raise positions_without_order(f"the fields {listing(record.names())}", record.names())
        return record.select(str(index))
    if isinstance(index, Tensor):
        raise _needs_static_index("a record").at(expr.items[0].span)
    raise bad_index("a record takes one static integer, or a field's name")


def _check_fixed(index: Index, what: str) -> None:
    parts = [index.start, index.stop] if isinstance(index, slice) else [index]
    if any(isinstance(part, _Bound | _Masked) for part in parts):
        raise _needs_static_index(what)
    fixed(parts, f"the index of {what}", "`stack` it into one tensor first")


def _needs_static_index(what: str) -> Fault:
    fix = "give the loop `unroll: true`, or `stack` the fields into one tensor"
    return not_static(f"the index of {what}").helping(fix)


def _from_list(cx: Context, items: list[Value], index: Index, span: Span) -> list[Value]:
    """The one result, or none if the list must be indexed as a tensor."""
    index = _static_position(cx, index)
    if isinstance(index, slice):
        if isinstance(index.start, _Bound) or isinstance(index.stop, _Bound):
            return []
        fix = "make it a tensor first, as in `cast([1, 2, 3], i64)[:n]`"
        fixed([index.start, index.stop], "the length of a list", fix)
        return [items[index]]
    if isinstance(index, Size) and _picks_weakly(items, index, cx.frame.known):
        picked = items[-1]
        for at, item in reversed([*enumerate(items[:-1])]):
            picked = weak_result(WHERE, [index <= at, item, picked], {}, span, cx.frame.known)
        return [picked]
    if not is_integer(index):
        if isinstance(index, Tensor) and any(isinstance(item, Record) for item in items):
            raise _needs_static_index("a list of records")
        return []
    position = cast(int, index)
    if -len(items) <= position < len(items):
        return [available(items[position])]
    fault = index_out_of_range(position, len(items)).at(span)
    if all(isinstance(item, int | float) for item in items):
        return [Unavailable(fault, 1.0 if dtype_of(items).is_float else 1)]
    are_rows = all(isinstance(item, Tensor | list) for item in items)
    if are_rows and len(set(map(signature, items))) == 1:
        return []
    raise fault


def _picks_weakly(items: list[Value], index: Size, known: Truth) -> bool:
    are_numbers = len(items) <= _LONGEST_CHOICE and all(isinstance(x, int | float) for x in items)
    return are_numbers and implies(known, (index >= 0) & (index < len(items)))


class _Selection:
    """A subscript, as one pattern over the tensor with its new axes put in."""

    def __init__(self, cx: Context, x: Tensor, items: Sequence[Index], span: Span) -> None:
        self._cx, self._x, self._span = cx, x, span
        entries, self._separator = _spelled_out(x.info, items)
        sizes = iter(x.info.shape)
        self._shape = tuple(1 if entry is None else next(sizes) for entry in entries)
        axes = [*zip(entries, self._shape, strict=True)]
        self._indices = [
            self._index(x, size) for x, size in axes if not isinstance(x, slice | None)
        ]
        self._pattern = tuple(
            self._run(x or slice(None), size) if isinstance(x, slice | None) else None
            for x, size in axes
        )

    def _run(self, cut: slice, size: Dim) -> Run:
        start, stop = (
            x.within(self._cx, size, (cut.step or 1) < 0) if isinstance(x, _Bound) else x
            for x in (cut.start, cut.stop)
        )
        return run_of(slice(start, stop, cut.step), size, self._cx.frame.known)

    def _index(self, value: _Masked | Value, size: Dim) -> Tensor:
        if isinstance(value, _Masked):
            own, known = (value.mask.shape[value.axis],), self._cx.frame.known
            if not agree(own, (size,), known):
                fault = bad_index(f"the mask is {value.mask}, and does not fit {self._x.info}")
                raise disagreeing(fault, own, (size,), known)
            return value.indices
        index = to_tensor(self._cx, value, self._span)
        if index.info.dtype is DType.BOOL:
            raise bad_index("a mask needs an axis", "to choose between two values, use `where`")
        if not index.info.dtype.is_integer:
            raise bad_index(f"an index must be an integer, not {describe(value)}")
        return index

    def _emit(self, definition: OpDef, *operands: Tensor, **attrs: object) -> Tensor:
        return self._cx.emit(definition, operands, self._span, **attrs).output

    def _reshaped(self, x: Tensor, shape: Shape) -> Tensor:
        return x if x.info.shape == shape else self._emit(RESHAPE, x, shape=shape)

    def _separator_axis(self, selected: Shape) -> int:
        """The indices' axes come first, so the separator stands after them and the slices before
        it."""
        assert self._separator is not None
        return len(selected) - sum(run is not None for run in self._pattern[self._separator :])

    def read(self) -> Tensor:
        x = self._reshaped(self._x, self._shape)
        if self._pattern == tuple((0, size, 1) for size in self._shape):
            return x
        definition = GATHER if self._indices else SLICE
        result = self._emit(definition, x, *self._indices, pattern=self._pattern)
        if self._separator is None:
            return result
        return self._emit(SQUEEZE, result, axis=self._separator_axis(result.info.shape))

    def write(self, definition: OpDef, value: Tensor) -> Tensor:
        x = self._reshaped(self._x, self._shape)
        infos = [index.info for index in self._indices]
        selected, shape = selection(x.info, *infos, pattern=self._pattern).shape, value.info.shape
        if self._separator is not None:
            at = self._separator_axis(selected) + 1 - (len(selected) - len(shape))
            shape = (*shape[:at], 1, *shape[at:]) if at > 0 else shape
        # As in numpy, the value may have extra leading axes of size 1.
        while len(shape) > len(selected) and shape[0] == 1:
            shape = shape[1:]
        value = self._reshaped(value, shape)
        # Only here is the selection's shape at hand, which a guard may make equal to the value's.
        wanted = selected[len(selected) - len(shape) :]
        wanted = tuple(own if own == 1 else dim for own, dim in zip(shape, wanted, strict=False))
        operands = [x, self._cx.reshaped(value, wanted, self._span), *self._indices]
        result = self._emit(definition, *operands, pattern=self._pattern)
        return self._reshaped(result, self._x.info.shape)


def _spelled_out(info: TensorInfo, items: Sequence[Index]) -> tuple[list[Index], int | None]:
    """An entry for every axis. In numpy, a `...` that covers no axis still keeps two index tensors
    from being neighbours; a new axis, whose position is given too, stands in for it."""
    ellipses = [position for position, item in enumerate(items) if item is ...]
    count = sum(item is not None and item is not ... for item in items)
    if len(ellipses) > 1:
        raise bad_index("there can be only one `...`")
    if count > info.rank:
        axes, indices = counted(info.rank, "axis", "axes"), counted(count, "index", "indices")
        raise bad_index(f"{info} has {axes}, and there are {indices}")
    at = ellipses[0] if ellipses else len(items)
    before, after = items[:at], items[at + 1 :]
    if count == info.rank and all(
        any(not isinstance(item, slice | None) for item in side) for side in (before, after)
    ):
        return [*before, None, *after], at
    return [*before, *[slice(None)] * (info.rank - count), *after], None
