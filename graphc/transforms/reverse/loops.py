"""The way back through a loop: another loop, over the same trips from the last.

The first loop stacks what the second needs. If it can exit early, it also stacks a flag, which
stays false in the rows of the trips that it did not make; the second skips those. So that many
such rows cost nothing, a loop that may stop far short of its bound is instead run again, with
stacks of the length that it finds.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import compress
from typing import NamedTuple, cast

from graphc.transforms.copying import copy_of, unstaged
from graphc.transforms.reverse.padding import resized
from graphc.transforms.reverse.pullbacks import Request, pullback
from graphc.transforms.reverse.sweep import Sweep
from graphc.transforms.rules.cotangents import zeros
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import UNBOUNDED, Graph
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import LoopSite, Site, start_body
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.shaping import FLIP
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import Found, interval_of

_MOST_SKIPPED_TRIPS = 16


class _Roles(NamedTuple):
    """For each member of a loop's groups, whether a gradient passes through it."""

    carries: tuple[bool, ...]
    scans: tuple[bool, ...]
    fixed: tuple[bool, ...]
    stacks: tuple[bool, ...]

    def select(
        self, carried: Iterable[Tensor], scanned: Iterable[Tensor], fixed: Iterable[Tensor]
    ) -> list[Tensor]:
        """In the order in which the way back gives their gradients."""
        groups = (carried, self.carries), (fixed, self.fixed), (scanned, self.scans)
        return [tensor for group in groups for tensor in compress(*group)]


class _Derived(NamedTuple):
    """The backward body carries the gradients of the carries and of the fixed inputs. It scans
    those of the stacks, and then `scanned`. That and `fixed` are tensors of the forward body."""

    forward: Graph
    backward: Graph
    scanned: Sequence[Tensor]
    fixed: Sequence[Tensor]


def differentiate_loop(
    sweep: Sweep, site: LoopSite, seeded: Sequence[int], reached: Collection[int]
) -> None:
    op, trips, build, use = site.op, site.static_trips, sweep.builder(site.op), sweep.tape.use
    roles = _roles(sweep, site, seeded, reached)
    is_open = _may_stop_far_short(site)
    key = site.body, roles, trips, site.may_exit_early, is_open, op.placement
    derived = sweep.shared.once(key, lambda: _derive(sweep, site, roles, is_open))
    carried = [sweep.gradient(tensor, build) for tensor in compress(site.finals, roles.carries)]
    carried += [sweep.take(tensor, build) for tensor in compress(site.fixed, roles.fixed)]
    rows = [sweep.gradient(stack, build) for stack in compress(site.stacks, roles.stacks)]
    scans = [Term(build, scan) for scan in site.scanned]
    if is_open:
        rows, scans = ([_in_trip_order(site, x) for x in group] for group in (rows, scans))
        extended = _run_again(build, site, derived.forward, scans)
        trips = extended.length
        rows, scans = ([x.slice(0, 0, cast(Size, trips)) for x in group] for group in (rows, scans))
    else:
        extended = op.graph.extend_site(site, [derived.forward])
    parts = extended.parts
    inner = *parts.stacked, *parts.rows, *parts.fixed
    outer = dict(
        zip(inner, (*extended.stacks, *(x.tensor for x in scans), *site.fixed), strict=True)
    )
    back = sweep.tape.graph.loop(
        derived.backward,
        trips,
        carried=[term.tensor for term in carried],
        scanned=[*(x.tensor for x in rows), *(use(outer[tensor]) for tensor in derived.scanned)],
        fixed=[use(outer[tensor]) for tensor in derived.fixed],
        reverse=not extended.reverse,
    )
    build.place(back.op)
    wanted = roles.select(site.carried, site.scanned, site.fixed)
    stacks = [Term(build, stack) for stack in back.stacks]
    if is_open:
        stacks = [
            _in_trip_order(site, resized(x, (cast(Dim, site.static_trips), *x.shape[1:])))
            for x in stacks
        ]
    for tensor, result in zip(
        wanted, [*(Term(build, x) for x in back.finals), *stacks], strict=True
    ):
        if sweep.is_active(tensor):
            sweep.add(tensor, result)


def _may_stop_far_short(site: LoopSite) -> bool:
    if site.length or (bound := site.static_trips) is None:
        return True
    return site.may_exit_early and interval_of(bound)[1] > _MOST_SKIPPED_TRIPS


