"""What a rule of `vmap` works with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.op import Op
from graphc_schema.ops.reductions import ARGMAX
from graphc_schema.ops.shaping import PAD
from graphc_schema.types import Dim, Shape


class Value(NamedTuple):
    """If it `is_mapped`, the term has a first axis with a row's value at each position."""

    term: Term
    is_mapped: bool

    @property
    def shape(self) -> Shape:
        """That of one row."""
        return self.term.shape[self.is_mapped :]

    def spread(self, rows: Dim) -> Term:
        """With the first axis in any case."""
        return self.term.broadcast_to((rows, *self.shape))

    def ranked(self, rank: int) -> Term:
        """Ready to broadcast with other values, whose rows have up to `rank` axes."""
        ones = (1,) * (rank - len(self.shape))
        return (
            self.term.reshape((self.term.shape[0], *ones, *self.shape))
            if self.is_mapped
            else self.term
        )


class Batch(NamedTuple):
    """`op` is the one for a single row."""

    build: Builder
    op: Op
    rows: Dim


Rule: TypeAlias = Callable[..., "Term | Sequence[Term]"]
"""Takes a batch, a value for each operand, of which one at least is mapped, and the attributes. It
gives the results with their first axis."""


def first_true(flags: Term) -> Term:
    """Its position, or 0. There may be no flags at all."""
    is_filled = (flags.shape[0] > 0) is True
    return (flags if is_filled else flags.apply(PAD, False, widths=[(0, 1)])).apply(ARGMAX)
