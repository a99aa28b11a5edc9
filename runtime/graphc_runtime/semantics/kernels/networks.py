"""Matrix products and convolution, both on BLAS, and pooling."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_runtime.semantics.kernels.layout import padded
from graphc_schema.ir.op import Op
from graphc_schema.ops import networks as ops
from graphc_schema.ops.attributes import FixedWidths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.types import Array, Number, TensorInfo
from graphc_schema.types.sizes import interval_of

_PATCH_BYTES = 32 << 20


def _matmul(op: Op) -> Kernel:
    x, y = (tensor.info for tensor in op.operands)
    if y.rank > 2:
        return Kernel(np.matmul)
    if x.rank <= 2 and _has_several(x) and _has_several(y):
        return Kernel(np.ndarray.dot)
    return Kernel(_by_matrix)


def _has_several(info: TensorInfo) -> bool:
    """Elements, at every size."""
    return math.prod(max(0, interval_of(dim)[0]) for dim in info.shape) > 1


def _by_matrix(x: Array, y: Array) -> Any:
    # `dot` has less overhead, but treats one element as a scalar, by which 0 * NaN is 0.
    if x.size <= 1 or y.size <= 1:
        return np.matmul(x, y)
    if x.ndim <= 2:
        return x.dot(y)
    return x.reshape(-1, len(y)).dot(y).reshape(x.shape[:-1] + y.shape[1:])


def _pad_spatial(x: Array, widths: FixedWidths, value: Number) -> Array:
    return padded(x, widths, value) if any(map(any, widths)) else x


def _conv(op: Op) -> Kernel:
    """Lays the windows out as columns, so that each group of filters is one matrix product."""
    groups, layout = op.attrs["groups"], windows_of(op)
    _, stride, dilation, *_ = layout
    count, widths = len(stride), layout.widths
    position_axes, window_axes = range(2, 2 + count), range(2 + count, 2 + 2 * count)
    steps: tuple[Any, ...] = (..., *(slice(None, None, step) for step in stride + dilation))

    def run(x: Array, w: Array, bias: Array | None = None) -> Array:
        reach = [(size - 1) * gap + 1 for size, gap in zip(w.shape[2:], dilation, strict=True)]
        windows = sliding_window_view(_pad_spatial(x, widths, 0), reach, tuple(position_axes))
        windows = windows[steps].transpose(0, 1, *window_axes, *position_axes)
        filters, image = len(w), windows.shape[2 + count :]
        depth, positions = math.prod(w.shape[1:]), math.prod(image)
        images_at_once = max(1, _PATCH_BYTES // max(1, groups * depth * positions * 4))
        matrices = w.reshape(groups, filters // groups, depth)
        y = np.empty((len(x), groups, filters // groups, positions), x.dtype)
        for first in range(0, len(x), images_at_once):
            images = windows[first : first + images_at_once]
            columns = np.ascontiguousarray(images).reshape(len(images), groups, depth, positions)
            np.matmul(matrices, columns, out=y[first : first + images_at_once])
        if bias is not None:
            y += bias.reshape(groups, filters // groups, 1)
        return y.reshape(len(x), filters, *image)

    return Kernel(run)


def _pool(op: Op, combine: np.ufunc, fill: Number) -> Callable[[Array], Array]:
    """Pools one axis after another. Slices that stop short of the end fit any length."""
    windows = windows_of(op)
    widths = windows.widths
    slices = [
        [slice(at, at + 1 - size or None, step) for at in range(size)]
        for size, step in zip(op.attrs["kernel"], windows.stride, strict=True)
    ]

    def run(x: Array) -> Array:
        x = _pad_spatial(x, widths, fill)
        for axis, parts in enumerate(slices, 2):
            first, *others = (x[(slice(None),) * axis + (part,)] for part in parts)
            x = first.copy()
            for other in others:
                combine(x, other, out=x)
        return x

    return run


def _max_pool(op: Op) -> Kernel:
    return Kernel(_pool(op, np.maximum, op.output.info.dtype.lowest))


def _avg_pool(op: Op) -> Kernel:
    total, count = _pool(op, np.add, 0), math.prod(op.attrs["kernel"])
    return Kernel(lambda x: total(x) / count)


KERNELS: dict[OpDef, KernelMaker] = {
    MATMUL: halves_in_f32(_matmul),
    ops.CONV: halves_in_f32(_conv),
    ops.MAX_POOL: halves_in_f32(_max_pool),
    ops.AVG_POOL: halves_in_f32(_avg_pool),
}
