"""The kernel of a matrix product, which cuts it into blocks for the caches, and into tiles."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emitters.products.tile_functions import (
    Strides,
    Tile,
    TileFunction,
)
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    Measure,
    amount,
    choose,
    count_of_pieces,
    least,
    likely,
    most,
    pieces,
    possibly,
    times,
)
from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.strips import CACHE_LINE
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_runtime.backends.native.straight.steps import Store, product_as_sum
from graphc_schema.types import Dim, Size

_PANEL_BYTES = 24 << 10
_ROW_BLOCK_BYTES = 160 << 10
_LEAST_BYTES_TO_FETCH = 128 << 10
_LARGEST_INLINED_COST = 300
_TASKS_FOR_EACH_THREAD = 4
# Most heights divide it, so no tile is chosen for what it happens to leave over.
_MANY_ROWS = 360


def choose_tile(machine: Machine, height: Dim, vectors: int, strip: int) -> Tile:
    """For rows of that many `vectors`, which lie in strips of some of them."""
    rows = height if isinstance(height, int) else max(1, min(height.interval[1], _MANY_ROWS))

    def cycles(tile: Tile) -> tuple[float, int]:
        heights, widths = _cut(rows, tile.rows), _cut(vectors, tile.vectors)
        whole = sum(
            m * n * Tile(height, width).cycles for height, m in heights for width, n in widths
        )
        # Each vector of the right operand comes from further away than a number of the left.
        return whole * (1 + 0.1 / tile.rows + 0.05 / tile.vectors), -tile.rows

    candidates = itertools.product(range(1, min(rows, 12) + 1), range(1, min(vectors, 8) + 1))
    fitting = (Tile(m, n) for m, n in candidates if m * n + min(m, n) + 1 <= machine.registers)
    even = (
        x
        for x in fitting
        if x.vectors == vectors or not max(x.vectors, strip) % min(x.vectors, strip)
    )
    return min(even, key=cycles)


def _cut(whole: int, size: int) -> list[tuple[int, int]]:
    """The sizes of the pieces, each with its count."""
    counts = (size, whole // size), (whole % size, 1)
    return [(piece, count) for piece, count in counts if piece and count]


def _halves(size: int) -> list[int]:
    """The powers of two below it, from which any rest can be made."""
    return [1 << power for power in reversed(range((size - 1).bit_length()))]


class TiledProduct:
    """`panels` is the right operand as `[..., panels, k, columns of a tile]`, or in strips. It and
    the result have their last axis dense. Unless its columns are open, whole vectors can be read
    from it."""

    _kernel: Kernel
    """The one that is being written."""

    def __init__(
        self,
        build: Builder,
        result: Value,
        left: Value,
        panels: Value,
        tile: Tile,
        step: str | None,
    ) -> None:
        self._step = step
        self._build, self._tile, self._dtype = build, tile, result.dtype
        self._values = result, left, panels
        self._out, self._left, self._right = (value.load for value in self._values)
        *self._batch, self._rows, self._columns = result.shape
        self._lanes = build.machine.lanes(result.dtype.itemsize)
        self._width, self._strip = tile.vectors * self._lanes, likely(panels.shape[-1])
        self._panels, self._depth = count_of_pieces(self._columns, self._width), panels.shape[-2]
        in_strips = self._strip * result.dtype.itemsize == CACHE_LINE and build.machine.vector_bytes
        is_far = likely(panels.size) * result.dtype.itemsize >= _LEAST_BYTES_TO_FETCH
        self._fetches = bool(in_strips) and is_far
        size = times(result.shape)
        self._cost = size * amount(self._depth) // self._lanes + size // self._lanes

    def _blocks(self) -> tuple[Amount, Amount, Amount]:
        """The steps of `k`, the rows and the panels that are taken together."""
        itemsize, tile_rows = self._dtype.itemsize, self._tile.rows
        depth, panels = amount(self._depth), amount(self._panels)
        in_cache = _even_share(depth, max(64, _PANEL_BYTES // (self._width * itemsize)))
        few = (8 if self._fetches else 2) * tile_rows
        depth = choose(amount(self._rows) > few, in_cache, depth)
        tiles = pieces(self._rows, tile_rows)
        at_once = _even_share(tiles, most(1, _ROW_BLOCK_BYTES // (depth * itemsize * tile_rows)))
        threads = self._build.machine.threads
        is_shared = least(threads > 1, self._cost >= thresholds.LEAST_SHARED_COST)
        wanted = pieces(choose(is_shared, threads * _TASKS_FOR_EACH_THREAD, 1), times(self._batch))
        groups = pieces(wanted, pieces(tiles, at_once))
        fewer = least(at_once, pieces(tiles, pieces(wanted, panels)))
        at_once = choose(groups > panels, fewer, at_once)
        return depth, at_once * tile_rows, most(1, panels // groups)

    def write(self) -> None:
        """Where a run finds the product small, cutting it into blocks would take as long as it."""
        is_small = isinstance(self._cost, Measure) and self._cost < thresholds.LEAST_BLOCKED_COST
        self._build.branch(is_small, self._write_whole, self._write_in_blocks)

    def _write_whole(self) -> None:
        kernel = self._kernel = Kernel("small_matmul", self._out, self._build.names)
        kernel.cost, lines, spell = self._cost, kernel.lines, kernel.count
        batch = [f"i{at}" for at in range(len(self._batch))]
        with ExitStack() as loops:
            for variable, size in zip(batch, self._batch, strict=True):
                loops.enter_context(lines.block(counting(variable, 0, spell(size))))
            lines.add(f"const i64 top = 0, bottom = {spell(self._rows)}, k = 0;")
            with lines.block(counting("panel", 0, spell(self._panels))):
                self._panel(self._starts(batch), f"{spell(self._depth)}, 0")
        self._build.call(kernel, buffers_of(*self._values))

    def _starts(self, batch: Sequence[str]) -> list[str]:
        """Of the result and the operands, at one position of the batch."""
        kernel, loads = self._kernel, (self._out, self._left, self._right)
        names = "out", kernel.pointer(self._left), kernel.pointer(self._right)
        offsets = (kernel.linear(zip(batch, load.strides, strict=False)) for load in loads)
        return [
            f"{name} + {at}".removesuffix(" + 0") for name, at in zip(names, offsets, strict=True)
        ]

    def _write_in_blocks(self) -> None:
        kernel = self._kernel = Kernel("matmul", self._out, self._build.names)
        kernel.cost, lines, spell = self._cost, kernel.lines, kernel.count
        is_small = isinstance(self._cost, int) and self._cost <= _LARGEST_INLINED_COST
        kernel.is_inlined = self._build.may_inline and is_small
        depth, rows, panels = self._blocks()
        counts = [*map(amount, self._batch), pieces(self._rows, rows), pieces(self._panels, panels)]
        kernel.tasks = times(counts)
        *batch, row_block, panel_block = kernel.places_of_task(counts)
        starts = self._starts(batch)
        with lines.block(counting("task", "first", "last") if kernel.tasks != 1 else ""):
            lines.add(
                f"const i64 top = {row_block} * {spell(rows)}, bottom = "
                f"minimum_i64(top + {spell(rows)}, {spell(self._rows)});",
                f"const i64 start = {panel_block} * {spell(panels)}, end = minimum_i64(start "
                f"+ {spell(panels)}, {spell(self._panels)});",
            )
            with (
                lines.block(counting("k", 0, spell(self._depth), spell(depth))),
                lines.block(counting("panel", "start", "end")),
            ):
                is_even = isinstance(depth, int) and not self._depth % depth
                rest = f"minimum_i64({spell(depth)}, {spell(self._depth)} - k)"
                resumes = "k > 0" if possibly(depth < amount(self._depth)) else "0"
                self._panel(starts, f"{spell(depth) if is_even else rest}, {resumes}")
        self._build.call(kernel, buffers_of(*self._values))
        if isinstance(self._cost, int) and not self._step:
            self._build.describe(self._steps)

    def _steps(self) -> Iterator[Store]:
        result, left, panels = self._values
        columns, last = likely(self._columns), result.rank - 1
        for number, start in enumerate(range(0, columns, self._strip)):
            count = min(self._strip, columns - start)
            right = panels.picked(last - 1, number).sliced(last, 0, count)
            yield product_as_sum(result.sliced(last, start, count), left, right)

    def _panel(self, starts: Sequence[str], steps: str) -> None:
        lines, width, lanes = self._kernel.lines, self._width, self._lanes
        if isinstance(self._columns, int):
            widths = _cut(self._columns, width)
            for number, (columns, count) in enumerate(widths):
                test = "else" if number else f"if (panel < {count})"
                with lines.block(test) if len(widths) > 1 else nullcontext():
                    self._rows_of_tiles(columns, starts, steps)
            return
        lines.add(f"const i64 columns = {self._kernel.count(self._columns)} - panel * {width};")
        with lines.block(f"if (columns >= {width})"):
            self._rows_of_tiles(width, starts, steps)
            lines.add("continue;")
        if not self._columns % width:
            return
        lines.add("i64 column = 0;")
        moved = [f"{starts[0]} + column", starts[1], f"{starts[2]} + column"]
        for vectors in _halves(self._tile.vectors) or [1]:
            whole, step = (vectors - 1) * lanes, vectors * lanes
            with lines.block(f"for (; column + {whole} < columns; column += {step})"):
                lines.add(f"const i64 lanes = minimum_i64(columns - column - {whole}, {lanes});")
                self._rows_of_tiles(step, moved, steps, is_ragged=True)

    def _rows_of_tiles(
        self, columns: int, starts: Sequence[str], steps: str, *, is_ragged: bool = False
    ) -> None:
        """The last vector of a ragged tile has `lanes` elements."""
        lines, linear, height = self._kernel.lines, self._kernel.linear, self._tile.rows
        offsets = (
            linear([("row", self._out.strides[-2]), ("panel", self._width)]),
            linear(zip(("row", "k"), self._left.strides[-2:], strict=True)),
            linear([*self._place_of_panel(), ("k", self._right.strides[-2])]),
        )
        pointers = [f"{start} + {offset}" for start, offset in zip(starts, offsets, strict=True)]
        tile = partial(self._tile_call, [*pointers, steps], columns, is_ragged)
        lines.add("i64 row = top;")
        lines.add(f"for (; row + {height} <= bottom; row += {height}) {tile(height)};")
        if isinstance(self._rows, Size):
            for rows in _halves(height):
                lines.add(f"if (row + {rows} <= bottom) {tile(rows)}, row += {rows};")
        elif rest := self._rows % height:
            lines.add(f"if (row < bottom) {tile(rest)};")

    def _place_of_panel(self) -> list[tuple[str, Dim]]:
        stride, width, strip = self._right.strides[-3], self._width, self._strip
        if width >= strip or self._panels == 1:
            return [("panel", stride * (width // strip))]
        return [(f"panel / {strip // width}", stride), (f"panel % {strip // width}", width)]

    def _tile_call(self, arguments: Sequence[str], columns: int, is_ragged: bool, rows: int) -> str:
        is_open = isinstance(self._cost, Measure)
        is_edge = is_ragged or rows < self._tile.rows or columns < self._width
        own = self._out.strides[-2], *self._left.strides[-2:], self._right.strides[-2]
        strides: list[int | str] = []
        for name, stride in zip(Strides._fields, own, strict=True):
            # Open shapes have many edges, which all products share if they take any strides.
            if isinstance(stride, Size) or (is_open and is_edge and stride != 1):
                arguments = [*arguments, self._kernel.count(stride)]
                strides.append(name)
            else:
                strides.append(stride)
        tile = Tile(rows, -(-columns // self._lanes))
        is_long = not is_edge if is_open else rows * tile.vectors > 8
        function = TileFunction(
            tile,
            self._dtype,
            self._lanes,
            filled=None if is_ragged else columns - (tile.vectors - 1) * self._lanes,
            strides=Strides(*strides),
            splits=tile.splits if likely(self._depth) >= 4 * tile.splits else 1,
            unrolling="UNROLLED " if self._kernel.is_inlined else "UNROLLED_BY_4 " * is_long,
            is_inlined=not is_open,
            strips=(self._strip, likely(self._right.strides[-3]))
            if columns > self._strip
            else None,
            step=self._step,
            fetches=self._fetches,
        )
        name = self._build.unit.define(f"tile_{rows}x{columns}", function.text)
        extras = ["lanes"] * is_ragged + [self._ahead()] * self._fetches
        return f"{name}({', '.join([*arguments, *extras])})"

    def _ahead(self) -> str:
        """Each tile of a panel fetches one strip of the next, so memory works meanwhile."""
        count, strip = max(1, self._width // self._strip), likely(self._right.strides[-3])
        return f"({count} + row / {self._tile.rows} % {count}) * {strip * self._dtype.itemsize}"


def _even_share(whole: Amount, largest: Amount) -> Amount:
    return pieces(whole, pieces(whole, largest))
