"""The way back through calls and branches."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from graphc.transforms.grad.copying import copy_of, unstaged
from graphc.transforms.grad.cotangents import total, zeros
from graphc.transforms.grad.flow import positions_in
from graphc.transforms.grad.loops import differentiate_loop
from graphc.transforms.grad.pullbacks import Request, pullback
from graphc.transforms.grad.sweep import Sweep
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor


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


class _Derived(NamedTuple):
    """For each of a site's graphs: its copy with the saved tensors as further outputs, and the way
    back. That takes the seeds, the sums so far, and then the `saved` tensors of that copy."""

    forward: Sequence[Graph]
    backward: Sequence[Graph]
    saved: Sequence[Sequence[Tensor]]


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
    derived: _Derived = sweep.shared.derived[key]
    given = [sweep.gradient(op.outputs[at], build).tensor for at in seeded]
    given += [sweep.take(tensor, build).tensor for tensor in groups if sweep.has_gradient(tensor)]
    extended, arguments = op.graph.extend_site(site, derived.forward), []
    for branch, saved in enumerate(derived.saved):
        outer = extended.counterparts(branch)
        arguments.append([*given, *(use(outer[tensor]) for tensor in saved)])
    graph = sweep.tape.graph
    back: Site
    if isinstance(site, CallSite):
        back = graph.call(derived.backward[0], arguments[0])
    else:
        (then, otherwise), (for_then, for_else) = derived.backward, arguments
        back = graph.conditional(use(site.condition), then, otherwise, for_then, for_else)
    build.place(back.op)
    for tensor, result in zip(groups, back.outputs, strict=True):
        sweep.add(tensor, Term(build, result))


_Groups: TypeAlias = Sequence[tuple[Sequence[int], bool]]
"""For each tensor whose gradient is wanted: its positions, and whether it has a sum so far."""


def _derive(sweep: Sweep, site: Site, seeded: Sequence[int], groups: _Groups) -> _Derived:
    forward = [copy_of(graph, sweep.shared.note_copy) for graph in site.called_graphs]
    backward, saved = [], []
    for branch, graph in enumerate(forward):
        own = dict(zip(site.argument_indices(branch), graph.inputs, strict=True))
        inner = [[own[at] for at in positions if at in own] for positions, _ in groups]
        pairs = zip(inner, groups, strict=True)
        request = Request(
            seeded=[graph.outputs[at] for at in seeded],
            wanted=list(itertools.chain(*inner)),
            accumulated=[each[0] for each, (_, has_sum) in pairs if each and has_sum],
        )
        back = pullback(sweep, graph, request, site.op)
        _regroup(back.graph, site, len(seeded), groups, inner)
        visible = {*graph.inputs, *graph.outputs}
        for tensor in back.saved:
            if tensor not in visible:
                _add_output(forward, graph, tensor, site.op)
        backward.append(back.graph)
        saved.append(back.saved)
    return _Derived(forward, backward, saved)


def _add_output(graphs: Sequence[Graph], owner: Graph, tensor: Tensor, site: Op) -> None:
    """The other branch gives zeros in its place, which nothing reads."""
    for graph in graphs:
        graph.outputs.append(
            tensor if graph is owner else zeros(Builder(graph, site, {}), tensor.info).tensor
        )


def _regroup(
    graph: Graph, site: Site, seeds: int, groups: _Groups, inner: Sequence[Sequence[Tensor]]
) -> None:
    """Gives a way back one output for each group, also for those that only the other branch
    takes."""
    build, results, at = Builder(graph, unstaged(site.op), {}), iter(graph.outputs), seeds
    outputs = []
    for (positions, has_sum), own in zip(groups, inner, strict=True):
        info, parts = site.inputs[positions[0]].info, [Term(build, next(results)) for _ in own]
        if has_sum and not own:
            parts = [Term(build, graph.add_input("sum", info))]
            graph.inputs.insert(at, graph.inputs.pop())
        at += has_sum
        outputs.append(total(build, info, parts).tensor)
    graph.outputs = outputs
