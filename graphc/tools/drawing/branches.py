"""The arms of a choice. The compiler makes a tree of Ifs from a `switch`, which this undoes."""

from collections.abc import Iterator
from typing import NamedTuple

from graphc.tools.graph_ids import SEARCH, part_of
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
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
    if part_of(site, 1).key != "default" or not both_bounds:
        return None
    bounds = [tensor.producer for tensor in both_bounds.operands]
    if not bounds or not bounds[0] or not bounds[0].operands:
        return None
    cases = list(_cases(site, 0, dict(site.bindings(0))))
    if [case.title for case in cases] != [f"case{number}" for number in range(len(cases))]:
        return None
    arms = [case._replace(title=f"case {number}") for number, case in enumerate(cases)]
    arms.append(Arm("default", site.else_branch, dict(site.bindings(1))))
    return Choice("switch", bounds[0].operands[0], arms)


def is_range_check(op: Op) -> bool:
    """Whether this op finds out if a `switch` has a case for its value."""
    sites = [reader.site for tensor in op.outputs for reader in tensor.consumers]
    return any(
        isinstance(site, IfSite) and site.condition.producer is op and as_switch(site)
        for site in sites
    )


def _cases(site: IfSite, branch: int, given: dict[Tensor, Tensor]) -> Iterator[Arm]:
    """Each has its key as its title."""
    graph, key = site.called_graphs[branch], part_of(site, branch).key
    search = graph.ops[-1].site if key == SEARCH and graph.ops else None
    if not isinstance(search, IfSite) or {*search.then_inputs, *search.else_inputs} - given.keys():
        yield Arm(key, graph, given)
        return
    for half in range(2):
        passed = {inner: given[outer] for inner, outer in search.bindings(half)}
        yield from _cases(search, half, passed)
