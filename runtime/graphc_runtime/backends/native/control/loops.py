"""Writes a loop whose trips run in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, cast

from graphc_runtime.analysis.ranges import Range
from graphc_runtime.backends.native.control.assignment import assign
from graphc_runtime.backends.native.control.finding import find, require_room
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.statements import Block, Statement
from graphc_runtime.backends.native.emit.unit import FUEL
from graphc_runtime.backends.native.kernels.amounts import Amount, amount, most, possibly
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.backends.native.kernels.values import Value, applied, buffers_of
from graphc_runtime.backends.native.plan.trips import likely_trips
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.sites import LoopInputs, LoopSite, TripResults
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import ADD, SUBTRACT
from graphc_schema.types import Dim, DType, Size

if TYPE_CHECKING:
    from graphc_runtime.backends.native.control.graphs import GraphWriter


def write_trip(
    writer: GraphWriter,
    site: LoopSite,
    index: Buffer,
    given: LoopInputs[Value],
    stacks: Sequence[Value],
) -> TripResults[Value]:
    """Writes the body and fills the stacks' rows. `given` has this trip's carries."""
    build, row, number = writer.build, index, Value.of(index, ())
    if site.reverse and (site.scanned or site.stacks):
        last = Value.counting((site.static_trips or 0) - 1)
        row = build.variable(applied(SUBTRACT, DType.I64, last, number), "row")
    rows = tuple(scanned.picked(0, row) for scanned in given.scanned)
    arguments = given._replace(trips=number, condition=Value.filled(True, DType.BOOL), scanned=rows)
    ranges = writer.ranges_passed(zip(site.parts.fixed, site.fixed, strict=True))
    if build.unit.has_sizes:
        most_trips = DType.I64.bounds[1] if site.static_trips is None else site.static_trips
        ranges[site.parts.iteration] = Range(0, most_trips - 1)
    with build.scopes.opened([*given.scanned, *given.fixed]), writer.knowing(ranges):
        results = site.group_results(writer.graph(site.body, arguments.flat()))
    for stack, value in zip(stacks, results.stacked, strict=True):
        build.store(stack.picked(0, row), value)
    return results


class _Carries:
    """A small carry is a local. A large one is a pointer, so that a trip can leave its next value
    in a second buffer and swap the two."""

    def __init__(self, build: Builder, site: LoopSite, given: LoopInputs[Value]) -> None:
        self._build = build
        self._outer = build.block
        self.buffers: list[Buffer] = []
        self._spares: dict[Buffer, Buffer] = {}
        unplaced = list(given.carried)
        for formal, final in zip(site.parts.carried, site.finals, strict=True):
            value = unplaced.pop(0)
            others = [*unplaced, *given.scanned, *given.fixed]
            with build.scopes.opened(others), build.scopes.leading_to(final):
                slot = build.scopes.spare_buffer(value)
            if value.shape != formal.info.shape:
                slot = build.allocate_for(formal).buffer
                build.store(Value.of(slot, value.shape), value)
            elif build.is_small(value.dtype, value.size):
                slot = build.local(value, formal.name).buffer
            elif not slot or slot.memories() & memories_of(self.buffers):
                slot = build.copy(value, formal.name).buffer
            if slot.storage is not Storage.LOCAL:
                slot = self._pointer_to(slot, formal.name)
            self.buffers.append(slot)

    def _pointer_to(self, slot: Buffer, hint: str) -> Buffer:
        pointer = self._build.undeclared(slot.dtype, slot.size, Storage.POINTER, hint)
        pointer.targets.append(slot)
        return pointer

    @contextmanager
    def changing_in(self, body: Block) -> Iterator[None]:
        """Keeps what reads a carry from being hoisted out of the body."""
        for buffer in self.buffers:
            buffer.depth = body.depth
        yield
        for buffer in self.buffers:
            buffer.depth = self._outer.depth

    def swap(self, carry: Buffer) -> Buffer:
        with self._build.inside(self._outer):
            slot = self._build.allocate(carry.dtype, (cast(Dim, carry.size),), "spare").buffer
            self._spares[carry] = self._pointer_to(slot, "next")
        return self._spares[carry]

    def declarations(self) -> list[str]:
        pointers = [
            b for b in (*self.buffers, *self._spares.values()) if b.storage is Storage.POINTER
        ]
        return [f"{stored_type(b.dtype)} *{b.name} = {b.targets[0].name};" for b in pointers]

    def swaps(self) -> list[str]:
        return [f"SWAP({carry.name}, {spare.name});" for carry, spare in self._spares.items()]

    def finish(self) -> list[Buffer]:
        """Where each carry's last value lies."""
        for carry, spare in self._spares.items():
            carry.targets += spare.targets
        return [b.targets[0] if len(b.targets) == 1 else b for b in self.buffers]

    def uses(self) -> set[Buffer]:
        own = {*self.buffers, *self._spares.values()}
        return own.union(*(buffer.targets for buffer in own))


