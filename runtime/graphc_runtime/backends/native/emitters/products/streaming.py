"""Products that read their weights where they lie, and as narrow as they are.

A few rows multiply each weight as it passes. For more, a thread widens one slab of the weights at a
time, which stays in its cache.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import for_each_length, repeated, shared
from graphc_runtime.backends.native.emit.routines import Routines
from graphc_runtime.backends.native.emitters.elementwise import copied_as
from graphc_runtime.backends.native.emitters.products.matrices import (
    by_tiles,
    constant_array,
    is_kept_in_strips,
    multiply,
    reduce_products,
)
from graphc_runtime.backends.native.emitters.reductions import reduce_into
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    count_of_pieces,
    likely,
    possibly,
    times,
)
from graphc_runtime.backends.native.kernels.buffers import stored_type
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Value,
    applied,
    buffers_of,
    loads_in,
    operands_of,
)
from graphc_schema.ops.elementwise import ADD, BITCAST, BITWISE_OR, CAST, RIGHT_SHIFT
from graphc_schema.types import Dim, DType, Size

Slab: TypeAlias = Callable[[Value, int], Value]
"""Cuts the slab at hand out of a value, along an axis."""

FILES = ("products/weights.h",)
_MOST_PASSING_ROWS = 2
_LEAST_WEIGHTS = 4096
_SLAB_BYTES = 192 << 10
# A whole number of tiles, of the usual heights and widths.
_SLAB_STEP = 48
# As many as the prefetcher follows.
_ROWS_AT_ONCE = 16


def uncast(x: Value) -> Value:
    is_cast = isinstance(node := x.node, Apply) and node.definition is CAST
    return Value(operands_of(node)[0], x.shape) if is_cast else x


def _weights(y: Value) -> Load | None:
    """The load that a formula has one element of for each of its own."""
    full = (x for x in loads_in(y.node) if x.buffer and not x.lookup and 1 in x.strides)
    return next((x for x in full if all(x.strides)), None)


def is_streamed(build: Builder, y: Value) -> bool:
    if y.rank != 2 or likely(y.size) < _LEAST_WEIGHTS or not (weights := _weights(y)):
        return False
    if not all(load.buffer and not load.lookup for load in loads_in(y.node)):
        return False
    if constant_array(y) is not None:
        return not is_kept_in_strips(build, y)
    return y.dtype.is_float and weights.dtype.itemsize <= 2


def stream(build: Builder, result: Value, x: Value, y: Value) -> None:
    """Stores `x @ y`, for matrices. `x` is dense, and stays `bf16` if it `may_pair` with `y`."""
    has_dense_columns = (weights := _weights(y)) and weights.strides[0] == 1

    def row_by_row() -> None:
        write = _by_dots if has_dense_columns else _by_rows_of_weights
        wide = build.dense(build.cast(x, result.dtype))
        with repeated(build, x.shape[0], "row") as (row, _):
            write(build, result.sliced(0, row, 1), wide.sliced(0, row, 1), y)

    def in_tiles() -> None:
        is_paired = x.dtype is DType.BF16
        left = _rows_in_pairs(build, x) if is_paired else x
        if not has_dense_columns:
            _by_columns_of_weights(build, result, left, _columns_in_pairs(y) if is_paired else y)
        elif is_paired:
            rows = uncast(y).transposed([1, 0])
            by_slabs(build, result, left, lambda slab: _rows_in_pairs(build, slab(rows, 0)))
        else:
            by_slabs(build, result, left, lambda slab: slab(y, 1).transposed([1, 0]))

    build.branch(amount(x.shape[0]) <= _MOST_PASSING_ROWS, row_by_row, in_tiles)


def may_pair(build: Builder, x: Value, y: Value) -> bool:
    """Whether one instruction can take two neighbours along the summed axis."""
    are_bf16 = uncast(x).dtype is uncast(y).dtype is DType.BF16 and x.dtype is DType.F32
    return build.machine.has_bf16_products and are_bf16 and x.shape[1] % 2 == 0


def _rows_in_pairs(build: Builder, x: Value) -> Value:
    return copied_as(build, x, DType.I32, (x.shape[0], x.shape[1] // 2))


def _columns_in_pairs(y: Value) -> Value:
    """Of a matrix that has been widened."""
    low, high = (applied(BITCAST, DType.U32, y.sliced(0, at, y.shape[0] // 2, 2)) for at in (0, 1))
    low = applied(RIGHT_SHIFT, DType.U32, low, Value.filled(16, DType.U32))
    return applied(CAST, DType.I32, applied(BITWISE_OR, DType.U32, low, high))


def _multiply(build: Builder, result: Value, x: Value, y: Value) -> None:
    if x.dtype is result.dtype:
        multiply(build, result, x, y)
    else:
        step = Routines(build.unit, FILES, result.dtype, {}).define("add_pair_products")
        by_tiles(build, result, x, y, None, step=step)


def _by_dots(build: Builder, result: Value, x: Value, y: Value) -> None:
    stored, (depth, columns), lanes = uncast(y), y.shape, build.machine.lanes(x.dtype.itemsize)
    is_plain = stored.view and stored.dtype.is_float and x.dtype is DType.F32 and lanes > 1
    if not is_plain or isinstance(depth, Size) or isinstance(columns, Size) or depth % (2 * lanes):
        reduce_products(build, result, x, y)
        return
    words = {
        "DEPTH": depth,
        "STORED": stored_type(stored.dtype),
        "LOAD_FLOATS": f"load_v{stored.dtype}",
    }
    dots = Routines(build.unit, FILES, x.dtype, words).define("float_dots")
    kernel, apart = Kernel("dots", result.load, build.names), columns // 4
    kernel.tasks, kernel.cost = max(apart, 2), 2 * depth * columns // lanes
    step = kernel.count(stored.load.strides[1])
    operands = f"out + at, {kernel.pointer(x.load)}, {kernel.pointer(stored.load)} + at * {step}"
    kernel.lines.add(
        counting("at", "first", f"minimum_i64(last, {apart})"),
        f"    {dots}({operands}, {step}, {apart}, 4);",
        f"if (!first) {counting('at', 4 * apart, columns)} {dots}({operands}, {step}, 0, 1);",
    )
    build.call(kernel, buffers_of(result, x, y))


def in_slabs(
    build: Builder, whole: Dim, length: int, cost: Amount, write: Callable[[Slab], None]
) -> None:
    count = count_of_pieces(whole, length)
    if build.machine.threads > 1 and possibly(cost >= thresholds.LEAST_SHARED_COST):
        loop = shared(build, Value.counting(count), amount(count), "slab")
    else:
        loop = repeated(build, count, "slab")
    with loop as (index, _):

        def write_one(own: Dim) -> None:
            write(lambda x, axis: x.sliced(axis, index, own, scale=length))

        for_each_length(build, index, whole, length, write_one)


def _slab_length(build: Builder, x: Value, whole: Dim) -> int:
    """Small enough that each thread gets a few."""
    fitting = _SLAB_BYTES // (likely(x.shape[1]) * x.dtype.itemsize)
    share = likely(whole) // (2 * build.machine.threads)
    lengths = range(max(1, min(fitting, share) // _SLAB_STEP) * _SLAB_STEP, 0, -_SLAB_STEP)
    # What is left over needs code of its own.
    return next((length for length in lengths if not likely(whole) % length), lengths[0])


def by_slabs(build: Builder, result: Value, x: Value, rows_of: Callable[[Slab], Value]) -> None:
    """For weights with a dense row for each column of the result. They are the left operand of the
    transposed product, so that none of them has to be transposed."""

    def write(slab: Slab) -> None:
        target = slab(result, 1).transposed([1, 0])
        turned = build.allocate(result.dtype, target.shape, "turned")
        _multiply(build, turned, build.viewable(rows_of(slab)), x.transposed([1, 0]))
        build.store(target, turned)

    columns = result.shape[1]
    in_slabs(build, columns, _slab_length(build, x, columns), _cost(build, x, columns), write)


def _cost(build: Builder, x: Value, columns: Dim) -> Amount:
    return times([*x.shape, columns]) // build.machine.lanes(x.dtype.itemsize)


def _by_columns_of_weights(build: Builder, result: Value, x: Value, y: Value) -> None:
    def write(slab: Slab) -> None:
        _multiply(build, slab(result, 1), x, slab(y, 1))

    columns = result.shape[1]
    in_slabs(build, columns, _slab_length(build, x, columns), _cost(build, x, columns), write)


def _by_rows_of_weights(build: Builder, result: Value, x: Value, y: Value) -> None:
    """Going down a column would leave the memory's stream at every step, so a few rows are summed
    at a time, and then those sums."""
    depth = x.shape[1]
    whole, rest = depth // _ROWS_AT_ONCE, depth % _ROWS_AT_ONCE
    sums = build.allocate(x.dtype, (count_of_pieces(depth, _ROWS_AT_ONCE), *result.shape), "sums")
    left = x.remapped((whole, x.shape[0], _ROWS_AT_ONCE), [(1, _ROWS_AT_ONCE), (0, 1), (1, 1)])
    right = y.remapped((whole, _ROWS_AT_ONCE, y.shape[1]), [(0, _ROWS_AT_ONCE), (0, 1), (1, 1)])
    reduce_products(build, sums.sliced(0, 0, whole), left, right)
    if rest:
        start = whole * _ROWS_AT_ONCE
        ends = x.sliced(1, start, rest), y.sliced(0, start, rest)
        build.branch(amount(rest), lambda: reduce_products(build, sums.picked(0, whole), *ends))
    reduce_into(build, result.broadcast((1, *result.shape)), sums, Reduction(ADD, [0]))
