"""Convolution, mostly as a product of the filters with a matrix of windows.

With many filters, the channels come last in memory. A window is then a few dense runs, vectors run
along the filters whatever the size of the images, and what reads the result keeps that order.
"""

from __future__ import annotations

from typing import Any

from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emitters.products.matrices import (
    by_tiles,
    constant_array,
    multiply,
    strips_of,
)
from graphc_runtime.backends.native.emitters.reductions import reduce_into
from graphc_runtime.backends.native.emitters.windows import winograd
from graphc_runtime.backends.native.emitters.windows.bands import Band, Bands
from graphc_runtime.backends.native.emitters.windows.pooling import over_windows
from graphc_runtime.backends.native.emitters.windows.views import (
    channels_last,
    has_channels_last,
    windows,
)
from graphc_runtime.backends.native.kernels.amounts import has_elements, likely, times
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import Value, applied, is_long
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, MULTIPLY
from graphc_schema.ops.networks import CONV
from graphc_schema.types import Shape, product

_LEAST_FILTERS_FOR_A_PRODUCT = 4
_LEAST_FILTERS_FOR_VECTORS = 12
# Below this, moving the channels back would cost a lone convolution too much.
_LEAST_DEPTH_TO_MOVE_CHANNELS = 128
_LEAST_POSITIONS_OF_A_SUM = 512


def _conv(build: Builder, x: Value, w: Value, bias: Value | None, groups: int, **_: Any) -> Value:
    shape, (filters, channels, *kernel) = build.result.shape, w.shape
    if not (channels and x.shape[0] and w.size):
        y = Value.filled(0, x.dtype, shape)
    elif groups > 1 or likely(filters) < _LEAST_FILTERS_FOR_VECTORS:
        y = _in_groups(build, x, build.computed(w), groups)
    elif likely(product(kernel)) > likely(product(shape[2:])) and constant_array(w) is None:
        y = _with_long_kernels(build, x, w)
    elif winograd.suits(build, x, w):
        y = winograd.convolved(build, x, w)
    elif _may_move_channels(build, x, w):
        y = _by_filters(build, x, w)
    else:
        y = _in_groups(build, x, build.computed(w), groups)
    if bias is None:
        return y
    return build.apply(ADD, x.dtype, y, build.reshaped(bias, (filters, *[1] * len(kernel))))


def _may_move_channels(build: Builder, x: Value, w: Value) -> bool:
    others = (op for op in build.op.graph.ops if op.definition is CONV and op is not build.op)
    is_deep = likely(product(w.shape[1:])) >= _LEAST_DEPTH_TO_MOVE_CHANNELS
    return has_channels_last(x) or is_deep or any(others)


