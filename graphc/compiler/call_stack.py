"""The calls that lowering is inside of, which say how a mistake was reached."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc.compiler.standard_library import is_in_library
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten


class OpenCall(NamedTuple):
    callee: str
    span: Span

    def __str__(self) -> str:
        return f"in graph {self.callee}, called at {self.span}"


def as_reached(fault: Fault, calls: Sequence[OpenCall]) -> Fault:
    """The fault with a note for each call, of which the outermost is the first. One in the standard
    library moves to the call that entered it, which is what a user can mend."""
    span = fault.diagnostic.span
    own = span and is_in_library(span) and [c for c in calls if not is_in_library(c.span)]
    if not (span and own):
        return fault.noting(*map(str, reversed(calls)))
    *outer, entry = own
    inside = f"in `{shorten(span.text_on_one_line, 60)}` of graph {calls[-1].callee}, at {span}"
    # The help is in the library's names, and so is no advice for the call.
    advice = [f"for that expression: {help}"] if (help := fault.diagnostic.help) else []
    moved = Fault(replace(fault.diagnostic, span=entry.span, help=None))
    return moved.noting(inside, *advice, *map(str, reversed(outer)))
