"""Chooses how a loop runs: in order, with its trips shared among threads, or on a few of its rows
at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from graphc_runtime.backends.native.control.assignment import assign
from graphc_runtime.backends.native.control.loops import in_order, write_trip
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import shared
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_runtime.backends.native.plan.reshaping import Axis, Variant, common_shape, flattened
from graphc_runtime.backends.native.plan.splitting import Split, is_worth_splitting, split_by_rows
from graphc_runtime.backends.native.plan.trips import independent_trips, likely_trips
from graphc_schema.ir.sites import LoopInputs, LoopSite
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import EQUAL, LESS, MAXIMUM, SUBTRACT
from graphc_schema.types import DType, Shape

if TYPE_CHECKING:
    from graphc_runtime.backends.native.control.graphs import GraphWriter


def write_loop(writer: GraphWriter, site: LoopSite, operands: Sequence[Value]) -> list[Value]:
    build, given = writer.build, site.group_inputs(operands)
    if not likely_trips(site):
        return [*given.carried, *(Value.zeros(stack.info) for stack in site.stacks)]
    # Every trip reads the scanned and fixed operands, so a formula would be computed again.
    scanned, fixed = (tuple(map(build.computed, group)) for group in (given.scanned, given.fixed))
    given = given._replace(scanned=scanned, fixed=fixed)
    operands = given.flat()
    shape = is_worth_splitting(site) and common_shape(site)
    if shape and (results := _by_elements(writer, site, shape, operands)):
        return results
    if split := split_by_rows(site, build.machine):
        return _by_rows(writer, site, split, operands)
    if build.machine.threads > 1 and (sums := independent_trips(site, build.machine)) is not None:
        return _by_trips(writer, site, sums, given)
    return in_order(writer, site, operands)


def _by_trips(
    writer: GraphWriter, site: LoopSite, sums: Collection[int], given: LoopInputs[Value]
) -> list[Value]:
    """A carry is a sum of integers, which each thread adds its share to, or is not read at all."""
    build, trips = writer.build, Value.of(writer.build.variable(given.trips, "trips"), ())
    results = [build.allocate_for(tensor, in_arena=True) for tensor in site.outputs]
    carried, stacks = site.group_outputs(results)
    for result, initial in zip(carried, given.carried, strict=True):
        build.store(result, initial)
    shares: dict[int, Buffer] = {}

    def add_shares() -> None:
        for number, share in shares.items():
            total = carried[number].buffer
            line = f"__atomic_fetch_add({total.name}, {share.name}, __ATOMIC_RELAXED);"
            build.add([line], [total, share])

    count = applied(MAXIMUM, DType.I64, trips, Value.filled(0, DType.I64))
    with shared(build, count, likely_trips(site), site.parts.iteration.name, add_shares) as region:
        with build.inside(region.around):
            shares |= {n: build.variable(Value.filled(0, carried[n].dtype), "share") for n in sums}
        current = tuple(
            Value.of(shares[n], x.shape) if n in sums else Value.filled(0, x.dtype, x.shape)
            for n, x in enumerate(carried)
        )
        trip = given._replace(carried=current)
        following = write_trip(writer, site, region.counter, trip, stacks).carried
        assign(build, [(share, following[number]) for number, share in shares.items()])
        others = [(carried[n], value) for n, value in enumerate(following) if n not in sums]
        last = applied(SUBTRACT, DType.I64, trips, Value.filled(1, DType.I64))
        _store_if(build, applied(EQUAL, DType.BOOL, Value.of(region.counter, ()), last), others)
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


def _operands_of(
    variant: Variant, build: Builder, site: LoopSite, operands: Sequence[Value]
) -> Iterator[tuple[Value, Axis]]:
    """From those of the original loop."""
    given = dict(zip(site.body.inputs, operands, strict=True))
    for tensor, axis in variant.sources:
        yield given.get(tensor) or build.constant(tensor), axis


def _by_elements(
    writer: GraphWriter, site: LoopSite, shape: Shape, operands: Sequence[Value]
) -> list[Value] | None:
    """None if the flattened loop is not worth splitting."""
    build, flat = writer.build, flattened(site, shape)
    if not (split := split_by_rows(flat.site, build.machine)):
        return None
    given, sources = [], _operands_of(flat, build, site, operands)
    for (value, _), wanted in zip(sources, flat.site.inputs, strict=True):
        whole = value if value.size == wanted.info.size else build.broadcast(value, shape)
        given.append(build.reshaped(whole, wanted.info.shape))
    results = _by_rows(writer, flat.site, split, given)
    return [
        build.reshaped(x, tensor.info.shape)
        for x, tensor in zip(results, site.outputs, strict=True)
    ]


def _by_rows(
    writer: GraphWriter, site: LoopSite, split: Split, operands: Sequence[Value]
) -> list[Value]:
    build = writer.build
    operands = [build.computed(value) for value in operands]
    results = [build.allocate_for(tensor, in_arena=True) for tensor in site.outputs]
    full, rest = divmod(split.extent, split.rows)
    count = full + bool(rest)

    def index_is(comparison: OpDef, number: int) -> Value:
        return applied(comparison, DType.BOOL, Value.of(index, ()), Value.filled(number, DType.I64))

    def write_part(rows: int) -> None:
        def part_of(value: Value, axis: int | None) -> Value:
            return value if axis is None else value.sliced(axis, index, rows, scale=split.rows)

        part = split.part(rows)
        given = [part_of(*source) for source in _operands_of(part, build, site, operands)]
        with build.scopes.opened(operands):
            values = in_order(writer, part.site, given)
        pairs = list(zip(results, values, split.result_axes, strict=True))
        for result, value, axis in pairs:
            if axis is not None:
                build.store(part_of(result, axis), value)
        _store_if(
            build, index_is(EQUAL, 0), [(x, value) for x, value, axis in pairs if axis is None]
        )

    with shared(build, Value.filled(count, DType.I64), count, "rows") as (index, _):
        for comparison, rows in (LESS, split.rows), (EQUAL, rest):
            if rows:
                turn = _only_if(build, index_is(comparison, full)) if rest else nullcontext()
                with turn, build.keeping_in_registers(rows * split.fits_registers):
                    write_part(rows)
    return results
