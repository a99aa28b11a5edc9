"""Ops that search a sequence, run along it, or fill one between two numbers."""

from collections.abc import Sequence
from functools import partial

from graphc_schema.composites.terms import Builder, Expansion, Term, counter, in_f32
from graphc_schema.ops import creation, indexing, reductions
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    EQUAL,
    ISFINITE,
    ISNAN,
    MAXIMUM,
    MINIMUM,
    REMAINDER,
    RIGHT_SHIFT,
)
from graphc_schema.ops.indexing import SEARCHSORTED, TAKE
from graphc_schema.ops.reductions import ARGSORT
from graphc_schema.ops.shaping import CONCAT, MOVEAXIS
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import maximum


def _precedes(x: Term, y: Term) -> Term:
    """In the order of `sort`, where NaN is last."""
    return ~((x >= y) | x.apply(ISNAN)) if x.dtype.is_float else x < y


def _searchsorted(build: Builder, a: Term, v: Term, side: str) -> Term:
    """The answer lies from `low` to `low + width`. Each step halves the width, which is the same
    for all the values."""

    def narrowed(low: Term, half: Term | int) -> Term:
        middle = a.apply(TAKE, low + (half - 1))
        is_beyond = _precedes(middle, v) if side == "left" else ~_precedes(v, middle)
        return low.unless(is_beyond, low + half)

    def step(trip: Term, low: Term, width: Term) -> Sequence[Term]:
        rest = width.apply(RIGHT_SHIFT, 1)
        return narrowed(low, width - rest), rest

    low, [width] = build.scalar(0, DType.I64).broadcast_to(v.shape), a.shape
    if isinstance(width, Size):
        return build.loop(None, [low, low.like(width)], step, lambda low, width: width > 0)[0]
    while width:
        low, width = narrowed(low, width - width // 2), width // 2
    return low


def _periodic(build: Builder, xp: Term, fp: Term, period: float) -> tuple[Term, Term]:
    """The points within one period, between their neighbours from the next periods."""
    xp = xp.apply(REMAINDER, period)
    order = xp.apply(ARGSORT)

    def closed(points: Term, shift: float) -> Term:
        points = points.apply(TAKE, order)
        first, last = (points.slice(0, at, 1) for at in (0, points.shape[0] - 1))
        return build(CONCAT, last - shift, points, first + shift)

    return closed(xp, period), closed(fp, 0)


@in_f32
def _interp(
    build: Builder,
    x: Term,
    xp: Term,
    fp: Term,
    left: Term | None,
    right: Term | None,
    period: float | None,
) -> Term:
    if period:
        x, left, right = x.apply(REMAINDER, period), None, None
        xp, fp = _periodic(build, xp, fp, period)
    last = xp.shape[0] - 1
    count = build(SEARCHSORTED, xp, x, side="right")
    # The line starts at the last point that `x` has reached, so that it is exact at each.
    reached = (count - 1).apply(MAXIMUM, 0)
    end = (reached + 1).apply(MINIMUM, last)
    begin = (end - 1).apply(MAXIMUM, 0)
    x_at, f_at = partial(xp.apply, TAKE), partial(fp.apply, TAKE)
    is_below, is_above = count < 1, x > xp.slice(0, last, 1).reshape(())
    offset = (x - x_at(reached)).unless(is_below | is_above, 0)
    run, start = x_at(end) - x_at(begin), f_at(reached)
    y = (f_at(end) - f_at(begin)) / run.unless(run.apply(EQUAL, 0), 1) * offset + start
    # Beside an infinite value, the line is infinite up to the next point.
    unbounded = (f_at(begin) + f_at(end)).unless(offset.apply(EQUAL, 0), start)
    y = y.unless(y.apply(ISNAN) & ~offset.apply(ISNAN), unbounded)
    y = y.unless(is_below, left) if left else y
    return y.unless(is_above, right) if right else y


@in_f32
def _linspace(build: Builder, start: Term, stop: Term, num: Dim, endpoint: bool) -> Term:
    distance, steps = stop - start, maximum(num - 1 if endpoint else num, 1)
    index = counter(build, num, 0, distance.info.rank + 1)
    count = index.cast(start.dtype)
    y = count * (distance / steps) + start
    if start.dtype is DType.F32:
        # Dividing last rounds just once for short bounds, so that a grid in tenths has the tenths.
        closer = (count * distance + start * steps) / steps
        y = y.unless(closer.apply(ISFINITE) & (index > 0) & ~distance.apply(EQUAL, 0), closer)
    return y.unless(index >= steps, stop) if endpoint else y


def _cumprod(build: Builder, x: Term, axis: int | None) -> Term:
    """One factor after another, as the product of a later stretch could overflow."""
    result = reductions.CUMPROD.infer([x.info], {"axis": axis})[1][0]
    rows = x.reshape(result.shape).apply(MOVEAXIS, source=axis or 0, destination=0)
    rows = rows.cast(DType.F32 if x.dtype.is_half else result.dtype)
    if not result.size:
        return x.reshape(result.shape).cast(result.dtype)
    ones = rows.like(1).broadcast_to(rows.shape[1:])
    _, products = build.loop(
        rows.shape[0], [ones], lambda at, so_far: [so_far * rows.apply(TAKE, at)] * 2
    )
    return products.apply(MOVEAXIS, source=0, destination=axis or 0).cast(result.dtype)


@in_f32
def _diff(build: Builder, x: Term, n: int, axis: int) -> Term:
    for _ in range(n):
        length = maximum(x.shape[axis] - 1, 0)
        x = x.slice(axis, 1, length) - x.slice(axis, 0, length)
    return x


EXPANSIONS: dict[OpDef, Expansion] = {
    SEARCHSORTED: _searchsorted,
    indexing.INTERP: _interp,
    creation.LINSPACE: _linspace,
    reductions.CUMPROD: _cumprod,
    reductions.DIFF: _diff,
}
