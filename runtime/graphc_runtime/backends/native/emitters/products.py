"""Matrix products: by tiles where the result has rows of some length, and else as a reduction."""

from __future__ import annotations

from functools import partial

from numpy.lib.stride_tricks import as_strided

from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emitters.reductions import reduce_into
from graphc_runtime.backends.native.emitters.tiles import TiledProduct, choose_tile
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    count_of_pieces,
    has_elements,
    least,
    likely,
    pieces,
    possibly,
    surely,
    times,
)
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.strips import in_strips
from graphc_runtime.backends.native.kernels.values import Value, applied, broadcast_shapes
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, MULTIPLY
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.shaping import TRANSPOSE
from graphc_schema.types import Array, Shape, Size, product
from graphc_schema.types.sizes import is_sized

_MOST_PRODUCTS_OF_A_SMALL_MATRIX = 512
_MOST_PRODUCTS_IN_PLAIN_LOOPS = 4096
_LEAST_COLUMNS = 4
_SHORTEST_DOT_PRODUCT = 128
_LEAST_ROWS_TO_PACK = 24
_LEAST_ROWS_TO_TRANSPOSE = 16
_MOST_BYTES_IN_PLACE = 16 << 10


def _matmul(build: Builder, x: Value, y: Value) -> Value:
    if not x.size:
        return Value.filled(0, x.dtype, build.result.shape)
    x = x if x.rank > 1 else build.reshaped(x, (1, x.size))
    y = y if y.rank > 1 else build.reshaped(y, (y.size, 1))
    if y.shape[-1] == 1:
        x, y = _swapped(y), _swapped(x)
    if product(y.shape[:-2]) == 1 and x.rank > 2:
        rows = (product(x.shape[:-1]), x.shape[-1])
        x, y = build.reshaped(x, rows), build.reshaped(y, y.shape[-2:])
    if _is_wanted_transposed(build) and not _is_packed_once(build, y):
        result = build.allocate(x.dtype, build.result.shape[::-1])
        multiply(build, result, _swapped(y), _swapped(x))
        return _swapped(result)
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    result = build.allocate(x.dtype, (*batch, x.shape[-2], y.shape[-1]))
    multiply(build, result, x, y)
    return build.reshaped(result, build.result.shape)


def _is_wanted_transposed(build: Builder) -> bool:
    """As the gradient of a weight in `x @ w.T` is. Its readers are then spared a stride."""
    readers, shape = build.op.output.consumers, build.result.shape
    return (
        all(operand.info.rank == 2 for operand in build.op.operands)
        and likely(shape[0]) >= _LEAST_ROWS_TO_TRANSPOSE
        and shape[1] != 1
        and bool(readers)
        and all(op.definition is TRANSPOSE and op.attrs["axes"] == (1, 0) for op in readers)
    )


def _swapped(x: Value) -> Value:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2])


def multiply(build: Builder, result: Value, x: Value, y: Value) -> None:
    """Stores `x @ y` in a view whose last axis is dense."""
    columns, is_column = result.shape[-1], amount(False)
    if isinstance(columns, Size) and x.shape[-2] != 1:
        is_column = least(
            columns, amount(columns) < 2, amount(x.shape[-1]) >= _SHORTEST_DOT_PRODUCT
        )

    def by_dots() -> None:
        """Tiles would fill one lane of each vector."""
        target, column = (value.sliced(value.rank - 1, 0, 1) for value in (result, y))
        _reduce_products(build, target, x, build.dense(column))

    build.branch(is_column, by_dots, partial(_multiply_matrices, build, result, x, y))


def _multiply_matrices(build: Builder, result: Value, x: Value, y: Value) -> None:
    is_tiled = _suits_tiles(build, x, y)

    def by_tiles() -> None:
        build.branch(
            has_elements([*result.shape, x.shape[-1]]),
            partial(_by_tiles, build, result, x, y, is_tiled),
            partial(build.store, result, Value.filled(0, result.dtype)),
        )

    build.branch(is_tiled, by_tiles, partial(_reduce_products, build, result, x, y))


def _by_tiles(build: Builder, result: Value, x: Value, y: Value, is_chosen: Amount) -> None:
    *batch, rows, columns = result.shape
    lanes, strips = build.machine.lanes(result.dtype.itemsize), _strips_of(build, y)
    vectors = max(1, likely(pieces(columns, lanes)))
    tile = choose_tile(
        build.machine, rows, vectors, likely(strips.shape[-1]) // lanes if strips else 1
    )
    width = tile.vectors * lanes
    shape = (*y.shape[:-2], count_of_pieces(columns, width), y.shape[-2], width)

    def write(panels: Value) -> None:
        left = build.viewable(x).broadcast((*batch, *x.shape[-2:]))
        right = panels.broadcast((*batch, *panels.shape[-3:]))
        TiledProduct(build, result, left, right, tile).write()

    if not build.machine.vector_bytes:
        write(strips or _in_panels(y, shape))
    elif panels := strips or _packed_before_a_loop(build, y, shape, is_chosen):
        write(panels)
    else:
        is_large = times([*y.shape[-2:], y.dtype.itemsize]) > _MOST_BYTES_IN_PLACE
        build.branch(
            not _has_whole_rows(y, lanes) or least(is_large, amount(rows) >= _LEAST_ROWS_TO_PACK),
            lambda: write(_packed(build, y, shape)),
            lambda: write(_in_panels(y, shape)),
        )


