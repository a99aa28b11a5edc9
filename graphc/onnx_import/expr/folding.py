"""Arithmetic on shapes, done on the elements of short tensors so that it leaves no node.

An *item* is a number, a size, a condition on sizes or a `Ratio`, or else `Unknown`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from graphc.onnx_import.expr.demands import holds, known, surely
from graphc.onnx_import.expr.ratios import ratio_result
from graphc.onnx_import.refusals import NoFormula, Unsettled
from graphc_runtime.semantics.evaluator import compute_definition
from graphc_runtime.semantics.size_arithmetic import as_integer, either, size_result
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops import indexing, reductions, shaping
from graphc_schema.ops.definition import Attrs, OpDef, Trait
from graphc_schema.types import Array, DType, Size
from graphc_schema.types.sizes import Condition, equal, negated

MOVES: dict[OpDef, Callable[..., Any]] = {
    shaping.RESHAPE: lambda x, shape: x.reshape(shape),
    shaping.TRANSPOSE: np.transpose,
    shaping.SQUEEZE: np.squeeze,
    shaping.EXPAND_DIMS: np.expand_dims,
    shaping.BROADCAST_TO: lambda x, shape: np.broadcast_to(x, shape),
    shaping.FLIP: np.flip,
    shaping.TILE: lambda x, reps: np.tile(x, reps),
    shaping.CONCAT: lambda *parts, axis: np.concatenate(parts, axis),
    shaping.STACK: lambda *parts, axis: np.stack(parts, axis),
    indexing.TAKE: lambda x, indices, axis: np.take(x, indices.astype(np.int64), axis),
}
_REDUCTIONS = {
    reductions.SUM: ops.ADD,
    reductions.PROD: ops.MULTIPLY,
    reductions.MAX: ops.MAXIMUM,
    reductions.MIN: ops.MINIMUM,
}


@dataclass(frozen=True, eq=False)
class Unknown:
    """A value that sizes decide, by no formula that a proof can follow. If it comes to decide a
    shape, then `remedy` is raised for another conversion to know more of it."""

    remedy: Unsettled | NoFormula | None = None


UNKNOWN = Unknown()


def is_number(item: object) -> bool:
    return isinstance(item, int | float)


def folded(
    definition: OpDef, operands: Sequence[tuple[Any, Any]], attrs: Attrs, dtype: DType
) -> Array | None:
    """The items of a result in `dtype`, from each operand's items and dtype."""
    items, dtypes = zip(*operands, strict=True)
    if definition is indexing.TAKE and not all(map(is_number, items[1].flat)):
        is_table = items[0].ndim == 1 and dtype is DType.I64
        look_up = np.frompyfunc(partial(_deferring, _entry, items[0]), 1, 1)
        return np.asarray(look_up(items[1]), object) if is_table else None
    if definition in MOVES:
        return np.asarray(MOVES[definition](*items, **attrs), object)
    if Trait.ELEMENTWISE in definition.traits:
        work = partial(_deferring, _item, definition, attrs, dtypes, dtype)
        return np.asarray(np.frompyfunc(work, len(items), 1)(*items), object)
    if definition in _REDUCTIONS and items[0].size and len(attrs["axis"]) == items[0].ndim:
        work = partial(_deferring, _item, _REDUCTIONS[definition], {}, dtypes * 2, dtype)
        return np.full([1] * items[0].ndim * attrs["keepdims"], reduce(work, items[0].flat), object)
    return None


def _deferring(work: Callable[..., Any], *arguments: Any) -> Any:
    """What a formula demands is not worth narrowing the sizes for, unless a shape needs it."""
    try:
        return work(*arguments)
    except Unsettled as demand:
        return Unknown(demand)


def _item(
    definition: OpDef, attrs: Attrs, dtypes: Sequence[DType | None], dtype: DType, *items: Any
) -> Any:
    if all(item is None or is_number(item) for item in items):
        pairs = zip(items, dtypes, strict=True)
        arrays = [None if own is None else np.asarray(item, own.numpy) for item, own in pairs]
        with suppress(Fault):
            return compute_definition(definition, arrays, attrs)[0].item()
        return UNKNOWN
    if unknown := next((item for item in items if isinstance(item, Unknown)), None):
        return unknown
    if dtype.is_float or any(own and own.is_float for own in dtypes):
        result: Any = ratio_result(definition, items, dtype)
    elif definition is ops.CAST:
        result = as_integer(items[0]) if isinstance(items[0], Condition) else items[0]
        result = negated(equal(result, 0)) if dtype is DType.BOOL else result
    else:
        result = _integer(definition, *items)
    # A shape that outgrows 32 bits is past the limits of a model that holds it in so few.
    if result is not None and dtype.is_integer and dtype not in (DType.I32, DType.I64):
        low, high = dtype.bounds
        result = result if surely((result >= low) & (result <= high)) else None
    return UNKNOWN if result is None else result


def _entry(table: Array, index: Any) -> Any:
    if unknown := next((x for x in (index, *table) if isinstance(x, Unknown)), None):
        return unknown
    if not holds((index >= -len(table)) & (index < len(table))):
        return UNKNOWN
    found = table[0]
    for position, item in enumerate(table):
        found = either(equal(index % len(table), position), item, found, known())
    return found


def _integer(definition: OpDef, *items: Any) -> Any:
    if definition in (ops.FLOOR_DIVIDE, ops.REMAINDER, ops.FMOD) and isinstance(items[1], Size):
        holds(negated(equal(items[1], 0)))
    if definition is ops.FMOD:
        x, y = items
        parts = [_integer(ops.REMAINDER, _integer(ops.RELU, own), y) for own in (x, -x)]
        return reduce(operator.sub, parts) if surely(y > 0) else None
    return size_result(definition, items, known())
