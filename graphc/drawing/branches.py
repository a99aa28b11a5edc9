"""The arms of a choice. The compiler makes a tree of Ifs from a `switch`, which this undoes."""

from collections.abc import Iterator
from typing import NamedTuple

from graphc.drawing.captions import graph_name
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
    if not graph_name(site.else_branch).endswith(".default") or not both_bounds:
        return None
    bounds = [tensor.producer for tensor in both_bounds.operands]
    if not bounds or not bounds[0] or not bounds[0].operands:
        return None
    cases = list(_cases(site.then_branch, dict(site.bindings(0))))
    names = [graph_name(graph).rpartition(".")[2] for graph, _ in cases]
    if names != [f"case{number}" for number in range(len(cases))]:
        return None
    arms = [Arm(f"case {number}", *case) for number, case in enumerate(cases)]
    arms.append(Arm("default", site.else_branch, dict(site.bindings(1))))
    return Choice("switch", bounds[0].operands[0], arms)


def is_range_check(op: Op) -> bool:
    """Whether this op finds out if a `switch` has a case for its value."""
    sites = [reader.site for tensor in op.outputs for reader in tensor.consumers]
    return any(
        isinstance(site, IfSite) and site.condition.producer is op and as_switch(site)
        for site in sites
    )


def _cases(
    graph: Graph, given: dict[Tensor, Tensor]
) -> Iterator[tuple[Graph, dict[Tensor, Tensor]]]:
    site = graph.ops[-1].site if graph.ops else None
    is_search = graph_name(graph).endswith(".cases") and isinstance(site, IfSite)
    if not site or not is_search or not given.keys() >= set(site.inputs[1:]):
        yield graph, given
        return
    for branch, half in enumerate(site.called_graphs):
        yield from _cases(half, {inner: given[outer] for inner, outer in site.bindings(branch)})
