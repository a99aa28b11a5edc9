"""The primitives that combine or order the elements along axes."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use, in_f32
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, DType, FixedShape


def _accumulated(use: Use, x: Array) -> Array:
    return x if use.dtype.is_float else x.astype(use.dtype.numpy)


def _filled_with_end(use: Use, x: Array, is_lowest: bool, highest_float: float = math.inf) -> Array:
    dtype = use.op.operands[0].info.dtype
    highest = highest_float if dtype.is_float else dtype.bounds[1]
    return use.filled(x, dtype.lowest if is_lowest else highest)


def _reduction(function: Callable[..., Array], prepare: Callable[[Use, Array], Array]) -> Emitter:
    def emit(use: Use, x: Array, axis: FixedShape, keepdims: bool) -> Array:
        return function(prepare(use, x), axis, keepdims=keepdims)

    return in_f32(emit)


def _position(is_greatest: bool) -> Emitter:
    """`jnp.argmax` may give any of several NaNs."""

    def emit(use: Use, x: Array, axis: int | None, keepdims: bool) -> Array:
        x = _filled_with_end(use, x, is_greatest)
        extreme = (jnp.max if is_greatest else jnp.min)(x, axis, keepdims=True)
        dtype = DType.I32 if x.size <= DType.I32.bounds[1] else DType.I64
        if axis is None:
            positions = use.padding.flat_positions(use.shape_of(0)).astype(dtype.numpy)
        else:
            positions = lax.broadcasted_iota(dtype.numpy, x.shape, axis)
        found = jnp.where((x == extreme) | jnp.isnan(x), positions, dtype.bounds[1])
        return use.filled(found, dtype.bounds[1]).min(axis, keepdims=keepdims)

    return in_f32(emit)


def _cumsum(use: Use, x: Array, axis: int | None) -> Array:
    if axis is None:
        x = use.padding.reshaped(x, use.shape_of(0), use.op.output.info.shape)
    return jnp.cumsum(_accumulated(use, x), axis or 0)


def _sorting(function: Callable[..., Array]) -> Emitter:
    def emit(use: Use, x: Array, axis: int, descending: bool) -> Array:
        x = _filled_with_end(use, x, descending, math.nan)
        return function(x, axis, stable=True, descending=descending)

    return in_f32(emit)


def _argtopk(use: Use, x: Array, k: Dim, axis: int, largest: bool) -> Array:
    x = _filled_with_end(use, x, largest, math.nan)
    if jnp.issubdtype(x.dtype, jnp.floating):
        # XLA's order tells the signs of zeros and of NaNs apart.
        x = jnp.where(jnp.isnan(x), math.nan, jnp.where(x == 0, 0, x))
        x = x if largest else -x
    else:
        x = x if largest else ~x
    return lax.top_k(x, min(use.padding.capacity(k), x.shape[axis]), axis=axis)[1]


EMITTERS: dict[OpDef, Emitter] = {
    ops.SUM: _reduction(jnp.sum, _accumulated),
    ops.PROD: _reduction(jnp.prod, lambda use, x: use.filled(_accumulated(use, x), 1)),
    ops.MAX: _reduction(jnp.max, lambda use, x: _filled_with_end(use, x, True)),
    ops.MIN: _reduction(jnp.min, lambda use, x: _filled_with_end(use, x, False)),
    ops.ANY_OF: _reduction(jnp.any, _accumulated),
    ops.ALL_OF: _reduction(jnp.all, lambda use, x: use.filled(_accumulated(use, x), True)),
    ops.ARGMAX: _position(is_greatest=True),
    ops.ARGMIN: _position(is_greatest=False),
    ops.CUMSUM: in_f32(_cumsum),
    ops.SORT: _sorting(jnp.sort),
    ops.ARGSORT: _sorting(jnp.argsort),
    ops.ARGTOPK: in_f32(_argtopk),
}
