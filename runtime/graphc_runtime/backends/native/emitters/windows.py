"""Convolution and pooling. Windows are a view of the padded input."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager
from typing import Any

from graphc_runtime import thresholds
from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emit.regions import Region, for_each_length, repeated, shared
from graphc_runtime.backends.native.emitters.layout import padded
from graphc_runtime.backends.native.emitters.products.matrices import multiply
from graphc_runtime.backends.native.emitters.reductions import reduced
from graphc_runtime.backends.native.kernels.amounts import (
    count_of_pieces,
    has_elements,
    least,
    likely,
    most,
    times,
)
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.nests import neutral
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, DIVIDE, FLOOR_DIVIDE, MAXIMUM, MULTIPLY, REMAINDER
from graphc_schema.ops.networks import AVG_POOL, CONV, MAX_POOL
from graphc_schema.types import Dim, DType, FixedShape, Number, product
from graphc_schema.types.sizes import maximum, opaque

_LEAST_FILTERS_FOR_A_PRODUCT = 4
_PATCH_BYTES = 384 << 10
_LEAST_POSITIONS = 96


def _windows(build: Builder, x: Value, fill: Number) -> Value:
    """`[batch, channels, *kernel, *positions]`."""
    windows = windows_of(build.op)
    x = build.computed(padded(build, x, Value.filled(fill, x.dtype), windows.widths))
    moves = [(0, 1), (1, 1), *enumerate(windows.dilation, 2), *enumerate(windows.stride, 2)]
    return x.remapped((*x.shape[:2], *windows.kernel, *windows.positions), moves)


def _pooled(build: Builder, x: Value, combine: OpDef) -> Value:
    windows = _windows(build, x, neutral(combine, x.dtype))
    result = reduced(build, windows, Reduction(combine, range(2, x.rank)))
    return build.reshaped(result, build.result.shape)


def _avg_pool(build: Builder, x: Value, kernel: FixedShape, **_: Any) -> Value:
    count = Value.filled(math.prod(kernel), x.dtype)
    return build.apply(DIVIDE, x.dtype, _pooled(build, x, ADD), count)


def _conv(build: Builder, x: Value, w: Value, bias: Value | None, groups: int, **_: Any) -> Value:
    shape, (filters, channels, *kernel) = build.result.shape, w.shape
    y = Value.filled(0, x.dtype, shape)
    if channels:
        windows = _windows(build, x, 0)
        windows = build.reshaped(windows, (shape[0], groups, channels, *windows.shape[2:]))
        w = build.reshaped(build.computed(w), (groups, filters // groups, channels, *kernel))
        has_many = likely(filters // groups) >= _LEAST_FILTERS_FOR_A_PRODUCT
        convolve = _by_products if has_many else _directly
        y = build.reshaped(convolve(build, windows, w), shape)
    if bias is None:
        return y
    return build.apply(ADD, x.dtype, y, build.reshaped(bias, (filters, *[1] * len(kernel))))


def _directly(build: Builder, windows: Value, w: Value) -> Value:
    x = build.reshaped(windows, (*windows.shape[:2], 1, *windows.shape[2:]))
    products = applied(MULTIPLY, w.dtype, x, build.reshaped(w, (*w.shape, *[1] * (w.rank - 3))))
    return reduced(build, products, Reduction(ADD, range(3, w.rank + 1), is_fused=True))


def _by_products(build: Builder, windows: Value, w: Value) -> Value:
    """Lays out the windows of a few rows of one image as columns, so that they stay in the
    cache."""
    (images, groups), filters, axis = windows.shape[:2], w.shape[1], w.rank
    height, width = windows.shape[axis], product(windows.shape[axis + 1 :])
    depth = product(w.shape[2:])
    matrices = build.reshaped(w, (groups, filters, depth))
    rows = _rows_of_a_band(height, opaque(width), opaque(groups * depth * w.dtype.itemsize))
    bands = count_of_pieces(height, rows)
    result = build.allocate(w.dtype, (images, groups, filters, height * width), in_arena=True)
    count, threads = images * bands, build.machine.threads

    def write(loop: AbstractContextManager[Region]) -> None:
        with loop as (index, _):
            position, per_image = Value.of(index, ()), Value.counting(bands)
            image, band = (
                build.variable(applied(definition, DType.I64, position, per_image), hint)
                for definition, hint in ((FLOOR_DIVIDE, "image"), (REMAINDER, "band"))
            )

            def write_band(own: Dim) -> None:
                patches = windows.sliced(axis, band, own, scale=rows).picked(0, image)
                target = result.picked(0, image).sliced(2, band, own * width, scale=rows * width)
                columns = build.reshaped(patches, (groups, depth, own * width))
                multiply(build, target, matrices, columns)

            for_each_length(build, band, height, rows, write_band)

    tasks = times([images, bands])
    is_even = most(tasks >= 3 * threads, tasks // threads * threads >= tasks)
    is_large = times([*result.shape, depth]) >= 8 * thresholds.LEAST_SHARED_COST
    build.branch(
        has_elements(result.shape),
        lambda: build.branch(
            least(threads > 1, is_even, is_large),
            lambda: write(shared(build, Value.counting(count), tasks, "band")),
            lambda: write(repeated(build, count, "band")),
        ),
    )
    return result


def _rows_of_a_band(height: Dim, width: Dim, position_bytes: Dim) -> Dim:
    positions = maximum(_LEAST_POSITIONS, _PATCH_BYTES // maximum(position_bytes, 1))
    fitting = maximum(positions // maximum(width, 1), 1)
    if not (isinstance(height, int) and isinstance(width, int) and isinstance(fitting, int)):
        return fitting
    rows = max(n for n in range(1, min(height, fitting) + 1) if not height % n)
    return height if rows * width < _LEAST_POSITIONS // 4 else rows


EMITTERS: dict[OpDef, Emitter] = {
    CONV: in_f32(_conv),
    MAX_POOL: in_f32(lambda build, x, **_: _pooled(build, x, MAXIMUM)),
    AVG_POOL: in_f32(_avg_pool),
}
