"""Ops that make, rearrange or select elements."""

import itertools
from typing import Any

from graphc_schema.composites.terms import Builder, Expansion, Term, counter
from graphc_schema.diagnostics.specs.limits import MAX_SIZE
from graphc_schema.ops import creation, indexing, reductions, shaping
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.devices import IPU_COPY
from graphc_schema.ops.elementwise import CLIP, EQUAL, MINIMUM, REMAINDER
from graphc_schema.ops.indexing import GATHER, SLICE, along
from graphc_schema.ops.shaping import CONCAT
from graphc_schema.types import Dim, DType, FixedShape, Shape, Size, TensorInfo, product
from graphc_schema.types.sizes import interval_of, maximum


def _reshaping(definition: OpDef) -> Expansion:
    return lambda build, x, **attrs: x.reshape(_result(definition, x, **attrs).shape)


def _result(definition: OpDef, *operands: Term, **attrs: Any) -> TensorInfo:
    return definition.infer([term.info for term in operands], attrs)[1][0]


def _stack(build: Builder, *parts: Term, axis: int) -> Term:
    return build(CONCAT, *(part.apply(shaping.EXPAND_DIMS, axis=axis) for part in parts), axis=axis)


def _split(build: Builder, x: Term, parts: int | Shape, axis: int) -> list[Term]:
    sizes = [x.shape[axis] // parts] * parts if isinstance(parts, int) else parts
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def _tile(build: Builder, x: Term, reps: Shape) -> Term:
    if not (result := _result(shaping.TILE, x, reps=reps)).size:
        return x.like(0).broadcast_to(result.shape)
    x = x.reshape((1,) * (len(reps) - x.info.rank) + x.shape)
    for axis, count in enumerate(reps):
        if count != 1:
            shape = x.shape
            outer, inner = product(shape[:axis]), product(shape[axis:])
            x = x.reshape((outer, 1, inner)).broadcast_to((outer, count, inner))
            x = x.reshape((*shape[:axis], count * shape[axis], *shape[axis + 1 :]))
    return x


def _moveaxis(build: Builder, x: Term, **attrs: Any) -> Term:
    return x.apply(shaping.TRANSPOSE, axes=shaping.MOVEAXIS.axes(x.shape, **attrs).result)


def _repeat(build: Builder, x: Term, repeats: Dim, axis: int | None) -> Term:
    if not (result := _result(shaping.REPEAT, x, repeats=repeats, axis=axis)).size:
        return x.like(0).broadcast_to(result.shape)
    cut = x.info.rank if axis is None else axis + 1
    outer, inner = product(x.shape[:cut]), product(x.shape[cut:])
    return x.reshape((outer, 1, inner)).broadcast_to((outer, repeats, inner)).reshape(result.shape)


def _roll(build: Builder, x: Term, shift: Shape, axis: FixedShape | None) -> Term:
    if axis is None:
        return _roll(build, x.reshape([x.info.size]), shift, (0,)).reshape(x.shape)
    for at, places in zip(axis, itertools.cycle(shift)):
        moved = places % maximum(x.shape[at], 1)
        kept = x.shape[at] - moved
        x = build(CONCAT, x.slice(at, kept, moved), x.slice(at, 0, kept), axis=at)
    return x


def _meshgrid(build: Builder, *vectors: Term, indexing: str) -> list[Term]:
    axes = creation.MESHGRID.axes(*(x.shape for x in vectors), indexing=indexing)
    shape = _result(creation.MESHGRID, *vectors, indexing=indexing).shape
    return [
        x.reshape(x.shape[0] if label == own else 1 for label in axes.result).broadcast_to(shape)
        for own, x in enumerate(vectors)
    ]


def _flip(build: Builder, x: Term, axis: Shape) -> Term:
    runs = [(n - 1, n, -1) if at in axis else (0, n, 1) for at, n in enumerate(x.shape)]
    return x.apply(SLICE, pattern=runs)


def _sources(at: Term, length: Dim, mode: str) -> Term:
    """The element of an axis that stands at each position outside it."""
    if mode == "edge":
        return at.apply(CLIP, 0, length - 1)
    if mode == "wrap":
        return at.apply(REMAINDER, maximum(length, 1))
    period = maximum(2 * length - 2 * (mode == "reflect"), 1)
    at = at.apply(REMAINDER, period)
    return at.apply(MINIMUM, period - (mode == "symmetric") - at)


def _extend(build: Builder, x: Term, widths: Widths, mode: str) -> Term:
    def margin(axis: int, start: Dim, width: Dim) -> list[Term]:
        if width == 0:
            return []
        sources = _sources(build(IOTA, length=width) + start, x.shape[axis], mode)
        return [x.apply(indexing.TAKE, sources, axis=axis)]

    for axis, (before, after) in enumerate(widths):
        parts = [*margin(axis, -before, before), x, *margin(axis, x.shape[axis], after)]
        x = build(CONCAT, *parts, axis=axis) if parts[1:] else x
    return x


def _past_diagonal(build: Builder, rows: Dim, columns: Dim, k: Dim) -> Term:
    """How far right of diagonal `k` each element of a matrix lies."""
    if isinstance(k, int):
        below, right = interval_of(rows)[1], interval_of(columns)[1]
        k = max(-min(below, MAX_SIZE) - 1, min(k, right + 1, MAX_SIZE + 1))
    return counter(build, columns, 1, 2) - (counter(build, rows, 0, 2) + k)


def _tril(build: Builder, x: Term, k: Dim) -> Term:
    return x.unless(_past_diagonal(build, x.shape[-2], x.shape[-1], k) > 0, 0)


def _triu(build: Builder, x: Term, k: Dim) -> Term:
    return x.unless(_past_diagonal(build, x.shape[-2], x.shape[-1], k) < 0, 0)


def _eye(build: Builder, n: Dim, m: Dim | None, k: Dim, dtype: DType) -> Term:
    return _past_diagonal(build, n, n if m is None else m, k).apply(EQUAL, 0).cast(dtype)


def _arange(build: Builder, **attrs: Any) -> Term:
    info = _result(creation.ARANGE, **attrs)
    start, step = creation.arange_bounds(attrs["start"], attrs["stop"])[0], attrs["step"]
    counts = build(IOTA, length=info.size)
    if info.dtype.is_float:
        counts = counts.cast(DType.F64)
    else:
        # The elements fit their dtype, so arithmetic that wraps at 64 bits still gives them.
        start, step = (
            x if isinstance(x, Size) else (int(x) + 2**63) % 2**64 - 2**63 for x in (start, step)
        )
    counts = counts if step == 1 else counts * step
    return (counts + start if start else counts).cast(info.dtype)


def _take_along_axis(build: Builder, x: Term, indices: Term, axis: int) -> Term:
    rank = x.info.rank
    positions = [
        indices if index == axis else counter(build, size, index, rank)
        for index, size in enumerate(x.shape)
    ]
    return build(GATHER, x, *positions, pattern=(None,) * rank)


def _one_hot(build: Builder, i: Term, depth: Dim, dtype: DType) -> Term:
    classes = build(IOTA, length=depth)
    # Gathering checks the range, and counts a negative index from the end.
    chosen = classes.apply(indexing.TAKE, i).reshape((*i.shape, 1))
    return chosen.apply(EQUAL, classes).cast(dtype)


def _topk(build: Builder, x: Term, k: Dim, axis: int, largest: bool) -> list[Term]:
    indices = x.apply(reductions.ARGTOPK, k=k, axis=axis, largest=largest)
    return [_take_along_axis(build, x, indices, axis), indices]


EXPANSIONS: dict[OpDef, Expansion] = {
    shaping.SQUEEZE: _reshaping(shaping.SQUEEZE),
    shaping.EXPAND_DIMS: _reshaping(shaping.EXPAND_DIMS),
    shaping.STACK: _stack,
    shaping.SPLIT: _split,
    shaping.TILE: _tile,
    shaping.MOVEAXIS: _moveaxis,
    shaping.MATRIX_TRANSPOSE: lambda build, x: x.mT,
    shaping.REPEAT: _repeat,
    shaping.ROLL: _roll,
    shaping.FLIP: _flip,
    shaping.PADDING: _extend,
    shaping.TRIL: _tril,
    shaping.TRIU: _triu,
    creation.ZEROS: lambda build, shape, dtype: build.scalar(0, dtype).broadcast_to(shape),
    creation.ONES: lambda build, shape, dtype: build.scalar(1, dtype).broadcast_to(shape),
    creation.FULL: lambda build, x, shape, dtype: x.cast(dtype or x.dtype).broadcast_to(shape),
    creation.FULL_LIKE: lambda build, x, value: value.broadcast_to(x.shape),
    creation.MESHGRID: _meshgrid,
    creation.ARANGE: _arange,
    creation.EYE: _eye,
    indexing.TAKE: lambda build, x, i, axis: x.apply(GATHER, i, pattern=along(x.info, axis, None)),
    indexing.TAKE_ALONG_AXIS: _take_along_axis,
    indexing.ONE_HOT: _one_hot,
    reductions.TOPK: _topk,
    # No back end has to move anything: the CPU has one memory, and PopART adds its own copies.
    IPU_COPY: lambda build, x, source, destination: x,
}