def _constant_array(value: Value) -> Array | None:
    load = value.view
    if not load or not load.buffer or load.buffer.array is None or load.shifts:
        return None
    if is_sized([value.shape, load.strides]):
        return None
    array = load.buffer.array
    # The buffer starts at the array's first element, and the view may start before or after it.
    first = as_strided(array, (2,), (load.offset * array.itemsize,))[1:]
    strides = [likely(stride) * array.itemsize for stride in load.strides]
    return as_strided(first, [likely(size) for size in value.shape], strides)


def _is_packed_once(build: Builder, y: Value) -> bool:
    return _constant_array(y) is not None or build.outermost_loop_around(y) is not None


def _is_kept_in_strips(build: Builder, y: Value) -> bool:
    """Without vectors, the zeros that fill up a small constant's strips would be all waste."""
    array = _constant_array(y)
    return array is not None and bool(
        build.machine.vector_bytes or array.nbytes > _MOST_BYTES_IN_PLACE
    )


def _suits_tiles(build: Builder, x: Value, y: Value) -> Amount:
    (rows, depth), columns = x.shape[-2:], y.shape[-1]
    lanes = build.machine.lanes(x.dtype.itemsize)
    if not x.dtype.is_float or surely(amount(columns) < _LEAST_COLUMNS) or depth == 1:
        return False
    has_dense_columns = y.view is not None and y.view.strides[-2] == 1
    suits = amount(depth) < _SHORTEST_DOT_PRODUCT if rows == 1 and has_dense_columns else True
    if not possibly(suits) or _is_kept_in_strips(build, y):
        return suits
    if not build.machine.vector_bytes:
        is_large = likely(times([rows, depth, columns])) > _MOST_PRODUCTS_IN_PLAIN_LOOPS
        return is_large and _has_whole_rows(y, lanes)
    if _is_packed_once(build, y) or _has_whole_rows(y, lanes):
        return suits
    return least(amount(rows) > 2, times([rows, depth, columns]) > _MOST_PRODUCTS_OF_A_SMALL_MATRIX)


def _has_whole_rows(y: Value, lanes: int) -> bool:
    """Tiles read the end of a row of open length with care."""
    columns = y.shape[-1]
    is_whole = isinstance(columns, Size) or not columns % lanes
    return y.view is not None and y.view.strides[-1] == 1 and is_whole


def _reduce_products(build: Builder, result: Value, x: Value, y: Value) -> None:
    *batch, rows, columns = result.shape
    shape = (*batch, rows, x.shape[-1], columns)
    left = build.broadcast(build.reshaped(x, (*x.shape, 1)), shape)
    right = build.broadcast(build.reshaped(y, (*y.shape[:-2], 1, *y.shape[-2:])), shape)
    reduction = Reduction(ADD, [len(shape) - 2], is_fused=x.dtype.is_float)
    target = build.reshaped(result, (*batch, rows, 1, columns))
    reduce_into(build, target, applied(MULTIPLY, x.dtype, left, right), reduction)


def _strips_of(build: Builder, y: Value) -> Value | None:
    if (array := _constant_array(y)) is None or not _is_kept_in_strips(build, y):
        return None
    if y not in build.unit.packed:
        hint = f"{y.buffer.name.rpartition('_')[0]}_strips"
        strips = build.unit.packed[y] = build.unit.constant(in_strips(array), y.dtype, hint)
        if strips.view:
            strips.buffer.packed_from = array
    return build.viewable(build.unit.packed[y])


def _packed_before_a_loop(
    build: Builder, y: Value, shape: Shape, is_needed: Amount
) -> Value | None:
    """`y` as `[..., panels, k, width]`. Each panel is dense, which pays if it is read often."""
    if not (loop := build.outermost_loop_around(y)):
        return None
    if (place := (y, shape, loop, surely(is_needed))) not in build.hoisted:
        with build.inside(build.blocks[loop.depth - 1]):
            build.hoisted[place] = _packed(build, y, shape, is_needed)
    return build.hoisted[place]


def _in_panels(y: Value, shape: Shape) -> Value:
    last = y.rank - 1
    batch = [(axis, 1) for axis in range(y.rank - 2)]
    return y.remapped(shape, [*batch, (last, shape[-1]), (last - 1, 1), (last, 1)])


def _packed(build: Builder, y: Value, shape: Shape, is_needed: Amount = True) -> Value:
    *batch, _, depth, width = shape
    full, rest, axis = y.shape[-1] // width, y.shape[-1] % width, len(batch)
    panels = build.allocate(y.dtype, shape, "packed")
    panels.buffer.condition = is_needed

    def fill() -> None:
        build.store(panels.sliced(axis, 0, full), _in_panels(y, (*batch, full, depth, width)))
        if rest:
            last = panels.picked(axis, full)
            if isinstance(y.shape[-1], int):
                build.store(last, Value.filled(0, y.dtype))
            build.store(last.sliced(axis + 1, 0, rest), y.sliced(axis + 1, full * width, rest))

    build.branch(is_needed, fill)
    return panels


EMITTERS: dict[OpDef, Emitter] = {MATMUL: in_f32(_matmul)}
