"""Derivatives of the ops that combine or order the elements along axes."""

from __future__ import annotations

from graphc.transforms.rules.kinds import Back, Parts, Push, Tangent, Transpose
from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import EQUAL, EXP, WHERE
from graphc_schema.ops.indexing import TAKE, TAKE_ALONG_AXIS
from graphc_schema.ops.shaping import CONCAT, EXPAND_DIMS, FLIP, SQUEEZE
from graphc_schema.types import Dim, FixedShape, product


def _kept(reduced: Term, x: Term, axis: FixedShape) -> Term:
    return reduced.reshape(1 if at in axis else size for at, size in enumerate(x.shape))


def _sum(step: Back, x: Term, axis: FixedShape, keepdims: bool) -> Parts:
    return [lambda: _kept(step.g, x, axis).broadcast_to(x.shape)]


@in_f32
def _divided(build: Builder, g: Term, count: Dim) -> Term:
    return g / count


def _mean(step: Back, x: Term, axis: FixedShape, keepdims: bool) -> Parts:
    count = product(x.shape[at] for at in axis)
    return [lambda: _kept(_divided(step.build, step.g, count=count), x, axis).broadcast_to(x.shape)]


def _extreme(step: Push, x: Term, axis: FixedShape, keepdims: bool) -> Term:
    is_extreme = x.apply(EQUAL, _kept(step.result, x, axis))
    chosen = step.build(WHERE, is_extreme, step.t, x.like(0))
    total, ties = (
        each.apply(ops.SUM, axis=axis, keepdims=keepdims)
        for each in (chosen, is_extreme.cast(x.dtype))
    )
    return total / ties


def _logsumexp(step: Push, x: Term, axis: FixedShape, keepdims: bool) -> Term:
    weights = (x - _kept(step.result, x, axis)).apply(EXP)
    return (step.t * weights).apply(ops.SUM, axis=axis, keepdims=keepdims)


def _cumsum(step: Back, x: Term, axis: int | None) -> Parts:
    at = axis or 0
    return [
        lambda: (
            step.g.apply(FLIP, axis=at)
            .apply(ops.CUMSUM, axis=at)
            .apply(FLIP, axis=at)
            .reshape(x.shape)
        )
    ]


@in_f32
def _product_of_pairs(build: Builder, x: Term, axis: FixedShape, keepdims: bool) -> Term:
    """Dividing the product by each factor would fail at a zero."""
    for at in axis:
        while isinstance(length := x.shape[at], int) and length > 1:
            half = length // 2
            pairs = x.slice(at, 0, half) * x.slice(at, half, half)
            x = build(CONCAT, pairs, x.slice(at, length - 1, 1), axis=at) if length % 2 else pairs
        if length != 1:
            x = _product_in_turn(build, x, at)
    return x if keepdims else x.apply(SQUEEZE, axis=axis)


def _product_in_turn(build: Builder, x: Term, axis: int) -> Term:
    """A loop, since the number of halvings of a size is not known."""
    rows = x.transpose([axis, *(at for at in range(x.info.rank) if at != axis)])
    ones = x.like(1).broadcast_to(rows.shape[1:])
    [total] = build.loop(
        rows.shape[0], [ones], lambda at, so_far: [so_far * rows.apply(TAKE, at, axis=0)]
    )
    return total.apply(EXPAND_DIMS, axis=axis)


def _sorted_by_indices(build: Builder, x: Term, axis: int, descending: bool) -> Term:
    return x.apply(
        TAKE_ALONG_AXIS, x.apply(ops.ARGSORT, axis=axis, descending=descending), axis=axis
    )


TRANSPOSES: dict[OpDef, Transpose] = {ops.SUM: _sum, ops.MEAN: _mean, ops.CUMSUM: _cumsum}
TANGENTS: dict[OpDef, Tangent] = {ops.MAX: _extreme, ops.MIN: _extreme, ops.LOGSUMEXP: _logsumexp}
SUBSTITUTES: dict[OpDef, Expansion] = {ops.PROD: _product_of_pairs, ops.SORT: _sorted_by_indices}