def _near_at_hand(build: Builder, value: Value, formal: Tensor) -> Value:
    """In a local, the C compiler can see that no store of the loop changes it."""
    buffer = value.view.buffer if value.view else None
    is_elsewhere = buffer and buffer.storage is not Storage.LOCAL and buffer.array is None
    if is_elsewhere and build.is_small(value.dtype, value.size):
        return build.local(value, formal.name)
    return value


def _repeating(
    build: Builder, site: LoopSite, body: Block, index: str, trips: str, running: Buffer | None
) -> tuple[list[str | Block], Amount]:
    """The loop around a body that is being written, and its cost. One that does not poll leaves it
    to the one around it, which must expect every trip."""
    cost = amount(site.static_trips or 0) * (body.cost + 1)
    polls = site.static_trips is None or possibly(cost > FUEL)
    if polls and build.unit.host.polls and isinstance(site.static_trips, Size) and not running:
        # A call in the body, however rare, would keep values out of registers.
        stretch = build.names.count(most(1, FUEL // (body.cost + 1)))
        end = f"const i64 end = {index} + minimum_i64({stretch}, {trips} - {index});"
        outer, inner = (
            f"for (i64 {index} = 0; {index} < {trips};) {{",
            f"for (; {index} < end; {index}++) {{",
        )
        around = build.new_block()
        around.statements.append(
            Statement([end, inner, body, "}", *build.polling(cost)], body.uses)
        )
        return [outer, around, "}"], cost
    if polls:
        cost = likely_trips(site) * (body.cost + 1)
        build.add(build.polling(body.cost))
    test = f"{index} < {trips}" + (f" && {running.name}" if running else "")
    return [f"for (i64 {index} = 0; {test}; {index}++) {{", body, "}"], cost


def in_order(writer: GraphWriter, site: LoopSite, operands: Sequence[Value]) -> list[Value]:
    build, given = writer.build, site.group_inputs(operands)
    trips = build.variable(given.trips, "trips")
    fixed = map(partial(_near_at_hand, build), given.fixed, site.parts.fixed)
    given = given._replace(fixed=tuple(fixed))
    running = build.variable(given.condition, "running") if site.may_exit_early else None
    find(build, {x.size: Value.counting(x.first) for x in site.resized})
    carries = _Carries(build, site, given)
    shapes = [tensor.info.shape for tensor in site.parts.carried]
    stacks = [build.allocate_for(stack) for stack in site.stacks]
    made = {site.length: build.variable(Value.counting(0), "made")} if site.length else {}
    for stack in stacks if running and not made else ():
        build.store(stack, Value.filled(0, stack.dtype))
    body = build.new_block(repeats=True, condition=likely_trips(site))
    body.is_guarded = Findings().involve(site.op)
    with build.inside(body), carries.changing_in(body):
        index = build.undeclared(DType.I64, 1, Storage.LOCAL, site.parts.iteration.name)
        current = given._replace(carried=tuple(map(Value.of, carries.buffers, shapes)))
        for length, count in made.items():
            rows = require_room(
                build, length, applied(ADD, DType.I64, Value.of(index, ()), Value.counting(1))
            )
            build.store(Value.of(count, ()), Value.of(rows, ()))
        condition, following, _ = write_trip(writer, site, index, current, stacks)
        sizes = {
            x.size: Value.of(require_room(build, x.size, Value.counting(x.following)), ())
            for x in site.resized
        }
        pairs = []
        for carry, shape, value in zip(carries.buffers, shapes, following, strict=True):
            if value.shape == shape:
                pairs.append((carry, value))
            elif carry.size:
                build.store(Value.of(carries.swap(carry), value.shape), value)
        if running:
            pairs.append((running, condition))
        assign(build, pairs, carries.swap)
        build.add(carries.swaps(), cost=0)
        find(build, sizes)
        parts, cost = _repeating(build, site, body, index.name, trips.name, running)
    uses = carries.uses().union(filter(None, [trips, running]), buffers_of(*stacks))
    build.add([*carries.declarations(), *parts], uses, cost)
    find(build, {size: Value.of(count, ()) for size, count in made.items()})
    find(build, {x.final: Value.counting(x.size) for x in site.resized})
    return [*map(Value.of, carries.finish(), (x.info.shape for x in site.finals)), *stacks]
