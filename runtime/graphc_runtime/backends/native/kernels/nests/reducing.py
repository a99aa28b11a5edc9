"""Writes the loops that reduce a formula."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import cast

from graphc_runtime import thresholds
from graphc_runtime.backends.native.kernels.amounts import (
    amount,
    least,
    possibly,
    times,
)
from graphc_runtime.backends.native.kernels.elements import bare
from graphc_runtime.backends.native.kernels.formulas import formula_for
from graphc_runtime.backends.native.kernels.lanes import vector_template
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.nest_plans import (
    Reduction,
)
from graphc_runtime.backends.native.kernels.nests.loops import ACCUMULATORS, Nest, Piece
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
)
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, MAXIMUM, MULTIPLY
from graphc_schema.types import DType, Number
from graphc_schema.types.sizes import interval_of

_LONGEST_UNBANDED_ROW = 512
_ROWS_OF_A_BAND = 8


def neutral(combine: OpDef, dtype: DType) -> Number:
    """Adding -0.0 changes nothing at all, so the C compiler can leave it out."""
    if combine in (ADD, MULTIPLY):
        return 1 if combine is MULTIPLY else -0.0 if dtype.is_float else 0
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.bounds
    return low if combine is MAXIMUM else high


class Reducing(Nest):
    def write(self) -> None:
        axis, reduction = self._plan.vector_axis, self._reduction
        with self._loops(other for other in self._kept if other != axis):
            if axis is not None and self._reduced == [axis]:
                self._read_uniform(axis)
            if reduction.gives_position:
                self._find_position(reduction)
            elif axis is None:
                self._outputs([Piece(0, 1)])
            elif axis in self._reduced and reduction.is_running:
                self._run_across_lanes(axis)
            elif axis in self._reduced:
                self._reduce_across_lanes(axis)
            elif self._is_in_bands:
                self._reduce_in_bands(axis)
            else:
                self._vector_loop(axis, ACCUMULATORS, self._outputs, may_repeat=True)

    def _outputs(self, parts: Sequence[Piece]) -> None:
        """Each lane is an element of the result."""
        target, is_running = self._plan.target, self._reduction.is_running
        totals = self._accumulators(len(parts))
        if self._is_in_bands:
            with self._lines.block("if (band)"):
                self._resume(totals, parts)
        with self._loops(self._reduced):
            for total, piece in zip(totals, parts, strict=True):
                self._accumulate(total, piece, masked=False)
                if is_running:
                    self._at(piece).store(target, total)
        for total, piece in zip(() if is_running else totals, parts, strict=False):
            self._at(piece).store(target, total)

    @cached_property
    def _is_in_bands(self) -> bool:
        """Whether going down all the rows for a few columns would outrun the cache."""
        axis = self._plan.vector_axis
        if axis is None or axis in self._reduced or len(self._reduced) != 1:
            return False
        row, rows = amount(self._shape[axis]) * self._plan.width, self._shape[self._reduced[0]]
        is_large = least(
            row > _LONGEST_UNBANDED_ROW, times([row, rows]) > thresholds.LEAST_BANDED_BYTES
        )
        return possibly(is_large) and not self._kernel.is_inlined

    def _reduce_in_bands(self, axis: int) -> None:
        """A few rows at a time are read from end to end, and added in the same order."""
        [rows] = self._reduced
        with self._lines.block(counting("band", 0, self._size(rows), _ROWS_OF_A_BAND)):
            self._lines.add(
                f"const i64 end = minimum_i64(band + {_ROWS_OF_A_BAND}, {self._size(rows)});"
            )
            self._ranges[rows] = "band", "end"
            self._vector_loop(axis, ACCUMULATORS, self._outputs)

    def _resume(self, totals: Sequence[str], parts: Sequence[Piece]) -> None:
        [rows], target = self._reduced, self._plan.target
        self._variables[rows], variable = "(band - 1)", self._variables[rows]
        for total, piece in zip(totals, parts, strict=True):
            self._lines.add(f"{total} = {self._at(piece, [target]).value(target)};")
        self._variables[rows] = variable

    def _run_across_lanes(self, axis: int) -> None:
        [total] = self._accumulators(1)

        def run(parts: Sequence[Piece]) -> None:
            for at in map(self._at, parts):
                own = self._lines.temporary(
                    self._kind, f"running_{self._kind}({at.value(self._node)})"
                )
                at.store(self._plan.target, self._combined(total, own))
                last = f"splat_{self._kind}({own}[{self._lanes - 1}])"
                self._lines.add(f"{total} = {self._combined(total, last)};")

        self._vector_loop(axis, 1, run)

    def _reduce_across_lanes(self, axis: int) -> None:
        count = min(ACCUMULATORS, max(1, interval_of(self._shape[axis])[1] // (2 * self._lanes)))
        totals = self._accumulators(count)

        def accumulate(parts: Sequence[Piece]) -> None:
            for total, piece in zip(totals, parts, strict=False):
                self._accumulate(total, piece, masked=piece[1:] != (self._lanes, 0))

        with self._loops(other for other in self._reduced if other != axis):
            self._vector_loop(axis, count, accumulate, may_repeat=True)
        while len(totals) > 1:
            one, other, *rest = totals
            self._lines.add(f"{one} = {self._combined(one, other)};")
            totals = [*rest, one]
        [total], distance = totals, self._lanes
        while distance := distance // 2:
            self._lines.add(
                f"{total} = {self._combined(total, f'swapped_{self._kind}({total}, {distance})')};"
            )
        self._at(None).store(
            self._plan.target, f"{total}[0]" + " & 1" * (self._node.dtype is DType.BOOL)
        )

    @property
    def _reduction(self) -> Reduction:
        return cast(Reduction, self._plan.reduction)

    def _neutral(self) -> str:
        dtype = self._node.dtype
        number = Literal(dtype, neutral(self._reduction.combine, dtype))
        return self._at(Piece(0, self._lanes)).value(number)

    def _accumulators(self, count: int) -> list[str]:
        return [
            self._lines.temporary(self._kind, self._neutral(), constant=False) for _ in range(count)
        ]

    def _combined(self, one: str, other: str) -> str:
        node = Apply(self._reduction.combine, self._node.dtype, (self._node, self._node))
        vector = self._plan.width and vector_template(node, self._plan.width)
        template = vector or formula_for(node).scalar
        return bare(template.format(one, other, T=self._kind, M=self._kind))

    def _accumulate(self, total: str, piece: Piece, *, masked: bool) -> None:
        at, node = self._at(piece), self._node
        if self._reduction.is_fused and self._plan.width and isinstance(node, Apply) and not masked:
            x, y = map(at.value, node.operands)
            self._lines.add(f"{total} = fma_{self._kind}({x}, {y}, {total});")
            return
        text = at.value(node)
        if masked:
            mask = f"vi{8 * self._plan.width}"
            bound = f">= {piece.repeats}" if piece.repeats else f"< {piece.lanes}"
            if isinstance(piece.lanes, str):
                bound = f"< ({mask[1:]}){piece.lanes}"
            counts = f"({mask})(lane_numbers_{mask}() {bound})"
            text = f"select_{self._kind}({counts}, {text}, {self._neutral()})"
        # A maximum tests its first operand for NaN, which need not wait for the total.
        self._lines.add(f"{total} = {self._combined(text, total)};")

    def _find_position(self, reduction: Reduction) -> None:
        """The first of equal elements wins, and so does the first NaN."""
        [best] = self._accumulators(1)
        self._lines.add("i64 position = 0;")
        for axis in self._reduced:
            with self._loops([axis]):
                value = self._lines.temporary(self._kind, self._at(None).scalar(self._node))
                loses = f"{value} {'<=' if reduction.combine is MAXIMUM else '>='} {best}"
                self._lines.add(
                    f"if (!({loses}) & ({best} == {best})) {best} = {value}, position = i{axis};"
                )
        self._at(None).store(self._plan.target, "position")
