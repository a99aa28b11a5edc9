"""The two modes, and the sites at which one needs the other."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress

from graphc.transforms.flow import mask_of, positions_in, union
from graphc.transforms.forward import sweep as forward
from graphc.transforms.forward.sites import through_twin
from graphc.transforms.linearity import nonlinear_op
from graphc.transforms.reverse import sweep as reverse
from graphc.transforms.reverse.apart import Rule, flows, way_back
from graphc.transforms.reverse.sites import differentiate_site
from graphc.transforms.rules.cotangents import zeros
from graphc.transforms.state import Tape, Transforms
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.gradients import rule_is_not_linear
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.elementwise import COS, SENSITIVITY
from graphc_schema.types import DType, TensorInfo

_GOLDEN_ANGLE = 2.399963


class NeedsReverse(Fault):
    """Forward mode has met a rule that it cannot transpose."""


def forwards(shared: Transforms, tape: Tape) -> forward.Sweep:
    return forward.Sweep(shared, tape, _forwards_through)


def backwards(
    shared: Transforms, tape: Tape, ops: Sequence[Op], wanted: Iterable[Tensor]
) -> reverse.Sweep:
    """A sweep for these ops, which has yet to be given its seeds."""
    active = shared.flow.reached(ops, wanted, tape.origin)
    return reverse.Sweep(shared, tape, active, _backwards_through)


def state_rule(shared: Transforms, graph: Graph, rule: Rule, place: Op) -> None:
    by_keys, by_outputs = flows(shared, graph, rule)
    pairs = zip(graph.outputs, by_outputs, strict=True)
    masks = [by_keys | mask if y.info.dtype.is_float else 0 for y, mask in pairs]
    sweep = backwards(shared, Tape(graph), (), ())
    shared.state_rule(graph, partial(way_back, sweep, graph, rule, place), masks)


def _forwards_through(
    sweep: forward.Sweep, site: Site, moving: Sequence[bool]
) -> Sequence[Tensor] | None:
    if isinstance(site, CallSite) and site.callee in sweep.shared.stated:
        _transpose_rule(sweep, site, moving)
        return None
    return through_twin(sweep, site, moving)


def _transpose_rule(sweep: forward.Sweep, site: CallSite, moving: Sequence[bool]) -> None:
    """A rule is linear in the gradients, so its own way back, from any point, is forward mode."""
    shared, graph, build = sweep.shared, site.callee, sweep.builder(site.op)
    seeded = tuple(compress(range(len(moving)), moving))
    reached = union(compress(shared.flow.of_graph(graph), moving))
    wanted = tuple(positions_in(reached & mask_of(map(sweep.moves, site.inputs))))
    back = shared.way_back(graph, seeded, wanted)
    if found := nonlinear_op(shared, back, back.inputs[-len(seeded) :]):
        raise NeedsReverse(rule_is_not_linear(graph.origin.name, found.span).diagnostic)
    points = [zeros(build, site.outputs[at].info) for at in seeded]
    values = [Term(build, tensor) for tensor in (*site.inputs, *site.outputs)]
    ends = build.call(back, [*values, *points])
    ops = build.graph.ops[-1:]
    inner = backwards(shared, Tape(build.graph), ops, build.tensors(points))
    for at, end in zip(wanted, ends, strict=True):
        inner.add(end.tensor, sweep.tangent(site.inputs[at], build))
    inner.run(ops)
    for at, point in zip(seeded, points, strict=True):
        sweep.add(site.outputs[at], inner.gradient(point.tensor, build))


def _backwards_through(sweep: reverse.Sweep, site: Site) -> None:
    """A loop that asks for its `sensitivity` is given tangents to steer by, and the way back is
    that of its twin."""
    if not (isinstance(site, LoopSite) and _asks_for_tangents(sweep.shared, site.body)):
        differentiate_site(sweep, site)
        return
    ahead, build = forwards(sweep.shared, sweep.tape), sweep.builder(site.op)
    starts = {sweep.tape.use(x): x for x in site.inputs if sweep.is_active(x)}
    for number, x in enumerate(starts.values()):
        ahead.add(x, _without_pattern(build, x.info, number))
    first = len(build.graph.ops)
    sweep.back_over(first, starts, site.op, build.terms(ahead.visit(site.op) or site.outputs))


def _asks_for_tangents(shared: Transforms, graph: Graph) -> bool:
    def asks(op: Op) -> bool:
        inner = () if isinstance(op.site, LoopSite) else op.called_graphs
        return op.definition is SENSITIVITY or any(_asks_for_tangents(shared, g) for g in inner)

    return shared.once((graph, SENSITIVITY), lambda: any(map(asks, graph.ops)))


def _without_pattern(build: Builder, info: TensorInfo, number: int) -> Term:
    angles = build(IOTA, length=info.size).cast(DType.F32) * _GOLDEN_ANGLE + number
    return (angles.apply(COS) * 0.5 + 1).cast(info.dtype).reshape(info.shape)
