"""Writes the loops that store a formula."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import cast

from graphc_runtime.backends.native.kernels.amounts import (
    likely,
)
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.nest_plans import (
    formula_cost,
    loads_across,
)
from graphc_runtime.backends.native.kernels.nests.loops import CHEAP_STEP, Nest, Piece
from graphc_runtime.backends.native.kernels.values import (
    Load,
)
from graphc_runtime.backends.native.kernels.vectors import Vectors

_LEAST_ALIGNED_VECTORS = 12


class Storing(Nest):
    def write(self) -> None:
        axis, (across, loads) = self._plan.vector_axis, loads_across(self._plan, self._lanes)
        if axis is not None and across is not None:
            self._store_in_squares(axis, across, loads)
            return
        with self._loops(other for other in self._kept if other != axis):
            if axis is None:
                self._outputs([Piece(0, 1)])
            elif self._interleaved is not None:
                self._vector_loop(axis, 1, partial(self._store_interleaved, self._interleaved))
            else:
                self._store_row(axis)

    def _store_row(self, axis: int) -> None:
        self._read_uniform(axis)
        if self._is_worth_aligning(axis):
            self._store_aligned(axis)
        elif self._may_overlap(axis) and axis != self._shared_axis:
            self._store_with_overlap(axis)
        else:
            self._vector_loop(axis, 1, self._outputs)

    def _outputs(self, parts: Sequence[Piece]) -> None:
        for at in map(self._at, parts):
            at.computed(self._plan.target, self._node)()

    def _name(self, axis: int, index: str) -> None:
        """For the positions that are made from here on."""
        self._variables = [*self._variables[:axis], index, *self._variables[axis + 1 :]]

    def _store_with_overlap(self, axis: int) -> None:
        """The last vector is computed first, since the others may overwrite what it reads."""
        variable = self._variables[axis]
        self._name(axis, "0")
        at = self._at(Piece(likely(self._shape[axis]) - self._lanes, self._lanes))
        store_last = at.computed(self._plan.target, self._node, is_held=True)
        self._name(axis, variable)
        self._vector_loop(axis, 1, self._outputs, to_the_end=False)
        store_last()

    def _is_worth_aligning(self, axis: int) -> bool:
        """A store that crosses a line of the cache takes far longer than one within it."""
        size, plan = self._shape[axis], self._plan
        if plan.target.lookup or plan.target.strides[axis] != 1:
            return False
        is_long = isinstance(size, int) and size >= _LEAST_ALIGNED_VECTORS * self._lanes
        is_whole = plan.target.dtype.itemsize == plan.width
        steps = [stride for stride in plan.target.strides if stride != 1]
        is_askew = any(likely(x) % self._lanes for x in (plan.target.offset, *steps))
        is_cheap = formula_cost(self._node) <= 4 * CHEAP_STEP
        return is_long and is_whole and is_askew and is_cheap and not self._kernel.is_inlined

    def _store_aligned(self, axis: int) -> None:
        """The first and the last vector overlap the others, and so are computed before them."""
        lines, lanes, variable = self._lines, self._lanes, self._variables[axis]
        size = cast(int, self._shape[axis])
        ends = "0", str(size - lanes)
        if axis == self._shared_axis:
            self._kernel.tasks = tasks = size // lanes
            ends = f"first * {lanes}", f"(last == {tasks} ? {size} : last * {lanes}) - {lanes}"
        lines.add(f"const i64 start = {ends[0]}, stop = {ends[1]};")
        stores = []
        for end in "stop", "start":
            self._name(axis, end)
            at = cast(Vectors, self._at(Piece(0, lanes)))
            stores.append(at.computed(self._plan.target, self._node, is_held=True))
        skew = f"(uintptr_t){at.address(self._plan.target)} % VECTOR_BYTES / {self._plan.width}"
        self._name(axis, variable)
        header = counting(variable, f"start + {lanes} - {skew}", "stop", lanes)
        with lines.block("UNROLLED_BY_4 " * self._is_cheap + header):
            self._outputs([Piece(0, lanes)])
        for store in stores:
            store()

    def _store_in_squares(self, axis: int, across: int, loads: Sequence[Load]) -> None:
        lines, variable = self._lines, self._variables[across]

        def write(parts: Sequence[Piece]) -> None:
            for piece in parts:
                with lines.block():
                    at = cast(Vectors, self._at(piece))
                    for number, load in enumerate(loads):
                        kind, stride = at.kind(load.dtype), self._kernel.count(load.strides[axis])
                        place = f"{at.address(load)}, {stride}, {piece.lanes}, rows"
                        lines.add(f"{kind} tile{number}[{self._lanes}];")
                        lines.add(f"transpose_{kind}(tile{number}, {place});")
                    self._variables[across] = f"({variable} + row)"
                    with lines.block(counting("row", 0, "rows")):
                        for number, load in enumerate(loads):
                            at.assume(load, f"tile{number}[row]")
                        at.computed(self._plan.target, self._node)()
                    self._variables[across] = variable

        others = (other for other in self._kept if other not in (axis, across))
        with self._loops(others), self._loops([across], self._lanes):
            left = f"{self._range(across)[1]} - {variable}"
            lines.add(f"const i64 rows = minimum_i64({self._lanes}, {left});")
            self._vector_loop(axis, 1, write)

    def _store_interleaved(self, short: int, parts: Sequence[Piece]) -> None:
        for piece in parts:
            turns = []
            for turn in range(cast(int, self._shape[short])):
                self._name(short, str(turn))
                at = cast(Vectors, self._at(piece))
                turns.append((at, self._lines.temporary(self._kind, at.value(self._node))))
            if piece.lanes == self._lanes:
                vectors = f"({self._kind}[]){{{', '.join(name for _, name in turns)}}}"
                arguments = f"{turns[0][0].address(self._plan.target)}, {vectors}, {len(turns)}"
                self._lines.add(f"store_interleaved_{self._kind}({arguments});")
                continue
            for at, name in turns:
                at.store(self._plan.target, name)
