"""Matrix products, convolution and pooling."""

import math
from collections.abc import Callable
from typing import cast

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.backends.jax.emitters.elementwise import quotient
from graphc_runtime.backends.jax.emitters.use import Emitter, Use, in_f32
from graphc_schema.ops import networks as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.types import DType, FixedShape, Number, Shape, Size

# By default, a GPU rounds the operands to TF32, and a TPU to bf16.
_PRECISION = lax.Precision.HIGHEST


def _matmul(use: Use, x: Array, y: Array) -> Array:
    sums = DType.F32 if use.dtype.is_half else use.dtype
    return jnp.matmul(x, y, precision=_PRECISION, preferred_element_type=sums.numpy)


def _conv(
    use: Use, x: Array, w: Array, bias: Array | None = None, *, groups: int, **attrs: object
) -> Array:
    windows, padding, shape = windows_of(use.op), use.padding, use.op.output.info.shape

    def grouped(shape: Shape, axis: int) -> Shape:
        return *shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]

    def by_group(x: Array, shape: Shape, axis: int) -> Array:
        """Each group has its own padding."""
        x = padding.filled(padding.reshaped(x, shape, own := grouped(shape, axis)), own, 0)
        return lax.collapse(x, axis, axis + 2)

    # A filter's own padding may reach past the end of the input.
    widths = [
        (before, after + padding.capacity(taps) * gap * isinstance(taps, Size))
        for (before, after), taps, gap in zip(
            windows.padding, windows.kernel, windows.dilation, strict=True
        )
    ]
    y = lax.conv_general_dilated(
        by_group(x, use.shape_of(0), 1),
        by_group(w, use.shape_of(1), 0),
        windows.stride,
        widths,
        rhs_dilation=windows.dilation,
        feature_group_count=groups,
        precision=_PRECISION,
    )
    y = padding.fitted(
        y.reshape((len(y), groups, y.shape[1] // groups, *y.shape[2:])), grouped(shape, 1)
    )
    y = padding.reshaped(y, grouped(shape, 1), shape)
    return y if bias is None else y + bias.reshape((-1, *[1] * len(windows.stride)))


def _pooled(use: Use, x: Array, combine: Callable[[Array, Array], Array], fill: Number) -> Array:
    windows = windows_of(use.op)
    kernel, stride = (1, 1, *cast(FixedShape, windows.kernel)), (1, 1, *windows.stride)
    x, start = use.filled(x, fill), x.dtype.type(fill)
    if kernel != stride or max(kernel) > 2 or any(map(any, windows.widths)):
        return lax.reduce_window(x, start, combine, kernel, stride, windows.widths)
    # The way back computes it so, and the two then share the work.
    for axis in (axis for axis, size in enumerate(kernel) if size == 2):
        count = x.shape[axis] // 2
        pairs = lax.slice_in_dim(x, 0, 2 * count, axis=axis)
        pairs = pairs.reshape((*x.shape[:axis], count, 2, *x.shape[axis + 1 :]))
        x = combine(*jnp.unstack(pairs, axis=axis + 1))
    return x


def _avg_pool(use: Use, x: Array, kernel: FixedShape, **attrs: object) -> Array:
    return quotient(_pooled(use, x, lax.add, 0), math.prod(kernel))


EMITTERS: dict[OpDef, Emitter] = {
    MATMUL: _matmul,
    ops.CONV: in_f32(_conv),
    ops.MAX_POOL: in_f32(lambda use, x, **attrs: _pooled(use, x, lax.max, use.dtype.lowest)),
    ops.AVG_POOL: in_f32(_avg_pool),
}
