"""The primitives that combine or order the elements along axes."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use, in_f32
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, DType, FixedShape, Number

_Candidate = tuple[Array, Array]
"""An element and its position."""


def _accumulated(use: Use, x: Array) -> Array:
    return x if use.dtype.is_float else x.astype(use.dtype.numpy)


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


def _position(is_greatest: bool) -> Emitter:
    """`jnp.argmax` may give any of several NaNs."""
    beats = jnp.greater if is_greatest else jnp.less

    def better(one: _Candidate, other: _Candidate) -> _Candidate:
        (x, at), (y, other_at) = one, other
        is_first = at < other_at
        wins = jnp.where(
            jnp.isnan(x), is_first | ~jnp.isnan(y), beats(x, y) | ((x == y) & is_first)
        )
        return jnp.where(wins, x, y), jnp.where(wins, at, other_at)

    def emit(use: Use, x: Array, axis: int | None, keepdims: bool) -> Array:
        dtype = DType.I32 if x.size <= DType.I32.bounds[1] else DType.I64
        if axis is None:
            axes = tuple(range(x.ndim))
            positions = use.padding.flat_positions(use.shape_of(0)).astype(dtype.numpy)
        else:
            axes, positions = (axis,), lax.broadcasted_iota(dtype.numpy, x.shape, axis)
        worst, nowhere = _end(use, is_greatest), dtype.bounds[1]
        candidates = use.filled(x, worst), use.filled(positions, nowhere)
        start = x.dtype.type(worst), dtype.numpy.type(nowhere)
        found: Array = lax.reduce(candidates, start, better, axes)[1]
        return jnp.expand_dims(found, axes) if keepdims else found

    return in_f32(emit)


def _cumsum(use: Use, x: Array, axis: int | None) -> Array:
    if axis is None:
        x = use.padding.reshaped(x, use.shape_of(0), use.op.output.info.shape)
    return jnp.cumsum(_accumulated(use, x), axis or 0)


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
    ops.ARGMAX: _position(is_greatest=True),
    ops.ARGMIN: _position(is_greatest=False),
    ops.CUMSUM: in_f32(_cumsum),
    ops.SORT: _sorting(jnp.sort),
    ops.ARGSORT: _sorting(jnp.argsort),
    ops.ARGTOPK: in_f32(_argtopk),
}
