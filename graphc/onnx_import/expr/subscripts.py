"""The keys of `x[key]` and `x.at[key]`, as in numpy: their spelling, and what they select."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import reduce
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

from graphc.onnx_import.expr.dimensions import broadcast
from graphc.onnx_import.expr.sizes import Size, Symbol, example, size_expr
from graphc.onnx_import.expr.syntax import Piece, Slot, joined
from graphc_schema.diagnostics.specs.typing_rules import bad_index
from graphc_schema.types import Shape, TensorInfo

if TYPE_CHECKING:
    from graphc.onnx_import.expr.terms import Term

Item: TypeAlias = "int | Symbol | Term | slice | EllipsisType | None"
Key: TypeAlias = "Item | tuple[Item, ...]"

_ALL = slice(None)


def along(axis: int, item: Item) -> tuple[Item, ...]:
    """The key that applies one item to an axis, which may count from the end."""
    return (*[_ALL] * axis, item) if axis >= 0 else (..., item, *[_ALL] * (-1 - axis))


class Subscript:
    """`indices` are the items that are terms, by position. `as_term` makes one of each size."""

    def __init__(self, key: Key, as_term: Callable[[Size], Term]) -> None:
        items = list(key) if isinstance(key, tuple) else [key]
        while len(items) > 1 and items[-1] == _ALL and ... not in items:
            items.pop()
        self._items = [as_term(item) if isinstance(item, int | Symbol) else item for item in items]
        self.indices = {
            position: item
            for position, item in enumerate(self._items)
            if not isinstance(item, slice | EllipsisType | None)
        }
        bounds = (bound for item in items if isinstance(item, slice) for bound in _bounds(item))
        self.varies = any(isinstance(bound, Symbol) for bound in bounds)
        self.is_whole = all(item is ... or item == _ALL for item in items)

    def example(self) -> Any:
        """numpy's key at the params' defaults."""
        key: list[Any] = [_example(x) if isinstance(x, slice) else x for x in self._items]
        for position, index in self.indices.items():
            key[position] = index.array
        return tuple(key)

    def pieces(self) -> list[Piece]:
        return ["[", *joined(map(_written, self._items)), "]"]

    def selection(self, x: Term) -> tuple[Shape, list[Size | None]]:
        """The shape at the params' defaults, and the dimensions."""
        items, indices = self._items, self.indices
        spare = x.rank - sum(item is not None and item is not ... for item in items)
        if spare < 0:
            raise bad_index(f"{x.info} has too few axes")
        axes = iter(x.dims)
        sizes: list[tuple[int, Size | None]] = []
        first = 0
        for position, item in enumerate(items if ... in items else [*items, ...]):
            if position in indices:
                first = len(sizes) if position == min(indices) else first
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


def _bounds(item: slice) -> tuple[Any, ...]:
    return item.start, item.stop, item.step


def _example(item: slice) -> slice:
    return slice(*(bound if bound is None else example(bound) for bound in _bounds(item)))


def _written(item: Term | slice | EllipsisType | None) -> list[Piece]:
    if isinstance(item, slice):
        start, stop, step = ([] if at is None else [Slot(size_expr(at))] for at in _bounds(item))
        return [*start, ":", *stop, *[":"] * len(step), *step]
    if isinstance(item, EllipsisType | None):
        return ["None" if item is None else "..."]
    return [Slot(item.weak or item.expr)]


def _sliced(size: Size, bounds: slice) -> tuple[int, Size | None]:
    count = len(range(example(size))[_example(bounds)])
    if bounds in (_ALL, slice(None, None, -1)):
        return count, size
    is_fixed = not any(isinstance(part, Symbol) for part in (size, *_bounds(bounds)))
    return count, count if is_fixed else None
