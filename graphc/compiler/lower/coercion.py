"""Turning weak values into tensors, and static tensors into Python values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from graphc.compiler.lower.agreement import differ_by_data, disagreeing
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.open_numbers import open_tensor
from graphc.compiler.static.values import (
    Computed,
    Open,
    Record,
    Unavailable,
    Value,
    as_items,
    available,
    children,
    describe,
    holds_records,
    is_weak_number,
    stand_in,
    tensors_in,
    walk,
    with_tensors,
)
from graphc.compiler.tree import TypeExpr
from graphc_runtime.semantics.size_arithmetic import decided
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import division_by_zero
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.sizing import depends_on_sizes
from graphc_schema.diagnostics.specs.typing_rules import (
    not_static,
    ragged_list,
    weak_kind_mismatch,
    wrong_value,
)
from graphc_schema.ir.graph import UNBOUNDED
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.attributes import is_dim, is_integer
from graphc_schema.ops.checks import FAIL
from graphc_schema.ops.creation import FULL
from graphc_schema.ops.elementwise import CAST, FLOOR_DIVIDE, MINIMUM, REMAINDER
from graphc_schema.ops.shaping import STACK
from graphc_schema.spec.expressions.syntax import Expr
from graphc_schema.types import (
    BOOL_SCALAR,
    Dim,
    DType,
    FixedShape,
    Number,
    Size,
    TensorInfo,
    default_dtype,
)
from graphc_schema.types.sizes import Condition, Truth, equal, implies, negated
from graphc_schema.types.sizes.proofs import refuted

_LARGEST_ATTRIBUTE = 1 << 20
_NO_FORMULA = "compute it from integers, with `+`, `-`, `*`, `//`, `%`, `minimum` and `maximum`"
_NO_SIZE = "use a number or a param"


def flatten_list(value: Value) -> tuple[FixedShape, list[Value]]:
    """The shape that nested lists have, and the items at their bottom."""
    shape: list[int] = []
    level = [value]
    while level and any(isinstance(item, list | Record) for item in level):
        rows = [as_items(item) for item in level]
        for item, row in zip(level, rows, strict=True):
            if isinstance(item, Record) and row is None:
                fix = f"select a field, as in `.{item.names()[0]}`" if item.fields else None
                raise wrong_value("a tensor", describe(item), fix)
        if any(isinstance(item, Tensor) for item in level):
            break
        for item, row in zip(level, rows, strict=True):
            if row is None or rows[0] is None or len(row) != len(rows[0]):
                if item is level[0]:
                    item = next(x for x in level if as_items(x) is not None)
                raise ragged_list(describe(level[0]), describe(item))
        shape.append(len(rows[0] or ()))
        level = [item for row in rows for item in row or ()]
    return tuple(shape), level


def dtype_of(values: Iterable[Value], otherwise: DType | None = None) -> DType:
    """The dtype of the first tensor among some values, or else of their weak numbers. An `f32`
    gives way to an `f64`, since it may be untyped."""
    numbers: list[Number] = []
    dtypes: list[DType] = []
    pending = list(values)[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, Tensor):
            dtypes.append(value.info.dtype)
        elif isinstance(value, int | float):
            numbers.append(value)
        elif isinstance(value, Unavailable | Open):
            numbers.append(stand_in(value) or 0)
        else:
            pending += (as_items(value) or [])[::-1]
    if not dtypes:
        return otherwise or default_dtype(numbers)
    return DType.F64 if dtypes[0] is DType.F32 and DType.F64 in dtypes else dtypes[0]


def common_dtype(cx: Context, values: Sequence[Value], otherwise: DType | None = None) -> DType:
    """As `dtype_of`, under the file's `float`: an `f64` that is untyped gives way to an `f32`."""
    dtype, untyped = dtype_of(values, otherwise), cx.build.untyped
    if dtype not in (DType.F32, DType.F64) or not (untyped.wide or cx.float_dtype is DType.F64):
        return dtype
    if not (tensors := [tensor for _, tensor in tensors_in(list(values))]):
        return otherwise or cx.float_dtype
    typed = {tensor.info.dtype for tensor in tensors if not untyped.has_any([tensor])}
    return DType.F32 if DType.F32 in (*typed, otherwise) and DType.F64 not in typed else dtype


