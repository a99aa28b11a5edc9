"""One tile of a matrix product, which stays in registers while `k` runs."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from graphc_runtime.backends.native.kernels.lines import Lines, function_of
from graphc_schema.types import DType

# Two fused multiply-adds can start in each cycle, and each takes about five.
_ACCUMULATORS_TO_FILL_THE_PIPELINE = 10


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


class Strides(NamedTuple):
    """Each is a number, or the name of a parameter."""

    out_row: int | str
    left_row: int | str
    left_step: int | str
    right_step: int | str


class TileFunction(NamedTuple):
    """The last vector of each row has `filled` elements, and if that is None, as many as the
    parameter `lanes` says."""

    tile: Tile
    dtype: DType
    lanes: int
    filled: int | None
    strides: Strides
    splits: int
    unrolling: str
    is_inlined: bool
    strips: tuple[int, int] | None = None
    """If a row of the right operand is in pieces: their length, and the distance between them."""
    step: str | None = None
    """If the operands are words of narrow numbers, the function that adds their products."""
    fetches: bool = False
    """Whether each step asks early for the right operand's bytes that lie `ahead` of its own."""

    def _column(self, vector: int) -> int:
        if not self.strips:
            return vector * self.lanes
        strip, column = divmod(vector * self.lanes, self.strips[0])
        return strip * self.strips[1] + column

    @property
    def _factors(self) -> DType:
        return DType.I32 if self.step else self.dtype

    @property
    def text(self) -> str:
        """Its definition, in which `@` stands for its name."""
        lines, splits, scalar = Lines(), self.splits, self.dtype
        cells = list(itertools.product(range(self.tile.rows), range(self.tile.vectors)))
        for split in range(splits):
            lines.add(f"v{scalar} {', '.join(f'c{split}_{m}_{n} = {{0}}' for m, n in cells)};")
        lines.add("i64 k = 0;")
        with lines.block(f"{self.unrolling}for (; k + {splits} <= depth; k += {splits})"):
            for split in range(splits):
                self._step(lines, split)
        if splits > 1:
            with lines.block("for (; k < depth; k++)"):
                self._step(lines, 0)
        lines.add(*itertools.starmap(self._store, cells))
        counts = [*self.strides, "lanes" if self.filled is None else self.filled]
        counts += ["ahead"] * self.fetches
        parameters = [
            f"{scalar} *out, const {self._factors} *left, const {self._factors} *right",
            "i64 depth, int resumes",
            *(f"i64 {name}" for name in counts if isinstance(name, str)),
        ]
        kind = "INLINE" if self.is_inlined else "KERNEL"
        return function_of(f"{kind} void @({', '.join(parameters)})", lines.texts)

    def _step(self, lines: Lines, split: int) -> None:
        """The shorter side of the tile is held in registers, and the other passes by."""
        kind, tile, (_, row, left, right) = f"v{self._factors}", self.tile, self.strides
        lefts = [
            f"splat_{kind}(left[{_index(('k', left), (split, left), (m, row))}])"
            for m in range(tile.rows)
        ]
        places = [
            f"right + {_index(('k', right), (split, right), (self._column(n), 1))}"
            for n in range(tile.vectors)
        ]
        rights = [f"load_{kind}({place})" for place in places]
        if self.fetches:
            lines.add(f"__builtin_prefetch((void *)((uintptr_t)({places[0]}) + ahead), 0, 2);")
        if self.filled is None:
            rights[-1] = f"load_some_{kind}({places[-1]}, lanes)"
        holds_right = tile.vectors <= tile.rows
        held = [lines.temporary(kind, text) for text in (rights if holds_right else lefts)]
        for outer, text in enumerate(lefts if holds_right else rights):
            passing = lines.temporary(kind, text)
            for inner, other in enumerate(held):
                cell = f"c{split}_{outer}_{inner}" if holds_right else f"c{split}_{inner}_{outer}"
                factors = f"{passing}, {other}" if holds_right else f"{other}, {passing}"
                lines.add(f"{cell} = {self.step or f'fma_{kind}'}({factors}, {cell});")

    def _store(self, m: int, n: int) -> str:
        kind, sums = f"v{self.dtype}", [f"c{split}_{m}_{n}" for split in range(self.splits)]
        total = " + ".join(f"({' + '.join(sums[at : at + 2])})" for at in range(0, self.splits, 2))
        place = f"out + {_index((m, self.strides.out_row), (n, self.lanes))}"
        filled = self.filled if n == self.tile.vectors - 1 else self.lanes
        load, store = "load", "store"
        if filled is None:
            load, store, place = "load_some", "store_some", f"{place}, lanes"
        elif filled < self.lanes:
            load, store, place = "gather", "scatter", f"{place}, 1, {filled}"
        return f"{store}_{kind}({place}, resumes ? {total} + {load}_{kind}({place}) : {total});"


def _index(*terms: tuple[int | str, int | str]) -> str:
    """The sum of some products."""
    parts, constant = [], 0
    for count, stride in terms:
        if isinstance(count, int) and isinstance(stride, int):
            constant += count * stride
        elif count and stride:
            parts.append(" * ".join(str(factor) for factor in (count, stride) if factor != 1))
    return " + ".join([*parts, str(constant)] if constant or not parts else parts)
