"""The way back through calls and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from graphc.transforms.copying import copy_of
from graphc.transforms.flow import positions_in
from graphc.transforms.reverse.apart import differentiate_apart
from graphc.transforms.reverse.checkpoints import differentiate_from_checkpoints
from graphc.transforms.reverse.loops import differentiate_loop
from graphc.transforms.reverse.padding import differentiate_padded
from graphc.transforms.reverse.pullbacks import Pullback, Request, pullback
from graphc.transforms.reverse.sweep import Sweep
from graphc.transforms.rules.cotangents import zeros
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor


def differentiate_site(sweep: Sweep, site: Site) -> None:
    op = site.op
    seeded = tuple(
        at for at, t in enumerate(op.outputs) if sweep.has_gradient(t) and sweep.is_active(t)
    )
    sources = sweep.shared.flow.sources(op)
    reached = {source for at in seeded for source in positions_in(sources[at])}
    wanted = tuple(at for at in sorted(reached) if sweep.is_active(site.inputs[at]))
    shared, graph = sweep.shared, site.called_graphs[0]
    if not wanted:
        return
    if isinstance(site, LoopSite):
        if site.resized:
            differentiate_padded(sweep, site)
        elif graph in shared.recomputed:
            differentiate_from_checkpoints(sweep, site, seeded, reached)
        else:
            differentiate_loop(sweep, site, seeded, reached)
    elif isinstance(site, CallSite) and (graph in shared.stated or graph in shared.recomputed):
        differentiate_apart(sweep, site, seeded, wanted)
    else:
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
    forward, backward = sweep.shared.once(key, lambda: _derive(sweep, site, seeded, shape))
    given = [sweep.gradient(op.outputs[at], build).tensor for at in seeded]
    given += [sweep.take(tensor, build).tensor for tensor in groups if sweep.has_gradient(tensor)]
    extended, graph, arguments = op.graph.extend_site(site, forward), sweep.tape.graph, []
    for branch, own in enumerate(backward):
        outer = extended.counterparts(branch)
        arguments.append([*given, *(use(outer[tensor]) for tensor in own.saved)])
    back: Site
    if isinstance(site, CallSite):
        back = graph.call(backward[0].graph, arguments[0])
    else:
        (then, _), (otherwise, _) = backward
        condition = sweep.tape.decider(site.condition)
        back = graph.conditional(condition, then, otherwise, arguments[0], arguments[1])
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
