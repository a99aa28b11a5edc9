"""The kernel of a matrix product: tiles of the result stay in registers while `k` runs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.kernels.elements import linear
from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.lines import Lines, counting, function_of
from graphc_runtime.backends.native.kernels.values import Value, buffers_of

# Two fused multiply-adds can start in each cycle, and each takes about five.
_ACCUMULATORS_TO_FILL_THE_PIPELINE = 10
_PANEL_BYTES = 24 << 10
_ROW_BLOCK_BYTES = 160 << 10
_LARGEST_INLINED_COST = 300
_TASKS_FOR_EACH_THREAD = 4


class Tile(NamedTuple):
    rows: int
    vectors: int

    @property
    def splits(self) -> int:
        """A small tile sums every second or fourth product apart, so that they overlap."""
        return max(1, min(4, 8 // (self.rows * self.vectors)))

    @property
    def cycles(self) -> float:
        """For one step of `k`."""
        waiting = _ACCUMULATORS_TO_FILL_THE_PIPELINE / self.splits
        return max(self.rows * self.vectors, self.rows + self.vectors + 1, waiting) / 2


def choose_tile(machine: Machine, rows: int, vectors: int) -> Tile:
    def cycles(tile: Tile) -> tuple[float, int]:
        heights, widths = _cut(rows, tile.rows), _cut(vectors, tile.vectors)
        total = sum(
            m * n * Tile(height, width).cycles for height, m in heights for width, n in widths
        )
        # Each vector of the right operand comes from further away than a number of the left.
        return total * (1 + 0.1 / tile.rows + 0.05 / tile.vectors), -tile.rows

    candidates = itertools.product(range(1, min(rows, 12) + 1), range(1, min(vectors, 8) + 1))
    fitting = (Tile(m, n) for m, n in candidates if m * n + min(m, n) + 1 <= machine.registers)
    return min(fitting, key=cycles)


def _cut(total: int, size: int) -> list[tuple[int, int]]:
    """The sizes of the pieces, each with its count."""
    pieces = (size, total // size), (total % size, 1)
    return [(piece, count) for piece, count in pieces if piece and count]


class TiledProduct:
    """`panels` is the right operand as `[..., panels, k, columns of a tile]`. It and the result
    have their last axis dense, and whole vectors can be read from it."""

    def __init__(
        self, build: Builder, result: Value, left: Value, panels: Value, tile: Tile
    ) -> None:
        self._build, self._tile, self._dtype = build, tile, result.dtype
        self._values = result, left, panels
        self._out, self._left, self._right = (value.load for value in self._values)
        *self._batch, self._rows, self._columns = result.shape
        self._panels, self._depth, self._width = panels.shape[-3:]
        self._lanes = build.machine.vector_bytes // result.dtype.itemsize
        self._kernel = Kernel("matmul", self._out)
        self._kernel.cost = result.size * self._depth // self._lanes + result.size // self._lanes
        self._kernel.is_inlined = build.may_inline and self._kernel.cost <= _LARGEST_INLINED_COST

    def _blocks(self) -> tuple[int, int, int]:
        """The steps of `k`, the rows and the panels that are taken together."""
        itemsize, tile_rows = self._dtype.itemsize, self._tile.rows
        depth = self._depth
        if self._rows > 2 * tile_rows:
            depth = _even_share(depth, max(64, _PANEL_BYTES // (self._width * itemsize)))
        tiles = -(-self._rows // tile_rows)
        tiles_at_once = _even_share(
            tiles, max(1, _ROW_BLOCK_BYTES // (depth * itemsize * tile_rows))
        )
        threads = (
            self._build.machine.threads if self._kernel.cost >= thresholds.LEAST_SHARED_COST else 1
        )
        wanted = -(-threads * _TASKS_FOR_EACH_THREAD * (threads > 1) // math.prod(self._batch))
        groups = -(-wanted // -(-tiles // tiles_at_once))
        if groups > self._panels:
            tiles_at_once = min(tiles_at_once, -(-tiles // -(-wanted // self._panels)))
        return depth, tiles_at_once * tile_rows, max(1, self._panels // max(1, groups))

    def write(self) -> None:
        kernel, lines = self._kernel, self._kernel.lines
        depth, rows, panels = self._blocks()
        counts = [*self._batch, -(-self._rows // rows), -(-self._panels // panels)]
        kernel.tasks = math.prod(counts)
        *batch, row_block, panel_block = (
            f"task / {math.prod(counts[at + 1 :])} % {count}" if count > 1 else "0"
            for at, count in enumerate(counts)
        )
        names = "out", kernel.pointer(self._left), kernel.pointer(self._right)
        with lines.block(counting("task", "first", "last") if kernel.tasks > 1 else ""):
            lines.add(
                f"const i64 top = {row_block} * {rows}, bottom = "
                f"minimum_i64(top + {rows}, {self._rows});",
                f"const i64 start = {panel_block} * {panels}, end = minimum_i64(start "
                f"+ {panels}, {self._panels});",
            )
            starts = [
                f"{name} + {linear(zip(batch, load.strides, strict=False))}".removesuffix(" + 0")
                for name, load in zip(names, (self._out, self._left, self._right), strict=True)
            ]
            with (
                lines.block(counting("k", 0, self._depth, depth)),
                lines.block(counting("panel", "start", "end")),
            ):
                rest = f"minimum_i64({depth}, {self._depth} - k)"
                steps = rest if self._depth % depth else str(depth)
                pieces = _cut(self._columns, self._width)
                for number, (columns, count) in enumerate(pieces):
                    test = "else" if number else f"if (panel < {count})"
                    with lines.block(test) if len(pieces) > 1 else nullcontext():
                        self._rows_of_tiles(columns, starts, steps, depth < self._depth)
        self._build.call(kernel, buffers_of(*self._values))

    def _rows_of_tiles(
        self, columns: int, starts: Sequence[str], steps: str, resumes: bool
    ) -> None:
        lines, height = self._kernel.lines, self._tile.rows
        offsets = (
            linear([("row", self._out.strides[-2]), ("panel", self._width)]),
            linear(zip(("row", "k"), self._left.strides[-2:], strict=True)),
            linear(zip(("panel", "k"), self._right.strides[-3:-1], strict=True)),
        )
        pointers = [f"{start} + {offset}" for start, offset in zip(starts, offsets, strict=True)]
        arguments = ", ".join([*pointers, steps, "k > 0" if resumes else "0"])
        lines.add("i64 row = top;")
        lines.add(
            f"for (; row + {height} <= bottom; row += {height}) "
            f"{self._tile_function(height, columns)}({arguments});"
        )
        if rest := self._rows % height:
            lines.add(f"if (row < bottom) {self._tile_function(rest, columns)}({arguments});")

    def _tile_function(self, rows: int, columns: int) -> str:
        lanes, scalar, kind = self._lanes, str(self._dtype), f"v{self._dtype}"
        tile, lines = Tile(rows, -(-columns // lanes)), Lines()
        splits = tile.splits if self._depth >= 4 * tile.splits else 1
        cells = list(itertools.product(range(rows), range(tile.vectors)))
        for split in range(splits):
            lines.add(f"{kind} {', '.join(f'c{split}_{m}_{n} = {{0}}' for m, n in cells)};")
        lines.add("i64 k = 0;")
        unrolling = "UNROLLED " if self._kernel.is_inlined else "UNROLLED_BY_4 " * (len(cells) > 8)
        with lines.block(f"{unrolling}for (; k + {splits} <= depth; k += {splits})"):
            for split in range(splits):
                self._step(lines, tile, split)
        if splits > 1:
            with lines.block("for (; k < depth; k++)"):
                self._step(lines, tile, 0)
        for m, n in cells:
            sums = [f"c{split}_{m}_{n}" for split in range(splits)]
            total = " + ".join(f"({' + '.join(sums[at : at + 2])})" for at in range(0, splits, 2))
            place = f"out + {m * self._out.strides[-2] + n * lanes}"
            filled = min(lanes, columns - n * lanes)
            load, store, how = "load", "store", ""
            if filled < lanes:
                load, store, how = "gather", "scatter", f", 1, {filled}"
            lines.add(
                f"{store}_{kind}({place}{how}, resumes ? {total} + "
                f"{load}_{kind}({place}{how}) : {total});"
            )
        parameters = (
            f"{scalar} *out, const {scalar} *left, const {scalar} *right, i64 depth, int resumes"
        )
        text = function_of(f"INLINE void @({parameters})", lines.texts)
        return self._build.unit.define(f"tile_{rows}x{columns}", text)

    def _step(self, lines: Lines, tile: Tile, split: int) -> None:
        """The shorter side of the tile is held in registers, and the other passes by."""
        kind, right_step = f"v{self._dtype}", self._right.strides[-2]
        row_stride, left_step = self._left.strides[-2:]
        lefts = [
            f"splat_{kind}(left[{linear([('k', left_step)], m * row_stride + split * left_step)}])"
            for m in range(tile.rows)
        ]
        rights = [
            f"load_{kind}(right + "
            f"{linear([('k', right_step)], n * self._lanes + split * right_step)})"
            for n in range(tile.vectors)
        ]
        holds_right = tile.vectors <= tile.rows
        held = [lines.temporary(kind, text) for text in (rights if holds_right else lefts)]
        for outer, text in enumerate(lefts if holds_right else rights):
            passing = lines.temporary(kind, text)
            for inner, other in enumerate(held):
                cell = f"c{split}_{outer}_{inner}" if holds_right else f"c{split}_{inner}_{outer}"
                lines.add(f"{cell} = fma_{kind}({passing}, {other}, {cell});")


def _even_share(total: int, most: int) -> int:
    return -(-total // -(-total // most))
