"""Matrix products: by tiles where the result has rows of some length, and else as a reduction."""

from __future__ import annotations

from functools import partial

from numpy.lib.stride_tricks import as_strided

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emitters.products.tiles import TiledProduct, choose_tile
from graphc_runtime.backends.native.emitters.reductions import reduce_into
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
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.elementwise import ADD, MULTIPLY
from graphc_schema.types import Array, Shape, Size
from graphc_schema.types.arrays import info_of
from graphc_schema.types.sizes import is_sized

_MOST_PRODUCTS_OF_A_SMALL_MATRIX = 512
_MOST_PRODUCTS_IN_PLAIN_LOOPS = 4096
_LEAST_COLUMNS = 4
_SHORTEST_DOT_PRODUCT = 128
_LEAST_ROWS_TO_PACK = 24
_MOST_BYTES_IN_PLACE = 16 << 10
_MOST_BYTES_IN_STRIPS = 96 << 20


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
        reduce_products(build, target, x, build.dense(column))

    build.branch(is_column, by_dots, partial(_multiply_matrices, build, result, x, y))


def _multiply_matrices(build: Builder, result: Value, x: Value, y: Value) -> None:
    is_tiled = _suits_tiles(build, x, y)

    def unless_empty() -> None:
        build.branch(
            has_elements([*result.shape, x.shape[-1]]),
            lambda: by_tiles(build, result, x, y, strips_of(build, y), is_tiled),
            partial(build.store, result, Value.filled(0, result.dtype)),
        )

    build.branch(is_tiled, unless_empty, partial(reduce_products, build, result, x, y))


def by_tiles(
    build: Builder,
    result: Value,
    x: Value,
    y: Value,
    strips: Value | None,
    is_chosen: Amount = True,
    step: str | None = None,
) -> None:
    """With `strips`, only the shape of `y` counts. `step` is as a `TileFunction` takes it."""
    *batch, rows, columns = result.shape
    lanes = build.machine.lanes(result.dtype.itemsize)
    vectors = max(1, likely(pieces(columns, lanes)))
    tile = choose_tile(
        build.machine, rows, vectors, likely(strips.shape[-1]) // lanes if strips else 1
    )
    width = tile.vectors * lanes
    shape = (*y.shape[:-2], count_of_pieces(columns, width), y.shape[-2], width)

    def write(panels: Value) -> None:
        left = build.viewable(x).broadcast((*batch, *x.shape[-2:]))
        right = panels.broadcast((*batch, *panels.shape[-3:]))
        TiledProduct(build, result, left, right, tile, step).write()

    if not build.machine.vector_bytes:
        write(strips or _in_panels(y if _has_whole_rows(y, lanes) else build.dense(y), shape))
    elif panels := strips or _packed_before_a_loop(build, y, shape, is_chosen):
        write(panels)
    else:
        is_large = times([*y.shape[-2:], y.dtype.itemsize]) > _MOST_BYTES_IN_PLACE
        build.branch(
            not _has_whole_rows(y, lanes) or least(is_large, amount(rows) >= _LEAST_ROWS_TO_PACK),
            lambda: write(_packed(build, y, shape)),
            lambda: write(_in_panels(y, shape)),
        )


def constant_array(value: Value) -> Array | None:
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


def is_packed_once(build: Builder, y: Value) -> bool:
    return constant_array(y) is not None or build.outermost_loop_around(y) is not None


def is_kept_in_strips(build: Builder, y: Value) -> bool:
    """Strips hold a constant a second time, so only so many get them. Without vectors, the zeros
    that fill up a small constant's strips would be all waste."""
    if (array := constant_array(y)) is None or y in build.unit.packed:
        return array is not None
    held = sum(likely(x.size) * x.dtype.itemsize for x in build.unit.packed.values())
    if not build.unit.host.is_standalone and held + array.nbytes > _MOST_BYTES_IN_STRIPS:
        return False
    return bool(build.machine.vector_bytes or array.nbytes > _MOST_BYTES_IN_PLACE)


def _suits_tiles(build: Builder, x: Value, y: Value) -> Amount:
    (rows, depth), columns = x.shape[-2:], y.shape[-1]
    lanes = build.machine.lanes(x.dtype.itemsize)
    if not x.dtype.is_float or surely(amount(columns) < _LEAST_COLUMNS) or depth == 1:
        return False
    has_dense_columns = y.view is not None and y.view.strides[-2] == 1
    suits = amount(depth) < _SHORTEST_DOT_PRODUCT if rows == 1 and has_dense_columns else True
    if not possibly(suits) or is_kept_in_strips(build, y):
        return suits
    if not build.machine.vector_bytes:
        is_large = likely(times([rows, depth, columns])) > _MOST_PRODUCTS_IN_PLAIN_LOOPS
        return is_large and _has_whole_rows(y, lanes)
    if is_packed_once(build, y) or _has_whole_rows(y, lanes):
        return suits
    return least(amount(rows) > 2, times([rows, depth, columns]) > _MOST_PRODUCTS_OF_A_SMALL_MATRIX)


def _has_whole_rows(y: Value, lanes: int) -> bool:
    """Tiles read the end of a row of open length with care."""
    columns = y.shape[-1]
    is_whole = isinstance(columns, Size) or not columns % lanes
    return y.view is not None and y.view.strides[-1] == 1 and is_whole


def reduce_products(build: Builder, result: Value, x: Value, y: Value) -> None:
    *batch, rows, columns = result.shape
    shape = (*batch, rows, x.shape[-1], columns)
    left = build.broadcast(build.reshaped(x, (*x.shape, 1)), shape)
    right = build.broadcast(build.reshaped(y, (*y.shape[:-2], 1, *y.shape[-2:])), shape)
    reduction = Reduction(ADD, [len(shape) - 2], is_fused=x.dtype.is_float)
    target = build.reshaped(result, (*batch, rows, 1, columns))
    reduce_into(build, target, applied(MULTIPLY, x.dtype, left, right), reduction)


def strips_of(build: Builder, y: Value, packing: str = "matrices") -> Value | None:
    if (array := constant_array(y)) is None or not is_kept_in_strips(build, y):
        return None
    if (key := y if packing == "matrices" else (y, packing)) not in build.unit.packed:
        hint, packed = f"{y.buffer.name.rpartition('_')[0]}_strips", in_strips(array, packing)
        strips = build.unit.packed[key] = build.unit.constant(packed, info_of(packed).dtype, hint)
        if strips.view:
            strips.buffer.packed_from = array, packing
    return build.viewable(build.unit.packed[key])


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
