"""How a problem inside a graph is shown from the call that reached it."""

import re
from dataclasses import replace

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten


def is_in_library(span: Span | None) -> bool:
    """Whether it is in the standard library, whose sources are named by their addresses."""
    return span is not None and re.fullmatch(r"std:\w+", span.file) is not None


def moved_to_call(fault: Fault, call: Span, graph: str | None = None) -> Fault:
    """A fault in the standard library, at the call that entered it, which a user can mend."""
    span, help = fault.diagnostic.span, fault.diagnostic.help
    assert span
    what = f"`{shorten(span.text_on_one_line, 60)}`" if span.text else "the standard library"
    inside = f"in {what}{f' of graph {graph}' if graph else ''}, at {span}"
    # The help is in the library's names, and so is no advice for the call.
    advice = [f"for that expression: {help}"] if help else []
    return Fault(replace(fault.diagnostic, span=call)).helping(None).noting(inside, *advice)


def called_at(fault: Fault, call: Span) -> Fault:
    """The fault as it leaves a graph. Calls within the standard library are not mentioned."""
    if is_in_library(call):
        return fault
    if is_in_library(fault.diagnostic.span):
        return moved_to_call(fault, call)
    return fault.noting(f"in the graph called at {call}")