def to_tensor(cx: Context, value: Value, span: Span, dtype: DType | None = None) -> Tensor:
    """Weak numbers take `dtype`, or that of the tensors listed with them. A tensor stays as it is,
    unless it is untyped and the other of `f32` and `f64` is wanted."""
    untyped = cx.build.untyped
    if isinstance(value, Tensor):
        if dtype is DType.F64 and value in untyped:
            return untyped.converted(cx, value, dtype, span)
        if dtype is DType.F32 and value in untyped.wide:
            return cx.emit(CAST, [value], span, dtype=dtype).output
        return value
    shape, items = ((), [value]) if isinstance(value, int | float) else flatten_list(value)
    numbers = [item for item in items if isinstance(item, int | float)]
    if len(numbers) == len(items):
        dtype = dtype or common_dtype(cx, numbers)
        for number in numbers:
            if type(number) is float and not dtype.is_float:
                raise weak_kind_mismatch(number, dtype)
            dtype.check_fits(number)
        literal = cx.frame.literal(numbers, TensorInfo(dtype, shape))
        untyped.add_literal(cx, literal, numbers)
        return literal
    if dtype is not DType.F64 or any(t not in untyped for _, t in tensors_in(value)):
        dtype = common_dtype(cx, items, dtype)
    if shape:
        rows = [to_tensor(cx, item, span, dtype) for item in as_items(value) or ()]
        rows = [cx.reshaped(row, rows[0].info.shape, span) for row in rows]
        for row in rows:
            if row.info.shape != rows[0].info.shape:
                raise mismatched(cx, ragged_list(describe(rows[0]), describe(row)), rows[0], row)
        return cx.emit(STACK, rows, span).output
    if isinstance(value, Open):
        return open_tensor(cx, value, span, dtype)
    if not isinstance(value, Unavailable):
        raise wrong_value("a tensor or a number", describe(value))
    if value.fault is None or value.stand_in is None:
        value.refuse()
    failure = value.fault.diagnostic
    never = cx.frame.literal([False], BOOL_SCALAR)
    return cx.emit(
        FAIL, [never], failure.span or span, code=failure.code, message=failure.message, dtype=dtype
    ).output


def mismatched(cx: Context, fault: Fault, wanted: Tensor | TensorInfo, found: Value) -> Fault:
    """The fault of a value of the wrong type, with sizes for which its shape is wrong."""
    shape = (wanted.info if isinstance(wanted, Tensor) else wanted).shape
    if not isinstance(found, Tensor):
        return fault
    return disagreeing(fault, shape, found.info.shape, cx.frame.known)


def declared_as(cx: Context, value: Value, span: Span, info: TensorInfo) -> Tensor:
    """As `toward`, for a value whose type the spec states. The result is never untyped."""
    dtype = info.dtype
    tensor = cx.reshaped(toward(cx, value, span, dtype), info.shape, span)
    if not cx.build.untyped.has_any([tensor]) or dtype is not tensor.info.dtype:
        return tensor
    if tensor is not value and tensor.is_constant:
        return cx.frame.constant(tensor.require_data())
    return cx.emit(CAST, [tensor], span, dtype=dtype).output


def to_tensors(cx: Context, value: Value, span: Span) -> Value:
    """A tensor, or a record of tensors. A list of records becomes a record of numbered fields."""
    if not holds_records(value):
        return to_tensor(cx, value, span)
    fields = {name: to_tensors(cx, part, span) for name, part in children(value) or ()}
    return Record(fields, isinstance(value, Record) and value.ordered)


