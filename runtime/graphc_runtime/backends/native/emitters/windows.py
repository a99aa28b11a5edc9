"""Convolution and pooling. Windows are a view of the padded input."""

from __future__ import annotations

import math
from typing import Any

from graphc_runtime import thresholds
from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emit.regions import repeated, shared
from graphc_runtime.backends.native.emitters.layout import padded
from graphc_runtime.backends.native.emitters.products import multiply
from graphc_runtime.backends.native.emitters.reductions import reduced
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.nests import neutral
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, DIVIDE, FLOOR_DIVIDE, MAXIMUM, MULTIPLY, REMAINDER
from graphc_schema.ops.networks import AVG_POOL, CONV, MAX_POOL
from graphc_schema.types import DType, Number, Shape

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


def _avg_pool(build: Builder, x: Value, kernel: Shape, **_: Any) -> Value:
    count = Value.filled(math.prod(kernel), x.dtype)
    return build.apply(DIVIDE, x.dtype, _pooled(build, x, ADD), count)


def _conv(build: Builder, x: Value, w: Value, bias: Value | None, groups: int, **_: Any) -> Value:
    shape, (filters, channels, *kernel) = build.result.shape, w.shape
    y = Value.filled(0, x.dtype, shape)
    if channels:
        windows = _windows(build, x, 0)
        windows = build.reshaped(windows, (shape[0], groups, channels, *windows.shape[2:]))
        w = build.reshaped(build.computed(w), (groups, filters // groups, channels, *kernel))
        convolve = _by_products if filters // groups >= _LEAST_FILTERS_FOR_A_PRODUCT else _directly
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
    height, width = windows.shape[axis], math.prod(windows.shape[axis + 1 :])
    depth = w.size // (groups * filters)
    matrices = build.reshaped(w, (groups, filters, depth))
    most = max(_LEAST_POSITIONS, _PATCH_BYTES // (groups * depth * w.dtype.itemsize))
    rows = max(n for n in range(1, height + 1) if not height % n and (n == 1 or n * width <= most))
    rows = height if rows * width < _LEAST_POSITIONS // 4 else rows
    bands = height // rows
    result = build.allocate(w.dtype, (images, groups, filters, height * width), in_arena=True)
    count, threads = images * bands, build.machine.threads
    is_even = threads > 1 and (count >= 3 * threads or not count % threads)
    is_shared = is_even and result.size * depth >= 8 * thresholds.LEAST_SHARED_COST
    total, per_image = Value.filled(count, DType.I64), Value.filled(bands, DType.I64)
    loop = shared(build, total, count, "band") if is_shared else repeated(build, count, "band")
    with loop as (index, _):
        image, number = (
            build.variable(applied(definition, DType.I64, Value.of(index, ()), per_image), hint)
            for definition, hint in ((FLOOR_DIVIDE, "image"), (REMAINDER, "band"))
        )
        patches = windows.sliced(axis, number, rows, scale=rows).picked(0, image)
        target = result.picked(0, image).sliced(2, number, rows * width, scale=rows * width)
        multiply(build, target, matrices, build.reshaped(patches, (groups, depth, rows * width)))
    return result


EMITTERS: dict[OpDef, Emitter] = {
    CONV: in_f32(_conv),
    MAX_POOL: in_f32(lambda build, x, **_: _pooled(build, x, MAXIMUM)),
    AVG_POOL: in_f32(_avg_pool),
}
