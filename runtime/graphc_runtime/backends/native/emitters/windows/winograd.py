"""Winograd's F(2x2, 3x3): 16 products give four results, for which the windows would take 36.

Larger tiles save more, but round worse, and would spread a NaN beyond the windows that hold it.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.subroutines import call_subroutine
from graphc_runtime.backends.native.emitters.layout import padded
from graphc_runtime.backends.native.emitters.products.matrices import (
    by_tiles,
    is_kept_in_strips,
    strips_of,
)
from graphc_runtime.backends.native.emitters.windows.bands import Band, Bands
from graphc_runtime.backends.native.emitters.windows.views import channels_last, padded_images
from graphc_runtime.backends.native.kernels.amounts import (
    count_of_pieces,
    has_elements,
    likely,
    times,
)
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.strips import CACHE_LINE
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.elementwise import ADD, MULTIPLY, SUBTRACT
from graphc_schema.types import DType, product
from graphc_schema.types.sizes import is_sized

# Each is a signed sum of some of four neighbours, which count from 1 here.
_INTO = (1, -3), (2, 3), (3, -2), (2, -4)
_FILTERS_INTO = (1,), (1, 2, 3), (1, -2, 3), (3,)
_OUT_OF = (1, 2, 3), (2, -3, -4)
_LEAST_CHANNELS = 32
# With fewer, reading the larger filters takes longer than the products that they save.
_LEAST_TILES = 32
_LEAST_TILES_TO_MIX_FILTERS = 512


def suits(build: Builder, x: Value, w: Value) -> bool:
    found = windows_of(build.op)
    fewest = _LEAST_TILES if is_kept_in_strips(build, w) else _LEAST_TILES_TO_MIX_FILTERS
    return (
        found[:3] == ((3, 3), (1, 1), (1, 1))
        and x.dtype is DType.F32
        and not build.unit.host.is_standalone
        and min(map(likely, w.shape[:2])) >= _LEAST_CHANNELS
        and likely(x.shape[0] * product(found.positions)) >= 4 * fewest
        and not is_sized(w.shape)
    )


def convolved(build: Builder, x: Value, w: Value) -> Value:
    found, filters = windows_of(build.op), w.shape[0]
    height, width = (count_of_pieces(size, 2) for size in found.positions)
    spare = 0, 0, 2 * height - found.positions[0], 2 * width - found.positions[1]
    widths = tuple(
        (low, high + more) for (low, high), more in zip(found.widths, spare, strict=True)
    )
    images = padded_images(build, x, 0, widths, is_last=True)
    moves = [(0, 1), (2, 2), (3, 2), (2, 1), (3, 1), (1, 1)]
    tiles = images.remapped((x.shape[0], height, width, 4, 4, x.shape[1]), moves)
    result = build.allocate(x.dtype, (x.shape[0], 2 * height, 2 * width, filters), in_arena=True)
    strips = strips_of(build, w, "winograd") or _mixed_filters(build, w)
    build.branch(
        has_elements(result.shape), lambda: call_subroutine(build, _winograd, result, tiles, strips)
    )
    result = result.sliced(1, 0, found.positions[0]).sliced(2, 0, found.positions[1])
    return result.transposed_back(channels_last(4))


def _summed(x: Value, axis: int, terms: Sequence[int]) -> Value:
    def add(total: Value, term: int) -> Value:
        return applied(ADD if term > 0 else SUBTRACT, x.dtype, total, x.picked(axis, abs(term) - 1))

    return reduce(add, terms[1:], x.picked(axis, terms[0] - 1))


def _mixed_filters(build: Builder, w: Value) -> Value:
    """What `in_strips` makes of constant ones."""
    (filters, channels), width = w.shape[:2], CACHE_LINE // w.dtype.itemsize
    count, zero = count_of_pieces(filters, width), Value.filled(0, w.dtype)
    widths = (0, 0), (0, 0), (0, 0), (0, count * width - filters)
    mixed = build.dense(padded(build, w.transposed([2, 3, 1, 0]), zero, widths))
    mixed = build.reshaped(mixed, (3, 3, channels, count, width)).transposed([0, 1, 3, 2, 4])
    for axis in 0, 1:
        taps = mixed
        mixed = build.allocate(w.dtype, (4, 3 + axis, *taps.shape[2:]), "filters")
        for at, terms in enumerate(_FILTERS_INTO):
            share = Value.filled(0.5 if len(terms) > 1 else 1, w.dtype)
            total = applied(MULTIPLY, w.dtype, _summed(taps, axis, terms), share)
            build.store(mixed.picked(axis, at), total)
    return mixed


def _winograd(build: Builder, result: Value, tiles: Value, strips: Value) -> None:
    channels, filters = tiles.shape[-1], result.shape[-1]
    moves = [(0, 1), (1, 2), (2, 2), (1, 1), (2, 1), (3, 1)]
    squares = result.remapped((*tiles.shape[:3], 2, 2, filters), moves)

    def write(band: Band, number: Buffer) -> None:
        given, target = band(tiles), band(squares)
        places, count = given.shape[:3], product(given.shape[:3])
        mixed = build.allocate(result.dtype, (4, *places, channels), "mixed")
        products = build.allocate(result.dtype, (4, 4, *places, filters), "products")
        for row, down in enumerate(_INTO):
            for column, across in enumerate(_INTO):
                build.store(mixed.picked(0, column), _summed(_summed(given, 3, down), 3, across))
            own = build.reshaped(products.picked(0, row), (4, count, filters))
            left = build.reshaped(mixed, (4, count, channels))
            shape = Value.filled(0, result.dtype, (4, channels, filters))
            by_tiles(build, own, left, shape, strips.picked(0, row))
        for row, rows in enumerate(_OUT_OF):
            for column, columns in enumerate(_OUT_OF):
                total = _summed(_summed(products, 0, rows), 0, columns)
                build.store(target.picked(3, row).picked(3, column), total)

    position_bytes = (4 * channels + 16 * filters) * result.dtype.itemsize
    bands = Bands(tiles.shape[:3], position_bytes, _LEAST_TILES + _LEAST_TILES // 2 + 1)
    bands.each(build, times([*tiles.shape, filters]), write)
