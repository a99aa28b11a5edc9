"""What the generator asks of whatever will run its code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from graphc_runtime.backends.native.emit.timers import Timers
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import Requirement
from graphc_schema.types import Array
from graphc_schema.types.sizes import Sizes


class Place(NamedTuple):
    """An op, and then the sites around it in its function."""

    ops: Sequence[Op]
    requirement: Requirement | None = None


class Host:
    """A Python process, as in `host.c`."""

    linkage = ""
    """Of the functions that it calls."""
    polls = True
    """Whether a run may be told to stop."""
    is_standalone = False
    """If so, there is one replica, an input that is null takes its default, and calling the program
    is so cheap that it may well be the body of a loop."""

    def __init__(self, timers: Timers | None = None) -> None:
        self.timers = timers
        self.places: list[Place] = []

    def number_of(self, place: Place) -> int:
        self.places.append(place)
        return len(self.places) - 1

    def failing(self, place: Place, value: str) -> str:
        """The statement that ends a function. `value` is the one that broke the requirement."""
        return f"return fail(run, {self.number_of(place)}, {value});"

    def rooms_for(self, sizes: Sizes, found: Sequence[str]) -> Sequence[str]:
        """Those of the sizes that data decides whose capacity it chooses."""
        return found

    def outgrown(self) -> str:
        """The statement that ends a function which has found one larger than that."""
        return "return 1;"

    def overflowing(self) -> str:
        """The same where a caller's memory is too small for a result."""
        return self.outgrown()

    def comment_on(self, span: Span) -> str:
        """Without the spec's text, so that editing a comment there compiles nothing again."""
        return f"{span.file} " * is_in_library(span) + f"line {span.line}"

    def laid_out(self, constant: Array) -> Array:
        """As it lies, so that a view of a weight is no copy of it."""
        return constant