def conform(
    cx: Context,
    value: Value,
    like: Value,
    span: Span,
    mismatch: Callable[[str, str, str], Fault],
    name: str,
    may_resize: bool = False,
) -> Value:
    """`value` in the structure and types of `like`. `mismatch` takes a field's name and both
    types. One that `may_resize` can differ where data decides a size."""
    if isinstance(like, Tensor):
        if not isinstance(value, Record) or value.as_list():
            value = cx.reshaped(toward(cx, value, span, like.info.dtype), like.info.shape, span)
        if may_resize and isinstance(value, Tensor) and differ_by_data(like.info, value.info):
            return value
        if not isinstance(value, Tensor) or value.info != like.info:
            raise mismatched(cx, mismatch(name, describe(like), describe(value)), like, value)
        return value
    ours, theirs = dict(children(available(value)) or ()), children(like) or []
    if children(value) is None or ours.keys() != dict(theirs).keys():
        raise mismatch(name, describe(like), describe(value))
    fields = {
        field: conform(cx, ours[field], part, span, mismatch, f"{name}.{field}", may_resize)
        for field, part in theirs
    }
    return Record(fields, like.ordered) if isinstance(like, Record) else list(fields.values())


def filled_like(
    cx: Context,
    value: Value,
    like: Value,
    span: Span,
    mismatch: Callable[[str, str, str], Fault],
    name: str,
) -> Value:
    """As `conform`, but a weak number fills every tensor."""
    if not is_weak_number(value):
        return conform(cx, value, like, span, mismatch, name)
    infos = (tensor.info for _, tensor in tensors_in(like))
    fills = (
        cx.emit(FULL, [to_tensor(cx, value, span, x.dtype)], span, shape=x.shape, dtype=x.dtype)
        for x in infos
    )
    return with_tensors(like, (op.output for op in fills))


def toward(cx: Context, value: Value, span: Span, dtype: DType) -> Tensor:
    """As `to_tensor`, but weak floats stay floats, for the caller to report as the wrong type."""
    can_take = dtype.is_float or not dtype_of([value]).is_float
    return to_tensor(cx, value, span, dtype if can_take else None)


def to_python(cx: Context, value: Value, what: str) -> Any:
    """A static value as numbers, strings and lists. A number may be open."""
    if isinstance(value, Unavailable):
        value.refuse()
    if isinstance(value, Tensor):
        if (formula := cx.build.statics.open_value(value)) is not None:
            return formula
        if not cx.build.statics.is_static(value):
            raise not_static(what)
        if value.info.fixed_size > _LARGEST_ATTRIBUTE:
            raise wrong_value(f"a number or a short list as {what}", describe(value))
        exact = cx.build.untyped.twin(cx, value) if value in cx.build.untyped else value
        return cx.build.statics.value(exact).tolist()
    if (items := as_items(value)) is not None:
        return [to_python(cx, item, what) for item in items]
    if isinstance(value, Record):
        raise wrong_value(f"a number, a string or a list as {what}", describe(value))
    return value


def fixed(value: Any, what: str, fix: str = _NO_SIZE) -> Any:
    """Refuses an open number, also in a list."""
    for _, leaf in walk(value):
        if isinstance(leaf, Open):
            raise depends_on_sizes(what, leaf.names, fix)
    return value


def provable(value: Any, what: str, known: Truth) -> Any:
    """Refuses an open number that is no formula of the sizes, also in a list."""
    for _, leaf in walk(value):
        if isinstance(leaf, Computed):
            _check_divisors(leaf, known)
            fixed(leaf, what, _NO_FORMULA)
    return value


def _check_divisors(value: Computed, known: Truth) -> None:
    while inner := [x for x in value.operands if isinstance(x, Computed)]:
        value = inner[0]
    divisor = value.operands[1] if value.definition in (FLOOR_DIVIDE, REMAINDER) else None
    if isinstance(divisor, Size) and not implies(known, claim := negated(equal(divisor, 0))):
        raise refuted(division_by_zero(), known, claim).at(value.span)


