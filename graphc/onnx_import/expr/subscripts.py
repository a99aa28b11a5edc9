"""The keys of `x[key]` and `x.at[key]`, as in numpy: their spelling, and what they select."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

from graphc.onnx_import.expr.demands import broadcast, known
from graphc.onnx_import.expr.syntax import Piece, Slot, joined, spelling
from graphc_schema.diagnostics.specs.typing_rules import bad_index
from graphc_schema.ops.indexing import run_of
from graphc_schema.types import Dim, Size, TensorInfo
from graphc_schema.types.sizes import found_in, sizes_in

if TYPE_CHECKING:
    from graphc.onnx_import.expr.terms import Term

Item: TypeAlias = "Dim | Term | slice | EllipsisType | None"
Key: TypeAlias = "Item | tuple[Item, ...]"

_ALL = slice(None)


def along(axis: int, item: Item) -> tuple[Item, ...]:
    """The key that applies one item to an axis, which may count from the end."""
    return (*[_ALL] * axis, item) if axis >= 0 else (..., item, *[_ALL] * (-1 - axis))


class Subscript:
    """`indices` are the items that are terms, by position. `as_term` makes one of each size."""

    def __init__(self, key: Key, as_term: Callable[[Dim], Term]) -> None:
        items = list(key) if isinstance(key, tuple) else [key]
        while len(items) > 1 and items[-1] == _ALL and ... not in items:
            items.pop()
        self._items = [as_term(item) if isinstance(item, int | Size) else item for item in items]
        self.indices = {
            position: item
            for position, item in enumerate(self._items)
            if not isinstance(item, slice | EllipsisType | None)
        }
        if found_in(shapes := [index.dims for index in self.indices.values()]):
            together = broadcast(*shapes)
            for position, index in self.indices.items():
                self._items[position] = self.indices[position] = index.fitted_within(together)
        self.sizes = sizes_in([_bounds(item) for item in items if isinstance(item, slice)])
        self.is_fixed = not self.sizes and all(index.is_fixed for index in self.indices.values())
        self.is_whole = all(item is ... or item == _ALL for item in items)

    def key(self) -> Any:
        """numpy's, for one that is fixed."""
        key: list[Any] = list(self._items)
        for position, index in self.indices.items():
            key[position] = index.array
        return tuple(key)

    def pieces(self) -> list[Piece]:
        return ["[", *joined(map(_written, self._items)), "]"]

    def selection(self, x: Term) -> TensorInfo:
        items, indices = self._items, self.indices
        spare = x.rank - sum(item is not None and item is not ... for item in items)
        if spare < 0:
            raise bad_index(f"{x.info} has too few axes")
        axes = iter(x.dims)
        sizes: list[Dim] = []
        first = 0
        for position, item in enumerate(items if ... in items else [*items, ...]):
            if position in indices:
                first = len(sizes) if position == min(indices) else first
                next(axes)
            elif isinstance(item, slice):
                sizes.append(run_of(item, next(axes), known())[1])
            elif item is None:
                sizes.append(1)
            else:
                sizes += itertools.islice(axes, spare)
        if indices:
            at = first if max(indices) - min(indices) < len(indices) else 0
            sizes[at:at] = broadcast(*(index.dims for index in indices.values()))
        return x.info.with_shape(sizes)


def _bounds(item: slice) -> tuple[Any, ...]:
    return item.start, item.stop, item.step


def _bound(at: Dim | Term | None) -> list[Piece]:
    if at is None:
        return []
    return [Slot(spelling(at) if isinstance(at, int | Size) else at.plain)]


def _written(item: Term | slice | EllipsisType | None) -> list[Piece]:
    if isinstance(item, slice):
        start, stop, step = map(_bound, _bounds(item))
        return [*start, ":", *stop, *[":"] * len(step), *step]
    if isinstance(item, EllipsisType | None):
        return ["None" if item is None else "..."]
    return [Slot(item.weak or item.expr)]
