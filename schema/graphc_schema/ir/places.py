"""Gives a problem of an op its place in the user's spec."""

from functools import reduce

from graphc_schema.diagnostics.calls import called_at, is_in_library
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite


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
    while is_in_library(fault.diagnostic.span):
        sites = (site for graph in op.graph.ir.graphs for site in graph.sites)
        if (site := next((s for s in sites if op.graph in s.called_graphs), None)) is None:
            break
        fault = located(fault, op := site.op)
    return fault
