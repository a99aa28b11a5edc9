"""Distributions, from the words that `random_bits` gives."""

import math

from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops import creation
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import BITWISE_OR, COS, LEFT_SHIFT, LOG, RIGHT_SHIFT, SQRT
from graphc_schema.types import DType, Shape, product


def _uniform(build: Builder, seed: Term, shape: Shape, dtype: DType) -> Term:
    """The top bits of a word, as many as the dtype holds; f64 takes two words, high first."""
    count = product(shape)
    if dtype is DType.F64:
        words = build(creation.RANDOM_BITS, seed, shape=(count, 2)).cast(DType.U64)
        high, low = words.slice(1, 0, 1), words.slice(1, 1, 1)
        bits = high.apply(LEFT_SHIFT, 32).apply(BITWISE_OR, low)
    else:
        bits = build(creation.RANDOM_BITS, seed, shape=(count,))
    whole = bits.apply(RIGHT_SHIFT, 8 * bits.dtype.itemsize - dtype.precision)
    return (whole.cast(dtype) * 2.0**-dtype.precision).reshape(shape)


def _normal(build: Builder, seed: Term, shape: Shape, dtype: DType) -> Term:
    """The cosine half of the Box-Muller transform, on consecutive pairs of uniform numbers."""
    pairs = _uniform(build, seed, (product(shape), 2), DType.F32 if dtype.is_half else dtype)
    radius = ((1 - pairs.slice(1, 0, 1)).apply(LOG) * -2).apply(SQRT)
    angle = pairs.slice(1, 1, 1) * math.tau
    return (radius * angle.apply(COS)).cast(dtype).reshape(shape)


@in_f32
def _dropout(build: Builder, x: Term, seed: Term, rate: float) -> Term:
    if not rate:
        return x
    is_dropped = _uniform(build, seed, x.shape, DType.F32) < rate
    return (x / (1 - rate) if rate < 1 else x).unless(is_dropped, 0)


EXPANSIONS: dict[OpDef, Expansion] = {
    creation.RANDOM_UNIFORM: _uniform,
    creation.RANDOM_NORMAL: _normal,
    creation.DROPOUT: _dropout,
}
