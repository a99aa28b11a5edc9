"""The three ways to write a derivative. Each serves both modes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from graphc.transforms.rules.cotangents import Contribution, zeros
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ops.reductions import SUM
from graphc_schema.types import Shape

Slopes: TypeAlias = Sequence[Callable[..., Term] | None]
"""For an op whose Jacobians are symmetric, as an elementwise op's are. For each operand, a function
that multiplies its first argument by that Jacobian. It also takes the operands, the result and the
attributes. The sweeps see to broadcasting and to dtypes."""


class Back(NamedTuple):
    """`gs` are the gradients of the op's results."""

    build: Builder
    gs: Sequence[Term]

    @property
    def g(self) -> Term:
        return self.gs[0]


Parts: TypeAlias = Sequence[Callable[[], Contribution] | None]
Transpose: TypeAlias = Callable[..., Parts]
"""For an op that is linear. Takes a `Back`, the operands and the attributes. For each operand in
which the op is linear it gives a function that makes the contribution, so that only those are built
which are needed."""


class Push(NamedTuple):
    """There is a tangent for each operand, and None for one that does not move. One does."""

    build: Builder
    tangents: Sequence[Term | None]
    results: Sequence[Term]

    @property
    def t(self) -> Term:
        """That of an op's only operand."""
        assert self.tangents[0]
        return self.tangents[0]

    @property
    def result(self) -> Term:
        return self.results[0]

    def or_zeros(self, at: int, like: Term) -> Term:
        return self.tangents[at] or zeros(self.build, like.info)


Tangent: TypeAlias = Callable[..., "Term | Sequence[Term | None]"]
"""For any other op. Takes a `Push`, the operands and the attributes, and gives the tangent of each
result, or None. Reverse mode transposes it, so it must be linear in the tangents as it is written:
they may pass through linear ops, and be multiplied by, divided by or chosen by other values."""


def sum_of(terms: Iterable[Term | None]) -> Term:
    """Of those that are there."""
    return reduce(operator.add, filter(None, terms))


def summed_to(g: Term, shape: Shape) -> Term:
    """Undoes broadcasting."""
    padded = (1,) * (g.info.rank - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1 != g.shape[axis])
    return (g.apply(SUM, axis=axes, keepdims=True) if axes else g).reshape(shape)
