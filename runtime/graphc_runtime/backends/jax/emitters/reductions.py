"""The primitives that combine or order the elements along axes."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use, in_f32
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import Dim, FixedShape, Number, product


def _accumulated(use: Use, x: Array) -> Array:
    """Of integers, no more bits are computed than the casts that read them keep."""
    if use.dtype.is_float:
        return x
    result = use.op.output
    kept = {op.attrs["dtype"] if op.definition is CAST else use.dtype for op in result.consumers}
    is_narrowed = len(kept) == 1 and result not in use.op.graph.results and use.dtype.is_integer
    return x.astype((min(kept) if is_narrowed and min(kept).is_integer else use.dtype).numpy)


def _end(use: Use, is_lowest: bool, highest_float: float = math.inf) -> Number:
    """Of the operand's dtype."""
    dtype = use.op.operands[0].info.dtype
    return dtype.lowest if is_lowest else highest_float if dtype.is_float else dtype.bounds[1]


def _reduction(
    combine: Callable[[Array, Array], Array],
    whole: Callable[..., Array],
    prepare: Callable[[Use, Array], Array],
) -> Emitter:
    def emit(use: Use, x: Array, axis: FixedShape, keepdims: bool) -> Array:
        x = prepare(use, x)
        # XLA is slow to reduce pairs, of which the way back through a pool has many.
        if [x.shape[at] for at in axis] == [2]:
            total = combine(*jnp.unstack(x, axis=axis[0]))
        else:
            total = whole(x, axis)
        return jnp.expand_dims(total, axis) if keepdims else total

    return in_f32(emit)


def first_extreme(find: Callable[..., Array], x: Array) -> Array:
    """Of several NaNs, `find` gives the first only where it goes through them in order."""
    return jnp.where(jnp.isnan(x).any(-1), jnp.isnan(x).argmax(-1), find(x, -1))


def _position(find: Callable[..., Array]) -> Emitter:
    def emit(use: Use, x: Array, axis: int | None, keepdims: bool) -> Array:
        shape = use.shape_of(0)
        if axis is None:
            x, shape = use.padding.reshaped(x, shape, flat := (product(shape),)), flat
        x = use.padding.filled(x, shape, _end(use, find is jnp.argmax))
        found: Array = lax.platform_dependent(
            x,
            cpu=lambda x: find(x, axis or 0),
            default=lambda x: first_extreme(find, jnp.moveaxis(x, axis or 0, -1)),
        )
        return found.reshape(use.padding.padded(use.op.output.info.shape))

    return in_f32(emit)


def _cumsum(use: Use, x: Array, axis: int | None) -> Array:
    if axis is None:
        x = use.padding.reshaped(x, use.shape_of(0), use.op.output.info.shape)
    return lax.cumsum(_accumulated(use, x), axis or 0)


def _sorting(function: Callable[..., Array]) -> Emitter:
    def emit(use: Use, x: Array, axis: int, descending: bool) -> Array:
        x = use.filled(x, _end(use, descending, math.nan))
        return function(x, axis, stable=True, descending=descending)

    return in_f32(emit)


def _argtopk(use: Use, x: Array, k: Dim, axis: int, largest: bool) -> Array:
    x = use.filled(x, _end(use, largest, math.nan))
    if jnp.issubdtype(x.dtype, jnp.floating):
        # XLA's order tells the signs of zeros and of NaNs apart.
        x = jnp.where(jnp.isnan(x), math.nan, jnp.where(x == 0, 0, x))
        x = x if largest else -x
    else:
        x = x if largest else ~x
    return lax.top_k(x, min(use.padding.capacity(k), x.shape[axis]), axis=axis)[1]


EMITTERS: dict[OpDef, Emitter] = {
    ops.SUM: _reduction(jnp.add, jnp.sum, _accumulated),
    ops.PROD: _reduction(
        jnp.multiply, jnp.prod, lambda use, x: use.filled(_accumulated(use, x), 1)
    ),
    ops.MAX: _reduction(jnp.maximum, jnp.max, lambda use, x: use.filled(x, _end(use, True))),
    ops.MIN: _reduction(jnp.minimum, jnp.min, lambda use, x: use.filled(x, _end(use, False))),
    ops.ANY_OF: _reduction(jnp.logical_or, jnp.any, _accumulated),
    ops.ALL_OF: _reduction(
        jnp.logical_and, jnp.all, lambda use, x: use.filled(_accumulated(use, x), True)
    ),
    ops.ARGMAX: _position(jnp.argmax),
    ops.ARGMIN: _position(jnp.argmin),
    ops.CUMSUM: in_f32(_cumsum),
    ops.SORT: _sorting(jnp.sort),
    ops.ARGSORT: _sorting(jnp.argsort),
    ops.ARGTOPK: in_f32(_argtopk),
}
