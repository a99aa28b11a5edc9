"""The way back through calls and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from graphc.transforms.grad.copying import copy_of
from graphc.transforms.grad.cotangents import zeros
from graphc.transforms.grad.flow import positions_in
from graphc.transforms.grad.loops import differentiate_loop
from graphc.transforms.grad.pullbacks import Pullback, Request, pullback
from graphc.transforms.grad.sweep import Sweep
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import SIZE
from graphc_schema.types import DType


def differentiate_site(sweep: Sweep, site: Site) -> None:
    op = site.op
    seeded = tuple(
        at for at, t in enumerate(op.outputs) if sweep.has_gradient(t) and sweep.is_active(t)
    )
    sources = sweep.shared.flow.sources(op)
    reached = {source for at in seeded for source in positions_in(sources[at])}
    wanted = [at for at in sorted(reached) if sweep.is_active(site.inputs[at])]
    if isinstance(site, LoopSite):
        differentiate_loop(sweep, site, seeded, reached)
    elif wanted:
        _differentiate_choice(sweep, site, seeded, wanted)


def _differentiate_choice(
    sweep: Sweep, site: CallSite | IfSite, seeded: tuple[int, ...], wanted: Sequence[int]
) -> None:
    op, build, use = site.op, sweep.builder(site.op), sweep.tape.use
    # One tensor may be given several times, to one branch or to both.
    groups: dict[Tensor, list[int]] = defaultdict(list)
    for at in wanted:
        groups[sweep.tape.origin(site.inputs[at])].append(at)
    shape = tuple((tuple(group), sweep.has_gradient(tensor)) for tensor, group in groups.items())
    key = site.called_graphs, seeded, shape, op.placement
    if key not in sweep.shared.derived:
        sweep.shared.derived[key] = _derive(sweep, site, seeded, shape)
    forward, backward = sweep.shared.derived[key]
    given = [sweep.gradient(op.outputs[at], build).tensor for at in seeded]
    given += [sweep.take(tensor, build).tensor for tensor in groups if sweep.has_gradient(tensor)]
    extended, graph, arguments = op.graph.extend_site(site, forward), sweep.tape.graph, []
    for branch, way_back in enumerate(backward):
        outer = extended.counterparts(branch)
        arguments.append([*given, *(use(outer[tensor]) for tensor in way_back.saved)])
    back: Site
    if isinstance(site, CallSite):
        back = graph.call(backward[0].graph, arguments[0])
    else:
        (then, _), (otherwise, _) = backward
        formula = site.condition.formula
        own = None if formula is None else build(SIZE, value=formula, dtype=DType.BOOL).tensor
        back = graph.conditional(
            own or use(site.condition), then, otherwise, arguments[0], arguments[1]
        )
    build.place(back.op)
    for tensor, result in zip(groups, back.outputs, strict=True):
        sweep.add(tensor, Term(build, result))


_Groups: TypeAlias = Sequence[tuple[Sequence[int], bool]]
"""For each tensor whose gradient is wanted: its positions, and whether it has a sum so far."""


def _derive(
    sweep: Sweep, site: Site, seeded: Sequence[int], groups: _Groups
) -> tuple[list[Graph], list[Pullback]]:
    """For each of a site's graphs: its copy with the saved tensors as further outputs, and the way
    back."""
    forward = [copy_of(graph, sweep.shared.note_copy) for graph in site.called_graphs]
    given, backward = site.inputs, []
    for branch, graph in enumerate(forward):
        own = dict(zip(site.argument_indices(branch), graph.inputs, strict=True))
        # What only the other branch takes stands for itself: nothing here adds to its gradient.
        wanted = [[own[at] for at in ats if at in own] or [given[ats[0]]] for ats, _ in groups]
        summed = [each[0] for each, (_, has_sum) in zip(wanted, groups, strict=True) if has_sum]
        request = Request([graph.outputs[at] for at in seeded], wanted, summed)
        backward.append(back := pullback(sweep, graph, request, site.op))
        visible = {*graph.inputs, *graph.outputs}
        for tensor in (tensor for tensor in back.saved if tensor not in visible):
            for each in forward:
                # The other branch gives zeros in its place, which nothing reads.
                build = Builder(each, site.op, {})
                each.add_output(tensor if each is graph else zeros(build, tensor.info).tensor)
    return forward, backward
