"""The calls that lowering is inside of, which say how a mistake was reached."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from graphc_schema.diagnostics.calls import is_in_library, moved_to_call
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.wording import shorten


@dataclass(eq=False)
class Passing:
    """`keyword=name` in a call. A built-in is `defined` nowhere."""

    keyword: str
    name: str
    span: Span
    defined: Span | None
    result: str | None = None
    """What it last gave to the graph that received it, in words."""

    def __str__(self) -> str:
        return f"passed as `{self.keyword}` at {self.span}"

    def blamed(self, fault: Fault, call: Span, part: Span | None = None) -> Fault:
        """A call that does not fit what was passed, at that graph or the `part` of it."""
        if is_in_library(self.span):
            return fault
        is_own = self.defined and not is_in_library(self.defined)
        span = (part or self.defined) if is_own else self.span
        return Fault(replace(fault.diagnostic, span=span, fixes=())).noting(
            f"`{self.name}` is {self}",
            f"it is called as `{shorten(call.text_on_one_line, 60)}` at {call}",
        )


class OpenCall(NamedTuple):
    """`passing` says how the callee came to the caller, and `given` are its own graph arguments.
    Two calls with one `identity` are of the same graph, with the same graphs."""

    callee: str
    span: Span
    passing: Passing | None = None
    given: Sequence[Passing] = ()
    identity: Hashable = None
    verb: str = "called"

    def __str__(self) -> str:
        called = (
            [] if is_in_library(self.span) and self.is_passed else [f"{self.verb} at {self.span}"]
        )
        ways = [str(self.passing)] * self.is_passed + called
        return f"in graph {self.callee}, {' and '.join(ways)}"

    @property
    def is_passed(self) -> bool:
        """Whether the user passed it, and not the standard library."""
        return self.passing is not None and not is_in_library(self.passing.span)


def as_reached(fault: Fault, calls: Sequence[OpenCall]) -> Fault:
    """The fault with a note for each call, of which the outermost is the first. One in the standard
    library moves to the call that entered it, which is what a user can mend."""
    own = [at for at, call in enumerate(calls) if not is_in_library(call.span)]
    shown = list(calls)
    if own and is_in_library(fault.diagnostic.span):
        fault = moved_to_call(fault, shown.pop(own[-1]).span, calls[-1].callee)
    if own:
        shown = [call for call in shown if call.is_passed or not is_in_library(call.span)]
    return fault.noting(*dict.fromkeys(_results_received(calls)), *map(str, reversed(shown)))


def _results_received(calls: Sequence[OpenCall]) -> Iterator[str]:
    """A result of the wrong type shows only in what the receiver makes of it."""
    for call in reversed(calls):
        for given in call.given:
            if given.result and not is_in_library(given.span):
                defined = f", defined at {given.defined}" if given.defined else ""
                yield f"`{given.keyword}` is `{given.name}`{defined}, which gave {given.result}"
        if call.is_passed:
            return
