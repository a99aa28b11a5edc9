"""Writes a loop: in order, with its trips shared among threads, or on a part of its rows at a
time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, cast

from graphc_runtime.native.assignment import assign
from graphc_runtime.native.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.native.builder import Builder, is_small
from graphc_runtime.native.regions import shared
from graphc_runtime.native.splitting import Split, split_by_rows
from graphc_runtime.native.statements import Block
from graphc_runtime.native.trips import independent_trips, likely_trips, may_exit_early
from graphc_runtime.native.unit import FUEL
from graphc_runtime.native.values import Value, applied
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import EQUAL, LESS, MAXIMUM, SUBTRACT
from graphc_schema.types import DType

if TYPE_CHECKING:
    from graphc_runtime.native.graphs import GraphWriter


def write_loop(writer: GraphWriter, site: LoopSite, operands: list[Value]) -> list[Value]:
    build = writer.build
    if site.static_trips == 0:
        stacks = (Value.filled(0, stack.info.dtype, stack.info.shape) for stack in site.stacks)
        return [*operands[2 : 2 + len(site.carried)], *stacks]
    # Every trip reads the scanned and fixed operands, so a formula would be computed again.
    first_read = 2 + len(site.carried)
    operands[first_read:] = [build.computed(value) for value in operands[first_read:]]
    if split := split_by_rows(site, build.machine):
        return _by_rows(writer, site, split, operands)
    if build.machine.threads > 1 and (sums := independent_trips(site, build.machine)) is not None:
        return _by_trips(writer, site, sums, operands)
    return in_order(writer, site, operands)


def _trip(
    writer: GraphWriter,
    site: LoopSite,
    index: Buffer,
    carries: Sequence[Value],
    operands: Sequence[Value],
    stacks: Sequence[Value],
) -> list[Value]:
    """Writes the body and fills the stacks' rows. Gives the next condition and carries."""
    build, row, number = writer.build, index, Value.of(index, ())
    if site.reverse and (site.scanned or site.stacks):
        last = Value.filled((site.static_trips or 0) - 1, DType.I64)
        row = build.variable(applied(SUBTRACT, DType.I64, last, number), "row")
    read = operands[2 + len(carries) :]
    rows = [scanned.picked(0, row) for scanned in read[: len(site.scanned)]]
    arguments = [number, Value.filled(True, DType.BOOL), *carries, *rows, *read[len(rows) :]]
    with writer.scopes.opened(read):
        results = writer.graph(site.body, arguments)
    for stack, value in zip(stacks, results[1 + len(carries) :], strict=True):
        build.store(stack.picked(0, row), value)
    return results[: 1 + len(carries)]


class _Carries:
    """A small carry is a local. A large one is a pointer, so that a trip can leave its next value
    in a second buffer and swap the two."""

    def __init__(self, writer: GraphWriter, site: LoopSite, operands: Sequence[Value]) -> None:
        build = self._build = writer.build
        self._outer = build.block
        self.buffers: list[Buffer] = []
        self._spares: dict[Buffer, Buffer] = {}
        for number, formal in enumerate(site.parts.carried, 2):
            value = operands[number]
            with writer.scopes.opened(operands[number + 1 :]):
                slot = writer.scopes.spare_buffer(value)
            if is_small(value.dtype, value.size):
                slot = cast(Buffer, build.local(value, formal.name).whole_buffer)
            elif not slot or slot.memories() & memories_of(self.buffers):
                slot = cast(Buffer, build.copy(value, formal.name).whole_buffer)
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
            slot = cast(
                Buffer, self._build.allocate(carry.dtype, (carry.size,), "spare").whole_buffer
            )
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
    return (
        build.local(value, formal.name)
        if is_elsewhere and is_small(value.dtype, value.size)
        else value
    )


def in_order(writer: GraphWriter, site: LoopSite, operands: Sequence[Value]) -> list[Value]:
    build = writer.build
    trips = build.variable(operands[0], "trips")
    first_fixed = len(operands) - len(site.fixed)
    fixed = map(partial(_near_at_hand, build), operands[first_fixed:], site.parts.fixed)
    operands = [*operands[:first_fixed], *fixed]
    running = build.variable(operands[1], "running") if may_exit_early(site) else None
    carries = _Carries(writer, site, operands)
    shapes = [tensor.info.shape for tensor in site.carried]
    stacks = [
        build.allocate(stack.info.dtype, stack.info.shape, stack.name) for stack in site.stacks
    ]
    for stack in stacks if running else ():
        build.store(stack, Value.filled(0, stack.dtype))
    with build.inside(build.new_block(repeats=True)) as body, carries.changing_in(body):
        index = build.undeclared(DType.I64, 1, Storage.LOCAL, site.parts.iteration.name)
        current = list(map(Value.of, carries.buffers, shapes))
        condition, *following = _trip(writer, site, index, current, operands, stacks)
        pairs = [
            *zip(carries.buffers, following, strict=True),
            *([(running, condition)] if running else []),
        ]
        assign(build, pairs, carries.swap)
        build.add(carries.swaps(), cost=0)
        cost = likely_trips(site) * (body.cost + 1)
        if site.static_trips is None or site.static_trips * (body.cost + 1) > FUEL:
            build.add([build.polling(body.cost)])
    test = f"{index.name} < {trips.name}" + (f" && {running.name}" if running else "")
    header = f"for (i64 {index.name} = 0; {test}; {index.name}++) {{"
    uses = carries.uses().union(
        filter(None, [trips, running]), *(stack.buffers() for stack in stacks)
    )
    build.add([*carries.declarations(), header, body, "}"], uses, cost)
    return [*map(Value.of, carries.finish(), shapes), *stacks]