def _in_groups(build: Builder, x: Value, w: Value, groups: int) -> Value:
    filters, channels, *kernel = w.shape
    if filters == groups and has_channels_last(x) and channels == 1:
        taps = build.reshaped(w, (filters, *kernel, *[1] * len(kernel)))
        products = applied(MULTIPLY, x.dtype, windows(build, x, 0, is_last=True), taps)
        summing = Reduction(ADD, range(2, x.rank), is_fused=True)
        return over_windows(build, products, summing, is_last=True)
    each = windows(build, x, 0, is_last=False)
    each = build.reshaped(each, (x.shape[0], groups, channels, *each.shape[2:]))
    w = build.reshaped(w, (groups, filters // groups, channels, *kernel))
    if likely(filters // groups) >= _LEAST_FILTERS_FOR_A_PRODUCT:
        return _by_positions(build, each, w)
    each = build.reshaped(each, (*each.shape[:2], 1, *each.shape[2:]))
    products = applied(MULTIPLY, w.dtype, each, build.reshaped(w, (*w.shape, *[1] * len(kernel))))
    summing = Reduction(ADD, range(3, w.rank + 1), is_fused=True)
    return over_windows(build, products, summing, is_last=False)


def _by_positions(build: Builder, each: Value, w: Value) -> Value:
    """The windows are columns, so vectors run along the positions."""
    (images, groups), filters, axis = each.shape[:2], w.shape[1], w.rank
    positions, depth = each.shape[axis:], product(w.shape[2:])
    matrices = build.reshaped(w, (groups, filters, depth))
    result = build.allocate(w.dtype, (images, groups, filters, *positions), in_arena=True)

    def write(band: Band, number: Buffer) -> None:
        target = band(result, 3).picked(0, 0)
        count = product(target.shape[2:])
        columns = build.reshaped(band(each, axis).picked(0, 0), (groups, depth, count))
        rows = _starting_at(target, (groups, filters, count), target.load.strides[:2])
        multiply(build, rows, matrices, columns)

    bands = Bands((images, *positions), groups * depth * w.dtype.itemsize, joins=False)
    cost = times([*result.shape, depth])
    build.branch(has_elements(result.shape), lambda: bands.each(build, cost, write))
    return build.reshaped(result, build.result.shape)


def _starting_at(band: Value, shape: Shape, outer_strides: Shape) -> Value:
    """A band's positions follow each other in memory, which its open sizes need not show."""
    pairs = zip((*outer_strides, 1), shape, strict=True)
    return Value(band.load._replace(strides=tuple(x * is_long(n) for x, n in pairs)), shape)


def _as_matrix(build: Builder, x: Value, rows: int) -> Value:
    """The first `rows` axes become one, and so do the others."""
    return build.reshaped(x, (product(x.shape[:rows]), product(x.shape[rows:])))


def _by_filters(build: Builder, x: Value, w: Value) -> Value:
    rank, order = x.rank, channels_last(x.rank)
    each = windows(build, x, 0, is_last=True)
    each = each.transposed([0, *range(rank, each.rank), *range(2, rank), 1])
    result = build.allocate(x.dtype, tuple(build.result.shape[at] for at in order), in_arena=True)
    filters, depth = w.transposed([*range(2, rank), 1, 0]), product(w.shape[1:])
    strips = strips_of(build, filters, "filters")
    matrix = Value.filled(0, w.dtype, (depth, w.shape[0]))
    matrix = matrix if strips else build.dense(_as_matrix(build, filters, rank - 1))

    def write(band: Band, number: Buffer) -> None:
        patches = _as_matrix(build, band(each), rank - 1)
        target = _starting_at(band(result), (patches.shape[0], w.shape[0]), result.shape[-1:])
        by_tiles(build, target, patches, matrix, strips)

    bands = Bands(result.shape[:-1], depth * x.dtype.itemsize)
    cost = times([*result.shape, depth])
    build.branch(has_elements(result.shape), lambda: bands.each(build, cost, write))
    return result.transposed_back(order)


def _with_long_kernels(build: Builder, x: Value, w: Value) -> Value:
    """As the gradient of filters has: the kernels are images. Each band of them gives a part of
    every sum."""
    rank, (images, filters, *positions) = x.rank, build.result.shape
    each = windows(build, x, 0, is_last=True, of_images=True)
    each = each.transposed([*range(1, rank), *range(rank, each.rank), 0])
    kernels = build.computed(w.transposed([*range(1, rank), 0]))
    rows = product(positions) * images
    bands = Bands(kernels.shape[:-1], rows * x.dtype.itemsize, _LEAST_POSITIONS_OF_A_SUM)
    parts = build.allocate(x.dtype, (bands.count, rows, filters), "parts", in_arena=True)

    def write(band: Band, number: Buffer) -> None:
        patches, matrix = (_as_matrix(build, band(own), rank - 1) for own in (each, kernels))
        multiply(build, parts.picked(0, number), patches.transposed([1, 0]), matrix)

    cost = times([*kernels.shape, rows])
    build.branch(has_elements([*parts.shape, w.size]), lambda: bands.each(build, cost, write))
    total = build.allocate(x.dtype, (1, rows, filters))
    reduce_into(build, total, parts, Reduction(ADD, [0]))
    result = build.reshaped(total, (*positions, images, filters))
    return result.transposed([rank - 2, rank - 1, *range(rank - 2)])


EMITTERS: dict[OpDef, Emitter] = {CONV: in_f32(_conv)}
