"""Seeds for the ops that draw random numbers, which in a spec are a function of a seed.

A seed is a list: the input `seed`, the variable `runs`, and then, for each call on the way and for
the node itself, its number in its graph or function and the trips of the loops around it. A number
decides how many trips follow it, so no two draws have the same list.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.printer import Printer, Section
from graphc.onnx_import.expr.syntax import Name
from graphc.onnx_import.expr.terms import Term, constant
from graphc_schema.types import INDEX_SCALAR, DType


def _of_a_run() -> list[Term]:
    return [Term(Name(hint=name), INDEX_SCALAR) for name in ("seed", "runs")]


@dataclass(frozen=True)
class Seeds:
    """Those of one graph. They start with two scalars, or in a function with its caller's list."""

    start: Sequence[Term] = field(default_factory=_of_a_run)
    trips: Sequence[Term] = ()
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def within(self, trips: Sequence[Term]) -> Seeds:
        return replace(self, trips=(*self.trips, *trips))

    def fresh(self, *salt: int) -> Term:
        own = [constant(number, DType.I64) for number in (next(self.numbers), *salt)]
        if self.start[0].rank:
            return ops.concat([*self.start, ops.stack([*own, *self.trips])])
        return ops.stack([*self.start, *own, *self.trips])

    def declared_in(self, sections: Section, printer: Printer) -> Section:
        """Adds the input and the counter to the main graph, if what was printed reads them."""
        if not printer.has_named(self.start[0].expr):
            return sections
        seed, runs = (printer.name(term.expr) for term in self.start)
        # A loop's body cannot update, so a caller there turns the count off and varies the seed.
        counts = printer.name(Name(hint="count_runs"))
        return sections | {
            "params": {counts: True},
            "inputs": [*sections["inputs"], {seed: {"type": "i64", "default": 0}}],
            "variables": sections["variables"] | {runs: 0},
            "updates": sections["updates"] | {runs: f"{runs} + 1 if {counts} else {runs}"},
        }
