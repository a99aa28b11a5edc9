"""The primitives that make or rearrange elements."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.random import threefry2x32_p

from graphc_runtime.backends.jax.emitters.use import Emitter, Use
from graphc_runtime.backends.jax.padding import Length, resized
from graphc_schema.ops import creation, shaping
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.finding import POSITIONS
from graphc_schema.types import Dim, DType, Shape, product
from graphc_schema.types.sizes import is_sized


def _concat(use: Use, *parts: Array, axis: int) -> Array:
    lengths = [tensor.info.shape[axis] for tensor in use.op.operands]
    if not is_sized(lengths[:-1]):
        return jnp.concatenate(parts, axis)
    # Each part goes over the padding of the one before it.
    shape = [*parts[0].shape]
    shape[axis] = sum(part.shape[axis] for part in parts)
    whole = resized(parts[0], tuple(shape))
    start: Length = 0
    for part, before in zip(parts[1:], lengths, strict=False):
        start += use.padding.length(before)
        whole = lax.dynamic_update_slice_in_dim(whole, part, start, axis)
    return whole


def _pad(use: Use, x: Array, value: Array, widths: Widths) -> Array:
    padding = use.padding
    pairs = zip(widths, use.shape_of(0), strict=True)
    x = lax.pad(
        x, value, [(padding.capacity(low), padding.capacity(high), 0) for low, high in widths]
    )
    for axis, ((before, after), length) in enumerate(pairs):
        if is_sized(before):
            x = jnp.roll(x, padding.length(before) - padding.capacity(before), axis)
        if after != 0 and is_sized([before, length]):
            end = padding.length(before) + padding.length(length)
            x = jnp.where(lax.broadcasted_iota(jnp.int64, x.shape, axis) < end, x, value)
    return x


def _size(use: Use, value: Dim, dtype: DType) -> Array:
    length = jnp.asarray(use.padding.length(value))
    return length > 0 if dtype is DType.BOOL else length


def _encrypted(key: Sequence[Array], counters: Array) -> Sequence[Array]:
    halves = counters.astype(jnp.uint32), (counters >> 32).astype(jnp.uint32)
    return threefry2x32_p.bind(*jnp.broadcast_arrays(*key, *halves))


def _random_bits(use: Use, seed: Array, shape: Shape) -> Array:
    padding, rows, count = use.padding, use.shape_of(0)[:-1], product(shape)
    [width] = use.shape_of(0)[-1:] or [1]
    numbers = jnp.atleast_1d(seed).astype(jnp.int64)
    key: Sequence[Array] = [jnp.zeros(numbers.shape[:-1], jnp.uint32)] * 2
    for at in range(numbers.shape[-1]):
        pairs = zip(_encrypted(key, numbers[..., at]), key, strict=True)
        key = [jnp.where(at < padding.length(width), new, old) for new, old in pairs]
    blocks = jnp.arange((padding.capacity(count) + 1) // 2)
    words = jnp.stack(_encrypted([half[..., None] for half in key], blocks), -1)
    words = words.reshape((*words.shape[:-2], -1))[..., : padding.capacity(count)]
    return padding.reshaped(words, (*rows, count), (*rows, *shape))


EMITTERS: dict[OpDef, Emitter] = {
    shaping.RESHAPE: lambda use, x, shape: use.padding.reshaped(x, use.shape_of(0), shape),
    shaping.TRANSPOSE: lambda use, x, axes: x.transpose(axes),
    shaping.BROADCAST_TO: lambda use, x, shape: jnp.broadcast_to(x, use.padding.padded(shape)),
    shaping.CONCAT: _concat,
    shaping.PAD: _pad,
    POSITIONS: lambda use, mask, count: jnp.flatnonzero(mask, size=use.padding.capacity(count)),
    creation.IOTA: lambda use, length: jnp.arange(use.padding.capacity(length)),
    creation.SIZE: _size,
    creation.RANDOM_BITS: _random_bits,
}