def _in_trip_order(site: LoopSite, x: Term) -> Term:
    return x.apply(FLIP, axis=0) if site.reverse else x


def _run_again(build: Builder, site: LoopSite, body: Graph, scans: Sequence[Term]) -> LoopSite:
    bound = None if site.static_trips == UNBOUNDED else site.static_trips
    length = site.length or body.ir.sizes.add_found("trips", Found(bound, has_slack=True))
    carried, fixed = (
        build.tensors(Term(build, x) for x in own) for own in (site.carried, site.fixed)
    )
    count, condition = build.tensors([Term(build, site.trips), Term(build, site.condition)])
    trips = count if site.static_trips is None else site.static_trips
    again = build.graph.loop(
        body, trips, condition, carried, build.tensors(scans), fixed, length=cast(Size, length)
    )
    build.place(again.op)
    return again


def _roles(sweep: Sweep, site: LoopSite, seeded: Sequence[int], reached: Collection[int]) -> _Roles:
    def passing(indices: Sequence[int], tensors: Sequence[Tensor]) -> tuple[bool, ...]:
        pairs = zip(indices, tensors, strict=True)
        return tuple(at in reached and sweep.is_active(tensor) for at, tensor in pairs)

    inputs = site.group_inputs(range(len(site.inputs)))
    _, stacks = site.group_outputs(range(len(site.outputs)))
    return _Roles(
        # A carry may start as a constant, and become active on a later trip.
        passing(inputs.carried, site.finals),
        passing(inputs.scanned, site.scanned),
        passing(inputs.fixed, site.fixed),
        tuple(at in seeded for at in stacks),
    )


def _derive(sweep: Sweep, site: LoopSite, roles: _Roles, is_open: bool) -> _Derived:
    # A watched value is shown once, by the loop that the spec wrote.
    forward = copy_of(site.body, (lambda copy: None) if is_open else sweep.shared.note_copy)
    ir = forward.ir
    parts = site.rebuilt([forward], site.inputs).parts
    stacked = list(compress(parts.stacked, roles.stacks))
    request = Request(
        seeded=[*compress(parts.next_carried, roles.carries), *stacked],
        wanted=[[tensor] for tensor in roles.select(parts.carried, parts.rows, parts.fixed)],
        accumulated=list(compress(parts.fixed, roles.fixed)),
        loop=parts,
    )
    step = pullback(sweep, forward, request, site.op)
    body = ir.derive_graph(site.body, Role.REVERSED)
    _, running = start_body(body)

    def seeds(tensors: Iterable[Tensor]) -> list[Tensor]:
        return [body.add_derived_input("d.", tensor) for tensor in tensors]

    carries = seeds(compress(parts.carried, roles.carries))
    sums, rows = seeds(request.accumulated), seeds(stacked)
    steady, in_rows = set(parts.fixed), {*parts.rows, *parts.stacked}
    fixed = [tensor for tensor in step.saved if tensor in steady]
    flags = [forward.add_scalar(True, DType.BOOL)] * (site.may_exit_early or is_open)
    scanned = [*(tensor for tensor in step.saved if tensor not in steady), *flags]
    forward.outputs += [tensor for tensor in scanned if tensor not in in_rows]
    own = {tensor: body.add_input_like(tensor) for tensor in (*scanned, *fixed)}
    arguments = [*carries, *rows, *sums, *(own[tensor] for tensor in step.saved)]
    back: Site
    if flags:
        skipped = _skipped_trip(site, [*carries, *sums], step.graph)
        back = body.conditional(own[flags[0]], step.graph, skipped, arguments, [*carries, *sums])
    else:
        back = body.call(step.graph, arguments)
    Builder(body, unstaged(site.op), {}).place(back.op)
    body.outputs = [running, *back.outputs]
    return _Derived(forward, body, scanned, fixed)


def _skipped_trip(site: LoopSite, carried: Sequence[Tensor], step: Graph) -> Graph:
    graph = step.ir.derive_graph(site.body, Role.SKIPPED)
    build = Builder(graph, unstaged(site.op), {})
    graph.outputs = [graph.add_input_like(tensor) for tensor in carried]
    graph.outputs += [zeros(build, row.info).tensor for row in step.outputs[len(carried) :]]
    return graph
