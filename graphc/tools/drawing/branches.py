"""The arms of a choice. The compiler makes a tree of Ifs from a `switch`, which this undoes."""

from collections.abc import Iterator
from typing import NamedTuple

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Tensor


class Arm(NamedTuple):
    title: str
    graph: Graph
    given: dict[Tensor, Tensor]
    """For each input of the graph, the tensor of the graph that holds the choice."""


class Choice(NamedTuple):
    keyword: str
    selector: Tensor
    arms: list[Arm]


def as_if(site: IfSite) -> Choice:
    arms = [
        Arm("then", site.then_branch, dict(site.bindings(0))),
        Arm("else", site.else_branch, dict(site.bindings(1))),
    ]
    return Choice("if", site.condition, arms)


def as_switch(site: IfSite) -> Choice | None:
    """None for a plain `if`, and for a `switch` that optimisation has changed."""
    both_bounds = site.condition.producer
    if site.else_branch.origin.role is not Role.DEFAULT or not both_bounds:
        return None
    bounds = [tensor.producer for tensor in both_bounds.operands]
    if not bounds or not bounds[0] or not bounds[0].operands:
        return None
    arms = list(_cases(site.then_branch, dict(site.bindings(0))))
    origins = (arm.graph.origin for arm in arms)
    if any((origin.role, origin.case) != (Role.CASE, at) for at, origin in enumerate(origins)):
        return None
    arms.append(Arm("default", site.else_branch, dict(site.bindings(1))))
    return Choice("switch", bounds[0].operands[0], arms)


def is_range_check(op: Op) -> bool:
    """Whether this op finds out if a `switch` has a case for its value."""
    sites = [reader.site for tensor in op.outputs for reader in tensor.consumers]
    return any(
        isinstance(site, IfSite) and site.condition.producer is op and as_switch(site)
        for site in sites
    )


def _cases(graph: Graph, given: dict[Tensor, Tensor]) -> Iterator[Arm]:
    search = graph.ops[-1].site if graph.origin.role is Role.SEARCH and graph.ops else None
    if not isinstance(search, IfSite) or {*search.then_inputs, *search.else_inputs} - given.keys():
        yield Arm(f"case {graph.origin.case}", graph, given)
        return
    for at, half in enumerate(search.called_graphs):
        passed = {inner: given[outer] for inner, outer in search.bindings(at)}
        yield from _cases(half, passed)
