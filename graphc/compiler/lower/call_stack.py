"""The calls that lowering is inside of, which say how a mistake was reached."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphc_schema.diagnostics.calls import is_in_library, moved_to_call
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span


class OpenCall(NamedTuple):
    callee: str
    span: Span

    def __str__(self) -> str:
        return f"in graph {self.callee}, called at {self.span}"


def as_reached(fault: Fault, calls: Sequence[OpenCall]) -> Fault:
    """The fault with a note for each call, of which the outermost is the first. One in the standard
    library moves to the call that entered it, which is what a user can mend."""
    own = [call for call in calls if not is_in_library(call.span)]
    if not (own and is_in_library(fault.diagnostic.span)):
        return fault.noting(*map(str, reversed(calls)))
    *outer, entry = own
    return moved_to_call(fault, entry.span, calls[-1].callee).noting(*map(str, reversed(outer)))
