"""Writes the loops that store a formula, or reduce it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import NamedTuple, cast

from graphc_runtime import thresholds
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    Measure,
    amount,
    choose,
    least,
    likely,
    pieces,
    possibly,
    surely,
    times,
)
from graphc_runtime.backends.native.kernels.elements import Elements, Position, bare, outputs_of
from graphc_runtime.backends.native.kernels.formulas import ADDED_TO_TARGET, TOGETHER, formula_for
from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.lanes import vector_nodes, vector_template
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.nest_plans import (
    Plan,
    Reduction,
    formula_cost,
    interleaved_axis,
    loads_across,
)
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
    Node,
    loads_in,
    operands_of,
)
from graphc_runtime.backends.native.kernels.vectors import Vectors
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, MAXIMUM, MULTIPLY
from graphc_schema.types import DType, Number, Size
from graphc_schema.types.sizes import interval_of, is_sized

_ACCUMULATORS = 4
_CHEAP_STEP = 12
_LEAST_ALIGNED_VECTORS = 12
_LEAST_SHARED_STRIDE = 32
_LONGEST_UNBANDED_ROW = 512
_ROWS_OF_A_BAND = 8
_TASKS_FOR_EACH_THREAD = 4


class _Piece(NamedTuple):
    """A vector within one step of a loop. Its first lanes may `repeat` those of the one before."""

    ahead: int
    lanes: int | str
    repeats: int = 0


def neutral(combine: OpDef, dtype: DType) -> Number:
    """Adding -0.0 changes nothing at all, so the C compiler can leave it out."""
    if combine in (ADD, MULTIPLY):
        return 1 if combine is MULTIPLY else -0.0 if dtype.is_float else 0
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.bounds
    return low if combine is MAXIMUM else high


def _is_pseudo(node: Node) -> bool:
    return isinstance(node, Apply) and node.definition in (ADDED_TO_TARGET, TOGETHER)


class Nest:
    def __init__(self, machine: Machine, plan: Plan, kernel: Kernel) -> None:
        self._plan, self._kernel, self._lines = plan, kernel, kernel.lines
        self._node, self._shape = plan.source
        self._variables = [f"i{axis}" for axis in range(len(self._shape))]
        self._lanes = machine.lanes(plan.width) if plan.width else 1
        self._kept = [axis for axis in range(len(self._shape)) if not plan.is_reduced(axis)]
        self._reduced = [axis for axis in range(len(self._shape)) if plan.is_reduced(axis)]
        self._shared_axis = None
        self._interleaved = interleaved_axis(plan)
        if self._interleaved is not None:
            self._kept.remove(self._interleaved)
        self._across, self._transposed = loads_across(plan, self._lanes)
        self._uniform: dict[Node, str] = {}
        for place, _ in outputs_of(plan.target, self._node):
            kernel.writes(place)
        self._ranges: dict[int, tuple[str, str]] = {}
        if machine.threads > 1 and not kernel.is_inlined:
            if plan.target.lookup:
                self._share_slices()
            elif is_sized(self._shape):
                self._share_any_axis(machine.threads)
            elif surely(plan.cost >= thresholds.LEAST_SHARED_COST):
                evenness = partial(self._evenness, machine.threads)
                self._shared_axis = max(self._kept, key=evenness, default=None)

    def _share_slices(self) -> None:
        """Indices may repeat, but never reach from one slice of the target into another."""
        plan = self._plan
        is_apart = bool(self._shape) and likely(plan.target.strides[0]) >= _LEAST_SHARED_STRIDE
        if (
            is_apart
            and plan.vector_axis != 0
            and possibly(plan.cost >= thresholds.LEAST_SHARED_COST)
        ):
            self._shared_axis = 0

    def _step_along(self, axis: int) -> int:
        """The elements in a task."""
        return self._lanes * _ACCUMULATORS if axis == self._plan.vector_axis else 1

    def _evenness(self, threads: int, axis: int) -> float:
        """How well an axis divides among the threads. Of those that do well, the first is best."""
        steps = likely(self._shape[axis]) // self._step_along(axis)
        return min(0.85, steps / max(1, -(-steps // threads) * threads))

    def _share_any_axis(self, threads: int) -> None:
        """Each run picks the first axis that has enough tasks, or else the one with the most."""
        counts = {axis: pieces(self._shape[axis], self._step_along(axis)) for axis in self._kept}
        vector_axis = self._plan.vector_axis
        if vector_axis in counts and isinstance(self._shape[vector_axis], int):
            del counts[vector_axis]
            self._shared_axis = None if counts else vector_axis
        chosen: Amount = next(iter(counts), 0)
        tasks = counts.get(likely(chosen), 1)
        for axis, count in [*counts.items()][1:]:
            is_better = least(tasks < _TASKS_FOR_EACH_THREAD * threads, count > tasks)
            chosen, tasks = choose(is_better, axis, chosen), choose(is_better, count, tasks)
        self._kernel.tasks = tasks
        for axis in counts if tasks != 1 else ():
            if isinstance(chosen, int) and chosen != axis:
                continue
            size, step = self._size(axis), self._step_along(axis)
            first, last = "first", "last"
            if step > 1:
                first, last = f"first * {step}", f"minimum_i64(last * {step}, {size})"
            if isinstance(chosen, Measure):
                test = f"{self._kernel.count(chosen)} == {axis}"
                first, last = f"{test} ? {first} : 0", f"{test} ? {last} : {size}"
            self._lines.add(f"const i64 from{axis} = {first}, to{axis} = {last};")
            self._ranges[axis] = f"from{axis}", f"to{axis}"

    def _size(self, axis: int) -> str:
        return self._kernel.count(self._shape[axis])

    def _range(self, axis: int) -> tuple[str, str]:
        return self._ranges.get(axis) or ("0", self._size(axis))

    def write(self) -> None:
        plan, axis = self._plan, self._plan.vector_axis
        if axis is not None and self._across is not None:
            self._store_in_squares(axis, self._across)
            return
        with self._loops(other for other in self._kept if other != axis):
            if axis is not None and self._interleaved is not None:
                self._vector_loop(axis, 1, partial(self._store_interleaved, self._interleaved))
                return
            if axis is not None and self._reduced in ([], [axis]) and not self._kernel.is_inlined:
                self._read_uniform(axis)
            if plan.reduction and plan.reduction.gives_position:
                self._find_position(plan.reduction)
            elif axis is None:
                self._outputs([_Piece(0, 1)])
            elif plan.is_reduced(axis) and self._reduction.is_running:
                self._run_across_lanes(axis)
            elif plan.is_reduced(axis):
                self._reduce_across_lanes(axis)
            elif self._is_worth_aligning(axis):
                self._store_aligned(axis)
            elif not plan.reduction and self._may_overlap(axis) and axis != self._shared_axis:
                self._store_with_overlap(axis)
            elif self._is_in_bands:
                self._reduce_in_bands(axis)
            else:
                self._vector_loop(axis, _ACCUMULATORS if plan.reduction else 1, self._outputs)

    def _read_uniform(self, axis: int) -> None:
        """The C compiler cannot see that no store changes what is the same along the axis."""
        held, at = vector_nodes(self._plan.roots, axis), self._at(None)
        needed = [*self._plan.roots, *(operand for node in held for operand in operands_of(node))]
        varying = set(held)
        for node in dict.fromkeys(needed):
            if node not in varying and not isinstance(node, Literal) and not _is_pseudo(node):
                self._uniform[node] = self._lines.temporary(at.kind(node.dtype), at.scalar(node))

    @contextmanager
    def _loops(self, axes: Iterable[int], step: int = 1) -> Iterator[None]:
        with ExitStack() as blocks:
            for axis in axes:
                if axis == self._shared_axis:
                    self._kernel.tasks, self._ranges[axis] = (
                        amount(self._shape[axis]),
                        ("first", "last"),
                    )
                header = counting(self._variables[axis], *self._range(axis), step)
                blocks.enter_context(
                    self._lines.block("UNROLLED " * self._kernel.is_inlined + header)
                )
            yield

    def _store_in_squares(self, axis: int, across: int) -> None:
        lines, variable = self._lines, self._variables[across]

        def write(parts: Sequence[_Piece]) -> None:
            for piece in parts:
                with lines.block():
                    at = cast(Vectors, self._at(piece))
                    for number, load in enumerate(self._transposed):
                        kind, stride = at.kind(load.dtype), self._kernel.count(load.strides[axis])
                        place = f"{at.address(load)}, {stride}, {piece.lanes}, rows"
                        lines.add(f"{kind} tile{number}[{self._lanes}];")
                        lines.add(f"transpose_{kind}(tile{number}, {place});")
                    self._variables[across] = f"({variable} + row)"
                    with lines.block(counting("row", 0, "rows")):
                        for number, load in enumerate(self._transposed):
                            at.assume(load, f"tile{number}[row]")
                        at.computed(self._plan.target, self._node)()
                    self._variables[across] = variable

        others = (other for other in self._kept if other not in (axis, across))
        with self._loops(others), self._loops([across], self._lanes):
            left = f"{self._range(across)[1]} - {variable}"
            lines.add(f"const i64 rows = minimum_i64({self._lanes}, {left});")
            self._vector_loop(axis, 1, write)

    def _store_interleaved(self, short: int, parts: Sequence[_Piece]) -> None:
        for piece in parts:
            turns = []
            for turn in range(cast(int, self._shape[short])):
                self._variables = [
                    *self._variables[:short],
                    str(turn),
                    *self._variables[short + 1 :],
                ]
                at = cast(Vectors, self._at(piece))
                turns.append((at, self._lines.temporary(self._kind, at.value(self._node))))
            if piece.lanes == self._lanes:
                vectors = f"({self._kind}[]){{{', '.join(name for _, name in turns)}}}"
                arguments = f"{turns[0][0].address(self._plan.target)}, {vectors}, {len(turns)}"
                self._lines.add(f"store_interleaved_{self._kind}({arguments});")
                continue
            for at, name in turns:
                at.store(self._plan.target, name)

    def _may_overlap(self, axis: int) -> bool:
        """Whether the last elements can be a whole vector that reaches back, which is far quicker
        than a part of one. In registers it is not."""
        size, plan = self._shape[axis], self._plan
        is_repeatable = not (plan.target.lookup or self._is_in_bands or self._is_running_across)
        is_plain = is_repeatable and not self._kernel.is_inlined
        return (
            is_plain and isinstance(size, int) and size > self._lanes and bool(size % self._lanes)
        )

    def _is_worth_aligning(self, axis: int) -> bool:
        """A store that crosses a line of the cache takes far longer than one within it."""
        size, plan = self._shape[axis], self._plan
        if plan.reduction or plan.target.lookup or plan.target.strides[axis] != 1:
            return False
        is_long = isinstance(size, int) and size >= _LEAST_ALIGNED_VECTORS * self._lanes
        is_whole = plan.target.dtype.itemsize == plan.width
        steps = [stride for stride in plan.target.strides if stride != 1]
        is_askew = any(likely(x) % self._lanes for x in (plan.target.offset, *steps))
        is_cheap = formula_cost(self._node) <= 4 * _CHEAP_STEP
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
            self._variables = [*self._variables[:axis], end, *self._variables[axis + 1 :]]
            at = cast(Vectors, self._at(_Piece(0, lanes)))
            stores.append(at.computed(self._plan.target, self._node, is_held=True))
        skew = f"(uintptr_t){at.address(self._plan.target)} % VECTOR_BYTES / {self._plan.width}"
        self._variables = [*self._variables[:axis], variable, *self._variables[axis + 1 :]]
        header = counting(variable, f"start + {lanes} - {skew}", "stop", lanes)
        with lines.block("UNROLLED_BY_4 " * self._is_cheap + header):
            self._outputs([_Piece(0, lanes)])
        for store in stores:
            store()

    def _store_with_overlap(self, axis: int) -> None:
        """The last vector is computed first, since the others may overwrite what it reads."""
        variables = self._variables
        self._variables = [*variables[:axis], "0", *variables[axis + 1 :]]
        at = self._at(_Piece(likely(self._shape[axis]) - self._lanes, self._lanes))
        store_last = at.computed(self._plan.target, self._node, is_held=True)
        self._variables = variables
        self._vector_loop(axis, 1, self._outputs, to_the_end=False)
        store_last()

    def _vector_loop(
        self,
        axis: int,
        vectors: int,
        write: Callable[[Sequence[_Piece]], None],
        *,
        to_the_end: bool = True,
    ) -> None:
        if isinstance(size := self._shape[axis], Size):
            self._open_vector_loop(axis, vectors, write)
            return
        variable, lanes, step = self._variables[axis], self._lanes, self._lanes * vectors
        steps, rest = divmod(size, step)
        header, ending = counting(variable, 0, steps * step, step), ""
        if axis == self._shared_axis and steps > 1:
            self._kernel.tasks, ending = steps, f"if (last == {steps})"
            header = counting(variable, f"first * {step}", f"last * {step}", step)
        if self._kernel.is_inlined:
            header = f"UNROLLED {header}"
        elif vectors == 1 and steps > 3 and self._is_cheap:
            header = f"UNROLLED_BY_4 {header}"
        if steps:
            with self._lines.block(header):
                write([_Piece(ahead, lanes) for ahead in range(0, step, lanes)])
        if rest and to_the_end:
            ends = [_Piece(ahead, min(lanes, rest - ahead)) for ahead in range(0, rest, lanes)]
            if self._plan.reduction and self._may_overlap(axis):
                ends[-1] = _Piece(rest - lanes, lanes, -rest % lanes)
            with self._lines.block(ending):
                self._lines.add(f"const i64 {variable} = {steps * step};")
                write(ends)

    def _open_vector_loop(
        self, axis: int, vectors: int, write: Callable[[Sequence[_Piece]], None]
    ) -> None:
        """Whole steps, then single vectors, and then the lanes that are left."""
        variable, lanes, (first, last) = self._variables[axis], self._lanes, self._range(axis)
        is_cheap = not self._plan.reduction and self._is_cheap
        self._lines.add(f"i64 {variable} = {first};")
        for step in dict.fromkeys([lanes * (_ACCUMULATORS if is_cheap else vectors), lanes]):
            if possibly(amount(self._shape[axis]) >= step):
                with self._lines.block(
                    f"for (; {variable} + {step} <= {last}; {variable} += {step})"
                ):
                    write([_Piece(ahead, lanes) for ahead in range(0, step, lanes)])
        if self._shape[axis] % lanes:
            with self._lines.block(f"if ({variable} < {last})"):
                self._lines.add(f"const i64 lanes = {last} - {variable};")
                write([_Piece(0, "lanes")])

    def _at(self, piece: _Piece | None, roots: Sequence[Node] = ()) -> Elements:
        """None is the scalar position."""
        plan, at = self._plan, Position(self._variables)
        if not piece or plan.vector_axis is None:
            return Elements(plan.roots, self._kernel, self._lines, at, self._uniform)
        at = Position(
            at.variables, plan.vector_axis, piece.lanes, piece.ahead, plan.width, self._lanes
        )
        return Vectors(roots or plan.roots, self._kernel, self._lines, at, self._uniform)

    def _outputs(self, parts: Sequence[_Piece]) -> None:
        """Each lane is an element of the result."""
        target, reduction = self._plan.target, self._plan.reduction
        if reduction is None:
            for at in map(self._at, parts):
                at.computed(target, self._node)()
            return
        totals = self._accumulators(len(parts))
        if self._is_in_bands:
            with self._lines.block("if (band)"):
                self._resume(totals, parts)
        with self._loops(self._reduced):
            for total, piece in zip(totals, parts, strict=True):
                self._accumulate(total, piece, masked=False)
                if reduction.is_running:
                    self._at(piece).store(target, total)
        for total, piece in zip(() if reduction.is_running else totals, parts, strict=False):
            self._at(piece).store(target, total)

    @property
    def _is_cheap(self) -> bool:
        """Whether the loop itself would take much of the time of a step."""
        loads = loads_in(self._node)
        is_by_lane = self._plan.target.lookup or any(load.lookup for load in loads)
        axis = cast(int, self._plan.vector_axis)
        is_dense = all(load.strides[axis] in (0, 1) for load in (self._plan.target, *loads))
        return formula_cost(self._node) <= _CHEAP_STEP and is_dense and not is_by_lane

    @property
    def _is_running_across(self) -> bool:
        return self._plan.vector_axis in self._reduced and self._reduction.is_running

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
            self._vector_loop(axis, _ACCUMULATORS, self._outputs)

    def _resume(self, totals: Sequence[str], parts: Sequence[_Piece]) -> None:
        [rows], target = self._reduced, self._plan.target
        self._variables[rows], variable = "(band - 1)", self._variables[rows]
        for total, piece in zip(totals, parts, strict=True):
            self._lines.add(f"{total} = {self._at(piece, [target]).value(target)};")
        self._variables[rows] = variable

    def _run_across_lanes(self, axis: int) -> None:
        [total] = self._accumulators(1)

        def run(parts: Sequence[_Piece]) -> None:
            for at in map(self._at, parts):
                own = self._lines.temporary(
                    self._kind, f"running_{self._kind}({at.value(self._node)})"
                )
                at.store(self._plan.target, self._combined(total, own))
                last = f"splat_{self._kind}({own}[{self._lanes - 1}])"
                self._lines.add(f"{total} = {self._combined(total, last)};")

        self._vector_loop(axis, 1, run)

    def _reduce_across_lanes(self, axis: int) -> None:
        count = min(_ACCUMULATORS, max(1, interval_of(self._shape[axis])[1] // (2 * self._lanes)))
        totals = self._accumulators(count)

        def accumulate(parts: Sequence[_Piece]) -> None:
            for total, piece in zip(totals, parts, strict=False):
                self._accumulate(total, piece, masked=piece[1:] != (self._lanes, 0))

        with self._loops(other for other in self._reduced if other != axis):
            self._vector_loop(axis, count, accumulate)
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
    def _kind(self) -> str:
        return self._at(_Piece(0, self._lanes)).kind(self._node.dtype)

    @property
    def _reduction(self) -> Reduction:
        return cast(Reduction, self._plan.reduction)

    def _neutral(self) -> str:
        dtype = self._node.dtype
        number = Literal(dtype, neutral(self._reduction.combine, dtype))
        return self._at(_Piece(0, self._lanes)).value(number)

    def _accumulators(self, count: int) -> list[str]:
        return [
            self._lines.temporary(self._kind, self._neutral(), constant=False) for _ in range(count)
        ]

    def _combined(self, one: str, other: str) -> str:
        node = Apply(self._reduction.combine, self._node.dtype, (self._node, self._node))
        vector = self._plan.width and vector_template(node, self._plan.width)
        template = vector or formula_for(node).scalar
        return bare(template.format(one, other, T=self._kind, M=self._kind))

    def _accumulate(self, total: str, piece: _Piece, *, masked: bool) -> None:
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
