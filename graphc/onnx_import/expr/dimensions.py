"""Follows named dimensions through ops, so that the spec can say `batch` for `shape(x)[0]`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from graphc.onnx_import.expr.sizes import Size, Symbol, example, is_natural, product
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Attrs
from graphc_schema.types import Shape

Dims: TypeAlias = "Sequence[Size]"
Followed: TypeAlias = "Sequence[Size | None]"
"""None stands for a size that is not followed."""


def broadcast(*operands: Dims) -> Followed:
    columns = itertools.zip_longest(*(dims[::-1] for dims in operands), fillvalue=1)
    result: list[Size | None] = []
    for column in columns:
        sizes = {size for size in column if size != 1} or {1}
        numbers = [size for size in sizes if isinstance(size, int)]
        result.append(numbers[0] if numbers else sizes.pop() if len(sizes) == 1 else None)
    return result[::-1]


def _reshape(x: Dims, shape: Dims) -> Followed:
    known, left = [size for size in shape if size != -1], list(x)
    if not all(map(is_natural, known)):
        return [size if is_natural(size) else None for size in shape]
    for symbol in [size for size in known if isinstance(size, Symbol) and size in left]:
        if symbol in left:
            known.remove(symbol)
            left.remove(symbol)
    rest: Size | None = None
    if -1 in shape and all(isinstance(size, int) for size in known):
        number = math.prod(size for size in left if isinstance(size, int))
        times, remainder = divmod(number, example(product(known)))
        symbols = [size for size in left if isinstance(size, Symbol)]
        rest = None if remainder else product([*symbols, times])
    return [rest if size == -1 else size for size in shape]


def _arange(start: Any, stop: Any, step: Any, dtype: object) -> Followed:
    start, stop = (0, start) if stop is None else (start, stop)
    counts_up = start == 0 and step == 1 and isinstance(stop, Symbol) and stop.is_natural
    return [stop if counts_up else None]


_SOLVERS: dict[str, Callable[..., Followed]] = {"reshape": _reshape, "arange": _arange}
"""These sizes need more than arithmetic: symbols must cancel, or be known not to be negative."""


def follow(
    name: str, operands: Sequence[Dims], attrs: Attrs, result: Shape, fixed_attrs: bool
) -> Followed:
    """`result` is the shape at the params' defaults."""
    if fixed_attrs and all(isinstance(size, int) for dims in operands for size in dims):
        return result
    if name in _SOLVERS:
        return _SOLVERS[name](*operands, **attrs)
    axes = OPS[name].axes(*operands, **attrs)

    def size_of(label: Hashable, at_defaults: int) -> Size | None:
        sources = axes.sizes_of(label, operands)
        if label not in axes.sizes:
            return broadcast(*zip(sources))[0] if axes.broadcasts else sources[0]
        if isinstance(size := axes.sizes[label], int | Symbol):
            return size
        return at_defaults if fixed_attrs and all(isinstance(n, int) for n in sources) else None

    return list(map(size_of, axes.result, result))