def _by_trips(
    writer: GraphWriter, site: LoopSite, sums: Collection[int], operands: Sequence[Value]
) -> list[Value]:
    """A carry is a sum of integers, which each thread adds its share to, or is not read at all."""
    build, trips = writer.build, Value.of(writer.build.variable(operands[0], "trips"), ())
    results = [
        build.allocate(t.info.dtype, t.info.shape, t.name, in_arena=True) for t in site.outputs
    ]
    carried, stacks = results[: len(site.carried)], results[len(site.carried) :]
    for result, initial in zip(carried, operands[2:], strict=False):
        build.store(result, initial)
    shares: dict[int, Buffer] = {}

    def add_shares() -> None:
        for number, share in shares.items():
            total = cast(Buffer, carried[number].whole_buffer)
            build.add(
                [f"__atomic_fetch_add({total.name}, {share.name}, __ATOMIC_RELAXED);"],
                [total, share],
            )

    count = applied(MAXIMUM, DType.I64, trips, Value.filled(0, DType.I64))
    with shared(build, count, likely_trips(site), site.parts.iteration.name, add_shares) as region:
        with build.inside(region.around):
            shares |= {n: build.variable(Value.filled(0, carried[n].dtype), "share") for n in sums}
        current = [
            Value.of(shares[n], x.shape) if n in sums else Value.filled(0, x.dtype, x.shape)
            for n, x in enumerate(carried)
        ]
        _, *following = _trip(writer, site, region.index, current, operands, stacks)
        assign(build, [(share, following[number]) for number, share in shares.items()])
        others = [(carried[n], value) for n, value in enumerate(following) if n not in sums]
        last = applied(SUBTRACT, DType.I64, trips, Value.filled(1, DType.I64))
        _store_if(build, applied(EQUAL, DType.BOOL, Value.of(region.index, ()), last), others)
    return results


def _store_if(build: Builder, condition: Value, pairs: Sequence[tuple[Value, Value]]) -> None:
    if pairs:
        with _only_if(build, condition):
            for target, value in pairs:
                build.store(target, value)


@contextmanager
def _only_if(build: Builder, condition: Value) -> Iterator[None]:
    test = build.variable(condition, "condition")
    with build.inside(build.new_block()) as block:
        yield
    build.add([f"if ({test.name}) {{", block, "}"], [test], block.cost)


def _by_rows(
    writer: GraphWriter, site: LoopSite, split: Split, operands: Sequence[Value]
) -> list[Value]:
    build = writer.build
    operands = [build.computed(value) for value in operands]
    results = [
        build.allocate(t.info.dtype, t.info.shape, t.name, in_arena=True) for t in site.outputs
    ]
    full, rest = divmod(split.extent, split.rows)
    count = full + bool(rest)

    def write_part(index: Buffer, rows: int) -> None:
        def part_of(value: Value, axis: int | None) -> Value:
            return value if axis is None else value.sliced(axis, index, rows, scale=split.rows)

        part = split.part(rows)
        given = [
            part_of(
                operands[source]
                if isinstance(source, int)
                else build.unit.constant(source.data, source.info.dtype, source.name),
                axis,
            )
            for source, axis in part.sources
        ]
        with writer.scopes.opened(operands):
            values = in_order(writer, part.site, given)
        whole = []
        for result, value, axis in zip(results, values, split.result_axes, strict=True):
            if axis is None:
                whole.append((result, value))
            else:
                build.store(part_of(result, axis), value)
        _store_if(
            build,
            applied(EQUAL, DType.BOOL, Value.of(index, ()), Value.filled(0, DType.I64)),
            whole,
        )

    with shared(build, Value.filled(count, DType.I64), count, "rows") as (index, _):
        for comparison, rows in (LESS, split.rows), (EQUAL, rest):
            is_turn = applied(
                comparison, DType.BOOL, Value.of(index, ()), Value.filled(full, DType.I64)
            )
            if rows:
                with _only_if(build, is_turn) if rest else nullcontext():
                    write_part(index, rows)
    return results
