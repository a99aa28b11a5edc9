"""Ops that combine the elements along axes."""

from __future__ import annotations

import math
from functools import partial

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.nests import neutral
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, MAXIMUM, MINIMUM, MULTIPLY
from graphc_schema.types import DType, Shape


def reduced(build: Builder, x: Value, reduction: Reduction) -> Value:
    """Keeps the reduced axes, with size 1. A long reduction is done in blocks, whose results are
    then reduced: that bounds the rounding error, and gives threads something to share."""
    combine, axes, dtype = reduction.combine, reduction.axes, x.dtype
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    length = math.prod(x.shape[axis] for axis in axes)
    if length <= 1:
        return x if length else Value.filled(neutral(combine, dtype) + 0, dtype, shape)
    if length <= thresholds.LONGEST_REDUCED_RUN:
        result = build.allocate(dtype, shape)
        build.store(result, x, reduction)
        return result
    axis = min(at for at in axes if x.shape[at] > 1)
    rows = max(1, thresholds.REDUCED_BLOCK * x.shape[axis] // length)
    blocks, rest = divmod(x.shape[axis], rows)
    moves = [(axis, rows), *((at, 1) for at in range(x.rank))]
    parts = x.remapped((blocks, *x.sliced(axis, 0, rows).shape), moves)
    partial_results = reduced(build, parts, reduction._replace(axes=[at + 1 for at in axes]))
    result = reduced(build, partial_results, Reduction(combine, [0])).picked(0, 0)
    if not rest:
        return result
    return build.apply(
        combine, dtype, result, reduced(build, x.sliced(axis, blocks * rows, rest), reduction)
    )


def reduce_into(build: Builder, target: Value, x: Value, reduction: Reduction) -> None:
    if 1 < math.prod(x.shape[axis] for axis in reduction.axes) <= thresholds.LONGEST_REDUCED_RUN:
        build.store(target, x, reduction)
    else:
        build.store(target, reduced(build, x, reduction))


def _accumulated(build: Builder, x: Value) -> Value:
    return build.cast(x, DType.F32 if build.result.dtype.is_half else build.result.dtype)


def _reduce(combine: OpDef, build: Builder, x: Value, axis: Shape, keepdims: bool) -> Value:
    result = reduced(build, _accumulated(build, x), Reduction(combine, axis))
    return build.cast(build.reshaped(result, build.result.shape), build.result.dtype)


def _along(build: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    return (build.reshaped(x, (x.size,)), 0) if axis is None else (x, axis)


def _position(combine: OpDef, build: Builder, x: Value, axis: int | None, keepdims: bool) -> Value:
    x, axis = _along(build, build.computed(x), axis)
    result = build.allocate(DType.I64, x.sliced(axis, 0, 1).shape)
    build.store(result, x, Reduction(combine, [axis], gives_position=True))
    return build.reshaped(result, build.result.shape)


def _cumsum(build: Builder, x: Value, axis: int | None) -> Value:
    x, axis = _along(build, _accumulated(build, x), axis)
    result = build.allocate(x.dtype, x.shape)
    build.store(result, x, Reduction(ADD, [axis], is_running=True))
    return build.cast(result, build.result.dtype)


EMITTERS: dict[OpDef, Emitter] = {
    ops.SUM: partial(_reduce, ADD),
    ops.PROD: partial(_reduce, MULTIPLY),
    ops.MAX: partial(_reduce, MAXIMUM),
    ops.MIN: partial(_reduce, MINIMUM),
    ops.ANY_OF: partial(_reduce, MAXIMUM),
    ops.ALL_OF: partial(_reduce, MINIMUM),
    ops.ARGMAX: partial(_position, MAXIMUM),
    ops.ARGMIN: partial(_position, MINIMUM),
    ops.CUMSUM: _cumsum,
}
