"""Derivatives of the ops that move, select or replace elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

from graphc.transforms.rules.cotangents import Addition, Slab, zeros
from graphc.transforms.rules.kinds import (
    Back,
    Parts,
    Transpose,
    summed_to,
)
from graphc_schema.composites.terms import Term
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import NOT_EQUAL
from graphc_schema.ops.indexing import (
    DYNAMIC_SLICE,
    DYNAMIC_UPDATE,
    GATHER,
    SCATTER,
    SCATTER_ADD,
    SLICE,
    TAKE,
    Pattern,
    along,
)
from graphc_schema.ops.reductions import SUM
from graphc_schema.ops.shaping import (
    BROADCAST_TO,
    CONCAT,
    EXPAND_DIMS,
    FLIP,
    PAD,
    RESHAPE,
    SQUEEZE,
    TRANSPOSE,
)
from graphc_schema.types import Dim, FixedShape


def _reshape(step: Back, x: Term, **attrs: object) -> Parts:
    return [lambda: step.g.reshape(x.shape)]


def _transpose(step: Back, x: Term, axes: FixedShape) -> Parts:
    return [lambda: step.g.transpose([axes.index(axis) for axis in range(len(axes))])]


def _concat(step: Back, *parts: Term, axis: int) -> Parts:
    sizes = [part.shape[axis] for part in parts]
    runs = zip(itertools.accumulate(sizes, initial=0), sizes, strict=False)
    return [partial(step.g.slice, axis, *run) for run in runs]


def _pad(step: Back, x: Term, value: Term, widths: Widths) -> Parts:
    box = [(before, size, 1) for (before, _), size in zip(widths, x.shape, strict=True)]
    return [
        lambda: step.g.apply(SLICE, pattern=box),
        lambda: step.g.apply(SCATTER, 0, pattern=box).apply(SUM),
    ]


def _gather(step: Back, x: Term, *indices: Term, pattern: Pattern) -> Parts:
    if not indices:
        return [lambda: Slab(pattern, step.g)]
    return [
        lambda: Addition(lambda total: total.apply(SCATTER_ADD, step.g, *indices, pattern=pattern))
    ]


def _selected(g: Term, indices: Sequence[Term], pattern: Pattern) -> Term:
    return g.apply(GATHER if indices else SLICE, *indices, pattern=pattern)


def _scatter(step: Back, x: Term, value: Term, *indices: Term, pattern: Pattern) -> Parts:
    def by_value() -> Term:
        g = _selected(step.g, indices, pattern)
        if any(index.info.size not in (0, 1) for index in indices):
            # Of several writes to one position, only the last has an effect.
            numbers = step.build(IOTA, length=g.info.size).reshape(g.shape)
            winners = (
                numbers.like(0)
                .broadcast_to(x.shape)
                .apply(SCATTER, numbers, *indices, pattern=pattern)
            )
            g = g.unless(_selected(winners, indices, pattern).apply(NOT_EQUAL, numbers), 0)
        return summed_to(g, value.shape)

    return [lambda: step.g.apply(SCATTER, 0, *indices, pattern=pattern), by_value]


def _scatter_add(step: Back, x: Term, value: Term, *indices: Term, pattern: Pattern) -> Parts:
    return [lambda: step.g, lambda: summed_to(_selected(step.g, indices, pattern), value.shape)]


def _dynamic_slice(step: Back, x: Term, start: Term, size: Dim, axis: int) -> Parts:
    def add_to(total: Term) -> Term:
        window = total.apply(DYNAMIC_SLICE, start, size=size, axis=axis)
        return total.apply(DYNAMIC_UPDATE, window + step.g, start, axis=axis)

    return [lambda: Addition(add_to)]


def _dynamic_update(step: Back, x: Term, update: Term, start: Term, axis: int) -> Parts:
    return [
        lambda: step.g.apply(DYNAMIC_UPDATE, zeros(step.build, update.info), start, axis=axis),
        lambda: step.g.apply(DYNAMIC_SLICE, start, size=update.shape[axis], axis=axis),
    ]


TRANSPOSES: dict[OpDef, Transpose] = {
    **dict.fromkeys((RESHAPE, SQUEEZE, EXPAND_DIMS), _reshape),
    TRANSPOSE: _transpose,
    BROADCAST_TO: lambda step, x, shape: [lambda: summed_to(step.g, x.shape)],
    FLIP: lambda step, x, axis: [lambda: step.g.apply(FLIP, axis=axis)],
    CONCAT: _concat,
    PAD: _pad,
    SLICE: _gather,
    GATHER: _gather,
    TAKE: lambda step, x, i, axis: _gather(step, x, i, pattern=along(x.info, axis, None)),
    SCATTER: _scatter,
    SCATTER_ADD: _scatter_add,
    DYNAMIC_SLICE: _dynamic_slice,
    DYNAMIC_UPDATE: _dynamic_update,
}
