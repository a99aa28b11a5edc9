"""The way back through a loop: another loop, over the same trips from the last.

The first loop stacks what the second needs. If it can exit early, it also stacks a flag, which
stays false in the rows of the trips that it did not make; the second skips those.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from graphc.transforms.grad.copying import copy_of, extend, unstaged
from graphc.transforms.grad.cotangents import zeros
from graphc.transforms.grad.pullbacks import LoopInputs, Request, pullback
from graphc.transforms.grad.sweep import Differentiator, Sweep
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.specs.gradients import loop_without_bound
from graphc_schema.ir.graph import UNBOUNDED, Graph
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import BOOL_SCALAR, INDEX_SCALAR, DType


class _Roles(NamedTuple):
    """Positions among the loop's inputs, but for `stacks`, which are among its outputs."""

    carries: tuple[int, ...]
    scans: tuple[int, ...]
    fixed: tuple[int, ...]
    stacks: tuple[int, ...]


class _Derived(NamedTuple):
    """The backward body carries the gradients of the carries and of the fixed inputs. It scans
    those of the stacks, and then `scanned`. Both lists are positions among the loop's inputs
    followed by its outputs."""

    forward: Graph
    backward: Graph
    scanned: Sequence[int]
    fixed: Sequence[int]


def differentiate_loop(
    sweep: Sweep, site: LoopSite, seeded: Sequence[int], reached: Collection[int]
) -> None:
    op, trips, build, use = site.op, site.static_trips, sweep.builder(site.op), sweep.tape.use
    if trips is None or trips == UNBOUNDED:
        raise loop_without_bound(op.span)
    roles = _roles(sweep, site, seeded, reached)
    key = site.body, roles, trips, site.may_exit_early, op.placement
    if key not in sweep.shared.derived:
        sweep.shared.derived[key] = _derive(sweep.shared, site, roles)
    derived: _Derived = sweep.shared.derived[key]
    carried = [sweep.gradient(op.outputs[at - 2], build) for at in roles.carries]
    carried += [sweep.take(site.inputs[at], build) for at in roles.fixed]
    rows = [sweep.gradient(op.outputs[at], build).tensor for at in roles.stacks]
    extend(site, [derived.forward])
    around = [*site.inputs, *op.outputs]
    back = sweep.tape.graph.loop(
        derived.backward,
        trips,
        carried=[term.tensor for term in carried],
        scanned=[*rows, *(use(around[at]) for at in derived.scanned)],
        fixed=[use(around[at]) for at in derived.fixed],
        reverse=not site.reverse,
    )
    build.place(back.op)
    for at, result in zip((*roles.carries, *roles.fixed, *roles.scans), back.outputs, strict=True):
        if sweep.is_active(site.inputs[at]):
            sweep.add(site.inputs[at], Term(build, result))


def _roles(sweep: Sweep, site: LoopSite, seeded: Sequence[int], reached: Collection[int]) -> _Roles:
    """A carry may start as a constant, and become active on a later trip."""
    count, first_fixed = len(site.carried), len(site.inputs) - len(site.fixed)
    others = [at for at in sorted(reached) if at >= 2 + count and sweep.is_active(site.inputs[at])]
    return _Roles(
        tuple(
            at
            for at in site.carry_inputs
            if at in reached and sweep.is_active(site.outputs[at - 2])
        ),
        tuple(at for at in others if at < first_fixed),
        tuple(at for at in others if at >= first_fixed),
        tuple(at for at in seeded if at >= count),
    )


def _derive(shared: Differentiator, site: LoopSite, roles: _Roles) -> _Derived:
    forward, ir = copy_of(site.body, shared.note_copy), site.body.ir
    first_scan, first_fixed = 2 + len(site.carried), len(site.inputs) - len(site.fixed)
    request = Request(
        seeded=(*(at - 1 for at in roles.carries), *(at + 1 for at in roles.stacks)),
        wanted=(*roles.carries, *roles.fixed, *roles.scans),
        accumulated=roles.fixed,
        loop=LoopInputs(first_scan, first_fixed),
    )
    step = pullback(shared, forward, request, site.op)
    body = ir.create_graph(ir.fresh_graph_id(f"{site.body.id}.reversed"))
    body.add_input("iteration", INDEX_SCALAR)
    running = body.add_input("condition", BOOL_SCALAR)

    def taken(tensors: Iterable[Tensor], prefix: str = "") -> list[Tensor]:
        return [body.add_input(prefix + tensor.name, tensor.info) for tensor in tensors]

    carries, sums = (
        taken((forward.inputs[at] for at in group), "d.") for group in (roles.carries, roles.fixed)
    )
    rows = taken((forward.outputs[at + 1] for at in roles.stacks), "d.")
    lasting = {tensor: at for at, tensor in enumerate(forward.inputs) if at >= first_scan}
    fixed = [tensor for tensor in step.saved if lasting.get(tensor, 0) >= first_fixed]
    flags = [forward.add_scalar(True, DType.BOOL)] * site.may_exit_early
    scanned = [*(tensor for tensor in step.saved if tensor not in fixed), *flags]
    stacked = {t: at for at, t in enumerate(forward.outputs) if at > len(site.carried)}
    for tensor in scanned:
        if tensor not in lasting and tensor not in stacked:
            stacked[tensor] = len(forward.outputs)
            forward.outputs.append(tensor)
    own = dict(zip((*scanned, *fixed), taken((*scanned, *fixed)), strict=True))
    arguments = [*carries, *rows, *sums, *(own[tensor] for tensor in step.saved)]
    back: Site
    if flags:
        skipped = _skipped_trip(site, [*carries, *sums], step.graph)
        back = body.conditional(own[flags[0]], step.graph, skipped, arguments, [*carries, *sums])
    else:
        back = body.call(step.graph, arguments)
    Builder(body, unstaged(site.op), {}).place(back.op)
    body.outputs = [running, *back.outputs]
    places = [lasting[t] if t in lasting else len(site.inputs) + stacked[t] - 1 for t in scanned]
    return _Derived(forward, body, places, [lasting[tensor] for tensor in fixed])


def _skipped_trip(site: LoopSite, carried: Sequence[Tensor], step: Graph) -> Graph:
    graph = step.ir.create_graph(step.ir.fresh_graph_id(f"{site.body.id}.skipped"))
    build = Builder(graph, unstaged(site.op), {})
    graph.outputs = [graph.add_input(tensor.name, tensor.info) for tensor in carried]
    graph.outputs += [zeros(build, row.info).tensor for row in step.outputs[len(carried) :]]
    return graph
