"""Ops that combine the elements along axes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.emit.regions import store_apart
from graphc_runtime.backends.native.kernels.amounts import (
    Measure,
    amount,
    count_of_pieces,
    has_elements,
    possibly,
    surely,
)
from graphc_runtime.backends.native.kernels.nest_plans import (
    Reduction,
    formula_cost,
    order_in_memory,
)
from graphc_runtime.backends.native.kernels.nests import neutral
from graphc_runtime.backends.native.kernels.values import Value, applied, is_long
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    ADD,
    CAST,
    EQUAL,
    ISNAN,
    LOGICAL_OR,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    WHERE,
)
from graphc_schema.types import Dim, DType, Shape, Size, product
from graphc_schema.types.sizes import opaque

_LANES_OF_A_SUM = 16
_CHEAP_FORMULA = 5
_MOST_SEARCHED_IN_TURN = 24


def _on_this_machine(build: Builder, length: int) -> int:
    """Without lanes, a sum takes that many more steps, each of which rounds."""
    return length if build.machine.vector_bytes else max(length // _LANES_OF_A_SUM, 2)


def reduced(build: Builder, x: Value, reduction: Reduction) -> Value:
    """Keeps the reduced axes, with size 1."""
    shape, length = _kept(x, reduction), _length(x, reduction)
    if not is_long(length):
        return x if length else _of_nothing(reduction, x.dtype, shape)
    if isinstance(length, int) and length > _on_this_machine(build, thresholds.LONGEST_REDUCED_RUN):
        return _in_blocks(build, x, reduction)
    order = order_in_memory(build.machine, x)
    result = build.allocate(x.dtype, tuple(shape[axis] for axis in order)).transposed_back(order)
    reduce_into(build, result, x, reduction)
    return result


def reduce_into(build: Builder, target: Value, x: Value, reduction: Reduction) -> None:
    if not is_long(length := _length(x, reduction)):
        build.store(target, reduced(build, x, reduction))
        return
    is_in_blocks = amount(length) > _on_this_machine(build, thresholds.LONGEST_REDUCED_RUN)

    def write() -> None:
        build.branch(
            is_in_blocks,
            lambda: build.store(target, _in_blocks(build, x, reduction)),
            partial(_at_once, build, target, x, reduction),
        )

    if isinstance(is_in_blocks, Measure):
        store_apart(build, target, write)
        build.record(target, x, reduction, reduce_into)
    else:
        write()


def _length(x: Value, reduction: Reduction) -> Dim:
    return product(x.shape[axis] for axis in reduction.axes)


def _kept(x: Value, reduction: Reduction) -> Shape:
    return tuple(1 if axis in reduction.axes else size for axis, size in enumerate(x.shape))


def _of_nothing(reduction: Reduction, dtype: DType, shape: Shape = ()) -> Value:
    return Value.filled(neutral(reduction.combine, dtype) + 0, dtype, shape)


def _at_once(build: Builder, target: Value, x: Value, reduction: Reduction) -> None:
    count = len(build.block.statements)
    has_terms = has_elements(x.shape[axis] for axis in reduction.axes)
    build.branch(
        has_terms,
        partial(build.store, target, x, reduction),
        partial(build.store, target, _of_nothing(reduction, x.dtype)),
    )
    if isinstance(has_terms, Measure) and len(build.block.statements) == count + 1:
        build.record(target, x, reduction, _at_once)


def _in_blocks(build: Builder, x: Value, reduction: Reduction) -> Value:
    """A long reduction is done in blocks, whose results are then reduced: that bounds the rounding
    error, and gives threads something to share."""
    combine, axes, dtype = reduction.combine, reduction.axes, x.dtype
    axis = min(at for at in axes if is_long(x.shape[at]))
    inner = reduction._replace(axes=[at for at in axes if at != axis])
    if isinstance(row := _length(x, inner), Size):
        return _row_by_row(build, x, axis, inner)
    rows = max(1, _on_this_machine(build, thresholds.REDUCED_BLOCK) // row)
    length = opaque(x.shape[axis])
    blocks, rest = length // rows, length % rows
    moves = [(axis, rows), *((at, 1) for at in range(x.rank))]
    parts = x.remapped((blocks, *x.sliced(axis, 0, rows).shape), moves)
    of_each_part, last = (
        reduction._replace(axes=[at + 1 for at in axes]),
        x.sliced(axis, blocks * rows, rest),
    )
    if isinstance(blocks, Size):
        # They are few enough to be reduced at once, for any tensor that memory can hold.
        shape = _kept(x, reduction)
        results = build.allocate(dtype, (count_of_pieces(length, rows), *shape))
        reduce_into(build, results.sliced(0, 0, blocks), parts, of_each_part)
        build.store(results.picked(0, blocks), last, reduction)
        is_widened = (combine, dtype) == (ADD, DType.F32) and not build.machine.vector_bytes
        result = build.allocate(DType.F64 if is_widened else dtype, (1, *shape))
        build.store(result, build.cast(results, result.dtype), Reduction(combine, [0]))
        return build.cast(result.picked(0, 0), dtype)
    result = reduced(build, reduced(build, parts, of_each_part), Reduction(combine, [0])).picked(
        0, 0
    )
    if not rest:
        return result
    return build.apply(combine, dtype, result, reduced(build, last, reduction))


def _row_by_row(build: Builder, x: Value, axis: int, inner: Reduction) -> Value:
    """Where only a run knows the length of a row, rows cannot be grouped into blocks, unless they
    follow each other in memory."""
    shape = list(_kept(x, inner))
    shape[axis] *= _length(x, inner)
    is_adjacent = not any(map(is_long, shape[axis + 1 : max(inner.axes)]))
    if is_adjacent and (joined := x.reshaped(tuple(shape))):
        return _in_blocks(build, joined, inner._replace(axes=[axis]))
    return reduced(build, reduced(build, x, inner), Reduction(inner.combine, [axis]))


def _accumulated(build: Builder, x: Value) -> Value:
    return build.cast(x, DType.F32 if build.result.dtype.is_half else build.result.dtype)


def _reduce(combine: OpDef, build: Builder, x: Value, axis: Sequence[int], keepdims: bool) -> Value:
    result = reduced(build, _accumulated(build, x), Reduction(combine, axis))
    return build.cast(build.reshaped(result, build.result.shape), build.result.dtype)


def _along(build: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    return (build.reshaped(x, (x.size,)), 0) if axis is None else (x, axis)


def _position(combine: OpDef, build: Builder, x: Value, axis: int | None, keepdims: bool) -> Value:
    is_cheap = formula_cost(x.node) <= _CHEAP_FORMULA
    x, axis = _along(build, x if is_cheap else build.computed(x), axis)
    if build.machine.vector_bytes and possibly(amount(x.size) > _MOST_SEARCHED_IN_TURN):
        x = build.cast(x, DType.F32) if x.dtype.is_half else x
        result = _first_like(build, x, reduced(build, x, Reduction(combine, [axis])), axis)
    else:
        result = build.allocate(DType.I64, x.sliced(axis, 0, 1).shape)
        build.store(result, x, Reduction(combine, [axis], gives_position=True))
    return build.reshaped(result, build.result.shape)


def _first_like(build: Builder, x: Value, best: Value, axis: int) -> Value:
    """The position of the first element that equals `best`, or else is NaN as that then is."""
    is_hit = applied(EQUAL, DType.BOOL, x, build.broadcast(best, x.shape))
    if x.dtype.is_float:
        is_hit = applied(LOGICAL_OR, DType.BOOL, is_hit, applied(ISNAN, DType.BOOL, x))
    length = x.shape[axis]
    is_narrow = x.dtype.itemsize < 8 and surely(amount(length) <= DType.I32.bounds[1])
    dtype, moves = DType.I32 if is_narrow else DType.I64, [(None, 1)] * x.rank
    positions = Value.of(None, (length,)).remapped(
        x.shape, [*moves[:axis], (0, 1), *moves[axis + 1 :]]
    )
    positions = applied(CAST, dtype, positions) if is_narrow else positions
    hits = applied(WHERE, dtype, is_hit, positions, Value.filled(dtype.bounds[1], dtype))
    return build.cast(reduced(build, hits, Reduction(MINIMUM, [axis])), DType.I64)


def _cumsum(build: Builder, x: Value, axis: int | None) -> Value:
    x, axis = _along(build, _accumulated(build, x), axis)
    if x.dtype.is_float and formula_cost(x.node) > _CHEAP_FORMULA:
        # Floats are added one by one, in numpy's order. Their formula can still use vectors.
        x = build.computed(x)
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
