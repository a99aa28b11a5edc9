"""`x[key]` and `x.at[key]` on terms, as in numpy."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from types import EllipsisType
from typing import Any, TypeAlias, cast

import numpy as np

from graphc.onnx_import.expr.dimensions import broadcast
from graphc.onnx_import.expr.operations import as_term
from graphc.onnx_import.expr.sizes import Size, Symbol, example, size_expr
from graphc.onnx_import.expr.syntax import Piece, Slot, joined, suffixed
from graphc.onnx_import.expr.terms import LARGEST_COMPUTED, Like, Term, computed, sized
from graphc_schema.diagnostics.specs.typing_rules import bad_index, bad_shapes
from graphc_schema.types import Shape, TensorInfo

Item: TypeAlias = "int | Symbol | Term | slice | EllipsisType | None"
Key: TypeAlias = "Item | tuple[Item, ...]"

_ALL = slice(None)


def along(axis: int, item: Item) -> tuple[Item, ...]:
    """The key that applies one item to an axis, which may count from the end."""
    return (*[_ALL] * axis, item) if axis >= 0 else (..., item, *[_ALL] * (-1 - axis))


def subscript(x: Term, key: Key) -> Term:
    items = _normalised(key)
    if all(item is ... or item == _ALL for item in items):
        return x
    indices = [item for item in items if isinstance(item, Term)]
    varies = any(isinstance(bound, Symbol) for item in items for bound in _bounds(item))
    shape, dims = _selection(x, items)
    info, array = x.info.with_shape(shape), None
    if all(term.array is not None for term in (x, *indices)) and info.size <= LARGEST_COMPUTED:
        examples: Any = tuple(map(_example, items))
        with suppress(IndexError):
            array = np.asarray(x.static("value")[examples])
            if x.varies and x.items is not None and not varies and all(i.is_fixed for i in indices):
                return sized(x.items[examples])
    expr = replace(suffixed(x.expr, *_pieces(items)), kind="part")
    return computed(expr, info, dims, [x, *indices], array, varies=varies)


def updated(x: Term, key: Key, value: Like, *, add: bool = False) -> Term:
    """`x.at[key].set(value)`, or `.add(value)`."""
    items, update = _normalised(key), as_term(value, x.dtype)
    shape, _ = _selection(x, items)
    if update.dtype is not x.dtype or not update.info.broadcasts_to(shape):
        raise bad_shapes("at", [update.info], f"it does not fit {x.info.with_shape(shape)}")
    method = ".add(" if add else ".set("
    expr = suffixed(x.expr, ".at", *_pieces(items), method, Slot(update.weak or update.expr), ")")
    sources = [x, update, *(item for item in items if isinstance(item, Term))]
    array = None
    if all(term.array is not None for term in sources) and x.info.size <= LARGEST_COMPUTED:
        changed, examples = x.static("value").copy(), cast(Any, tuple(map(_example, items)))
        with suppress(IndexError):
            if add:
                np.add.at(changed, examples, update.static("value"))
            else:
                changed[examples] = update.static("value")
            array = changed
    varies = any(isinstance(bound, Symbol) for item in items for bound in _bounds(item))
    return computed(replace(expr, kind="updated"), x.info, x.dims, sources, array, varies=varies)


def _normalised(key: Key) -> list[Item]:
    items = list(key) if isinstance(key, tuple) else [key]
    while len(items) > 1 and items[-1] == _ALL and ... not in items:
        items.pop()
    return [as_term(item) if isinstance(item, int | Symbol) else item for item in items]


def _bounds(item: Item) -> tuple[Any, ...]:
    return (item.start, item.stop, item.step) if isinstance(item, slice) else ()


def _example(item: Item) -> Any:
    if isinstance(item, slice):
        return slice(*(bound if bound is None else example(bound) for bound in _bounds(item)))
    return item.array if isinstance(item, Term) else item


def _pieces(items: Sequence[Item]) -> list[Piece]:
    def written(item: Item) -> list[Piece]:
        if isinstance(item, Term):
            return [Slot(item.weak or item.expr)]
        if not isinstance(item, slice):
            return ["None" if item is None else "..."]
        start, stop, step = ([] if at is None else [Slot(size_expr(at))] for at in _bounds(item))
        return [*start, ":", *stop, *[":"] * len(step), *step]

    return ["[", *joined(map(written, items)), "]"]


def _selection(x: Term, items: Sequence[Item]) -> tuple[Shape, list[Size | None]]:
    """The shape at the params' defaults, and the dimensions."""
    spare = x.rank - sum(item is not None and item is not ... for item in items)
    if spare < 0:
        raise bad_index(f"{x.info} has too few axes")
    axes = iter(x.dims)
    sizes: list[tuple[int, Size | None]] = []
    indices: dict[int, Term] = {}
    first = 0
    for position, item in enumerate(items if ... in items else [*items, ...]):
        if isinstance(item, Term):
            first = first if indices else len(sizes)
            indices[position] = item
            next(axes)
        elif isinstance(item, slice):
            sizes.append(_sliced(next(axes), item))
        elif item is None:
            sizes.append((1, 1))
        else:
            sizes += [(example(size), size) for size in itertools.islice(axes, spare)]
    if indices:
        at = first if max(indices) - min(indices) < len(indices) else 0
        shape = reduce(TensorInfo.broadcast, (index.info for index in indices.values())).shape
        dims = broadcast(*(index.dims for index in indices.values()))
        sizes[at:at] = zip(shape, dims, strict=True)
    return tuple(size for size, _ in sizes), [dim for _, dim in sizes]


def _sliced(size: Size, bounds: slice) -> tuple[int, Size | None]:
    count = len(range(example(size))[_example(bounds)])
    if bounds in (_ALL, slice(None, None, -1)):
        return count, size
    is_fixed = not any(isinstance(part, Symbol) for part in (size, *_bounds(bounds)))
    return count, count if is_fixed else None
