"""Chooses how a loop runs: in order, with its trips shared among threads, or on a few of its rows
at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from graphc_runtime.backends.native.control.assignment import assign, either
from graphc_runtime.backends.native.control.lockstep import in_lockstep, may_run_in_lockstep
from graphc_runtime.backends.native.control.loops import in_order, write_trip
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import for_each_length, index_is, only_if, shared
from graphc_runtime.backends.native.kernels.amounts import amount, count_of_pieces, likely, possibly
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_runtime.backends.native.plan.reshaping import Axis, Variant, common_shape, flattened
from graphc_runtime.backends.native.plan.splitting import Split, may_be_split, split_by_rows
from graphc_runtime.backends.native.plan.trips import (
    independent_trips,
    likely_trips,
    worth_sharing_trips,
)
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.sites import LoopInputs, LoopSite
from graphc_schema.ops.elementwise import EQUAL, MAXIMUM, SUBTRACT
from graphc_schema.types import Dim, DType, Shape, Size
from graphc_schema.types.sizes import maximum

if TYPE_CHECKING:
    from graphc_runtime.backends.native.control.graphs import GraphWriter


def write_loop(writer: GraphWriter, site: LoopSite, operands: Sequence[Value]) -> Sequence[Value]:
    build, given = writer.build, site.group_inputs(operands)
    if not (possibly(likely_trips(site)) or site.length or site.resized):
        return [*given.carried, *(Value.zeros(stack.info) for stack in site.stacks)]
    # Every trip reads the scanned and fixed operands, so a formula would be computed again.
    scanned, fixed = (tuple(map(build.computed, group)) for group in (given.scanned, given.fixed))
    given = given._replace(scanned=scanned, fixed=fixed)
    operands = given.flat()
    # The threads share one table of sizes.
    if site.length or site.resized or first_findings(callees_first(site.body)):
        return in_order(writer, site, operands)
    # Rows would be copied out of a variable, and back.
    if build.scopes.steps.intersection(site.finals):
        return in_order(writer, site, operands)
    whole = partial(_on_all_rows, writer, site, given)
    if shape := may_be_split(site) and common_shape(site):
        flat = flattened(site, shape)
        if split := split_by_rows(flat.site, build.machine):
            by_elements = partial(_by_elements, writer, site, shape, flat, split, operands)
            return either(build, split.pays, site.outputs, by_elements, whole)
    if split := split_by_rows(site, build.machine):
        by_rows = partial(_by_rows, writer, site, split, operands)
        return either(build, split.pays, site.outputs, by_rows, whole)
    return whole()


def _on_all_rows(writer: GraphWriter, site: LoopSite, given: LoopInputs[Value]) -> Sequence[Value]:
    build, plain = writer.build, partial(in_order, writer, site, given.flat())
    if (sums := independent_trips(site)) is not None and may_run_in_lockstep(build, site, sums):
        return in_lockstep(build, site, given)
    if build.machine.threads == 1 or sums is None:
        return plain()
    by_trips = partial(_by_trips, writer, site, sums, given)
    return either(build, worth_sharing_trips(site, build.machine), site.outputs, by_trips, plain)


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
            result = carried[number].buffer
            line = f"__atomic_fetch_add({result.name}, {share.name}, __ATOMIC_RELAXED);"
            build.add([line], [result, share])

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
        with only_if(build, condition):
            for target, value in pairs:
                build.store(target, value)


def _operands_of(
    variant: Variant, build: Builder, site: LoopSite, operands: Sequence[Value]
) -> Iterator[tuple[Value, Axis]]:
    """From those of the original loop."""
    given = dict(zip(site.body.inputs, operands, strict=True))
    for tensor, axis in variant.sources:
        yield given.get(tensor) or build.constant(tensor), axis


def _by_elements(
    writer: GraphWriter,
    site: LoopSite,
    shape: Shape,
    flat: Variant,
    split: Split,
    operands: Sequence[Value],
) -> list[Value]:
    build = writer.build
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
    # What is not cut is stored by the first part, so there is one even without rows.
    count = maximum(count_of_pieces(split.extent, split.rows), 1)

    def write_part(rows: Dim) -> None:
        # Registers hold a fixed number of elements, so an open rest is filled up with zeros.
        is_filled_up = split.fits_registers and isinstance(rows, Size)
        length = split.rows if is_filled_up else rows

        def part_of(value: Value, axis: int | None) -> Value:
            return value if axis is None else value.sliced(axis, index, rows, scale=split.rows)

        def filled_up(value: Value, axis: int | None) -> Value:
            if axis is None or not is_filled_up:
                return part_of(value, axis)
            whole = build.allocate(value.dtype, (length,), in_arena=True)
            build.store(whole, Value.filled(0, value.dtype))
            build.store(whole.sliced(0, 0, rows), part_of(value, axis))
            return whole

        def cut_down(value: Value) -> Value:
            """A kernel that is not inlined would keep a local out of the registers."""
            if not is_filled_up:
                return value
            whole = build.allocate(value.dtype, value.shape, in_arena=True)
            build.store(whole, value)
            return whole.sliced(0, 0, rows)

        part = split.part(length)
        with build.keeping_in_registers(likely(length) * split.fits_registers):
            given = [filled_up(*source) for source in _operands_of(part, build, site, operands)]
            with build.scopes.opened(operands):
                values = in_order(writer, part.site, given)
            pairs = list(zip(results, values, split.result_axes, strict=True))
            for result, value, axis in pairs:
                if axis is not None:
                    build.store(part_of(result, axis), cut_down(value))
            uncut = [(result, value) for result, value, axis in pairs if axis is None]
            _store_if(build, index_is(index, EQUAL, 0), uncut)

    with shared(build, Value.counting(count), amount(count), "rows") as (index, _):
        for_each_length(build, index, split.extent, split.rows, write_part)
    return results
