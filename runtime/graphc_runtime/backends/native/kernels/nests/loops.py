"""What all loops over a formula have: their headers, their vectors and each thread's share."""

from __future__ import annotations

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
)
from graphc_runtime.backends.native.kernels.elements import Elements, Position, outputs_of
from graphc_runtime.backends.native.kernels.formulas import ADDED_TO_TARGET, TOGETHER
from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.lanes import vector_nodes
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.nest_plans import (
    Plan,
    formula_cost,
    interleaved_axis,
)
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
    Node,
    loads_in,
    operands_of,
)
from graphc_runtime.backends.native.kernels.vectors import Vectors
from graphc_schema.types import Size
from graphc_schema.types.sizes import is_sized

ACCUMULATORS = 4
CHEAP_STEP = 12
_LEAST_SHARED_STRIDE = 32
_TASKS_FOR_EACH_THREAD = 4


class Piece(NamedTuple):
    """A vector within one step of a loop. Its first lanes may `repeat` those of the one before."""

    ahead: int
    lanes: int | str
    repeats: int = 0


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
        return self._lanes * ACCUMULATORS if axis == self._plan.vector_axis else 1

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

    def _read_uniform(self, axis: int) -> None:
        """The C compiler cannot see that no store changes what is the same along the axis."""
        if self._kernel.is_inlined:
            return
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

    def _may_overlap(self, axis: int) -> bool:
        """Whether the last elements can be a whole vector that reaches back, which is far quicker
        than a part of one. In registers it is not."""
        size, is_plain = (
            self._shape[axis],
            not (self._kernel.is_inlined or self._plan.target.lookup),
        )
        return (
            is_plain and isinstance(size, int) and size > self._lanes and bool(size % self._lanes)
        )

    def _vector_loop(
        self,
        axis: int,
        vectors: int,
        write: Callable[[Sequence[Piece]], None],
        *,
        to_the_end: bool = True,
        may_repeat: bool = False,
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
                write([Piece(ahead, lanes) for ahead in range(0, step, lanes)])
        if rest and to_the_end:
            ends = [Piece(ahead, min(lanes, rest - ahead)) for ahead in range(0, rest, lanes)]
            if may_repeat and self._may_overlap(axis):
                ends[-1] = Piece(rest - lanes, lanes, -rest % lanes)
            with self._lines.block(ending):
                self._lines.add(f"const i64 {variable} = {steps * step};")
                write(ends)

    def _open_vector_loop(
        self, axis: int, vectors: int, write: Callable[[Sequence[Piece]], None]
    ) -> None:
        """Whole steps, then single vectors, and then the lanes that are left."""
        variable, lanes, (first, last) = self._variables[axis], self._lanes, self._range(axis)
        is_cheap = not self._plan.reduction and self._is_cheap
        self._lines.add(f"i64 {variable} = {first};")
        for step in dict.fromkeys([lanes * (ACCUMULATORS if is_cheap else vectors), lanes]):
            if possibly(amount(self._shape[axis]) >= step):
                with self._lines.block(
                    f"for (; {variable} + {step} <= {last}; {variable} += {step})"
                ):
                    write([Piece(ahead, lanes) for ahead in range(0, step, lanes)])
        if self._shape[axis] % lanes:
            with self._lines.block(f"if ({variable} < {last})"):
                self._lines.add(f"const i64 lanes = {last} - {variable};")
                write([Piece(0, "lanes")])

    def _at(self, piece: Piece | None, roots: Sequence[Node] = ()) -> Elements:
        """None is the scalar position."""
        plan, at = self._plan, Position(self._variables)
        if not piece or plan.vector_axis is None:
            return Elements(plan.roots, self._kernel, self._lines, at, self._uniform)
        at = Position(
            at.variables, plan.vector_axis, piece.lanes, piece.ahead, plan.width, self._lanes
        )
        return Vectors(roots or plan.roots, self._kernel, self._lines, at, self._uniform)

    @property
    def _is_cheap(self) -> bool:
        """Whether the loop itself would take much of the time of a step."""
        loads = loads_in(self._node)
        is_by_lane = self._plan.target.lookup or any(load.lookup for load in loads)
        axis = cast(int, self._plan.vector_axis)
        is_dense = all(load.strides[axis] in (0, 1) for load in (self._plan.target, *loads))
        return formula_cost(self._node) <= CHEAP_STEP and is_dense and not is_by_lane

    @cached_property
    def _kind(self) -> str:
        return self._at(Piece(0, self._lanes)).kind(self._node.dtype)
