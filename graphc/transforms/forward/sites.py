"""Tangents through calls, branches and loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graphc.transforms.copying import copy_op, unstaged
from graphc.transforms.flow import ops_to_repeat
from graphc.transforms.forward.sweep import Sweep
from graphc.transforms.state import Tape
from graphc_schema.composites.terms import Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import SENSITIVITY


class _Port(NamedTuple):
    """An input or an output of a twin: the original's at this position, or its tangent."""

    at: int
    is_tangent: bool


def _ports(positions: Iterable[int], moving: Sequence[bool]) -> tuple[_Port, ...]:
    ats = list(positions)
    return *(_Port(at, False) for at in ats), *(_Port(at, True) for at in ats if moving[at])


def through_twin(sweep: Sweep, site: Site, moving: Sequence[bool]) -> Sequence[Tensor]:
    """Gives the site's values, as the twin computes them."""
    build, given = sweep.builder(site.op), [sweep.moves(tensor) for tensor in site.inputs]

    def arguments(ports: Iterable[_Port]) -> tuple[Tensor, ...]:
        chosen = ((site.inputs[at], is_tangent) for at, is_tangent in ports)
        terms = (
            sweep.tangent(x, build) if is_tangent else Term(build, x) for x, is_tangent in chosen
        )
        return tuple(build.tensors(terms))

    def twin(branch: int, inputs: Iterable[_Port], outputs: Sequence[_Port]) -> Graph:
        graph, first = site.called_graphs[branch], site.argument_indices(branch).start
        own = tuple(port._replace(at=port.at - first) for port in inputs)
        return sweep.shared.once(
            (graph, own, tuple(outputs), site.op.placement),
            lambda: _twin(sweep, graph, own, outputs, site.op),
        )

    results = _ports(range(len(moving)), moving)
    new: Site
    match site:
        case CallSite():
            ports = _ports(site.argument_indices(), given)
            new = CallSite(twin(0, ports, results), arguments(ports))
        case IfSite():
            first, second = (_ports(site.argument_indices(branch), given) for branch in (0, 1))
            graphs = twin(0, first, results), twin(1, second, results)
            condition = sweep.tape.decider(site.condition)
            new = IfSite(condition, *graphs, arguments(first), arguments(second))
        case LoopSite():
            # A carry may start as a constant, and move on a later trip.
            for at, moves in zip(site.carry_inputs, moving, strict=False):
                given[at] = moves
            index, running, *positions = site.group_inputs(range(len(given)))
            groups = [_ports(group, given) for group in positions]
            results = tuple(
                port
                for group in site.group_outputs(range(len(moving)))
                for port in _ports(group, moving)
            )
            inputs = [_Port(index, False), _Port(running, False), *(p for g in groups for p in g)]
            handed_on = (p._replace(at=site.parent_to_graph_output_index(p.at)) for p in results)
            body = twin(0, inputs, [_Port(0, False), *handed_on])
            trips, condition = map(sweep.tape.decider, (site.trips, site.condition))
            carried, scanned, fixed = map(arguments, groups)
            new = LoopSite(
                body,
                trips,
                condition,
                carried,
                scanned,
                fixed,
                site.reverse,
                site.length,
                site.resized,
            )
    values = []
    for port, term in zip(results, build.results(build.graph.add_site(new)), strict=True):
        if port.is_tangent:
            sweep.add(site.outputs[port.at], term)
        else:
            values.append(term.tensor)
    return values


def _twin(
    outer: Sweep, graph: Graph, inputs: Iterable[_Port], outputs: Iterable[_Port], site: Op
) -> Graph:
    """It leaves assertions to the original, which has run before it."""
    shared, copy = outer.shared, outer.shared.derive(graph, Role.TANGENT)
    sweep = outer.nested(Tape(copy.target, lambda x: x if x.graph is copy.target else copy[x]))
    build = sweep.builder(site)
    for at, is_tangent in inputs:
        if is_tangent:
            tangent = copy.target.add_derived_input("d.", graph.inputs[at])
            sweep.add(graph.inputs[at], Term(build, tangent))
        else:
            copy.add_inputs([graph.inputs[at]])
    for op in ops_to_repeat(graph, graph.outputs):
        has_twin = op.site and shared.stated.keys().isdisjoint(op.called_graphs)
        if has_twin and (values := sweep.visit(op)):
            copy.bind(op.outputs, values)
        elif op.definition is SENSITIVITY:
            copy.mapping[op.output] = sweep.tangent(op.operands[0], sweep.builder(op)).tensor
        else:
            copy.bind(op.outputs, copy_op(op, copy, unstaged(op)))
            sweep.visit(op)
    for at, is_tangent in outputs:
        y = graph.outputs[at]
        copy.target.add_output(sweep.tangent(y, build).tensor if is_tangent else copy[y])
    return copy.target
