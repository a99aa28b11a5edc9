"""Gives a problem of an op its place in the user's spec."""

from collections.abc import Iterator
from functools import reduce

from graphc_schema.diagnostics.calls import called_at, is_in_library
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor


def located(fault: Fault, op: Op) -> Fault:
    """Places a failure at an op, or, as it leaves a site, notes the calls there, inlined or not."""
    if isinstance(op.site, CallSite) and fault.diagnostic.span:
        calls = (op.span, *op.call_sites)
    elif op.site or not fault.diagnostic.span:
        calls = op.call_sites
    else:
        calls = ()  # an op of this composite's expansion has noted them
    return reduce(called_at, filter(None, calls), fault.at(op.span))


def found_at(fault: Fault, op: Op) -> Fault:
    """For a problem found without a run. One in the standard library moves to a call of it."""
    fault = located(fault, op)
    for site in _sites_around(op):
        if not is_in_library(fault.diagnostic.span):
            break
        fault = located(fault, site)
    return fault


def place_of(thing: Op | Tensor) -> Span | None:
    """Its own place or, in the standard library, that of a call which reaches it."""
    if not is_in_library(thing.span):
        return thing.span
    op = thing if isinstance(thing, Op) else thing.producer or next(iter(thing.consumers), None)
    around = [op, *_sites_around(op)] if op else []
    places = (span for each in around for span in (each.span, *each.call_sites))
    return next((span for span in places if not is_in_library(span)), thing.span)


def _sites_around(op: Op) -> Iterator[Op]:
    """From the inside out. Of several sites that share a graph, the first stands for all."""
    while not op.graph.is_main:
        sites = (site for graph in op.graph.ir.graphs for site in graph.sites)
        if (site := next((s for s in sites if op.graph in s.called_graphs), None)) is None:
            return
        op = site.op
        yield op