def static_integer(
    cx: Context, expr: Expr, what: str, least: int | None = None, fix: str = _NO_SIZE
) -> int:
    """`fix` is the advice for one that depends on a size."""
    with pointing_at(expr.span):
        value = fixed(to_python(cx, cx.evaluate(expr), what), what, fix)
        if not is_integer(value) or (least is not None and value < least):
            bound = "" if least is None else f" of at least {least}"
            raise wrong_value(f"an integer{bound} as {what}", describe(value))
        return int(value)


def evaluate_dtype(cx: Context, declared: TypeExpr) -> DType:
    name = cx.evaluate(declared.dtype)
    with pointing_at(declared.dtype.span):
        if not isinstance(name, str):
            raise wrong_value("a dtype, or a string param that names one", describe(name))
        return DType.parse(name)


def evaluate_type(cx: Context, declared: TypeExpr) -> TensorInfo:
    """A dimension that is a list stands for several."""
    dtype, shape, known = evaluate_dtype(cx, declared), [], cx.frame.known
    for dim in declared.dims:
        with pointing_at(dim.span):
            sizes = to_python(cx, cx.evaluate(dim), "a dimension")
            for size in sizes if isinstance(sizes, list) else [sizes]:
                is_float = isinstance(stand_in(size), float)
                claim = not is_float and is_dim(provable(size, "a dimension", known)) and size >= 0
                if not implies(known, claim):
                    fix = "use `//` to divide integers" if is_float else None
                    fix = "for an open dimension, name it under `sizes`" if size == -1 else fix
                    expected = "a size, which is an integer of at least 0"
                    raise refuted(wrong_value(expected, describe(size), fix), known, claim)
                shape.append(size)
    with pointing_at(declared.span):
        return TensorInfo(dtype, shape)


def evaluate_condition(cx: Context, expr: Expr) -> Tensor | Truth:
    return as_condition(cx, cx.evaluate(expr), expr)


def as_condition(cx: Context, value: Value, expr: Expr) -> Tensor | Truth:
    """One bool: Python's if it is static, and a `Condition` if sizes alone decide it."""
    with pointing_at(expr.span):
        if isinstance(value, Tensor) and value.info == BOOL_SCALAR:
            formula = cx.build.statics.open_value(value)
            value = value if formula is None else formula
        if isinstance(value, bool | Condition):
            return decided(value, cx.frame.known)
        is_plain = isinstance(value, int | float | str | Record | None)
        tensor = value if is_plain else to_tensor(cx, value, expr.span)
        if not isinstance(tensor, Tensor) or tensor.info.dtype is not DType.BOOL:
            fix = "compare it, as in `x != 0`"
            raise wrong_value("a bool as the condition", describe(tensor), fix)
        if tensor.info.size != 1:
            fix = (
                "reduce it with `any(...)` or `all(...)`, or choose by "
                "element with `where(c, a, b)`"
            )
            raise wrong_value("one bool as the condition", describe(tensor), fix)
        known = cx.build.statics.known(tensor)
    return tensor if known is None else bool(known.item())


def evaluate_integer(cx: Context, expr: Expr, what: str) -> Tensor | Dim:
    """One integer: Python's if it is static, a size, or else an `i64` scalar."""
    value = cx.evaluate(expr)
    with pointing_at(expr.span):
        if isinstance(value, Unavailable | Computed):
            value = to_tensor(cx, value, expr.span)
        if is_dim(value):
            return cast(Dim, value)
        if not isinstance(value, Tensor) or not value.info.dtype.is_integer or value.info.shape:
            raise wrong_value(f"an integer scalar as {what}", describe(value))
        if (known := cx.build.statics.known(value)) is not None:
            return int(known)
        if (formula := cx.build.statics.open_value(value)) is not None:
            return cast(Dim, formula)
        if value.info.dtype is DType.U64:
            largest = cx.frame.literal([UNBOUNDED], value.info)
            value = cx.emit(MINIMUM, [value, largest], expr.span).output
        if value.info.dtype is not DType.I64:
            value = cx.emit(CAST, [value], expr.span, dtype=DType.I64).output
        return value
