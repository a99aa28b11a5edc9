"""What a statement does, for it to be traced."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.elementwise import ADD, MULTIPLY


class Store(NamedTuple):
    """All of the source is read before the target is written."""

    target: Value
    source: Value
    reduction: Reduction | None = None


class Check(NamedTuple):
    value: Value
    line: Callable[[str], str]
    """The C that tests one element."""


Steps: TypeAlias = Callable[[], Iterable[Store | Check]]


def product_as_sum(result: Value, x: Value, y: Value) -> Store:
    """Of matrices that have the same batch."""
    *batch, rows, columns = result.shape
    count, shape = len(batch), (*batch, rows, x.shape[-1], columns)
    outer = [(axis, 1) for axis in range(count)]
    first, second, neither = (count, 1), (count + 1, 1), (None, 1)
    left = x.remapped(shape, [*outer, first, second, neither])
    right = y.remapped(shape, [*outer, neither, first, second])
    target = result.remapped((*batch, rows, 1, columns), [*outer, first, neither, second])
    reduction = Reduction(ADD, [count + 1], is_fused=x.dtype.is_float)
    return Store(target, applied(MULTIPLY, x.dtype, left, right), reduction)
