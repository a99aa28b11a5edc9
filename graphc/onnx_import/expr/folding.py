"""Arithmetic on shapes, done on lists of sizes so that it leaves no node in the spec.

A fold takes arrays of sizes, or of plain values, and gives the result or None.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from graphc.onnx_import.expr.sizes import Size, Symbol, greater_of, is_natural, lesser_of
from graphc_schema.types import Array


def _each(function: Callable[..., Any], count: int = 2) -> Callable[..., Any]:
    return cast(Callable[..., Any], np.frompyfunc(function, count, 1))


def _compared(decide: Callable[[Size, Size], bool | None]) -> Callable[..., Any]:
    def fold(x: Array, y: Array) -> Any:
        verdicts = np.asarray(_each(decide)(x, y), object)
        return None if any(item is None for item in verdicts.flat) else verdicts.astype(bool)

    return fold


def _less(one: Size, other: Size) -> bool | None:
    if isinstance(one, int) and isinstance(other, int):
        return one < other
    if one == other or (is_natural(one) and isinstance(other, int) and other <= 0):
        return False
    return True if isinstance(one, int) and one < 0 and is_natural(other) else None


def _equal(one: Size, other: Size) -> bool | None:
    return True if one == other else False if _less(one, other) or _less(other, one) else None


def _take(x: Array, indices: Array, axis: int) -> Any:
    if any(isinstance(index, Symbol) for index in indices.flat):
        return None
    return np.take(x, indices.astype(np.int64), axis)


FOLDS: dict[str, Callable[..., Any]] = {
    "add": _each(operator.add),
    "subtract": _each(operator.sub),
    "multiply": _each(operator.mul),
    "floor_divide": _each(operator.floordiv),
    "remainder": _each(operator.mod),
    "negative": _each(operator.neg, 1),
    "maximum": _each(greater_of),
    "minimum": _each(lesser_of),
    "equal": _compared(_equal),
    "less": _compared(_less),
    "greater": _compared(lambda one, other: _less(other, one)),
    "where": np.where,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": np.transpose,
    "squeeze": np.squeeze,
    "expand_dims": np.expand_dims,
    "broadcast_to": lambda x, shape: np.broadcast_to(x, shape),
    "flip": np.flip,
    "concat": lambda *parts, axis: np.concatenate(parts, axis),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "take": _take,
    "sum": np.sum,
    "prod": np.prod,
}
